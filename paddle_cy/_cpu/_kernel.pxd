from paddle_cy._array._strided cimport Strided
from paddle_cy._cpu._backend cimport Loop


cdef class Kernel:
    cdef object fallback

    cdef Strided compute(self, tuple operands, Strided out)


cdef bint find_loop(Loop *loop, object ufunc) except -1
cdef Kernel kernel_of(str name)
cdef Strided try_operator(str name, object left, object right, Strided out)
cdef Strided try_unary(str name, Strided x)
