"""The common forms of NumPy's common functions, for untraced CPU tensors, with no Python code on the way.

A shortcut has only the parameters that it answers, under NumPy's names. It declines by returning None or by
raising, and the general route then gives the result or the error; so the rules have one home. Whatever can be
part of a fused pass goes to its record or its view, and never looks at the bytes.
"""

cimport cython
cimport numpy as cnp

from paddle_cy._array cimport _views
from paddle_cy._array._dtype cimport code_of, dtype_of, is_real_float
from paddle_cy._array._element cimport is_python_number
from paddle_cy._array._layout cimport is_contiguous, normalize_axes, normalize_axis, shape_of, size_of
from paddle_cy._array._strided cimport Strided, as_array
from paddle_cy._exchange._convert cimport adopt, as_tensor, from_numpy_operand
from paddle_cy._exchange._export cimport host_view
from paddle_cy._registry cimport Op, is_traced

from importlib import import_module

import numpy as np

from paddle_cy import _place, _tensor
from paddle_cy._array import _dtype, _movement
from paddle_cy._array._views import sliding_windows
from paddle_cy._registry import OPS
from paddle_cy.ops import host
# These register the records and the methods that the shortcuts stand in for.
from paddle_cy.ops import products, rearrange, reductions, rounding, scans, selection, sorting  # no-cython-lint

__all__ = ["FOR_METHODS"]

cnp.import_array()

cdef object CPU = _place.CPU, Tensor = _tensor.Tensor
cdef object join = _movement.join, empty = _movement.empty, quietly = host.quietly
cdef Op CLIP = OPS["clip"], MATMUL = OPS["matmul"], WHERE = OPS["where"]
cdef Op MAXIMUM = OPS["maximum"], MINIMUM = OPS["minimum"], RINT = OPS["rint"]
cdef Py_ssize_t FEW = 4096  # elements; past this, the way to a record costs little beside its work
cdef tuple WHOLE = (slice(None),)
cdef dict LIMITS = {code_of(each): (np.iinfo(each).min, np.iinfo(each).max) for each in "bhiqBHIQ"}


# Arguments

cdef inline bint is_plain(object value) noexcept:
    return type(value) is Tensor and (<Strided>value).storage.place is CPU and not is_traced(<Strided>value)


cdef inline cnp.dtype dtype_in(object tensor):
    return <cnp.dtype>dtype_of((<Strided>tensor).layout.dtype)


cdef bint suits_numpy(object value) except -1:
    """Whether `value` is a plain tensor and no narrow float, so that NumPy's arithmetic is ours."""
    return is_plain(value) and dtype_in(value).type_num <= cnp.NPY_CDOUBLE


cdef inline int rank(object tensor) noexcept:
    return (<Strided>tensor).layout.ndim


cdef inline bint is_few(object tensor) noexcept:
    return size_of(&(<Strided>tensor).layout) <= FEW


cdef object operand(object value):
    """A plain tensor or a Python number for an op, or None."""
    return value if is_plain(value) or is_python_number(value) else from_numpy_operand(value)


cdef Strided tensor_of(object value):
    value = operand(value)
    return <Strided>value if isinstance(value, Strided) else None


cdef tuple tensors_of(object values):
    if type(values) is not list and type(values) is not tuple:
        return None
    cdef tuple items = tuple(values)
    for item in items:
        if not is_plain(item):
            break
    else:
        return items
    items = tuple([tensor_of(item) for item in items])
    for item in items:
        if item is None or not is_plain(item):
            return None
    return items


cdef bint are_axes(object axes) noexcept:
    if type(axes) is not tuple:
        return axes is None or type(axes) is int
    for axis in <tuple>axes:
        if type(axis) is not int:
            return False
    return True


cdef inline bint is_native(object dtype) except -1:
    if type(dtype) is str:
        return ">" not in <str>dtype
    return isinstance(dtype, type) or (isinstance(dtype, cnp.dtype) and dtype.isnative)


cdef inline object along(object x, int axis, object key):
    return x[WHOLE * axis + (key,)]


# Views

def reshape(x, /, shape):
    return _views.reshape(x, shape) if is_plain(x) else None


def transpose(x, /, axes=None):
    return _views.transpose(x, axes) if is_plain(x) else None


def squeeze(x, /, axis=None):
    return _views.squeeze(x, axis) if is_plain(x) and are_axes(axis) else None


def expand_dims(x, /, axis):
    return _views.expand_dims(x, axis) if is_plain(x) and are_axes(axis) else None


def flip(x, /, axis=None):
    return _views.flip(x, axis) if is_plain(x) and are_axes(axis) else None


def fliplr(x, /):
    return flip(x, 1)


def flipud(x, /):
    return flip(x, 0)


def broadcast_to(x, /, shape):
    return _views.broadcast_to(x, shape) if is_plain(x) else None


def swapaxes(x, /, axis1, axis2):
    if not is_plain(x):
        return None
    cdef int first = normalize_axis(axis1, rank(x)), second = normalize_axis(axis2, rank(x)), axis
    return _views.transpose(x, tuple([
        second if axis == first else first if axis == second else axis for axis in range(rank(x))
    ]))


def moveaxis(x, /, source, destination):
    if not (is_plain(x) and type(source) is int and type(destination) is int):
        return None
    cdef int moved = normalize_axis(source, rank(x)), axis
    cdef list order = [axis for axis in range(rank(x)) if axis != moved]
    order.insert(normalize_axis(destination, rank(x)), moved)
    return _views.transpose(x, tuple(order))


def split(x, /, indices_or_sections, axis=0):
    if not (is_plain(x) and type(indices_or_sections) is int and indices_or_sections > 0):
        return None
    cdef int cut = normalize_axis(axis, rank(x))
    step, rest = divmod((<Strided>x).layout.shape[cut], indices_or_sections)
    if rest:
        return None
    return [along(x, cut, slice(part * step, (part + 1) * step)) for part in range(indices_or_sections)]


def sliding_window_view(x, window_shape, axis=None, *, subok=False, writeable=False):
    if not isinstance(x, Strided) or is_traced(<Strided>x):  # a view serves every place
        return None
    cdef Strided windows = sliding_windows(x, window_shape, axis)
    windows.readonly |= not writeable
    return windows


def shape(x, /):
    return shape_of(&(<Strided>x).layout) if is_plain(x) else None


def ndim(x, /):
    return rank(x) if is_plain(x) else None


def size(x, /):
    return size_of(&(<Strided>x).layout) if is_plain(x) else None


# Copies

def copy(x, /):
    return as_array(x.copy()) if is_plain(x) else None


def astype(x, dtype, /):
    return x.astype(dtype) if is_plain(x) and is_native(dtype) else None


cdef inline Strided raveled(Strided x):
    return _views.reshape(x if is_contiguous(&x.layout, False) else x.copy(), -1)


def ravel(x, /):
    return raveled(x) if is_plain(x) else None


def flatten(x, /):
    return _views.reshape(x.copy(), -1) if is_plain(x) else None


cdef object made_like(object x, object dtype, bint zeroed, object value):
    if not (is_plain(x) and (dtype is None or is_native(dtype))):
        return None
    result = empty(shape_of(&(<Strided>x).layout), dtype_in(x) if dtype is None else dtype, CPU, zeroed)
    if value is not None:
        result[...] = value
    return as_array(result)


def empty_like(x, /, dtype=None):
    return made_like(x, dtype, False, None)


def zeros_like(x, /, dtype=None):
    return made_like(x, dtype, True, None)


def ones_like(x, /, dtype=None):
    return made_like(x, dtype, False, 1.0)


def full_like(x, /, fill_value, dtype=None):
    return made_like(x, dtype, False, fill_value) if is_python_number(fill_value) else None


def roll(x, /, shift, axis=None):
    if not (is_plain(x) and type(shift) is int and (axis is None or type(axis) is int)):
        return None
    cdef Strided source = _views.reshape(x, -1) if axis is None else x
    if is_contiguous(&source.layout, True) and not is_contiguous(&source.layout, False):
        return None
    cdef int rolled = normalize_axis(axis or 0, rank(source))
    cut = -shift % <object>max(source.layout.shape[rolled], 1)
    result = joined((along(source, rolled, slice(cut, None)), along(source, rolled, slice(cut))), rolled)
    return _views.reshape(result, x.shape) if axis is None else result


def repeat(x, /, repeats, axis=None):
    if not (is_plain(x) and type(repeats) is int and repeats >= 0):
        return None
    cdef Strided source = _views.reshape(x, -1) if axis is None else x
    cdef int after = normalize_axis(0 if axis is None else axis, rank(source)) + 1
    cdef list lengths = list(shape_of(&source.layout))
    spread = (*lengths[:after], repeats, *lengths[after:])
    lengths[after - 1] *= repeats
    copies = _views.broadcast_to(_views.expand_dims(source, after), spread).copy()
    return _views.reshape(copies, tuple(lengths))


def take(x, /, indices, axis=None):
    if not is_plain(x):
        return None
    cdef Strided source = _views.reshape(x, -1) if axis is None else x
    cdef int taken = normalize_axis(0 if axis is None else axis, rank(source))
    if type(indices) is int:
        return source[WHOLE * taken + (indices, ...)].copy()._as_scalar(True)
    index = as_tensor(indices) if type(indices) is list and are_axes(tuple(indices)) else tensor_of(indices)
    if index is None or not rank(index) or dtype_in(index).kind not in b"iu":
        return None
    return along(source, taken, index)


# Joins

cdef inline object joined(tuple pieces, object axis):
    return join(pieces, axis, None, None, "same_kind")


cdef tuple with_rank(tuple pieces, int least):
    return tuple([x if rank(x) >= least else _views.expand_dims(x, (0, 1)[:least - rank(x)]) for x in pieces])


def concatenate(arrays, /, axis=0):
    cdef tuple pieces = tensors_of(arrays)
    if pieces is None:
        return None
    return joined(tuple([raveled(x) for x in pieces]), 0) if axis is None else joined(pieces, axis)


def append(x, values, /, axis=None):
    return concatenate((x, values), axis)


def stack(arrays, /, axis=0):
    cdef tuple pieces = tensors_of(arrays)
    if pieces is None or type(axis) is not int:
        return None
    return joined(tuple([_views.expand_dims(x, axis) for x in pieces]), axis)


def hstack(arrays, /):
    cdef tuple pieces = tensors_of(arrays)
    return joined(with_rank(pieces, 1), 1 if rank(pieces[0]) > 1 else 0) if pieces else None


def vstack(arrays, /):
    cdef tuple pieces = tensors_of(arrays)
    return joined(with_rank(pieces, 2), 0) if pieces else None


# Arithmetic

def where(condition, x, y, /):
    condition, x, y = tensor_of(condition), operand(x), operand(y)
    if condition is None or x is None or y is None:
        return None
    return as_array(WHERE.apply((condition, x, y), {}))


def clip(x, /, min=None, max=None):
    if not is_plain(x):
        return None
    low, high = operand(min), operand(max)
    if (low is None and min is not None) or (high is None and max is not None):
        return None
    limits = LIMITS.get((<Strided>x).layout.dtype)
    if limits is not None:  # a bound that the dtype cannot reach limits nothing
        low = None if type(low) is int and low <= limits[0] else low
        high = None if type(high) is int and high >= limits[1] else high
    if low is None:
        return x.copy()._as_scalar(True) if high is None else MINIMUM.apply((x, high), {})
    return MAXIMUM.apply((x, low), {}) if high is None else CLIP.apply((x, low, high), {})


def clip_between(x, /, a_min, a_max):
    return clip(x, a_min, a_max)


def round(x, /, decimals=0):
    if not (is_plain(x) and type(decimals) is int and 0 <= decimals < 309):
        return None
    if dtype_in(x).kind in b"iu":
        return x.copy()._as_scalar(True)
    if not decimals:
        return RINT.apply((x,), {})
    scale = 10.0 ** decimals
    return RINT.apply((x * scale,), {}) / scale if suits_numpy(x) and dtype_in(x).kind == b"f" else None


def diff(x, /, n=1, axis=-1):
    if not (is_plain(x) and type(n) is int and n == 1 and dtype_in(x).kind != b"b"):
        return None
    cdef int stepped = normalize_axis(axis, rank(x))
    return along(x, stepped, slice(1, None)) - along(x, stepped, slice(-1))


def dot(x, /, b):
    x, b = tensor_of(x), tensor_of(b)
    return None if x is None or b is None or not rank(x) or not 0 < rank(b) <= 2 else MATMUL.apply((x, b), {})


def outer(x, y, /):
    x, y = tensor_of(x), tensor_of(y)
    return None if x is None or y is None else _views.reshape(x, (-1, 1)) * _views.reshape(y, (1, -1))


# Reductions

@cython.final
@cython.internal
cdef class Reducer:
    """A reduction's record, with a method for each order in which NumPy takes the parameters.

    The record leaves bools and integers to `ufunc`, if there is one, and a few of them go straight there.
    """

    cdef Op op
    cdef object ufunc

    def __cinit__(self, name, ufunc=None):
        self.op, self.ufunc = OPS[name], ufunc

    cdef object reduce(self, x, axis, keepdims, dict attrs):
        cdef int each
        if not (is_plain(x) and type(keepdims) is bool):
            return None
        if axis is None:
            attrs["axis"] = tuple([each for each in range(rank(x))])
        elif type(axis) is int:
            attrs["axis"] = (normalize_axis(axis, rank(x)),)
        else:
            attrs["axis"] = tuple(sorted(normalize_axes(axis, rank(x))))
        attrs["keepdims"] = keepdims
        return self.op.apply((x,), attrs)

    def pick(self, x, /, axis=None, *, keepdims=False):
        if is_plain(x) and dtype_in(x).kind in b"biu" and is_few(x) and rank(x) and type(keepdims) is bool:
            if are_axes(axis):
                return adopt(self.ufunc.reduce(host_view(x), axis, None, None, keepdims))
        return self.reduce(x, axis, keepdims, {})

    def total(self, x, /, axis=None, dtype=None, *, keepdims=False):
        if dtype is not None:
            if not (is_plain(x) and is_native(dtype) and _dtype.can_cast(dtype_in(x), dtype)):
                return None
            dtype = dtype_of(code_of(dtype))
        return self.reduce(x, axis, keepdims, {"dtype": dtype})

    def spread(self, x, /, axis=None, *, ddof=0, keepdims=False):
        return self.reduce(x, axis, keepdims, {"correction": float(ddof)}) if is_python_number(ddof) else None


cdef Reducer SUM = Reducer("sum")


def count_nonzero(x, /, axis=None, *, keepdims=False):
    if not is_plain(x):
        return None
    return SUM.reduce(x if dtype_in(x).kind == b"b" else x != 0, axis, keepdims, {"dtype": None})


def nansum(x, /, axis=None, *, keepdims=False):
    if not is_plain(x):
        return None
    return SUM.reduce(WHERE.apply((x == x, x, False), {}), axis, keepdims, {"dtype": None})


def norm(x, /, ord=None, axis=None, keepdims=False):
    if not (is_plain(x) and is_real_float((<Strided>x).layout.dtype)):
        return None
    if not (ord in (None, 2) if type(axis) is int else ord is None and axis is None):
        return None
    if "vector_norm" not in OPS:
        import_module("paddle_cy.linalg")
    return Reducer("vector_norm").reduce(x, axis, keepdims, {"ord": 2.0})


# What NumPy computes for us in any case

cdef object located(object x, object axis, object keepdims, bint largest):
    if not (suits_numpy(x) and is_few(x) and rank(x) and type(keepdims) is bool):
        return None
    cdef int searched = cnp.NPY_RAVEL_AXIS if axis is None else normalize_axis(axis, rank(x))
    array = host_view(x)
    if keepdims:
        return adopt((array.argmax if largest else array.argmin)(axis, keepdims=True))
    if largest:
        return adopt(cnp.PyArray_ArgMax(array, searched, <cnp.ndarray>NULL))._as_scalar(True)
    return adopt(cnp.PyArray_ArgMin(array, searched, <cnp.ndarray>NULL))._as_scalar(True)


def argmax(x, /, axis=None, *, keepdims=False):
    return located(x, axis, keepdims, True)


def argmin(x, /, axis=None, *, keepdims=False):
    return located(x, axis, keepdims, False)


def sort(x, /, axis=-1):
    if not suits_numpy(x) or axis is None:
        return None
    cdef int sorted_axis = normalize_axis(axis, rank(x))
    result = cnp.PyArray_NewCopy(host_view(x), cnp.NPY_KEEPORDER)
    cnp.PyArray_Sort(result, sorted_axis, cnp.NPY_QUICKSORT)
    return adopt(result)


def argsort(x, /, axis=-1, kind=None):
    if not suits_numpy(x) or axis is None or kind not in (None, "stable"):
        return None
    cdef int sorted_axis = normalize_axis(axis, rank(x))
    cdef cnp.NPY_SORTKIND how = cnp.NPY_QUICKSORT if kind is None else cnp.NPY_MERGESORT
    values = cnp.PyArray_NewCopy(host_view(x), cnp.NPY_KEEPORDER)  # see `sorting._sorting_order`
    return adopt(cnp.PyArray_ArgSort(values, sorted_axis, how))


def stable_argsort(x, /, axis=-1):
    return argsort(x, axis, "stable")


cdef object scanned(object ufunc, object x, object axis):
    if not suits_numpy(x):
        return None
    cdef Strided source = _views.reshape(x, -1) if axis is None else x
    cdef int scanned_axis = normalize_axis(0 if axis is None else axis, rank(source))
    return adopt(quietly(ufunc.accumulate, host_view(source), scanned_axis))


def cumsum(x, /, axis=None):
    return scanned(np.add, x, axis)


def cumprod(x, /, axis=None):
    return scanned(np.multiply, x, axis)


cdef dict REDUCERS = {
    **{name: Reducer(name).total for name in ("sum", "prod", "mean")},
    **{name: Reducer(name, ufunc).pick for name, ufunc in (
        ("max", np.maximum), ("min", np.minimum), ("any", np.logical_or), ("all", np.logical_and),
    )},
    **{name: Reducer(name).spread for name in ("var", "std")},
}

# By NumPy's function.
shortcuts = {
    **{getattr(np, each.__name__): each for each in (
        reshape, transpose, squeeze, expand_dims, flip, fliplr, flipud, broadcast_to, swapaxes, moveaxis,
        split, shape, ndim, size, copy, astype, ravel, empty_like, zeros_like, ones_like, full_like, roll,
        repeat, take, concatenate, append, stack, hstack, vstack, where, round, diff, dot, outer,
        count_nonzero, nansum, argmax, argmin, sort, argsort, cumsum, cumprod,
    )},
    **{getattr(np, name): each for name, each in REDUCERS.items()},
    np.amax: REDUCERS["max"],
    np.amin: REDUCERS["min"],
    np.around: round,
    np.clip: clip_between,
    np.linalg.norm: norm,
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
}

# By the name of Tensor's method, for those that are written in Python.
FOR_METHODS = {
    **{each.__name__: each for each in (
        swapaxes, ravel, flatten, repeat, take, clip, round, dot, argmax, argmin, cumsum, cumprod,
    )},
    **{name: REDUCERS[name] for name in ("prod", "any", "all", "var", "std")},
    "argsort": stable_argsort,
}
