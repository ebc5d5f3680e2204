"""Lowering the elementwise ops: explicit casts and broadcasts, and formulas for those that are no primitive.

A formula keeps the op's accuracy, its NaNs, infinities and signed zeros, and its derivatives of every order:
it never goes through `abs` or `sign` at zero, and a branch that is not taken gets a harmless argument.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any, cast

import numpy as np

from paddle_cy._registry import OPS
from paddle_cy._tensor import Tensor
from paddle_cy.ops import elementwise as ew
from paddle_cy.ops.operands import BOOL, FLOAT64, UINT64, common_shape, is_inexact
from paddle_cy.ops.selection import where
from paddle_cy.ops.ufunc import Elementwise
from paddle_cy.prim._primitives import ELEMENTWISE, conformed, emit
from paddle_cy.prim._rewrite import ORIG2PRIM, Rule

_HUGE = 1e9  # from here on, sqrt(x * x ± 1) is x in double precision


def _sinh(x: Tensor) -> Tensor:
    small = abs(x) < 1
    near, half = where(small, x, 0), where(small, 1, x) * 0.5
    # exp(x) overflows a little before sinh(x) does.
    far = (ew.exp(half) - ew.exp(-half)) * ew.cosh(half)
    return where(small, (ew.expm1(near) - ew.expm1(-near)) * 0.5, far)


def _cosh(x: Tensor) -> Tensor:
    up, down = ew.exp(x * 0.5), ew.exp(x * -0.5)
    return up * 0.5 * up + down * 0.5 * down


def _asinh(x: Tensor) -> Tensor:
    negative = x < 0
    size = where(negative, -x, x)
    near, far = where(size > _HUGE, 0, size), where(size > _HUGE, size, 1)
    result = where(
        size > _HUGE, ew.log(far) + math.log(2), ew.log1p(near * (1 + near / (1 + ew.hypot(near, 1))))
    )
    return where(negative, -result, result)


def _acosh(x: Tensor) -> Tensor:
    near, far = where(x > _HUGE, 2, x), where(x > _HUGE, x, 1)
    return where(
        x > _HUGE, ew.log(far) + math.log(2), ew.log1p(near - 1 + ew.sqrt(near - 1) * ew.sqrt(near + 1))
    )


def _logarithm(base: float, x: Tensor) -> Tensor:
    """The quotient can miss a whole number by a rounding, which `floor(log10(x))` would show."""
    quotient = ew.log(x.astype(FLOAT64, copy=False)) / math.log(base)
    fixed = quotient.detach()
    whole = ew.rint(fixed)
    return quotient + where((base**whole == x) & (abs(fixed - whole) < 1e-12), whole - fixed, 0)


def _leg(x: Tensor) -> Tensor:
    return ew.sqrt((1 - x) * (1 + x))


def _sign(x: Tensor) -> Tensor:
    negative = 0 if x.dtype.kind == "u" else -1
    return where(x > 0, 1, where(x < 0, negative, where(x == 0, 0, x.detach())))


def _truth(x: Any) -> Any:
    return x.astype(BOOL, copy=False) if isinstance(x, Tensor) else bool(x)


def _logical(formula: Rule, *operands: Any) -> Any:
    shape = common_shape(*operands)
    return formula(*(conformed(_truth(each), BOOL, shape) for each in operands))


_LOGIC: dict[str, Rule] = {
    "and": lambda x, y: where(x, y, False),
    "or": lambda x, y: where(x, True, y),
    "xor": lambda x, y: x != y,
    "not": lambda x: where(x, False, True),
}

# Each gets real operands in the compute dtype.
_FORMULAS: dict[str, Rule] = {
    "positive": lambda x: x,
    "conj": lambda x: x,
    "negative": lambda x: x * -1 if is_inexact(x.dtype) else 0 - x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / ew.sqrt(x),
    "sign": _sign,
    "ceil": lambda x: -ew.floor(-x) if is_inexact(x.dtype) else x,
    "trunc": lambda x: where(x < 0, ew.ceil(x), ew.floor(x)) if is_inexact(x.dtype) else x,
    "log2": partial(_logarithm, 2.0),
    "log10": partial(_logarithm, 10.0),
    "tan": lambda x: ew.sin(x) / ew.cos(x),
    "asin": lambda x: ew.atan2(x, _leg(x)),
    "acos": lambda x: ew.atan2(_leg(x), x),
    "atan": lambda x: ew.atan2(x, 1),
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: (ew.log1p(x) - ew.log1p(-x)) * 0.5,
    "signbit": lambda x: ew.copysign(1, x) < 0,
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
}


def _by_formula(op: Elementwise, formula: Rule, x: Tensor) -> Any:
    signature = op.signature(x)
    if x.dtype.kind == "c" or (op.name == "reciprocal" and not is_inexact(x.dtype)):
        return NotImplemented
    return conformed(formula(conformed(x, signature.compute[0])), signature.result)


def _comparable(x: Any, y: Any) -> tuple[Any, Any]:
    """Integers compare exactly, even where no dtype holds them both."""
    for position, (first, second) in enumerate(((x, y), (y, x))):
        if isinstance(first, Tensor) and first.dtype.kind in "iu":
            if type(second) is int and not np.iinfo(first.dtype).min <= second <= np.iinfo(first.dtype).max:
                first, second = conformed(first, FLOAT64), math.inf if second > 0 else -math.inf
            elif first.dtype.kind == "i" and getattr(second, "dtype", BOOL) == UINT64:
                first, second = where(first < 0, 0, first).astype(UINT64), where(first < 0, 1, second)
            else:
                continue
            return (second, first) if position else (first, second)
    return x, y


def _by_primitive(op: Elementwise, name: str, *operands: Any) -> Any:
    if name in ("eq", "ne", "gt", "ge"):
        operands = _comparable(*operands)
    signature, shape = op.signature(*operands), common_shape(*operands)
    # A 16-bit primitive computes in float32 itself, but could not take a number without rounding it.
    ready = all(getattr(each, "dtype", None) is signature.promoted[0] for each in operands)
    dtype = signature.promoted[0] if ready else signature.compute[0]
    operands = op.round_numbers(operands, signature)
    if shortcut := op.shortcut(operands, signature):
        return conformed(shortcut(conformed(operands[0], dtype)), signature.result)
    return conformed(emit(name, *(conformed(each, dtype, shape) for each in operands)), signature.result)


def _bitwise(formula: Rule, *operands: Any) -> Any:
    booleans = all(type(each) is bool or getattr(each, "dtype", None) is BOOL for each in operands)
    return _logical(formula, *operands) if booleans else NotImplemented


def _where(condition: Any, x: Any, y: Any) -> Any:
    shape, dtype = OPS["where"].infer(condition, x, y)
    return emit(
        "select", conformed(_truth(condition), BOOL, shape), *(conformed(z, dtype, shape) for z in (x, y))
    )


for _name, _original in ELEMENTWISE.items():
    ORIG2PRIM[_original] = partial(_by_primitive, cast("Elementwise", OPS[_original]), _name)
for _name, _formula in _FORMULAS.items():
    ORIG2PRIM[_name] = partial(_by_formula, cast("Elementwise", OPS[_name]), _formula)
for _name, _formula in _LOGIC.items():
    ORIG2PRIM[f"logical_{_name}"] = partial(_logical, _formula)
    ORIG2PRIM[f"bitwise_{_name.replace('not', 'invert')}"] = partial(_bitwise, _formula)
ORIG2PRIM.update(
    where=_where, less=lambda x, y: OPS["greater"](y, x), less_equal=lambda x, y: OPS["greater_equal"](y, x)
)
