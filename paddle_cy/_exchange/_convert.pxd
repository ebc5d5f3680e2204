from paddle_cy._array._strided cimport Strided


cdef enum:
    ANY_DTYPE = -1


cdef Strided from_number(object value, int dtype)
cdef bint holds_tensors(object items) except -1
cdef Strided to_strided(object data, int dtype)
cpdef Strided from_numpy(object array)
cpdef Strided adopt(object array)
cdef Strided from_numpy_operand(object value)
cpdef object as_tensor(object data)
