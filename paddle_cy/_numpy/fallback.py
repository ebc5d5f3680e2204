"""A NumPy call that no op answers: NumPy runs it on views, and its results become tensors."""

from __future__ import annotations

import array
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._exchange import _convert
from paddle_cy._exchange._export import host_view, to_numpy
from paddle_cy._numpy._direct import unshared_arrays
from paddle_cy._numpy.arguments import PLAIN_ARRAYS, SEQUENCES, is_array, is_our_dtype, leaves, needs_ops
from paddle_cy._place import CPU
from paddle_cy._registry import check_fallback
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.ops.operands import FLOAT32, FLOAT64, NUMBERS, is_inexact, is_narrow


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Functions that store values in their first parameter: its name, and the name of the values.
_STORES = {
    "copyto": ("dst", "src"),
    "fill_diagonal": ("a", "val"),
    "place": ("arr", "vals"),
    "put": ("a", "v"),
    "put_along_axis": ("arr", "values"),
    "putmask": ("a", "values"),
    "assign_fields_by_name": ("dst", "src"),
    "recursive_fill_fields": ("output", "input"),
}

# These see 16-bit floats as they are: they move or show elements, or depend on the format itself.
_EXACT = frozenset(_STORES).union(
    words("""
    array asarray asanyarray ascontiguousarray asfortranarray require astype copy frombuffer fromfile fromiter
    fromstring empty zeros ones full eye identity tri empty_like zeros_like ones_like full_like
    atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to diag diagflat diagonal expand_dims flip
    fliplr flipud imag ix_ matrix_transpose meshgrid moveaxis ravel real real_if_close reshape rollaxis rot90
    sliding_window_view squeeze swapaxes transpose trim_zeros unstack array_split dsplit hsplit split vsplit
    compress delete extract insert repeat resize roll take take_along_axis tile tril triu
    array2string array_repr array_str save savez savez_compressed
    can_cast min_scalar_type result_type nextafter spacing unstructured_to_structured repack_fields
    """)
)

# The integers that these take are positions or exponents, and play no part in promotion.
_UNPROMOTED_INTEGERS = frozenset({"choose", "ldexp", "pad", "partition"})

# These compare their first two arguments, so a Python number is first rounded to the other's 16-bit float.
_COMPARISONS = frozenset(words("equal not_equal less less_equal greater greater_equal isclose allclose"))

# These write each element through its own index, and may touch few. Any other routine gets a packed
# destination: NumPy 2.4's `choose`, `negative` and `isnan`, for three, ignore some strides.
_INDEXED_STORES = frozenset({"at", "fill_diagonal", "put_along_axis"})

# NumPy checks these arguments, or sizes a result by them, and then trusts a second reading. Another thread
# could write in between, so it gets a copy. A ufunc's methods take their indices second.
_READ_TWICE: dict[str, tuple[str | int, ...]] = {
    **dict.fromkeys(words("argsort argwhere choose flatnonzero nonzero"), ("a",)),
    **dict.fromkeys(words("compress extract where"), ("condition",)),
    **dict.fromkeys(words("delete insert"), ("obj",)),
    **dict.fromkeys(words("place putmask"), ("mask",)),
    **dict.fromkeys(words("put_along_axis take take_along_axis"), ("indices",)),
    **dict.fromkeys(words("at reduceat"), (1,)),
    "argpartition": ("a", "kth"),
    "bincount": ("x",),
    "lexsort": ("keys",),
    "partition": ("kth",),
    "piecewise": ("condlist",),
    "put": ("ind",),
    "repeat": ("repeats",),
    "searchsorted": ("sorter",),
}

# Older NumPy releases publish no signatures for their C functions.
_C_PARAMETERS: dict[Any, tuple[str, ...]] = {
    np.arange: ("start", "stop", "step", "dtype"),
    np.array: ("object", "dtype"),
    **dict.fromkeys((np.asarray, np.asanyarray), ("a", "dtype", "order")),
    np.bincount: ("x", "weights", "minlength"),
    np.can_cast: ("from_", "to", "casting"),
    np.concatenate: ("arrays", "axis", "out"),
    np.copyto: ("dst", "src", "casting", "where"),
    np.dot: ("a", "b", "out"),
    **dict.fromkeys((np.empty, np.zeros), ("shape", "dtype", "order")),
    np.empty_like: ("prototype", "dtype", "order", "subok", "shape"),
    np.lexsort: ("keys", "axis"),
    np.putmask: ("a", "mask", "values"),
    np.where: ("condition", "x", "y"),
}


@cache
def positions_in(function: Callable[..., Any]) -> dict[str, int]:
    """Where each parameter of one of NumPy's functions stands when it is given by position."""
    try:
        names = _C_PARAMETERS.get(function) or tuple(
            each.name
            for each in inspect.signature(function).parameters.values()
            if each.kind <= each.POSITIONAL_OR_KEYWORD
        )
    except ValueError:
        names = ()
    return {name: position for position, name in enumerate(names)}


def rebuilt(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` with `change` applied to all that its nested sequences hold. Named tuples stay named."""
    if not isinstance(value, SEQUENCES):
        return change(value)
    if NUMBERS.issuperset(map(type, value)):
        return value
    items = [rebuilt(each, change) for each in value]
    return items if isinstance(value, list | deque) else getattr(type(value), "_make", tuple)(items)


def _is_typed(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic) and is_our_dtype(value.dtype)


def _is_floating(value: Any) -> bool:
    if _is_typed(value):
        return is_inexact(value.dtype)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fcOV"
    return isinstance(value, float | complex | np.poly1d)


def snapshot(value: Any) -> Any:
    """An array of any library as one that no other thread can write to. All else is left as it is."""
    shared = hasattr(value, "__array__") or isinstance(value, array.array | bytearray | memoryview)
    if not shared or isinstance(value, np.generic):
        return value
    copy = np.asanyarray(value).copy("K")
    return copy if copy.size else value  # an empty index may have any dtype, unless it is an ndarray


class _Call:
    """One call's passage to NumPy and back."""

    def __init__(self, written: Sequence[Any], packs: bool, wide: DType | None, narrow: DType | None) -> None:
        self.written = written
        self.packs = packs  # whether a strided destination is held in a C-ordered copy meanwhile
        self.wide = wide  # what a 16-bit destination is held in meanwhile, or None if nothing is widened
        self.narrow = narrow  # what float32 results are rounded to
        self.arrays: dict[int, Any] = {}  # by the id of an argument, what NumPy gets in its place
        self.given: dict[int, Any] = {id(each): each for each in written}  # the other way round
        self.viewed: dict[int, Tensor] = {}  # by the id of an export, its tensor
        self.unshared: set[int] = set()  # the ids of the results that nobody else can reach

    def to_array(self, value: Any) -> Any:
        if id(value) in self.arrays:
            return self.arrays[id(value)]
        writes = any(value is each for each in self.written)
        if self.wide is not None and _is_typed(value) and is_narrow(value.dtype):
            if not is_array(value):
                return value if writes else value.astype(FLOAT32)
            array = host_view(
                _movement.copy(_convert.as_tensor(value), self.wide if writes else FLOAT32, CPU)
            )
            if isinstance(value, Tensor) and value._is_scalar and not writes:
                return array[()]
        elif writes and self.packs and not value.flags.c_contiguous:
            array = (host_view(value, False) if isinstance(value, Tensor) else value).copy("C")
        elif isinstance(value, Tensor):
            if value._is_scalar and not writes:
                return host_view(value, False)[()]
            # A counted export, since a callback or a result that stays NumPy's may keep it.
            array = host_view(value) if writes else to_numpy(value, None)
            self.viewed[id(array)] = value
        else:
            return value
        self.arrays[id(value)], self.given[id(array)] = array, value
        return array

    def write_back(self) -> None:
        for target in self.written:
            array = self.arrays.get(id(target))
            if array is None or id(array) in self.viewed:
                continue
            if isinstance(target, Tensor) or array.dtype != target.dtype:
                _movement.assign(_convert.as_tensor(target), _convert.from_numpy(array))
            else:
                target[...] = array

    def to_tensor(self, result: Any) -> Any:
        original = self.given.get(id(result))
        if isinstance(original, Tensor) or any(original is each for each in self.written):
            return original
        if not _is_typed(result) or isinstance(result, Tensor):
            return result
        rounds = self.narrow is not None and result.dtype == FLOAT32
        if isinstance(result, np.generic):
            tensor = _convert.adopt(result)
        elif type(result) not in PLAIN_ARRAYS:
            return result.astype(self.narrow) if rounds else result
        else:
            base = result
            while base is not None and id(base) not in self.viewed:
                base = getattr(base, "base", None)
            if base is not None:
                return _convert.adopt_view(result, self.viewed[id(base)])
            tensor = _convert.adopt(result) if id(result) in self.unshared else _convert.from_numpy(result)
        return _movement.copy(tensor, self.narrow) if rounds else tensor


def _narrow_dtype(name: str, inputs: Iterable[Any]) -> DType | None:
    """The 16-bit float that the inputs promote to, if they do.

    Wider integers are left out: where they take part the result is float64, which is never rounded.
    """
    widest = 1 if name in _UNPROMOTED_INTEGERS else 2
    dtypes = {each.dtype for each in inputs if is_inexact(each.dtype) or each.dtype.itemsize <= widest}
    return common if dtypes and is_narrow(common := _dtype.promote(*dtypes)) else None


def _with_rounded_number(call: dict[Any, Any]) -> dict[Any, Any]:
    for own, other in permutations([key for key in (0, 1, "a", "b") if key in call], 2):
        if type(call.get(own)) in (int, float) and is_array(call.get(other)) and is_narrow(call[other].dtype):
            return {**call, own: _convert.convert(call[own], call[other].dtype, CPU, None).item()}
    return call


def run_on_views(
    name: str,
    function: Callable[..., Any],
    call: dict[Any, Any],
    written: Sequence[Any],
    key: Callable[[Any], Any] = lambda parameter: parameter,
    method: str = "",
) -> Any:
    """Runs `function` on `call`, whose keys are positions and keywords. It writes to the arrays `written`.

    `key` finds a parameter in the call, and `method` is that of a ufunc.
    """
    values = list(leaves(call.values()))
    tensors = tuple(each for each in values if isinstance(each, Tensor))
    for tensor in tensors:
        if not tensor._storage.on_host:
            raise TypeError(f"NumPy's {name} cannot run on {tensor.place!r}; call .cpu() first")
    written = [each for each in written if isinstance(each, Tensor | np.ndarray)]
    for target in written:
        if not target.flags.writeable:
            raise ValueError(f"the destination of {name}, of shape {target.shape}, is read-only")
    targets = tuple(each for each in written if isinstance(each, Tensor))
    check_fallback(name, tensors, targets, None)

    wide = narrow = None
    if name not in _EXACT:
        inputs = [each for each in values if _is_typed(each)]
        wide = FLOAT64 if any(each.dtype == FLOAT64 for each in inputs) else FLOAT32
        if name in _COMPARISONS:
            call = _with_rounded_number(call)
        dtype = call.get(key("dtype"))
        if dtype is None:
            narrow = _narrow_dtype(name, inputs) if call.get("signature") is None else None
        elif is_our_dtype(dtype) and is_narrow(_dtype.as_dtype(dtype)):
            narrow, call = _dtype.as_dtype(dtype), {**call, key("dtype"): FLOAT32}
    passage = _Call(written, (method or name) not in _INDEXED_STORES, wide, narrow)
    arrays = {each: rebuilt(value, passage.to_array) for each, value in call.items()}
    for each in arrays.keys() & map(key, _READ_TWICE.get(method or name, ())):
        arrays[each] = rebuilt(arrays[each], snapshot)
    try:
        # In a list, so that no variable of ours counts as a reference to it.
        results = [function(*[arrays.pop(each) for each in call if type(each) is int], **arrays)]
    finally:
        for tensor in targets:
            tensor._storage.note_write()
    passage.write_back()
    passage.unshared = unshared_arrays(results)
    result = rebuilt(results[0], passage.to_tensor)
    check_fallback(name, tensors, targets, any(map(_is_floating, leaves((result, written)))))
    return result


def run_function(function: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The fallback of `__array_function__`."""
    name, positions = function.__name__, positions_in(function)
    call: dict[Any, Any] = {**dict(enumerate(arguments)), **keywords}

    def key(parameter: str) -> Any:
        return positions[parameter] if positions.get(parameter) in call else parameter

    written = list(leaves([call.get(key("out"))]))
    if name in _STORES:
        target, values = map(key, _STORES[name])
        written.append(call[target])
        if name == "put":
            _check_positions(call[key("ind")], np.size(call[target]), call.get(key("mode"), "raise"))
        if is_array(call[target]) and is_narrow(call[target].dtype):
            call[values] = _rounded(call[values], call[target].dtype)
    elif name == "nan_to_num" and not call.get(key("copy"), True):
        written.append(call[key("x")])
    elif key("overwrite_input") in call:
        call[key("overwrite_input")] = False  # only a permission, and a tensor's writes must be counted
    # Skipping the dispatcher ends the recursion for tensors inside containers that we do not open.
    return run_on_views(name, getattr(function, "__wrapped__", function), call, written, key)


def _check_positions(positions: Any, size: int, mode: str) -> None:
    """`put` would stop at a bad position with the earlier ones written."""
    flat = np.asarray(positions, np.intp)
    if mode == "raise" and (outside := flat[(flat < -size) | (flat >= size)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for a tensor of size {size}")


def _rounded(values: Any, dtype: DType) -> Any:
    """Values to be stored in a 16-bit float, by our single rounding."""
    return values if needs_ops(values) else _convert.convert(values, dtype, CPU, None)
