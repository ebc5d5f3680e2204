cimport cython

from paddle_cy._array._layout cimport Layout
from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport Strided


@cython.no_gc
cdef class Export:
    cdef Storage storage
    cdef readonly bint writable


cpdef Export begin_export(Strided tensor)
cpdef object host_view(Strided tensor, bint writes=*)
cpdef object to_numpy(Strided tensor, object copy)
cdef int fill_buffer(Strided tensor, Py_buffer *buffer, int flags) except -1
cdef void release_buffer(Py_buffer *buffer) noexcept
cdef dict array_interface(Strided tensor)
cdef object read_scalar(Strided tensor, const Layout *element)
cpdef object to_list(Strided tensor)
cpdef bytes to_bytes(Strided tensor)
