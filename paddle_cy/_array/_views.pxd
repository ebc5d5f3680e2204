from paddle_cy._array._strided cimport Strided


cpdef Strided reshape(Strided x, object shape, object copy=*)
cpdef Strided transpose(Strided x, object axes)
cpdef Strided squeeze(Strided x, object axis)
cpdef Strided expand_dims(Strided x, object axis)
cpdef Strided flip(Strided x, object axis)
cpdef Strided broadcast_to(Strided x, object shape)
cpdef Strided view(Strided x, object dtype)
