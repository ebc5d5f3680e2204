"""New layouts over the same storage, by NumPy's rules. These serve every place."""

from libc.stdint cimport int64_t, uint64_t

from paddle_cy._array._dtype cimport code_of, dtype_of, itemsize_of
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, broadcast_strides, check_rank, copy_layout, is_contiguous, normalize_axes,
    normalize_axis, order_axes, pack_strides, read_shape, resolve_unknown, restride, shape_of, size_of,
    start_layout,
)
from paddle_cy._array._movement cimport copy_lazily
from paddle_cy._array._strided cimport hold, make, make_view

from paddle_cy._array._layout import as_shape


cdef inline Layout *start_from(Scratch *scratch, Strided x) noexcept:
    return start_layout(scratch, x.layout.data, x.layout.dtype)


cdef inline Layout *start_shaped(Scratch *scratch, Strided x, object shape) except NULL:
    cdef Layout *layout = start_from(scratch, x)
    read_shape(shape, layout)
    return layout


cdef uint64_t axis_set(object axes, int ndim) except? 0:
    """The axes as bits. None means all."""
    cdef uint64_t chosen = 0
    if axes is None:
        return ~chosen
    if type(axes) is int:
        return <uint64_t>1 << normalize_axis(axes, ndim)
    for axis in normalize_axes(axes, ndim):
        chosen |= <uint64_t>1 << <int>axis
    return chosen


cpdef Strided reshape(Strided x, object shape, object copy=None):
    """A view where the strides allow one, and otherwise a copy."""
    x = hold(x)
    cdef Scratch scratch
    cdef bint copies = copy
    cdef Layout *layout = start_shaped(&scratch, x, shape)
    resolve_unknown(layout, &x.layout)
    pack_strides(layout)
    if not copies and (is_contiguous(&x.layout, False) or restride(layout, &x.layout)):
        return make_view(x, layout)
    if copy is not None and not copies:
        raise ValueError(f"cannot reshape shape {x.shape} with strides {x.strides} into {shape_of(layout)} "
                         "without a copy")
    x = copy_lazily(x, x.layout.dtype, x.storage.place)
    layout.data = x.layout.data
    pack_strides(layout)
    return make(x.storage, layout)


cpdef Strided transpose(Strided x, object axes):
    """The axes in the given order, or reversed for None."""
    x = hold(x)
    cdef Scratch scratch, order
    cdef int position, axis, ndim = x.layout.ndim
    cdef uint64_t seen = 0
    if axes is not None and start_shaped(&order, x, axes).ndim != ndim:
        raise ValueError(f"axes {axes} don't match a tensor of shape {shape_of(&x.layout)}")
    cdef Layout *layout = start_from(&scratch, x)
    for position in range(ndim):
        if axes is None:
            axis = ndim - 1 - position
        elif 0 <= order.shape[position] < ndim:
            axis = order.shape[position]
        else:
            axis = normalize_axis(order.shape[position], ndim)
        if seen >> axis & 1:
            raise ValueError(f"repeated axis in {axes}")
        seen |= <uint64_t>1 << axis
        append_axis(layout, x.layout.shape[axis], x.layout.strides[axis])
    return make_view(x, layout)


cpdef Strided squeeze(Strided x, object axis):
    """Without the given unit axes, or without all of them for None."""
    x = hold(x)
    cdef Scratch scratch
    cdef uint64_t chosen = axis_set(axis, x.layout.ndim)
    cdef Layout *layout = start_from(&scratch, x)
    cdef int position
    for position in range(x.layout.ndim):
        if chosen >> position & 1:
            if x.layout.shape[position] == 1:
                continue
            if axis is not None:
                raise ValueError(f"cannot squeeze axis {position} of shape {x.shape}: its length is not 1")
        append_axis(layout, x.layout.shape[position], x.layout.strides[position])
    return make_view(x, layout)


cpdef Strided expand_dims(Strided x, object axis):
    """With unit axes at the given positions of the result."""
    x = hold(x)
    cdef Scratch scratch
    if axis is None:
        raise TypeError("axis must be an integer or a sequence of them, got None")
    axis = tuple(axis) if isinstance(axis, list) else axis
    cdef Py_ssize_t ndim = x.layout.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    check_rank(ndim)
    cdef uint64_t chosen = axis_set(axis if isinstance(axis, (tuple, int)) else (axis,), ndim)
    cdef Layout *layout = start_from(&scratch, x)
    cdef int position, old = 0
    for position in range(ndim):
        if chosen >> position & 1 or old == x.layout.ndim:
            append_axis(layout, 1, itemsize_of(layout.dtype))
        else:
            append_axis(layout, x.layout.shape[old], x.layout.strides[old])
            old += 1
    return make_view(x, layout)


cpdef Strided flip(Strided x, object axis):
    """Reversed along the given axes, or along all of them for None."""
    x = hold(x)
    cdef Scratch scratch
    cdef uint64_t chosen = axis_set(axis, x.layout.ndim)
    cdef Layout *layout = copy_layout(&scratch, &x.layout)
    cdef int position
    for position in range(layout.ndim):
        if chosen >> position & 1 and layout.shape[position]:
            layout.data += (layout.shape[position] - 1) * layout.strides[position]
            layout.strides[position] *= -1
    return make_view(x, layout)


cpdef Strided broadcast_to(Strided x, object shape):
    """Repeated to a shape with zero strides, and so read-only."""
    x = hold(x)
    cdef Scratch scratch
    cdef Layout *layout = start_shaped(&scratch, x, shape)
    pack_strides(layout)
    if layout.ndim < x.layout.ndim or not broadcast_strides(layout, &x.layout):
        raise ValueError(f"cannot broadcast shape {shape_of(&x.layout)} to {shape_of(layout)}")
    cdef Strided result = make_view(x, layout)
    result.readonly = result.is_array = True
    return result


def diagonal(Strided x not None):
    """The main diagonal of the last two axes, read-only as in NumPy."""
    cdef Scratch scratch
    cdef Layout *layout = copy_layout(&scratch, &x.layout)
    cdef int rows = normalize_axis(-2, layout.ndim)
    layout.ndim -= 1
    layout.shape[rows] = min(layout.shape[rows], layout.shape[rows + 1])
    layout.strides[rows] += layout.strides[rows + 1]
    cdef Strided result = make_view(x, layout)
    result.readonly = True
    return result


cpdef Strided view(Strided x, object dtype):
    """The same bytes as another dtype. A change of width changes the last axis."""
    x = hold(x)
    cdef Scratch scratch
    cdef int code = code_of(dtype)
    cdef Layout *layout = copy_layout(&scratch, &x.layout)
    layout.dtype = code
    cdef int last = layout.ndim - 1
    cdef int64_t old_width = itemsize_of(x.layout.dtype), width = itemsize_of(layout.dtype)
    if width != old_width:
        if last < 0:
            problem = "it has no axis to resize"
        elif layout.shape[last] != 1 and layout.strides[last] != old_width and size_of(layout):
            problem = "its last axis is not contiguous"
        elif layout.shape[last] * old_width % width:
            problem = f"its last axis is not a multiple of {width} bytes"
        else:
            layout.shape[last] = layout.shape[last] * old_width // width
            layout.strides[last] = width
            return make_view(x, layout)
        raise ValueError(f"cannot view {x.dtype} of shape {x.shape} as {dtype_of(layout.dtype)}: {problem}")
    return make_view(x, layout)


def axes_in_memory(*operands):
    """The axes of up to three tensors of one shape, from the longest step to the shortest."""
    cdef Scratch steps[3]
    cdef const Layout *layouts[3]
    cdef int order[64]
    cdef int k, count = min(len(operands), 3), ndim = (<Strided?>operands[0]).layout.ndim
    for k in range(count):
        layouts[k] = copy_layout(&steps[k], &(<Strided>operands[0]).layout)
        broadcast_strides(&steps[k].layout, &(<Strided?>operands[k]).layout)
    order_axes(order, ndim, layouts, count)
    return [order[k] for k in reversed(range(ndim))]


def sliding_windows(Strided x not None, window_shape, axes):
    """Every window of these lengths along these axes, or along all for None. The lengths come last."""
    x = hold(x)
    cdef Scratch scratch, windows
    cdef int position, axis, ndim = x.layout.ndim
    axes = range(ndim) if axes is None else as_shape(axes)
    cdef list along = [normalize_axis(each, ndim) for each in axes]
    cdef int count = start_shaped(&windows, x, window_shape).ndim
    if len(along) != count:
        raise ValueError(f"a window of shape {window_shape} does not match the axes {along}")
    check_rank(ndim + count)
    cdef Layout *layout = copy_layout(&scratch, &x.layout)
    for position in range(count):
        axis = along[position]
        if not 0 <= windows.shape[position] <= layout.shape[axis]:
            raise ValueError(f"a window of shape {window_shape} does not fit in shape {x.shape}")
        layout.shape[axis] -= windows.shape[position] - 1
        append_axis(layout, windows.shape[position], layout.strides[axis])
    pack_strides(copy_layout(&windows, layout))  # checks the size
    return make_view(x, layout)
