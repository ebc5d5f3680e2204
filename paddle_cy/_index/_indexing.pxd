from paddle_cy._array._strided cimport Strided


cpdef Strided get_item(Strided x, object key)
cpdef set_item(Strided x, object value, object key)
cdef int set_element(Strided x, object value, object offset) except -1
