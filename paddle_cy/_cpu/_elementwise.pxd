from paddle_cy._array._strided cimport Strided


cdef Strided try_operator(str name, object left, object right, Strided out)
cdef Strided try_unary(str name, Strided x)
