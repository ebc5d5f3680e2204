"""The way in: tensors from NumPy arrays, Python numbers, nested lists and other libraries' objects."""

cimport numpy as cnp
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from paddle_cy._array._dtype cimport (
    BOOL, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, code_of, dtype_of, find_code,
    is_narrow, itemsize_of,
)
from paddle_cy._array._element cimport is_python_number, write_element
from paddle_cy._array._layout cimport MAX_RANK, Layout, Scratch, start_layout
from paddle_cy._array._movement cimport allocate, copy_as, copy_lazily
from paddle_cy._array._storage cimport borrow
from paddle_cy._array._strided cimport as_array, make, make_view
from paddle_cy._array._views cimport expand_dims
from paddle_cy._exchange._dlpack cimport consume
from paddle_cy._registry cimport any_traced, functions, is_traced

from collections.abc import Sequence
from numbers import Real

import numpy as np

from paddle_cy._array._movement import concat
from paddle_cy._place import CPU as _CPU
from paddle_cy._place import expected_place as _expected_place

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    enum:
        NPY_USERDEF


cdef object CPU = _CPU
cdef object cuda_importer = None

cdef enum:  # what a nested list holds besides Python numbers
    HOLDS_OBJECTS = 1  # arrays, and whatever else runs code of its own when it is read
    HOLDS_TENSORS = 2


cpdef Strided from_numpy(object array):
    """A tensor that shares a NumPy array's memory, whatever its strides or alignment.

    A read-only array gives a read-only tensor. What cannot be shared raises; `asarray` would copy it.
    """
    if not cnp.PyArray_Check(array):
        raise TypeError(f"from_numpy takes a NumPy array, got {type(array).__name__}")
    if not cnp.PyArray_CheckExact(array) and isinstance(array, np.ma.MaskedArray):
        raise TypeError("a tensor cannot hold a masked array's mask; pass its .filled() or its .data")
    cdef cnp.ndarray source = <cnp.ndarray>array
    cdef int dtype = code_of(source.descr)
    if not cnp.PyArray_ISNOTSWAPPED(source):
        raise ValueError(f"cannot share an array of byte-swapped dtype {array.dtype}; to_tensor copies it")
    cdef Layout layout = Layout(
        cnp.PyArray_BYTES(source), <int64_t *>cnp.PyArray_DIMS(source),
        <int64_t *>cnp.PyArray_STRIDES(source), cnp.PyArray_NDIM(source), dtype,
    )
    # NumPy's broadcast_arrays marks its results writable but "warn on write", in the top bit.
    cdef bint writable = cnp.PyArray_ISWRITEABLE(source) and cnp.PyArray_FLAGS(source) >= 0
    return as_array(make(borrow(array, CPU, not writable), &layout))


cpdef Strided adopt(object array):
    """A tensor over an array or scalar that NumPy has just made for us, and that nobody else can reach."""
    cdef Strided tensor = from_numpy(array if cnp.PyArray_Check(array) else cnp.PyArray_FROM_O(array))
    tensor.storage.borrowed, tensor.is_array = False, cnp.PyArray_Check(array)
    return tensor


cdef Strided from_numpy_operand(object value):
    """A plain array or a NumPy scalar of one of our dtypes as a tensor, and None for anything else."""
    if cnp.PyArray_CheckExact(value):
        if cnp.PyArray_ISNOTSWAPPED(value) and find_code((<cnp.ndarray>value).descr) >= 0:
            return from_numpy(value)
    elif isinstance(value, cnp.generic) and find_code(value.dtype) >= 0:
        return adopt(value)
    return None


def adopt_view(array, Strided parent not None):
    """A view that NumPy has cut from an export of `parent`, as a view of `parent` itself."""
    cdef Strided cut = from_numpy(array), view = make_view(parent, &cut.layout)
    view.readonly |= cut.readonly
    return view


cdef Strided from_number(object value, int dtype):
    cdef Scratch scratch
    if dtype == ANY_DTYPE:
        if type(value) is int:
            dtype = UINT64 if value > 0x7fffffffffffffff else INT64
        else:
            dtype = FLOAT64 if type(value) is float else BOOL if type(value) is bool else COMPLEX128
    cdef Strided tensor = allocate(start_layout(&scratch, NULL, dtype), CPU, False)
    write_element(tensor.layout.data, dtype, value)
    return tensor


cdef inline bint is_nested(object data) except -1:
    """Whether `data` is a sequence of items with no dtype of its own, such as a list or a deque."""
    if isinstance(data, (list, tuple)):
        return True
    if is_python_number(data) or PyObject_CheckBuffer(data) or isinstance(data, (str, range)):
        return False
    return isinstance(data, Sequence)


cdef int scan(object items, int depth) except -1:
    """What a nested list holds. Going depth first also stops a list that contains itself at once."""
    cdef int found = 0
    if depth == MAX_RANK:
        raise ValueError(f"a nested list is deeper than {<int>MAX_RANK} levels, or contains itself")
    if depth % 4 == 3:  # lists that share their rows can take for ever
        PyErr_CheckSignals()
    for item in items:
        if is_python_number(item):
            continue
        if type(item) is list or type(item) is tuple:
            found |= scan(item, depth + 1)
        elif isinstance(item, Strided):
            found |= HOLDS_TENSORS
        elif is_nested(item):
            found |= HOLDS_OBJECTS | scan(item, depth + 1)
        elif not (item is None or isinstance(item, (cnp.generic, str, bytes, range))):
            found |= HOLDS_OBJECTS
    return found


cdef bint holds_tensors(object items) except -1:
    return is_nested(items) and scan(items, 0) & HOLDS_TENSORS != 0


cdef Strided from_nested(object items, int dtype):
    if type(items) is not list:
        items = tuple(items)
    if not scan(items, 0):
        return from_values(items, dtype)
    # Stacking them ourselves gives the arrays inside our casts and our promotion. It also works from a
    # snapshot, where NumPy crashes if an item's `__array__` shortens the list.
    rows = tuple([to_strided(item, dtype) for item in tuple(items)])
    target = None if dtype == ANY_DTYPE else dtype_of(dtype)
    place = only_device(rows) or CPU
    if any_traced(rows):
        gathered = [functions["asarray"](row, place=place) for row in rows]
        return functions["stack"](gathered, dtype=target, casting="unsafe")
    pieces = [expand_dims(beside(row, place), 0) for row in rows]
    return concat(*pieces, axis=0, dtype=target, casting="unsafe")


cdef object only_device(tuple items):
    """The place of the device tensors among the items, or None unless there is exactly one such place."""
    place = None
    for item in items:
        if isinstance(item, Strided) and not (<Strided>item).storage.on_host:
            if place is not None and place is not (<Strided>item).storage.place:
                return None
            place = (<Strided>item).storage.place
    return place


cdef Strided beside(Strided tensor, object place):
    if tensor.storage.place is place or (place is CPU and tensor.storage.on_host):
        return tensor
    return copy_as(tensor, tensor.layout.dtype, place)


cdef Strided from_values(object values, int dtype):
    """Python values, read by NumPy straight into `dtype` so that integers stay exact or overflow loudly."""
    if dtype == ANY_DTYPE:
        array = np.array(values)
        if array.dtype == object and any([type(n) is int and n.bit_length() >= 64 for n in array.flat]):
            raise OverflowError("a Python integer is too large for 64 bits; give a float dtype")
        if array.dtype == object and isinstance(values, Real):
            array = array.astype(np.float64)  # `statistics` gives its Fraction to the class of its data
        return adopt(array)
    if is_narrow(dtype):
        array = np.array(values, np.float64)
        if (np.abs(array) >= 2.0 ** 53).any():
            return from_wide_integers(np.array(values, object), array, dtype)
        return copy_as(from_numpy(array), dtype, CPU)
    return adopt(np.array(values, dtype_of(dtype)))


cdef Strided from_wide_integers(object values, object doubles, int dtype):
    """Integers past 2**53 would be rounded twice on their way to a narrow float through a double."""
    cdef Strided tensor = copy_as(from_numpy(doubles), dtype, CPU)
    cdef int64_t position = 0
    for value in values.flat:
        if isinstance(value, (int, cnp.integer)):
            write_element(tensor.layout.data + position * itemsize_of(dtype), dtype, int(value))
        position += 1
    return tensor


def set_cuda_importer(function):
    """A higher floor's `function(owner)` makes a tensor from a `__cuda_array_interface__`."""
    global cuda_importer
    cuda_importer = function


cdef inline bint needs_numpy(object array) except -1:
    """Objects, text, times, long doubles and add-on dtypes, which only NumPy can cast to one of ours."""
    if cnp.PyArray_TYPE(array) >= NPY_USERDEF:
        return find_code(array.dtype) < 0
    return cnp.PyArray_TYPE(array) in (
        cnp.NPY_OBJECT, cnp.NPY_STRING, cnp.NPY_UNICODE, cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA,
        cnp.NPY_LONGDOUBLE, cnp.NPY_CLONGDOUBLE,
    )


cdef Strided share(object data):
    """A tensor over the memory of `data`, or None when it has none that we can use."""
    if isinstance(data, Strided):
        return <Strided>data
    if not cnp.PyArray_Check(data):
        if is_python_number(data) or isinstance(data, (list, tuple, np.generic)):
            return None
        if hasattr(type(data), "_as_tensor"):
            return <Strided?>data._as_tensor()
        if hasattr(data, "__dlpack__"):
            # First, as only DLPack can name bfloat16 and device memory. Arrow's booleans need the others.
            try:
                return consume(data, None, None)
            except (BufferError, TypeError) as error:
                # A deliberate refusal stands: Paddle's __array__ would give a bfloat16 parameter as uint16.
                if not (PyObject_CheckBuffer(data) or hasattr(data, "__array_interface__")
                        or (hasattr(data, "__array__") and isinstance(error, TypeError))):
                    raise
        if hasattr(data, "__cuda_array_interface__"):
            return <Strided?>cuda_importer(data)
        if PyObject_CheckBuffer(data):
            data = np.asarray(memoryview(data))
        elif hasattr(data, "__array_interface__") or hasattr(data, "__array__"):
            data = np.asarray(data)
        else:
            return None
    if cnp.PyArray_ISNOTSWAPPED(data) and not needs_numpy(data):
        return from_numpy(data)
    return None


cdef Strided build(object data, int dtype):
    """A new tensor from what `share` turned down. Typed data keeps its dtype; values take `dtype`."""
    if is_python_number(data):
        return from_number(data, dtype)
    if is_nested(data):
        return from_nested(data, dtype)
    array = np.asanyarray(data)
    if needs_numpy(array) or (isinstance(data, (int, float, range)) and not isinstance(data, cnp.generic)):
        return from_values(data, dtype)
    return adopt(array.astype(array.dtype.newbyteorder("="), order="C"))


cdef Strided to_strided(object data, int dtype):
    """`data` as a tensor, shared if possible. Only Python values take `dtype`; the caller casts the rest."""
    cdef Strided tensor = None if is_python_number(data) else share(data)
    return build(data, dtype) if tensor is None else tensor


cpdef object as_tensor(object data):
    """An operand of an op: a tensor as it is, and anything else as `asarray` would give it by default."""
    return data if isinstance(data, Strided) else to_strided(data, ANY_DTYPE)


def as_tensors(sequence):
    """The operands of one op, as a tuple. Numbers, and lists of them, join the others' device."""
    if type(sequence) is not list and type(sequence) is not tuple and not hasattr(sequence, "__getitem__"):
        raise TypeError(f"expected a sequence of tensors, got {type(sequence).__name__}")
    cdef tuple items = tuple(sequence)
    for item in items:
        if not isinstance(item, Strided):
            break
    else:
        return items
    cdef tuple tensors = tuple([as_tensor(each) for each in items])
    place = only_device(tensors)
    if place is None:
        return tensors
    return tuple([
        beside(tensor, place) if is_placeless(item) else tensor for item, tensor in zip(items, tensors)
    ])


cdef bint is_placeless(object data) except -1:
    if isinstance(data, (list, tuple)):
        return not holds_tensors(data)
    return is_python_number(data) or isinstance(data, (cnp.generic, range))


def convert(data, dtype, place, copy):
    """`asarray` without the tracer. A `place` of None keeps a tensor's own, and is the default otherwise."""
    cdef int code = ANY_DTYPE if dtype is None else code_of(dtype)
    cdef Strided tensor = share(data)
    cdef bint fresh = tensor is None
    if fresh:
        tensor = build(data, code)
    if place is None:
        place = tensor.storage.place
        if place is CPU and not isinstance(data, Strided):
            place = _expected_place.get()
    if code == ANY_DTYPE:
        code = tensor.layout.dtype
    cdef bint changes = code != tensor.layout.dtype or place is not tensor.storage.place
    if copy is not None and not copy and (fresh or changes):
        raise ValueError(f"cannot make a {dtype_of(code)} tensor on {place!r} from this "
                         f"{type(data).__name__} without a copy")
    if fresh and changes and is_traced(tensor):
        return functions["astype"](tensor, dtype_of(code), device=place)
    if changes or (copy and not fresh):
        return as_array(copy_lazily(tensor, code, place))
    return as_array(tensor) if fresh else tensor


def convert_like_paddle(data, place):
    """A copy in which Python's floats and complex numbers take single precision."""
    cdef Strided tensor = convert(data, None, place, True)
    cdef int code = tensor.layout.dtype
    if (code == FLOAT64 or code == COMPLEX128) and (
        is_python_number(data) or (is_nested(data) and not holds_tensors(data))
    ):
        return as_array(copy_as(tensor, FLOAT32 if code == FLOAT64 else COMPLEX64, tensor.storage.place))
    return tensor
