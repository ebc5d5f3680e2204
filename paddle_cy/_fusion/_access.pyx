"""A view of a pending result is the same view of its inputs. This is the arithmetic that finds that view."""

from libc.stdlib cimport llabs

from paddle_cy._array._dtype cimport itemsize_of
from paddle_cy._array._layout cimport Layout, has_distinct_elements
from paddle_cy._array._storage cimport address_in, unborn


cdef void begin_access(Access *access, Strided x) noexcept:
    access.storage, access.dtype = <void *>x.storage, x.layout.dtype
    access.data = address_in(x.storage, x.layout.data)


cdef void split_axis(int64_t *values, int ndim, int axis, int64_t outer, int64_t inner) noexcept:
    cdef int other
    for other in reversed(range(axis + 1, ndim)):
        values[other + 1] = values[other]
    values[axis], values[axis + 1] = outer, inner


cdef uint64_t repeated_axes(const Access *access, const Space *space) noexcept:
    cdef uint64_t axes = 0
    cdef int axis
    for axis in range(space.ndim):
        axes |= <uint64_t>(access.strides[axis] == 0) << axis
    return axes


cdef int64_t count_points(const Space *space, uint64_t without) noexcept:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(space.ndim):
        if not without >> axis & 1:
            count *= space.shape[axis]
    return count


cdef bint covers(const Access *access, const Space *space, uint64_t without, Node node) noexcept:
    """Whether it meets each of the node's elements once, if some axes are left out."""
    cdef int64_t shape[MAX_AXES]
    cdef int axis
    for axis in range(space.ndim):
        shape[axis] = 1 if without >> axis & 1 else space.shape[axis]
    cdef Layout layout = Layout(NULL, &shape[0], <int64_t *>&access.strides[0], space.ndim, node.layout.dtype)
    cdef int64_t nbytes = count_points(space, without) * itemsize_of(layout.dtype)
    return nbytes == node.nbytes and has_distinct_elements(&layout)


cdef void merge_axes(Indices *indices, Node node) noexcept:
    """Lists the node's axes from the innermost in its memory."""
    cdef int64_t stride = itemsize_of(node.layout.dtype)
    cdef const int64_t *strides
    cdef int axis, last
    cdef bint merges
    indices.count = 0
    while stride < node.nbytes:
        axis, last = 0, indices.count - 1
        while node.layout.strides[axis] != stride or node.layout.shape[axis] == 1:
            axis += 1
        merges = last >= 0
        for tensor in node.inputs:
            strides = (<Strided>tensor).layout.strides
            merges = merges and strides[axis] == strides[indices.axes[last]] * indices.lengths[last]
        if merges:
            indices.lengths[last] *= node.layout.shape[axis]
        else:
            indices.axes[last + 1], indices.lengths[last + 1] = axis, node.layout.shape[axis]
            indices.count += 1
        stride *= node.layout.shape[axis]


cdef inline void read_digits(int64_t *digits, int64_t position, const Indices *indices) noexcept:
    cdef int k
    for k in range(indices.count):
        digits[k] = position if k == indices.count - 1 else position % indices.lengths[k]
        position //= indices.lengths[k]


cdef bint find_indices(Indices *indices, const Access *access, const Space *space, Node node) noexcept:
    """It takes each axis's steps from its first two points, then checks that no index leaves its range."""
    cdef int64_t width = itemsize_of(node.layout.dtype), offset = access.data - unborn()
    cdef int64_t step, low, high, length
    cdef int axis, k
    indices.split_axis = -1
    if itemsize_of(access.dtype) != width or offset % width:
        return False
    merge_axes(indices, node)
    read_digits(indices.start, offset // width, indices)
    for axis in range(space.ndim):
        if access.strides[axis] % width:
            return False
        read_digits(indices.steps[axis], (offset + access.strides[axis]) // width, indices)
        for k in range(indices.count):
            indices.steps[axis][k] -= indices.start[k]
    for k in range(indices.count):
        low = high = indices.start[k]
        for axis in range(space.ndim):
            step = indices.steps[axis][k]
            low += min(0, step * (space.shape[axis] - 1))
            high += max(0, step * (space.shape[axis] - 1))
            # As in a reshape that joins rows which the inputs keep apart.
            length = indices.lengths[k] // llabs(step) if step and indices.lengths[k] % step == 0 else 0
            if 1 < length < space.shape[axis]:
                indices.split_length, indices.split_axis = length, -1 if space.shape[axis] % length else axis
        if low < 0 or high >= indices.lengths[k]:
            return False
    return True


cdef bint follow(Access *access, const Indices *indices, const Space *space, Node node, Strided x) noexcept:
    """The access to a node's input x. A fold's axes are laid along the space's reduced ones, if they fit."""
    cdef const int64_t *strides = x.layout.strides
    cdef int axis, k, own = node.layout.ndim
    begin_access(access, x)
    for k in range(indices.count):
        access.data += indices.start[k] * strides[indices.axes[k]]
    for axis in range(space.ndim):
        access.strides[axis] = 0
        for k in range(indices.count):
            access.strides[axis] += indices.steps[axis][k] * strides[indices.axes[k]]
    cdef uint64_t unmet = node.reduced
    cdef int64_t left = 1, stride = 0
    for axis in reversed(range(space.ndim if unmet else 0)):
        if not space.reduced >> axis & 1:
            continue
        if left == 1:
            if not unmet:
                return False
            while not unmet >> own & 1:
                own -= 1
            unmet, left, stride = unmet ^ <uint64_t>1 << own, node.layout.shape[own], strides[own]
        if left % space.shape[axis]:
            return False
        access.strides[axis] = stride
        left, stride = left // space.shape[axis], stride * space.shape[axis]
    return not unmet and left == 1
