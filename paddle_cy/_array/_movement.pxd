from paddle_cy._array._layout cimport Layout
from paddle_cy._array._strided cimport Strided


cdef Strided allocate(Layout *layout, object place, bint zeroed)
cdef Strided copy_as(Strided source, int dtype, object place)
cdef Strided copy_lazily(Strided source, int dtype, object place)
cdef Strided on_host(Strided tensor)
cpdef assign(Strided target, Strided source)
cpdef object common_place(tuple operands)
