"""Which of a NumPy call's arguments our ops can take. These are asked before anything is computed."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from paddle_cy._array import _dtype
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._registry import any_traced
from paddle_cy._tensor import Tensor
from paddle_cy.ops.operands import NUMBERS, READY

SEQUENCES = (list, tuple, deque)
PLAIN_ARRAYS = (np.ndarray, np.memmap)  # other subclasses give NumPy's functions other meanings
NO_VALUE = vars(np)["_NoValue"]  # the default of NumPy's parameters that have none
MAX_DEPTH = 64  # NumPy refuses deeper lists, and this ends the walk of one that contains itself


def is_our_dtype(dtype: Any) -> bool:
    """Whether `dtype` names one of ours in the native byte order."""
    try:
        _dtype.code_of(dtype)
    except TypeError:
        return False
    return dtype.isnative if isinstance(dtype, np.dtype) else not (isinstance(dtype, str) and ">" in dtype)


def is_array(value: Any) -> bool:
    """Whether `value` is a tensor, or a NumPy array that a tensor can share."""
    return isinstance(value, Tensor) or (type(value) in PLAIN_ARRAYS and is_our_dtype(value.dtype))


def are_operands(values: Iterable[Any], depth: int = 0) -> bool:
    """Whether every value means to an op what it means to NumPy."""
    if READY.issuperset(map(type, values)):
        return True
    for value in values:
        if isinstance(value, SEQUENCES):
            if depth == MAX_DEPTH or not are_operands(value, depth + 1):
                return False
        elif isinstance(value, np.generic):
            if not is_our_dtype(value.dtype):
                return False
        elif type(value) not in READY and type(value) is not range and not is_array(value):
            return False
    return True


def leaves(values: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    """The values, with nested sequences opened unless they hold only numbers."""
    for value in values:
        if not isinstance(value, SEQUENCES):
            yield value
        elif depth == MAX_DEPTH:
            raise ValueError(f"a nested list is deeper than {MAX_DEPTH} levels, or contains itself")
        elif not NUMBERS.issuperset(map(type, value)):
            yield from leaves(value, depth + 1)


def needs_ops(*values: Any) -> bool:
    """Whether NumPy cannot do the work, because a tensor is traced or on a device."""
    tensors = tuple(each for each in leaves(values) if isinstance(each, Tensor))
    return any_traced(tensors) or not all(each._storage.on_host for each in tensors)


def _is_operand(value: Any) -> bool:
    return are_operands((value,))


def _is_optional_operand(value: Any) -> bool:
    return value is None or are_operands((value,))


_OPTION_CHECKS: dict[str, Callable[[Any], bool]] = {
    "dtype": lambda value: value is None or is_our_dtype(value),
    "out": lambda value: value is None or is_array(value),
    "where": lambda value: are_operands((value,)) and as_tensor(value).dtype == "bool",
    **dict.fromkeys(("initial", "prepend", "append", "constant_values", "fill_value", "start"), _is_operand),
    **dict.fromkeys(("b", "v", "indices", "indices_or_sections", "repeats", "reps", "shift"), _is_operand),
    **dict.fromkeys(
        ("a_min", "a_max", "min", "max", "mean", "sorter", "weights", "stop"), _is_optional_operand
    ),
}


def are_options(options: dict[str, Any]) -> bool:
    """Whether our functions can take these values for the parameters that go by name."""
    for name, value in options.items():
        check = _OPTION_CHECKS.get(name)
        if check is not None and not check(value):
            return False
    return True
