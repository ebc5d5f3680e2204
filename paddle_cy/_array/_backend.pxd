from libc.stdint cimport int64_t

from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport Strided


cdef class MaskScan:
    cdef readonly Strided mask
    cdef readonly int64_t count
    cdef readonly object state


cdef class Backend:
    cpdef Storage allocate(self, int64_t nbytes, bint zeroed)
    cpdef copy(self, Strided target, Strided source)
    cpdef concat(self, Strided target, tuple pieces, int axis)
    cpdef bint gather(self, Strided target, Strided source, tuple indices, int axis) except -1
    cpdef bint scatter(self, Strided target, Strided source, tuple indices, int axis, bint add) except -1
    cpdef MaskScan scan_mask(self, Strided mask)
    cpdef nonzero(self, Strided target, MaskScan scan)
    cpdef compress(self, Strided target, Strided source, MaskScan scan, int axis)
    cpdef expand(self, Strided target, Strided source, MaskScan scan, int axis)
    cdef tuple coordinates(self, MaskScan scan)


cpdef Backend backend_for(object place)
