from paddle_cy._array._layout cimport Layout
from paddle_cy._array._strided cimport Strided
from paddle_cy._index._advanced_key cimport AdvancedKey


cdef tuple selected_shape(Strided x, const Layout *view, AdvancedKey key)
cdef Strided gather(Strided x, const Layout *view, AdvancedKey key)
cdef int scatter(Strided x, const Layout *view, AdvancedKey key, Strided value, bint add) except -1
cdef Strided gather_leading(Strided x, tuple items)
cdef bint scatter_leading(Strided x, tuple items, Strided value) except -1
