cimport cython
from cpython.object cimport Py_TYPE, PyTypeObject
from libc.stdint cimport int64_t

from paddle_cy._array._layout cimport Layout, shape_of
from paddle_cy._array._sharing cimport FREE_THREADED, load, load_address
from paddle_cy._array._storage cimport CPU, Storage, address_in, allocate_cpu, check_seal, is_unborn


cdef enum:
    INLINE_RANK = 6


# The whole state of a Tensor. Once it is made, only `_rebind` and `hash` change its memory.
cdef class Strided:
    cdef Storage storage
    cdef Layout layout
    cdef Strided root  # for a view, the tensor that it was first cut from; otherwise None
    cdef object grad_state  # the tracer's; None for a tensor that has nothing to do with gradients
    cdef bint traced  # on a root: ops on it and on its views go through the hook
    cdef bint readonly
    cdef bint is_array  # with no axes, it stands for NumPy's 0-d array, and not for its scalar
    cdef bint hashed  # its memory is read-only, and no earlier view or export reaches it
    cdef object __weakref__
    cdef int64_t inline_dims[2 * INLINE_RANK]  # shape, then strides; higher ranks go on the heap


# What `fuse` has to be told of, from any thread.
cdef class Watcher:
    cdef int evaluate(self, Storage pending) except -1
    cdef int before_write(self, Strided target) except -1
    cdef int before_export(self, Strided tensor, object export) except -1


cdef Watcher watcher
cdef int fused_calls  # under way, on all threads
cdef PyTypeObject *result_type

cdef int set_result_type(type cls) except -1
cdef int bind(Strided tensor, Storage storage, const Layout *layout) except -1
cdef Strided make(Storage storage, const Layout *layout)
cdef Strided make_view(Strided parent, const Layout *layout)


cdef inline bint is_watched() noexcept:
    return load(&fused_calls) != 0


cdef inline Strided hold(Strided x):
    """The storage and layout that x has now, for an op to work on from start to end.

    `Layer.to` can give a parameter new ones at any time: from another thread, or from an argument's code.
    """
    if Py_TYPE(x) == result_type:
        return x
    with cython.critical_section(x):
        return make_view(x, &x.layout)


cdef inline bint is_scalar(Strided x) noexcept:
    return x.layout.ndim == 0 and not x.is_array


cdef inline Strided as_array(Strided fresh):
    fresh.is_array = True
    return fresh


cdef inline bint is_pending(Strided x) noexcept:
    return is_unborn(load_address(&x.storage.data))


cdef inline bint has_bytes(Strided x) noexcept:
    return not is_unborn(x.layout.data) and not load(&x.storage.sealed) and x.storage.fence is None


cdef inline bint is_ready(Strided x) noexcept:
    """Whether the functions below have nothing to do. Small calls ask first, to spare their references."""
    return not is_watched() and Py_TYPE(x) == result_type and has_bytes(x)


cdef inline Strided hold_bytes(Strided x):
    """Holds x, with a true address."""
    x = hold(x)
    if is_unborn(x.layout.data):
        if is_pending(x):
            watcher.evaluate(x.storage)
        if is_pending(x):
            raise RuntimeError("this tensor has no values: the fused call that made it failed")
        if FREE_THREADED:  # other threads may be reading the layout
            x = make_view(x, &x.layout)
        x.layout.data = address_in(x.storage, x.layout.data)
    return x


cdef inline Strided settle(Strided x):
    """Holds x, with its bytes ready. It comes before every access by the host."""
    check_seal(x.storage)
    x = hold_bytes(x)
    if x.storage.fence is not None:
        x.storage.fence()
    return x


cdef inline Strided settle_for_write(Strided x):
    """The same, once nothing is waiting to read the old values."""
    x = settle(x)
    if is_watched():
        watcher.before_write(x)
    return x


cdef inline Strided make_on_cpu(Layout *layout, int64_t nbytes):
    """A tensor over new host memory, with the layout's own strides. Sets the layout's address."""
    cdef Storage storage = allocate_cpu(nbytes, False)
    layout.data = storage.data
    return make(storage, layout)


cdef inline bint is_on_cpu(object value) noexcept:
    """Whether it is a tensor in ordinary host memory."""
    return isinstance(value, Strided) and (<Strided>value).storage.place is CPU


cdef inline bint has_grad_state(Strided tensor) noexcept:
    return tensor.traced if tensor.root is None else tensor.root.traced


cdef inline int check_writable(Strided tensor) except -1:
    if tensor.readonly:
        raise ValueError(f"the destination, of shape {shape_of(&tensor.layout)}, is read-only")
    return 0
