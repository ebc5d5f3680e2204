from paddle_cy._array._strided cimport Strided


cdef tuple device_of(object place)
cdef object to_capsule(Strided tensor, object stream, object max_version, object dl_device, object copy)
cdef Strided consume(object producer, object place, object copy)
