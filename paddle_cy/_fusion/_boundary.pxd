cimport cython


@cython.final
cdef class Boundary:
    cdef list lent  # the arguments' storages
    cdef dict twins  # by the id of an argument or a result: it, and what stands for it on the other side
    cdef list containers  # lists and dicts among the arguments: as given, as passed, and what that held
    cdef bint has_arrays, has_tensors, is_nested

    cdef object bring_in(self, object value, int depth)
    cdef object take_out(self, object value, int depth)
    cdef int pass_on_changes(self) except -1
    cdef object pair(self, object value, object twin)
