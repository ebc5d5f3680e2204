from paddle_cy._backend cimport Backend


cdef class CpuBackend(Backend):
    pass
