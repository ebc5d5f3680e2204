cimport cython
from libc.stdint cimport int64_t

from paddle_cy._array._layout cimport Layout
from paddle_cy._array._storage cimport Storage
from paddle_cy._array._strided cimport Strided
from paddle_cy._cpu._backend cimport Step
from paddle_cy._fusion._access cimport Access, Indices, Space
from paddle_cy._fusion._graph cimport Node


# What a pass is for: the values of `source`, stored at `target`; or, with no target, those of a whole node.
@cython.final
@cython.no_gc
cdef class Goal:
    cdef Access source, target
    cdef Strided target_tensor, source_tensor
    cdef Node node


@cython.final
@cython.no_gc
cdef class Pass:
    cdef Space space
    cdef object place
    cdef dict details  # on a device, by position: the storage of a step, or its op
    cdef list goals
    cdef bint nests_folds  # a step may read a fold of the same pass
    cdef int most_uses
    cdef bint has_folds, has_grown, has_find, is_redrawn
    cdef dict uses, visits
    cdef list heap, order, loads, stored
    cdef list needs  # pairs of a node that has to be stored first, and why
    cdef Step *steps
    cdef int count
    cdef int64_t nbytes_read, nbytes_written

    cdef int plan(self) except -1
    cdef bint spoils(self, Goal goal) except -1
    cdef bint run(self) except -1
    cdef list op_names(self)
    cdef object use_of(self, const Access *access, bint is_edge)
    cdef str take_in(self, object visit)
    cdef str admit_fold(self, Node node, const Access *access)
    cdef bint split(self, const Indices *indices) noexcept
    cdef int position_of(self, object use) except -1
    cdef int add_steps(self, object use) except -1
    cdef Step *add_step(self, int action, int dtype) noexcept
    cdef int note(self, object detail) except -1
    cdef int list_steps(self) except -1


cdef Pass start_pass(list goals, bint nests_folds, int most_uses)
cdef Goal node_goal(Node node)
cdef Goal store_goal(Strided target, Strided source)
cdef int run_plain_copy(const Layout *target, Strided source) except -1
cdef int wait_for_passes(Storage storage, const Layout *written) except -1
