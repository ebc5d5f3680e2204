cdef set pure_functions

cdef object run_in_numpy(object function, tuple arguments, dict keywords)
