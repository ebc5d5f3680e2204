from paddle_cy._cpu._backend cimport Pass


cdef bint run_on_device(object place, const Pass *work, dict details) except -1
