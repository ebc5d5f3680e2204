"""Indexing. Keys of integers, slices, `...` and None are served here, and arrays are handed down."""

cimport cython
cimport numpy as cnp
from cpython.number cimport PyNumber_AsSsize_t
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from cpython.slice cimport PySlice_Unpack
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from paddle_cy._array._dtype cimport code_of, is_integer, itemsize_of, rows
from paddle_cy._array._element cimport is_python_number, move_element, write_element
from paddle_cy._array._layout cimport (
    MAX_RANK, Layout, Scratch, append_axis, locate, multiply_overflows, start_layout,
)
from paddle_cy._array._movement cimport assign, copy_as
from paddle_cy._array._sharing cimport FREE_THREADED
from paddle_cy._array._storage cimport Storage, address_in, is_unborn, note_write
from paddle_cy._array._strided cimport (
    as_array, check_writable, hold, hold_bytes, is_ready, make, make_view, settle_for_write,
)
from paddle_cy._exchange._convert cimport to_strided
from paddle_cy._index._advanced_key cimport AdvancedKey, read_items, read_key
from paddle_cy._index._selection cimport gather, gather_leading, scatter, scatter_leading, selected_shape
from paddle_cy._registry cimport functions

from paddle_cy._place import CPU as _CPU

cnp.import_array()


cdef extern from "Python.h":
    """
    /* Reads an int of one digit, which nearly every index is, without a call. */
    static inline int read_small_int(PyObject *value, int64_t *result) {
        if (!PyLong_CheckExact(value)) return 0;
    #if PY_VERSION_HEX >= 0x030C0000
        if (!PyUnstable_Long_IsCompact((PyLongObject *)value)) return 0;
        *result = PyUnstable_Long_CompactValue((PyLongObject *)value);
    #else
        if (Py_SIZE(value) < -1 || Py_SIZE(value) > 1) return 0;
        *result = Py_SIZE(value) ? Py_SIZE(value) * (int64_t)((PyLongObject *)value)->ob_digit[0] : 0;
    #endif
        return 1;
    }
    #define tuple_items(t) (((PyTupleObject *)(t))->ob_item)
    """
    bint read_small_int(PyObject *value, int64_t *result)
    PyObject **tuple_items(object items)

    ctypedef struct PySliceObject:
        PyObject *start
        PyObject *stop
        PyObject *step


cdef enum Selection:
    VIEW
    ELEMENT  # an integer for every axis, and nothing else
    ADVANCED  # the key holds something that is not basic

cdef object CPU = _CPU
cdef PyObject *NONE = <PyObject *>None
cdef PyObject *ELLIPSIS = <PyObject *>Ellipsis


cdef inline int64_t clamp(int64_t bound, int64_t length, int64_t lowest) noexcept:
    """A slice's bound within the axis; `lowest` is -1 when stepping backwards, and otherwise 0."""
    return max(bound + length, lowest) if bound < 0 else min(bound, length + lowest)


cdef inline int append_slice(Layout *layout, PyObject *item, int64_t length, int64_t stride) except -1:
    cdef PySliceObject *bounds = <PySliceObject *>item
    cdef int64_t count, stepped, step = 1
    cdef bint plain = bounds.step == NONE or (read_small_int(bounds.step, &step) and step != 0)
    cdef int64_t start = 0 if step > 0 else INT64_MAX, stop = INT64_MAX if step > 0 else INT64_MIN
    if not (
        plain
        and (bounds.start == NONE or read_small_int(bounds.start, &start))
        and (bounds.stop == NONE or read_small_int(bounds.stop, &stop))
    ):
        PySlice_Unpack(<object>item, <Py_ssize_t *>&start, <Py_ssize_t *>&stop, <Py_ssize_t *>&step)
    start, stop = clamp(start, length, -(step < 0)), clamp(stop, length, -(step < 0))
    count = stop - start if step > 0 else start - stop
    if count <= 0:
        append_axis(layout, 0, stride)
        return 0
    if step != 1 and step != -1:
        count = (count - 1) // (step if step > 0 else -step) + 1
    layout.data += start * stride
    # A step that overflows selects one element, whose stride doesn't matter.
    append_axis(layout, count, stride if multiply_overflows(stride, step, &stepped) else stepped)
    return 0


cdef inline bint is_integer_item(object item) noexcept:
    """Other libraries' arrays have `__index__` too, so what is not ours or NumPy's takes the long way."""
    if isinstance(item, Strided):
        return (<Strided>item).layout.ndim == 0 and is_integer((<Strided>item).layout.dtype)
    return isinstance(item, cnp.integer)


cdef inline int select(Layout *layout, const Layout *source, object key) except -1:
    """Applies a key to the source's axes. Returns a Selection."""
    cdef PyObject *single = <PyObject *>key
    cdef PyObject **items = &single
    cdef PyObject *item
    cdef Py_ssize_t position, count = 1, integers = 0, slices = 0, ellipses = 0
    cdef int64_t index
    cdef int axis = 0
    if source.ndim == 1 and read_small_int(single, &index) and 0 <= index < source.shape[0]:
        layout.data += index * source.strides[0]
        return ELEMENT
    if isinstance(key, tuple):
        items, count = tuple_items(key), len(<tuple>key)

    for position in range(count):
        item = items[position]
        if type(<object>item) is slice:
            slices += 1
        elif item == ELLIPSIS:
            ellipses += 1
        elif type(<object>item) is int or (item != NONE and is_integer_item(<object>item)):
            integers += 1
        elif item != NONE:
            return ADVANCED
    cdef Py_ssize_t skipped = source.ndim - integers - slices
    cdef Py_ssize_t rank = skipped + count - integers - ellipses
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if skipped < 0:
        raise IndexError(f"too many indices: the tensor is {source.ndim}-dimensional, "
                         f"but {integers + slices} were indexed")
    if rank > MAX_RANK:
        raise IndexError(f"the key keeps or adds {rank} dimensions, and the most is {<int>MAX_RANK}")

    for position in range(count):
        item = items[position]
        if type(<object>item) is slice:
            append_slice(layout, item, source.shape[axis], source.strides[axis])
            axis += 1
        elif item == NONE:
            append_axis(layout, 1, 0)
        elif item == ELLIPSIS:
            for _ in range(skipped):
                append_axis(layout, source.shape[axis], source.strides[axis])
                axis += 1
        else:
            if not read_small_int(item, &index):
                index = PyNumber_AsSsize_t(<object>item, IndexError)
            if not -source.shape[axis] <= index < source.shape[axis]:
                raise IndexError(f"index {index} is out of bounds for axis {axis} "
                                 f"with size {source.shape[axis]}")
            layout.data += (index + source.shape[axis] if index < 0 else index) * source.strides[axis]
            axis += 1
    for axis in range(axis, source.ndim):
        append_axis(layout, source.shape[axis], source.strides[axis])
    return ELEMENT if rank == 0 and not ellipses else VIEW


cdef inline int select_from(Scratch *view, Strided x, object key) except -1:
    return select(start_layout(view, x.layout.data, x.layout.dtype), &x.layout, key)


cdef inline Strided value_for(Strided x, object value):
    return to_strided(checked_scalar(value, x.layout.dtype), x.layout.dtype)


cdef AdvancedKey select_advanced(Scratch *view, Strided x, tuple items):
    """Sorts out a key's items, and applies its basic part."""
    cdef AdvancedKey advanced = read_key(items, x.layout.ndim)
    select_from(view, x, advanced.basic)
    return advanced


cdef inline bint is_basic(AdvancedKey key) noexcept:
    """True of a key that only looked advanced: it held 0-d arrays, or other objects that are integers."""
    return not key.arrays and key.truth < 0


cdef Strided get_advanced(Strided x, object key):
    cdef tuple items = read_items(key)
    for item in items:
        # An index needs no gradient, so one that is traced by itself is a program's Variable.
        if isinstance(item, Strided) and (<Strided>item).traced and (<Strided>item).root is None:
            return <Strided?>functions["getitem"](x, key)
    x = hold_bytes(x)
    cdef Strided result = gather_leading(x, items)
    if result is not None:
        return result
    cdef Scratch view
    cdef AdvancedKey advanced = select_advanced(&view, x, items)
    if is_basic(advanced) and not holds_array(key):
        return get_item(x, advanced.basic)
    return gather(x, &view.layout, advanced)


cpdef bint holds_array(object key) noexcept:
    """Whether NumPy would copy for this key, as it does even when the array is 0-d."""
    if not isinstance(key, tuple):
        return cnp.PyArray_Check(key)
    for item in <tuple>key:
        if cnp.PyArray_Check(item):
            return True
    return False


cdef set_advanced(Strided x, object value, object key):
    cdef tuple items = read_items(key)
    cdef Strided source = hold_bytes(to_strided(value, x.layout.dtype))
    x = hold_bytes(x)
    if scatter_leading(x, items, source):
        return
    cdef Scratch view
    cdef AdvancedKey advanced = select_advanced(&view, x, items)
    if is_basic(advanced):
        set_item(x, value, advanced.basic)
    else:
        scatter(x, &view.layout, advanced, source, False)


@cython.no_gc
cdef class ElementStorage(Storage):
    """The copy of one element that `x[i, j]` gives, held inside the object itself."""

    cdef double element[2]


cdef ElementStorage last_element = None


cdef inline ElementStorage new_element():
    cdef ElementStorage storage = ElementStorage.__new__(ElementStorage)
    storage.data, storage.nbytes = <char *>storage.element, sizeof(storage.element)
    storage.place, storage.on_host = CPU, True
    return storage


cdef inline Storage element_storage():
    """Most elements are dropped before the next is read, so the last one's storage is usually free."""
    global last_element
    if FREE_THREADED:
        return new_element()
    if last_element is None or _Py_REFCNT(<PyObject *>last_element) > 1 or last_element.borrowed:
        last_element = new_element()
    return last_element


cpdef Strided get_item(Strided x, object key):
    """x[key]: a view, but a copy for a single element or an advanced key."""
    cdef Scratch scratch
    cdef Strided held = hold(x)
    cdef int selection = select_from(&scratch, held, key)
    cdef Layout *layout = &scratch.layout
    if selection == VIEW:
        return as_array(make_view(held, layout))
    if selection == ADVANCED:
        return get_advanced(x, key)
    if held.storage.place is not CPU:
        return copy_as(make(held.storage, layout), layout.dtype, held.storage.place)
    if is_unborn(layout.data):
        layout.data = address_in(hold_bytes(held).storage, layout.data)
    cdef Storage storage = element_storage()
    move_element(storage.data, layout.data, itemsize_of(layout.dtype))
    layout.data = storage.data
    return make(storage, layout)


cdef object checked_scalar(object value, int dtype):
    """NumPy range-checks its own integer scalars, like Python's, on the way into a signed dtype."""
    return int(value) if rows[dtype].kind == b"i" and isinstance(value, cnp.integer) else value


cdef int write_scalar(Strided x, const Layout *element, object value) except -1:
    """Stores one value at a 0-d layout within `x`."""
    check_writable(x)
    if not is_python_number(value):
        value = checked_scalar(value, element.dtype)
    if is_python_number(value) and x.storage.on_host:
        if not is_ready(x):
            settle_for_write(make(x.storage, element))
        write_element(address_in(x.storage, element.data), element.dtype, value)
        note_write(x.storage)
        return 0
    cdef Strided source = value_for(x, value)
    if source.layout.ndim:
        raise ValueError(f"cannot set one element from a value of shape {source.shape}")
    assign(make(x.storage, element), source)
    return 0


cdef inline int check_written(Strided x, Strided held) except -1:
    if x.storage is not held.storage:
        raise RuntimeError("a parameter changed dtype or place while it was being written to")
    return 0


cdef int set_element(Strided x, object value, object offset) except -1:
    """Stores one value at a flat C-order offset."""
    cdef Layout element
    cdef Strided held = hold(x)
    locate(&element, &held.layout, offset)
    write_scalar(held, &element, value)
    return check_written(x, held)


cpdef set_item(Strided x, object value, object key):
    """x[key] = value."""
    if is_ready(x):
        return write_item(x, value, key)
    cdef Strided held = hold(x)
    write_item(held, value, key)
    check_written(x, held)


cdef inline write_item(Strided x, object value, object key):
    cdef Scratch scratch
    check_writable(x)
    cdef int selection = select_from(&scratch, x, key)
    cdef Layout *layout = &scratch.layout
    cdef Strided source
    if selection == ELEMENT:
        write_scalar(x, layout, value)
    elif selection == VIEW:
        source = value_for(x, value)
        if source.layout.ndim > layout.ndim and isinstance(value, (list, tuple)):
            raise ValueError(f"a list of shape {source.shape} is nested too deep for {layout.ndim} axes")
        assign(make(x.storage, layout), source)
    else:
        set_advanced(x, value, key)


def as_value(value, dtype):
    """What `x[key] = value` would store, as an operand of an op."""
    value = checked_scalar(value, code_of(dtype))
    return value if is_python_number(value) else to_strided(value, code_of(dtype))


def shape_of_item(Strided x not None, key):
    """The shape of x[key]. It reads masks and 0-d tensors, and no other memory."""
    cdef Scratch view
    x = hold(x)
    cdef AdvancedKey advanced = select_advanced(&view, x, read_items(key))
    return selected_shape(x, &view.layout, advanced)


def scatter_add(Strided x not None, values, key):
    """A copy of x with the values added at the key. Repeats accumulate in C order."""
    cdef int dtype = x.layout.dtype, wide = rows[dtype].compute
    cdef Strided sums = copy_as(x, wide, x.storage.place)
    add_at(sums, values, key)
    return sums if wide == dtype else copy_as(sums, dtype, x.storage.place)


def add_at(Strided sums not None, values, key):
    """The same in place, for a tensor of a compute dtype that nothing else holds."""
    cdef Scratch view
    sums = hold_bytes(sums)
    cdef AdvancedKey advanced = select_advanced(&view, sums, read_items(key))
    scatter(sums, &view.layout, advanced, to_strided(values, sums.layout.dtype), True)
