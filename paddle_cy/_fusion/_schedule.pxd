from paddle_cy._array._strided cimport Strided


cdef bint logs

cdef int store(list nodes, str reason) except -1
cdef bint assign(Strided target, Strided source) except -1
