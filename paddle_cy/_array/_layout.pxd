from libc.stdint cimport int64_t

from paddle_cy._array._dtype cimport itemsize_of


cdef extern from "layout.h" nogil:
    enum:
        MAX_RANK "PC_MAX_RANK"

    ctypedef struct Layout "pc_layout":
        char *data
        int64_t *shape
        int64_t *strides
        int ndim
        int dtype


cdef extern from * nogil:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t *product)


# Room on the stack for a layout that is being worked out.
cdef struct Scratch:
    Layout layout
    int64_t shape[64]
    int64_t strides[64]


cdef inline Layout *start_layout(Scratch *scratch, char *data, int dtype) noexcept nogil:
    """A layout with no axes yet."""
    scratch.layout.data = data
    scratch.layout.shape = scratch.shape
    scratch.layout.strides = scratch.strides
    scratch.layout.ndim = 0
    scratch.layout.dtype = dtype
    return &scratch.layout


cdef inline void append_axis(Layout *layout, int64_t length, int64_t stride) noexcept nogil:
    layout.shape[layout.ndim] = length
    layout.strides[layout.ndim] = stride
    layout.ndim += 1


cdef inline Layout *copy_layout(Scratch *scratch, const Layout *source) noexcept nogil:
    cdef Layout *layout = start_layout(scratch, source.data, source.dtype)
    cdef int axis
    for axis in range(source.ndim):
        append_axis(layout, source.shape[axis], source.strides[axis])
    return layout


cdef inline int64_t size_of(const Layout *layout) noexcept nogil:
    cdef int64_t size = 1
    cdef int axis
    for axis in range(layout.ndim):
        size *= layout.shape[axis]
    return size


cdef inline int64_t nbytes_of(const Layout *layout) noexcept nogil:
    return size_of(layout) * itemsize_of(layout.dtype)


cdef inline bint same_shape(const Layout *a, const Layout *b) noexcept nogil:
    cdef int axis
    if a.ndim != b.ndim:
        return False
    for axis in range(a.ndim):
        if a.shape[axis] != b.shape[axis]:
            return False
    return True


cdef inline bint widen_shape(Layout *shape, const Layout *other) noexcept nogil:
    """Broadcasts `shape` with the other's, if they agree."""
    cdef int axis, added = other.ndim - shape.ndim
    if added > 0:
        for axis in reversed(range(other.ndim)):
            shape.shape[axis] = shape.shape[axis - added] if axis >= added else 1
        shape.ndim, added = other.ndim, 0
    for axis in range(other.ndim):
        if shape.shape[axis - added] == 1:
            shape.shape[axis - added] = other.shape[axis]
        elif other.shape[axis] != 1 and other.shape[axis] != shape.shape[axis - added]:
            return False
    return True


cdef inline bint is_contiguous(const Layout *layout, bint fortran) noexcept nogil:
    cdef int64_t expected = itemsize_of(layout.dtype)
    cdef int step, axis
    for step in range(layout.ndim):
        axis = step if fortran else layout.ndim - 1 - step
        if layout.shape[axis] != 1 and layout.strides[axis] != expected:
            return size_of(layout) == 0
        expected *= layout.shape[axis]
    return True


cdef tuple as_tuple(const int64_t *values, int count)
cdef tuple shape_of(const Layout *layout)
cdef int check_rank(Py_ssize_t rank) except -1
cpdef int normalize_axis(object axis, int ndim) except -1
cpdef tuple normalize_axes(object axes, int ndim)
cdef int read_shape(object shape, Layout *layout) except -1
cdef int64_t pack_strides(Layout *layout) except -1
cdef int resolve_unknown(Layout *layout, const Layout *source) except -1
cdef bint restride(Layout *layout, const Layout *source) noexcept
cdef bint broadcast_strides(Layout *layout, const Layout *source) noexcept
cdef void order_axes(int *order, int ndim, const Layout **operands, int count) noexcept
cdef void follow_operands(Layout *result, const Layout **operands, int count) noexcept
cdef bint has_distinct_elements(const Layout *layout) noexcept
cdef bint lies_under(const Layout *operand, const Layout *out) noexcept
cdef bint may_overlap(const Layout *a, const Layout *b) noexcept
cdef int locate(Layout *element, const Layout *layout, object offset) except -1
