from paddle_cy._array._strided cimport Strided


cdef dict shortcuts

cdef object operand(object value)
cdef Strided tensor_of(object value)
cdef bint suits_numpy(object value) except -1
cdef bint are_axes(object axes) noexcept
