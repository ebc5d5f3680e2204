from paddle_cy._array._layout cimport Layout
from paddle_cy._array._strided cimport Strided


cpdef Strided get_item(Strided x, object key)
cpdef set_item(Strided x, object value, object key)
cdef int write_scalar(Strided x, const Layout *element, object value) except -1
