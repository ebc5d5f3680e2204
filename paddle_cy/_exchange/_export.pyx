"""The way out: NumPy arrays, buffers, lists and bytes."""

cimport cython
cimport numpy as cnp
from cpython cimport buffer as protocol
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uintptr_t

from paddle_cy._array cimport _strided
from paddle_cy._array._dtype cimport DTYPE_COUNT, dtype_of, is_add_on, itemsize_of
from paddle_cy._array._element cimport read_element
from paddle_cy._array._layout cimport Scratch, copy_layout, is_contiguous, nbytes_of, pack_strides
from paddle_cy._array._movement cimport assign, copy_as, on_host
from paddle_cy._array._sharing cimport add, load, store
from paddle_cy._array._storage cimport borrow, is_unborn
from paddle_cy._array._strided cimport has_grad_state, hold_bytes, make, settle, settle_for_write
from paddle_cy._registry cimport is_traced

from paddle_cy._place import CPU
from paddle_cy._registry import has_tangent

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject *cls, cnp.dtype descr, int ndim, cnp.npy_intp *shape, cnp.npy_intp *strides, void *data,
        int flags, PyObject *prototype,
    )


cdef tuple FORMATS = tuple([
    None if is_add_on(code) else dtype_of(code).char.replace("F", "Zf").replace("D", "Zd").encode()
    for code in range(<int>DTYPE_COUNT)
])


@cython.freelist(16)
@cython.no_gc
cdef class Export:
    """A consumer's hold on a storage: it keeps the memory alive, and is counted while it can write."""

    def __dealloc__(self):
        if self.writable:
            add(&self.storage.exports, -1)

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        # NumPy sets an array's write flag again only if its base grants a writable buffer; an empty one does.
        protocol.PyBuffer_FillInfo(buffer, self, <void *>self, 0, not self.writable, flags)


cpdef Export begin_export(Strided tensor):
    """Every export starts here. It is read-only where a write from outside could corrupt a gradient.

    A caller that reads the tensor's address passes what `hold_bytes` gave it.
    """
    cdef Export export = Export.__new__(Export)
    cdef Strided held = settle(tensor)
    export.storage = held.storage
    cdef bint differentiated = is_traced(tensor) and (has_grad_state(tensor) or has_tangent(tensor))
    export.writable = not (held.readonly or load(&held.storage.saves) or differentiated)
    add(&held.storage.exports, export.writable)
    if export.writable and _strided.is_watched():
        _strided.watcher.before_export(held, export)
    return export


cdef object array_over(Strided tensor, object base, bint writable):
    descr = dtype_of(tensor.layout.dtype)
    Py_INCREF(descr)  # NumPy takes over this reference
    array = PyArray_NewFromDescr(
        &PyArray_Type, <cnp.dtype>descr, tensor.layout.ndim, <cnp.npy_intp *>tensor.layout.shape,
        <cnp.npy_intp *>tensor.layout.strides, tensor.layout.data,
        cnp.NPY_ARRAY_WRITEABLE if writable else 0, NULL,
    )
    cnp.set_array_base(<cnp.ndarray>array, base)
    return array


cdef str not_on_host(Strided tensor):
    return f"a tensor on {tensor.storage.place!r} has no host memory to share; use .cpu() or .numpy()"


cpdef object host_view(Strided tensor, bint writes=True):
    """An array for our own kernels to work on. It is not counted as an export, so it must not escape."""
    if not tensor.storage.on_host:
        raise ValueError(not_on_host(tensor))
    writes &= not tensor.readonly
    tensor = settle_for_write(tensor) if writes else settle(tensor)
    return array_over(tensor, tensor.storage, writes)


cpdef object to_numpy(Strided tensor, object copy):
    """An array for the user. `copy` is NumPy's: True, False, or None to share where the place allows."""
    if copy or not tensor.storage.on_host:
        if copy is not None and not copy:
            raise ValueError(not_on_host(tensor))
        tensor = copy_as(tensor, tensor.layout.dtype, CPU)
    tensor = hold_bytes(tensor)
    cdef Export export = begin_export(tensor)
    return array_over(tensor, export, export.writable)


cdef inline bint asks(int flags, int request) noexcept:
    return flags & request == request


cdef int fill_buffer(Strided exporter, Py_buffer *buffer, int flags) except -1:
    """Refusals that an ndarray would make too are ValueErrors, as they are there."""
    cdef Strided tensor = hold_bytes(exporter)
    cdef Layout *layout = &tensor.layout
    if not tensor.storage.on_host:
        raise BufferError(not_on_host(tensor))
    # NumPy tries this protocol before __array__, and would take any format we named at its word.
    if is_add_on(layout.dtype) and asks(flags, protocol.PyBUF_FORMAT):
        raise BufferError(f"{tensor.dtype} has no buffer format; use .numpy(), "
                          f"or .view('uint{8 * tensor.itemsize}') for the bits")
    cdef bint c_order = is_contiguous(layout, False), f_order = is_contiguous(layout, True)
    cdef bint strided = asks(flags, protocol.PyBUF_STRIDES)
    if (
        (not c_order and (asks(flags, protocol.PyBUF_C_CONTIGUOUS) or not strided))
        or (not f_order and asks(flags, protocol.PyBUF_F_CONTIGUOUS))
        or (not c_order and not f_order and asks(flags, protocol.PyBUF_ANY_CONTIGUOUS))
    ):
        raise ValueError(f"a tensor of shape {tensor.shape} and strides {tensor.strides} is not contiguous "
                         "in the order that the consumer needs; call .contiguous() first")
    cdef Export export = begin_export(tensor)
    if asks(flags, protocol.PyBUF_WRITABLE) and not export.writable:
        raise ValueError("the tensor's buffer is read-only")

    # Consumers check contiguity more strictly than we do, so unit and empty axes get regular strides.
    cdef Scratch scratch
    copy_layout(&scratch, layout)
    if c_order:
        pack_strides(&scratch.layout)
    cdef Strided described = make(tensor.storage, &scratch.layout)
    held = (export, described)

    cdef bint shaped = asks(flags, protocol.PyBUF_ND) and layout.ndim
    buffer.buf = layout.data
    buffer.obj = exporter
    buffer.len = nbytes_of(layout)
    buffer.itemsize = itemsize_of(layout.dtype)
    buffer.readonly = not export.writable
    buffer.format = PyBytes_AS_STRING(FORMATS[layout.dtype]) if asks(flags, protocol.PyBUF_FORMAT) else NULL
    buffer.ndim = layout.ndim if shaped else 0
    buffer.shape = <Py_ssize_t *>described.layout.shape if shaped else NULL
    buffer.strides = <Py_ssize_t *>described.layout.strides if shaped and strided else NULL
    buffer.suboffsets = NULL
    Py_INCREF(held)
    buffer.internal = <void *>held
    return 0


cdef void release_buffer(Py_buffer *buffer) noexcept:
    Py_XDECREF(<PyObject *>buffer.internal)


cdef dict array_interface(Strided tensor):
    if not tensor.storage.on_host:
        raise AttributeError(not_on_host(tensor))
    return describe(tensor)


cpdef dict describe(Strided tensor):
    """What NumPy's array interface and CUDA's have in common."""
    if is_add_on(tensor.layout.dtype):
        raise AttributeError(f"the array interface has no name for {tensor.dtype}; use .numpy() or DLPack")
    tensor = hold_bytes(tensor)
    cdef Export export = begin_export(tensor)
    # This protocol never tells us when its consumer is done.
    if export.writable:
        store(&tensor.storage.borrowed, True)
    if export.writable and _strided.is_watched():
        _strided.watcher.before_export(tensor, None)
    typestr = tensor.dtype.str
    return {
        "version": 3,
        "shape": tensor.shape,
        "strides": None if is_contiguous(&tensor.layout, False) else tensor.strides,
        "typestr": typestr,
        "descr": [("", typestr)],
        "data": (<uintptr_t>tensor.layout.data, not export.writable),
    }


cdef object read_scalar(Strided tensor, const Layout *element):
    """The Python number at a 0-d layout within the tensor. From a device, only that element moves."""
    if not tensor.storage.on_host or is_unborn(element.data):
        return to_list(make(tensor.storage, element))
    settle(tensor)
    return read_element(element.data, element.dtype)


cdef object nested_list(const Layout *layout, const char *data, int axis):
    if axis == layout.ndim:
        return read_element(data, layout.dtype)
    cdef list items = [None] * layout.shape[axis]
    cdef Py_ssize_t index
    PyErr_CheckSignals()  # a broadcast can make this endless
    for index in range(layout.shape[axis]):
        items[index] = nested_list(layout, data + index * layout.strides[axis], axis + 1)
    return items


cpdef object to_list(Strided tensor):
    """Nested lists of Python numbers."""
    tensor = settle(on_host(tensor))
    return nested_list(&tensor.layout, tensor.layout.data, 0)


cpdef bytes to_bytes(Strided tensor):
    """The elements' bytes in C order."""
    cdef Scratch scratch
    cdef Layout *packed = copy_layout(&scratch, &tensor.layout)
    result = PyBytes_FromStringAndSize(NULL, pack_strides(packed))
    packed.data = PyBytes_AS_STRING(result)
    assign(make(borrow(result, CPU, False), packed), tensor)
    return result
