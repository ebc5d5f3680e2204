"""Shape, stride and offset arithmetic. Nothing here touches memory."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_AsSsize_t
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Check
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t
from libc.stdlib cimport llabs

from numpy.exceptions import AxisError


cdef inline int64_t as_index(object value, object too_large) except? -1:
    cdef int overflow = 1
    cdef int64_t index = PyLong_AsLongLongAndOverflow(value, &overflow) if type(value) is int else 0
    return PyNumber_AsSsize_t(value, too_large) if overflow else index


cdef tuple as_tuple(const int64_t *values, int count):
    cdef tuple result = PyTuple_New(count)
    cdef object value
    cdef int position
    for position in range(count):
        value = values[position]
        Py_INCREF(value)
        PyTuple_SET_ITEM(result, position, value)
    return result


cdef tuple shape_of(const Layout *layout):
    return as_tuple(layout.shape, layout.ndim)


cdef int check_rank(Py_ssize_t rank) except -1:
    if rank > MAX_RANK:
        raise ValueError(f"a tensor has at most {<int>MAX_RANK} dimensions, got {rank}")
    return 0


cdef tuple as_items(object integers):
    """An integer or a sequence of them, as a tuple that no `__index__` can change under us."""
    if type(integers) is tuple:
        return <tuple>integers
    if type(integers) is int:
        return (integers,)
    try:
        count = len(integers)
    except TypeError:
        return (integers,)
    if not PySequence_Check(integers):
        raise TypeError(f"expected an integer or a sequence of them, got {integers!r}")
    check_rank(count)
    return tuple(integers)


cpdef int normalize_axis(object axis, int ndim) except -1:
    """`axis` counted from the front. Raises AxisError outside the rank."""
    cdef Py_ssize_t index = as_index(axis, OverflowError)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim)
    return index + ndim if index < 0 else index


cpdef tuple normalize_axes(object axes, int ndim):
    """One axis or several, counted from the front, with none repeated."""
    cdef uint64_t seen = 0
    cdef int index
    cdef list result = []
    check_rank(ndim)
    for axis in as_items(axes):
        index = normalize_axis(axis, ndim)
        if seen >> index & 1:
            raise ValueError(f"repeated axis in {axes}")
        seen |= <uint64_t>1 << index
        result.append(index)
    return tuple(result)


cdef int read_shape(object shape, Layout *layout) except -1:
    cdef tuple lengths = as_items(shape)
    check_rank(len(lengths))
    layout.ndim = 0
    for length in lengths:
        if type(length) is bool:
            raise TypeError(f"a shape holds integers, got {shape}")
        append_axis(layout, as_index(length, ValueError), 0)
    return 0


def as_shape(shape):
    """An integer or a sequence of them, as a tuple of ints."""
    cdef Scratch scratch
    read_shape(shape, start_layout(&scratch, NULL, 0))
    return shape_of(&scratch.layout)


cdef int64_t pack_strides(Layout *layout) except -1:
    """Gives the layout C-order strides and returns its bytes. Every new shape is checked here."""
    cdef int64_t stride = itemsize_of(layout.dtype)
    cdef bint empty = False
    cdef int axis
    for axis in reversed(range(layout.ndim)):
        layout.strides[axis] = stride
        if layout.shape[axis] < 0:
            raise ValueError(f"negative dimensions are not allowed, got shape {shape_of(layout)}")
        if layout.shape[axis] == 0:
            empty = True
        elif multiply_overflows(stride, layout.shape[axis], &stride):
            raise ValueError(f"a tensor of shape {shape_of(layout)} is too big")
    return 0 if empty else stride


cdef int resolve_unknown(Layout *layout, const Layout *source) except -1:
    """Fills in the one negative length, if any, and checks that the size is the source's."""
    cdef int64_t size = size_of(source), known = 1
    cdef int axis, unknown = -1
    cdef bint overflow = False
    for axis in range(layout.ndim):
        if layout.shape[axis] >= 0:
            overflow |= multiply_overflows(known, layout.shape[axis], &known)
        elif unknown >= 0:
            raise ValueError(f"only one dimension can be unknown, got shape {shape_of(layout)}")
        else:
            unknown = axis
    if overflow or (known != size if unknown < 0 else known == 0 or size % known):
        hint = "; 0 does not copy a length as in Paddle, so write x.shape[i]" if known == 0 < size else ""
        raise ValueError(f"cannot reshape a tensor of shape {shape_of(source)} into {shape_of(layout)}{hint}")
    if unknown >= 0:
        layout.shape[unknown] = size // known
    return 0


cdef bint restride(Layout *layout, const Layout *source) noexcept:
    """Finds strides that walk a non-empty source in C order with the layout's shape, if there are any."""
    cdef int axis, old = source.ndim - 1
    cdef int64_t stride = itemsize_of(source.dtype)
    cdef int64_t run = 1  # elements left in the current run of evenly spaced source elements
    for axis in reversed(range(layout.ndim)):
        while run % layout.shape[axis]:
            if source.shape[old] != 1:
                if run == 1:
                    stride = source.strides[old]
                elif source.strides[old] != stride * run:
                    return False
                run *= source.shape[old]
            old -= 1
        layout.strides[axis] = stride
        stride *= layout.shape[axis]
        run //= layout.shape[axis]
    return True


cdef bint broadcast_strides(Layout *layout, const Layout *source) noexcept:
    """Strides that repeat the source over the layout's shape. Spare leading unit axes are dropped."""
    cdef int axis, added = layout.ndim - source.ndim
    for axis in range(-added):
        if source.shape[axis] != 1:
            return False
    for axis in range(layout.ndim):
        if axis < added or source.shape[axis - added] == 1:
            layout.strides[axis] = 0
        elif source.shape[axis - added] == layout.shape[axis]:
            layout.strides[axis] = source.strides[axis - added]
        else:
            return False
    return True


cdef void order_axes(int *order, int ndim, const Layout **operands, int count) noexcept:
    """The axes, innermost first, in the order that broadcast operands agree on. This is NumPy's "K"."""
    cdef int placed, slot, other, axis, k, verdict
    cdef int64_t own, theirs
    for placed in range(ndim):
        axis, slot = ndim - 1 - placed, placed
        for other in reversed(range(placed)):
            verdict = 0
            for k in range(count):
                own, theirs = llabs(operands[k].strides[axis]), llabs(operands[k].strides[order[other]])
                if own and theirs and verdict >= 0:
                    verdict = 1 if own < theirs else -1
            if verdict < 0:
                break
            if verdict > 0:
                slot = other
        for other in reversed(range(slot, placed)):
            order[other + 1] = order[other]
        order[slot] = axis


cdef void follow_operands(Layout *result, const Layout **operands, int count) noexcept:
    """Packs a result in the order of its operands."""
    cdef int order[64]
    cdef int64_t stride = itemsize_of(result.dtype)
    cdef int axis
    order_axes(order, result.ndim, operands, count)
    for axis in order[:result.ndim]:
        result.strides[axis] = stride
        stride *= result.shape[axis]


cdef bint has_distinct_elements(const Layout *layout) noexcept:
    """Whether each axis steps over all that the finer ones span."""
    cdef int64_t span
    cdef int axis, other
    for axis in range(0 if is_contiguous(layout, False) else layout.ndim):
        span = itemsize_of(layout.dtype)
        for other in range(layout.ndim):
            if other != axis and llabs(layout.strides[other]) <= llabs(layout.strides[axis]):
                span += llabs(layout.strides[other]) * (layout.shape[other] - 1)
        if layout.shape[axis] > 1 and llabs(layout.strides[axis]) < span:
            return False
    return True


cdef bint lies_under(const Layout *operand, const Layout *out) noexcept:
    """Whether each element of an operand, broadcast already, is where its own result goes."""
    cdef int axis
    for axis in range(out.ndim):
        if out.shape[axis] > 1 and operand.strides[axis] != out.strides[axis]:
            return False
    return operand.data == out.data and itemsize_of(operand.dtype) == itemsize_of(out.dtype)


cdef int64_t reach(const Layout *layout, int64_t period, int64_t *low) noexcept:
    """The length of a range of addresses from `low` that covers the layout, modulo a non-zero period."""
    cdef int64_t span, length = itemsize_of(layout.dtype)
    cdef int axis
    low[0] = <int64_t>layout.data
    for axis in range(layout.ndim):
        if period == 0 or layout.strides[axis] % period:
            span = layout.strides[axis] * (layout.shape[axis] - 1)
            length += llabs(span)
            low[0] += min(span, 0)
    return length


cdef bint interleaved(const Layout *a, const Layout *b, int64_t period) noexcept:
    cdef int64_t low_a, low_b
    cdef int64_t length_a = reach(a, period, &low_a), length_b = reach(b, period, &low_b)
    cdef int64_t gap = ((low_b - low_a) % period + period) % period
    return length_a <= gap and gap + length_b <= period


cdef bint may_overlap(const Layout *a, const Layout *b) noexcept:
    """False only when the layouts share no byte. It sees through column blocks, channels and steps."""
    cdef int64_t low_a, low_b
    cdef int64_t length_a = reach(a, 0, &low_a), length_b = reach(b, 0, &low_b)
    cdef const Layout *side
    cdef int which, axis
    if low_a + length_a <= low_b or low_b + length_b <= low_a or size_of(a) == 0 or size_of(b) == 0:
        return False
    for which in range(2):
        side = b if which else a
        for axis in range(side.ndim):
            if side.shape[axis] > 1 and side.strides[axis] and interleaved(a, b, llabs(side.strides[axis])):
                return False
    return True


cdef int locate(Layout *element, const Layout *layout, object offset) except -1:
    """The 0-d layout of the element at a flat C-order offset."""
    cdef int64_t rest = as_index(offset, IndexError)
    cdef int axis
    if not 0 <= rest < size_of(layout):
        raise IndexError(f"offset {rest} is out of bounds for a tensor of size {size_of(layout)}")
    element[0] = layout[0]
    element.ndim = 0
    if is_contiguous(layout, False):
        element.data += rest * itemsize_of(layout.dtype)
        return 0
    for axis in reversed(range(layout.ndim)):
        element.data += rest % layout.shape[axis] * layout.strides[axis]
        rest //= layout.shape[axis]
    return 0
