"""What a 0-d tensor needs to pass for NumPy's scalar: a place among `numbers`, and the scalars' members."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from paddle_cy._array._dtype import kind_of
from paddle_cy._exchange._number import set_scalar_classes
from paddle_cy._registry import has_tangent
from paddle_cy._tensor import Tensor, attach, method


def _scalar_class(abstract: Any, *bases: type) -> type:
    """A class that a scalar gives as its `__class__`, and that has no instances. Its type stays Tensor."""
    members = {"__slots__": (), "__module__": __name__, "__new__": lambda _, *args: Tensor(*args)}
    cls: type = abstract.register(type(f"{abstract.__name__}Tensor", (Tensor, *bases), members))
    return cls


# A float counts as Rational, since that is all that `Fraction` takes beside Python's own float.
NumberTensor, RationalTensor, ComplexTensor = map(
    _scalar_class, (numbers.Number, numbers.Rational, numbers.Complex)
)
# xarray, for one, takes nothing else as an index that drops an axis.
IntegralTensor = _scalar_class(numbers.Integral, np.integer)
set_scalar_classes(
    {"b": NumberTensor, "i": IntegralTensor, "u": IntegralTensor, "f": RationalTensor, "c": ComplexTensor}
)


def _number(x: Tensor, member: str, kinds: str, error: type[Exception] = TypeError) -> Any:
    if x.ndim or kind_of(x.dtype) not in kinds:
        raise error(f"a {x.dtype} tensor of shape {x.shape} has no `{member}`")
    if not x.stop_gradient or has_tangent(x):
        raise error(f"`{member}` would drop this tensor's gradient; call detach() first")
    return x.item()


@method
def as_integer_ratio(x: Tensor, /) -> tuple[int, int]:
    """The value of a real 0-d tensor as a numerator and a positive denominator."""
    ratio: tuple[int, int] = _number(x, "as_integer_ratio", "biuf").as_integer_ratio()
    return ratio


def _part_of_ratio(name: str, position: int) -> None:
    def part(x: Tensor) -> Any:
        number = _number(x, name, "iuf", AttributeError)
        if not math.isfinite(number):
            raise AttributeError(f"{number} has no `{name}`")
        return number.as_integer_ratio()[position]

    attach(name, property(part, doc=f"The {name} of a real 0-d tensor, in lowest terms."))


_part_of_ratio("numerator", 0)
_part_of_ratio("denominator", 1)


@method
def is_integer(x: Tensor, /) -> bool:
    """Whether a real 0-d tensor holds a whole number. With axes, as in Paddle, whether its dtype must."""
    if x.ndim or kind_of(x.dtype) != "f":
        return kind_of(x.dtype) in "iu"
    return float(x).is_integer()


@method
def bit_count(x: Tensor, /) -> int:
    """The number of ones in the magnitude of a 0-d integer tensor."""
    return int(_number(x, "bit_count", "iu")).bit_count()


@method
def __conform__(x: Tensor, protocol: object, /) -> Any:
    """What sqlite3 stores for a 0-d tensor. Given None, it stores the bytes as a blob."""
    return None if x.ndim else x.item()
