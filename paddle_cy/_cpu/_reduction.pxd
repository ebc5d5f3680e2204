from paddle_cy._array._strided cimport Strided


cdef Strided try_reduction(str name, Strided x, object axis, object keepdims)
