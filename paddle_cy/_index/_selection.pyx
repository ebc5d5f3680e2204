"""Gather, scatter and nonzero: checked here, and carried out by a back end."""

from libc.stdint cimport int64_t

from paddle_cy._array._backend cimport Backend, MaskScan, backend_for
from paddle_cy._array._dtype cimport BOOL, INT64
from paddle_cy._array._layout cimport (
    MAX_RANK, Scratch, append_axis, broadcast_strides, copy_layout, may_overlap, pack_strides, same_shape,
    shape_of, size_of, start_layout, widen_shape,
)
from paddle_cy._array._movement cimport allocate, copy_as, on_host
from paddle_cy._array._storage cimport note_write
from paddle_cy._array._strided cimport hold_bytes, make
from paddle_cy._array._views cimport expand_dims, squeeze
from paddle_cy._exchange._convert cimport from_number
from paddle_cy._exchange._export cimport host_view


cdef Strided spread(Strided tensor, const Layout *shape):
    """The tensor repeated over a shape, or None if it does not broadcast to that."""
    if same_shape(shape, &tensor.layout):
        return tensor
    cdef Scratch scratch
    cdef Layout *layout = copy_layout(&scratch, shape)
    layout.data, layout.dtype = tensor.layout.data, tensor.layout.dtype
    return make(tensor.storage, layout) if broadcast_strides(layout, &tensor.layout) else None


cdef inline Strided beside(Strided tensor, int dtype, Strided x, const Layout *written):
    """The tensor in a dtype, where x's back end can read it, and clear of what is about to be written."""
    tensor = hold_bytes(tensor)
    if (
        dtype == tensor.layout.dtype
        and (tensor.storage.place is x.storage.place or (tensor.storage.on_host and x.storage.on_host))
        and not (written != NULL and may_overlap(written, &tensor.layout))
    ):
        return tensor
    return copy_as(tensor, dtype, x.storage.place)


# What a key selects. It holds no references, so that it can live on the stack.
cdef struct Plan:
    Scratch table  # the view, with the indexed axes together
    Scratch points  # the shape that the indices broadcast to
    Scratch result


cdef object make_plan(Plan *plan, Strided x, const Layout *view, AdvancedKey key, bint writes, bint moves):
    """Returns the scan of a lone mask, or else a list of indices, one for each indexed axis.

    Unless it `moves` data, it leaves index arrays where they are.
    """
    cdef Layout *table = start_layout(&plan.table, view.data, view.dtype)
    cdef Layout *points = start_layout(&plan.points, NULL, INT64)
    cdef Layout *result = start_layout(&plan.result, NULL, view.dtype)
    cdef Backend backend
    cdef Strided array
    cdef MaskScan scan = None
    cdef list indices = []
    cdef int axis
    key.arrange(table, view)
    if key.truth >= 0:
        append_axis(points, key.truth, 0)
    for array in key.arrays:
        if moves:
            array = beside(array, array.layout.dtype, x, view if writes else NULL)
        if array.layout.dtype != BOOL:
            indices.append(array)
            continue
        backend = backend_for(array.storage.place)
        if len(key.arrays) == 1 and key.truth < 0:
            scan = backend.scan_mask(array)
            append_axis(points, scan.count, 0)
        else:
            indices.extend(backend.coordinates(backend.scan_mask(array)))
    for array in indices:
        if not widen_shape(points, &array.layout):
            shapes = [index.shape for index in indices] + [(key.truth,)] * (key.truth >= 0)
            raise IndexError(f"indices of shapes {', '.join(map(str, shapes))} do not broadcast together")

    if table.ndim - key.count + points.ndim > MAX_RANK:
        raise IndexError(f"the result would have {table.ndim - key.count + points.ndim} dimensions, "
                         f"and the most is {<int>MAX_RANK}")
    for axis in range(key.position):
        append_axis(result, table.shape[axis], table.strides[axis])
    for axis in range(points.ndim):
        append_axis(result, points.shape[axis], 0)
    for axis in range(key.position + key.count, table.ndim):
        append_axis(result, table.shape[axis], table.strides[axis])
    return indices if scan is None else scan


cdef tuple spread_indices(Plan *plan, list indices):
    return tuple([spread(<Strided>index, &plan.points.layout) for index in indices])


cdef int check_bounds(Plan *plan, AdvancedKey key, object indices) except -1:
    """Names the first index that is out of range. Slow: for empty results, and after a kernel has met one."""
    cdef int k
    cdef int64_t length
    if type(indices) is not list or size_of(&plan.points.layout) == 0:
        return 0
    for k in range(key.count):
        values = host_view(on_host(indices[k]), False).astype("int64")
        length = plan.table.shape[key.position + k]
        outside = values[(values < -length) | (values >= length)]
        if outside.size:
            raise IndexError(f"index {outside[0]} is out of bounds for axis {key.source_axes[k]} "
                             f"with size {length}")
    return 0


cdef int refuse_indices(Plan *plan, AdvancedKey key, list indices) except -1:
    check_bounds(plan, key, indices)
    raise IndexError("an index was out of bounds, and changed while it was in use")


cdef tuple selected_shape(Strided x, const Layout *view, AdvancedKey key):
    cdef Plan plan
    make_plan(&plan, x, view, key, False, False)
    return shape_of(&plan.result.layout)


cdef Strided gather(Strided x, const Layout *view, AdvancedKey key):
    """What the key's arrays select from a view of x, as a new C-ordered tensor."""
    cdef Plan plan
    cdef object indices = make_plan(&plan, x, view, key, False, True)
    if not key.arrays:
        plan.result.layout.data = view.data
        return copy_as(make(x.storage, &plan.result.layout), view.dtype, x.storage.place)
    cdef Strided result = allocate(&plan.result.layout, x.storage.place, False)
    cdef Strided table = make(x.storage, &plan.table.layout)
    cdef Backend backend = backend_for(x.storage.place)
    if size_of(&result.layout) == 0:
        check_bounds(&plan, key, indices)
    elif type(indices) is not list:
        backend.compress(result, table, <MaskScan>indices, key.position)
    elif size_of(view) == 0 or not backend.gather(
        result, table, spread_indices(&plan, indices), key.position
    ):
        refuse_indices(&plan, key, indices)
    return result


cdef int add_whole(Backend backend, Strided target, Strided source) except -1:
    """target += source, as a scatter along a new axis of length 1."""
    cdef Strided zero = expand_dims(beside(from_number(0, INT64), INT64, target, NULL), 0)
    target, source = expand_dims(squeeze(target, None), 0), expand_dims(squeeze(source, None), 0)
    backend.scatter(target, source, (zero,), 0, True)
    return 0


cdef int scatter(Strided x, const Layout *view, AdvancedKey key, Strided value, bint add) except -1:
    """Stores or adds a value at what the key's arrays select from a view of x."""
    cdef Plan plan
    if key.is_whole_mask and value.layout.ndim > 1 and not add:
        raise TypeError(f"a mask over every axis takes a value of at most one axis, got shape {value.shape}")
    cdef object indices = make_plan(&plan, x, view, key, True, True)
    cdef Scratch scratch
    pack_strides(copy_layout(&scratch, &plan.result.layout))  # refuses a size that overflows
    cdef Strided source = spread(beside(value, view.dtype, x, view), &plan.result.layout)
    if source is None:
        raise ValueError(f"could not broadcast a value of shape {value.shape} "
                         f"into the selected shape {shape_of(&plan.result.layout)}")
    if size_of(&source.layout) == 0:
        return check_bounds(&plan, key, indices)

    cdef Backend backend = backend_for(x.storage.place)
    cdef Strided table = make(x.storage, &plan.table.layout)
    if add and type(indices) is not list:
        indices = list(backend.coordinates(<MaskScan>indices))
    if not key.arrays:
        plan.result.layout.data = view.data
        table = make(x.storage, &plan.result.layout)
        if add:
            add_whole(backend, table, source)
        else:
            backend.copy(table, source)
    elif type(indices) is not list:
        backend.expand(table, source, <MaskScan>indices, key.position)
    elif size_of(view) == 0 or not backend.scatter(
        table, source, spread_indices(&plan, indices), key.position, add
    ):
        refuse_indices(&plan, key, indices)
    note_write(x.storage)
    return 0


# The commonest keys, x[i], x[i, j] and x[mask], need none of that planning, which is half the time of a small
# call. These functions decline any other key, and anything wrong, for the general ones to serve or explain.

cdef inline bint is_beside(Strided tensor, Strided x, bint writes) except -1:
    if tensor.storage.place is not x.storage.place:
        return False
    tensor = hold_bytes(tensor)
    return not (writes and may_overlap(&x.layout, &tensor.layout))


cdef object plan_leading(Layout *result, Strided x, tuple items, bint writes):
    """For indices of one shape, or one mask, on the first axes: the indices or the scan. Otherwise None."""
    cdef Py_ssize_t count = len(items)
    cdef const Layout *first = NULL
    cdef const Layout *layout
    cdef int axis
    for item in items:
        if not isinstance(item, Strided) or not is_beside(<Strided>item, x, writes):
            return None
        layout = &(<Strided>item).layout
        if first == NULL:
            first = layout
        if layout.ndim == 0 or not same_shape(layout, first) or (layout.dtype == BOOL and count > 1):
            return None
    if first == NULL or x.layout.ndim + first.ndim > MAX_RANK or size_of(&x.layout) == 0:
        return None
    if first.dtype == BOOL:
        count = first.ndim
    if count > x.layout.ndim:
        return None

    cdef object indices = items
    if first.dtype == BOOL:
        for axis in range(first.ndim):
            if first.shape[axis] != x.layout.shape[axis]:
                return None
        indices = backend_for(x.storage.place).scan_mask(<Strided>items[0])
        append_axis(result, (<MaskScan>indices).count, 0)
    else:
        for axis in range(first.ndim):
            append_axis(result, first.shape[axis], 0)
    for axis in range(count, x.layout.ndim):
        append_axis(result, x.layout.shape[axis], 0)
    return indices


cdef Strided gather_leading(Strided x, tuple items):
    cdef Scratch scratch
    cdef object indices = plan_leading(start_layout(&scratch, NULL, x.layout.dtype), x, items, False)
    if indices is None:
        return None
    cdef Strided result = allocate(&scratch.layout, x.storage.place, False)
    if size_of(&result.layout) == 0:
        return result
    if indices is items:
        return result if backend_for(x.storage.place).gather(result, x, items, 0) else None
    backend_for(x.storage.place).compress(result, x, <MaskScan>indices, 0)
    return result


cdef bint scatter_leading(Strided x, tuple items, Strided value) except -1:
    if value.layout.dtype != x.layout.dtype or not is_beside(value, x, True):
        return False
    cdef Scratch scratch
    cdef Layout *shape = start_layout(&scratch, NULL, x.layout.dtype)
    cdef object indices = plan_leading(shape, x, items, True)
    if indices is None or value.layout.ndim > shape.ndim:
        return False
    cdef bint empty = pack_strides(shape) == 0
    cdef Strided source = spread(value, shape)
    if source is None or empty:
        return source is not None
    if indices is not items:
        backend_for(x.storage.place).expand(x, source, <MaskScan>indices, 0)
    elif not backend_for(x.storage.place).scatter(x, source, items, 0, False):
        return False
    note_write(x.storage)
    return True


def nonzero(Strided x not None):
    """The coordinates of the non-zero elements: an int64 tensor for each axis."""
    if x.layout.ndim == 0:
        raise ValueError("nonzero needs a tensor of at least one axis, got a 0-d one")
    cdef Backend backend = backend_for(x.storage.place)
    return backend.coordinates(backend.scan_mask(beside(x, BOOL, x, NULL)))
