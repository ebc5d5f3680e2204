from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport Strided
from paddle_cy._fusion._graph cimport Node


cdef int begin_watch() except -1
cdef int end_watch() except -1
cdef bint can_wait(Strided x) except -1
cdef int note_reader(Storage storage) except -1
cdef bint release(Strided target, Node spared, str reason) except -1
cdef int take_back(Storage storage) except -1
