from libc.stdint cimport int64_t

from paddle_cy._storage cimport Storage
from paddle_cy._strided cimport Strided


cdef class Backend:
    cpdef Storage allocate(self, int64_t nbytes, bint zeroed)
    cpdef copy(self, Strided target, Strided source)
    cpdef concat(self, Strided target, tuple pieces, int axis)


cpdef Backend backend_for(object place)
