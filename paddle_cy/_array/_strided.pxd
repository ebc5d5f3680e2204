from cpython.object cimport Py_TYPE, PyTypeObject
from libc.stdint cimport int64_t

from paddle_cy._array._layout cimport Layout, shape_of
from paddle_cy._array._storage cimport CPU, Storage, allocate_cpu


cdef enum:
    INLINE_RANK = 6


# The whole state of a Tensor. Once it is made, only `_rebind` changes its storage or layout.
cdef class Strided:
    cdef Storage storage
    cdef Layout layout
    cdef Strided root  # for a view, the tensor that it was first cut from; otherwise None
    cdef object grad_state  # the tracer's; None for a tensor that has nothing to do with gradients
    cdef bint traced  # on a root: ops on it and on its views go through the hook
    cdef bint readonly
    cdef object __weakref__
    cdef int64_t inline_dims[2 * INLINE_RANK]  # shape, then strides; higher ranks go on the heap


cdef PyTypeObject *result_type

cdef int set_result_type(type cls) except -1
cdef int bind(Strided tensor, Storage storage, const Layout *layout) except -1
cdef Strided make(Storage storage, const Layout *layout)
cdef Strided make_view(Strided parent, const Layout *layout)


cdef inline Strided hold(Strided x):
    """The storage and layout that x has now, for an op to work on from start to end.

    `Layer.to` can give a parameter new ones at any time: from another thread, or from an argument's code.
    """
    return x if Py_TYPE(x) == result_type else make_view(x, &x.layout)


cdef inline Strided settle(Strided x):
    """Holds x, with its bytes ready. It comes before every access by the host."""
    x = hold(x)
    if x.storage.seal is not None:
        x.storage.seal()
    if x.storage.fence is not None:
        x.storage.fence()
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
