cimport cython
from libc.stdint cimport int64_t

from paddle_cy._array._deferral cimport Deferral
from paddle_cy._array._layout cimport Layout
from paddle_cy._array._strided cimport Strided
from paddle_cy._fusion._graph cimport Graph, Node


@cython.final
cdef class Session(Deferral):
    cdef Graph graph  # made on first need
    cdef int64_t fewest  # elements that are worth deferring
    cdef object token

    cdef list gather(self, tuple operands, int64_t nbytes)
    cdef Node begin(self, str name, int action, const Layout *layout, int64_t nbytes)
    cdef int read(self, Node node, Strided x, Layout *layout) except -1
    cdef Strided finish(self, Node node, Layout *layout, list operands)
    cdef bint write(self, Strided target, Strided source, bint is_temporary) except -1
    cdef int drain(self, str reason) except -1
    cdef int close(self) except -1


cdef Session open_session(bint for_numpy)
