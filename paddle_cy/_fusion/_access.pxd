from libc.stdint cimport int64_t, uint64_t

from paddle_cy._array._strided cimport Strided
from paddle_cy._fusion._graph cimport MAX_AXES, Node


# The shape that a pass visits. No axis has length 1.
cdef struct Space:
    int ndim
    int64_t shape[MAX_AXES]
    uint64_t reduced  # the axes of its folds


# Where in a storage each point of a space lies. Its bytes, as far as the space has axes, are its identity.
cdef struct Access:
    void *storage
    char *data
    int64_t dtype
    int64_t strides[MAX_AXES]


# An access to a node as the node's own indices: start + steps @ point. Axes that no input parts are one.
cdef struct Indices:
    int count
    int axes[MAX_AXES]  # the node's, or of several the innermost
    int64_t lengths[MAX_AXES]
    int64_t start[MAX_AXES]
    int64_t steps[MAX_AXES][MAX_AXES]
    int split_axis  # if there are no such indices: an axis of the space that may have some once split; or -1
    int64_t split_length


cdef void begin_access(Access *access, Strided x) noexcept
cdef void split_axis(int64_t *values, int ndim, int axis, int64_t outer, int64_t inner) noexcept
cdef uint64_t repeated_axes(const Access *access, const Space *space) noexcept
cdef int64_t count_points(const Space *space, uint64_t without) noexcept
cdef bint covers(const Access *access, const Space *space, uint64_t without, Node node) noexcept
cdef bint find_indices(Indices *indices, const Access *access, const Space *space, Node node) noexcept
cdef bint follow(Access *access, const Indices *indices, const Space *space, Node node, Strided x) noexcept
