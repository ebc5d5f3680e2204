from paddle_cy._array._strided cimport Strided


cdef object number_in(Strided tensor)
cdef Py_hash_t hash_of(Strided tensor) except -1
cdef object class_of(Strided tensor)
