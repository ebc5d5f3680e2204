"""The table of elementwise ops."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from paddle_cy import _public
from paddle_cy._cpu import _erf
from paddle_cy._registry import FUNCTIONS, OPS
from paddle_cy._tensor import Tensor, attach
from paddle_cy._typing import DType
from paddle_cy.ops.creation import asarray
from paddle_cy.ops.derivatives import Rule, where as _where, zeros_for
from paddle_cy.ops.movement import astype
from paddle_cy.ops.operands import (
    NUMBERS,
    common_dtype,
    common_shape,
    compute_dtype,
)
from paddle_cy.ops.ufunc import Binary, Elementwise, Signature, Unary, binary, unary


def _power(base: Any, exponent: Any, out: Any = None) -> Any:
    # NumPy would notice only on reaching the element, with `out` half written.
    if out is not None and np.result_type(base, exponent).kind == "i" and np.any(np.less(exponent, 0)):
        raise ValueError(f"cannot raise integers to the negative power {np.min(exponent)}")
    return np.power(base, exponent, out=out)


def _check_exponent(signature: Signature, base: Any, exponent: Any) -> None:
    if (
        signature.result.kind == "i"
        and common_dtype(exponent).kind == "i"
        and all(common_shape(base, exponent))
    ):
        lowest = OPS["min"].run((exponent,), {}).item() if isinstance(exponent, Tensor) else exponent
        if lowest < 0:
            raise ValueError(f"cannot raise integers to the negative power {lowest}")


def _stored(values: Any, out: Any) -> Any:
    return values if out is None else np.positive(values, out=out)


def _floor_divide(x1: Any, x2: Any, out: Any = None) -> Any:
    # The standard keeps an infinite dividend infinite, where NumPy gives NaN.
    if np.asarray(x1).dtype.kind != "f" or not (infinite := np.isinf(x1)).any():
        return np.floor_divide(x1, x2, out=out)
    return _stored(np.where(infinite, np.divide(x1, x2), np.floor_divide(x1, x2)), out)


def _expm1(x: Any, out: Any = None) -> Any:
    # NumPy's complex formula multiplies infinity by zero, and misses the standard's special cases.
    if x.dtype.kind != "c" or not (special := ~np.isfinite(x) | (x == 0)).any():
        return np.expm1(x, out=out)
    return _stored(np.where(special, np.exp(x) - 1, np.expm1(x)), out)


def _rsqrt(x: Any, out: Any = None) -> Any:
    return np.reciprocal(np.sqrt(x, out=out), out=out)


def _power_in_base(t: Tensor, x1: Tensor, x2: Any) -> Tensor:
    if type(x2) in NUMBERS:
        return multiply(t, x2 * x1 ** (x2 - 1)) if x2 else zeros_for(t)
    # x ** 0 is constant even at 0, where 0 * 0 ** -1 would be NaN.
    return multiply(t, x2 * x1 ** _where((x2 == 0) & (x1 == 0), 0, astype(x2, _wide(t, x1, x2)) - 1))


def _power_in_exponent(t: Tensor, x1: Any, x2: Tensor) -> Tensor:
    base = asarray(x1, _wide(t, x1, x2), place=t.place)
    return t * (base**x2 * log(_where((base == 0) & (x2 >= 0), 1, base)))


def _wide(*operands: Any) -> DType:
    return compute_dtype(common_dtype(*operands))


def _if_ahead(t: Tensor, ahead: Any, behind: Any) -> Tensor:
    """A tie shares the gradient evenly."""
    return _where(ahead < behind, 0, _where(ahead == behind, t * 0.5, t))


def _share(x1: Any, x2: Any) -> Tensor:
    """exp(x1) / (exp(x1) + exp(x2)), in a form whose own derivatives cannot overflow."""
    return exp(-logaddexp(0, x2 - x1))


def _nonzero(length: Tensor) -> Tensor:
    """A divisor that makes a derivative 0 at the origin, where it has no limit, and not NaN."""
    return _where(length == 0, 1, length)


def _over_hypot(t: Tensor, x1: Any, x2: Any) -> Tensor:
    length = _nonzero(hypot(x1, x2))
    return t / length / length


def _standard(name: str, doc: str, rule: Rule | None, **row: Any) -> Unary:
    """A function of one number that NumPy and CUDA both have under this name."""
    return unary(name, doc, ufunc=getattr(np, name), cuda=f"{name}(a)", partials=[rule], **row)


def _rounding(name: str, doc: str) -> Unary:
    """It leaves integers as they are."""
    return unary(name, doc, ufunc=getattr(np, name), cuda=(f"{name}(a)", "a"), partials=[None], cheap=True)


_cheap_unary, _cheap_binary = partial(unary, cheap=True), partial(binary, cheap=True)

# Arithmetic
add = _cheap_binary(
    "add", "x1 + x2.", ufunc=np.add, cuda="wrapping(a) + b", partials=[lambda t: t, lambda t: t]
)
subtract = _cheap_binary(
    "subtract", "x1 - x2.", ufunc=np.subtract, cuda="wrapping(a) - b", partials=[lambda t: t, lambda t: -t]
)
multiply: Binary = _cheap_binary(
    "multiply",
    "x1 * x2.",
    ufunc=np.multiply,
    cuda="wrapping(a) * b",
    partials=[lambda t, x2: t * x2, lambda t, x1: t * x1],
)
divide = _cheap_binary(
    "divide",
    "x1 / x2. Integers give float64.",
    ufunc=np.divide,
    cuda="a / b",
    partials=[lambda t, x2: t / x2, lambda t, x1, x2: -t * (x1 / x2 / x2)],
)
floor_divide = binary(
    "floor_divide",
    "x1 // x2. An infinite x1 gives x1 / x2.",
    ufunc=np.floor_divide,
    kernel=_floor_divide,
    differs="f",
    cuda="floor_divide(a, b)",
    partials=[None, None],
)
remainder = binary(
    "remainder",
    "x1 % x2, which has the sign of x2.",
    ufunc=np.remainder,
    cuda="modulo(a, b)",
    partials=[lambda t: t, lambda t, x1, x2: -t * (x1 // x2)],
)
pow = binary(
    "pow",
    "x1 ** x2.",
    ufunc=np.power,
    cuda=("pow(a, b)", "integer_power(a, b)"),
    cuda_check=_check_exponent,
    # As in NumPy's `**`. A general power is not correctly rounded, and differs from sqrt at -0 and -inf.
    shortcuts={2: "square", 0.5: "sqrt", -1: "reciprocal"},
    kernel=_power,
    autocast="black",
    partials=[_power_in_base, _power_in_exponent],
)
maximum = _cheap_binary(
    "maximum",
    "The larger of each pair, or NaN if either is.",
    ufunc=np.maximum,
    cuda="larger(a, b)",
    partials=[lambda t, x1, x2: _if_ahead(t, x1, x2), lambda t, x1, x2: _if_ahead(t, x2, x1)],
)
minimum = _cheap_binary(
    "minimum",
    "The smaller of each pair, or NaN if either is.",
    ufunc=np.minimum,
    cuda="smaller(a, b)",
    partials=[lambda t, x1, x2: _if_ahead(t, x2, x1), lambda t, x1, x2: _if_ahead(t, x1, x2)],
)
negative = _cheap_unary(
    "negative", "-x.", ufunc=np.negative, dense=True, cuda="-wrapping(a)", partials=[lambda t: -t]
)
positive = _cheap_unary("positive", "+x, a copy.", ufunc=np.positive, cuda="a", partials=[lambda t: t])
OPS["positive"].transparent = True
abs = _cheap_unary(
    "abs",
    "The magnitude.",
    ufunc=np.absolute,
    cuda=("fabs(a)", "a < 0 ? -wrapping(a) : a"),
    partials=[lambda t, x: t * sign(x)],
)
sign: Unary = unary(
    "sign", "-1, 0 or 1, and x / abs(x) for complex numbers.", ufunc=np.sign, cuda="sign(a)", partials=[None]
)
conj = _cheap_unary("conj", "The complex conjugate.", ufunc=np.conjugate, cuda="a", partials=[lambda t: t])
square = _cheap_unary(
    "square",
    "x * x.",
    ufunc=np.square,
    cuda="wrapping(a) * a",
    autocast="black",
    partials=[lambda t, x: t * (2 * x)],
)
reciprocal = unary(
    "reciprocal",
    "1 / x, in the dtype of x.",
    ufunc=np.reciprocal,
    cuda=("1 / a", "a ? 1 / a : 0"),
    autocast="black",
    partials=[lambda t, out: -t * (out * out)],
)
sqrt = _standard("sqrt", "The square root.", lambda t, out: t / (2 * out), cheap=True)
rsqrt: Unary = unary(
    "rsqrt",
    "1 / sqrt(x).",
    ufunc=np.sqrt,
    cuda="1 / sqrt(a)",
    kernel=_rsqrt,
    differs="fc",
    autocast="black",
    partials=[lambda t, out: t * (-0.5 * out * out * out)],
)
hypot: Binary = binary(
    "hypot",
    "sqrt(x1**2 + x2**2), with no overflow on the way.",
    ufunc=np.hypot,
    cuda="hypot(a, b)",
    partials=[lambda t, x1, out: t * (x1 / _nonzero(out)), lambda t, x2, out: t * (x2 / _nonzero(out))],
)

# Exponentials and logarithms
exp: Unary = _standard("exp", "e ** x.", lambda t, out: t * out, autocast="black")
expm1 = _standard(
    "expm1",
    "exp(x) - 1, accurate near 0.",
    lambda t, x: t * exp(x),
    kernel=_expm1,
    differs="c",
    autocast="black",
)
log: Unary = _standard("log", "The natural logarithm.", lambda t, x: t / x, autocast="black")
log1p = _standard("log1p", "log(1 + x), accurate near 0.", lambda t, x: t / (1 + x), autocast="black")
log2 = _standard("log2", "The logarithm to base 2.", lambda t, x: t / (x * math.log(2)), autocast="black")
log10 = _standard("log10", "The logarithm to base 10.", lambda t, x: t / (x * math.log(10)), autocast="black")
logaddexp: Binary = binary(
    "logaddexp",
    "log(exp(x1) + exp(x2)), with no overflow.",
    ufunc=np.logaddexp,
    cuda="log_add_exp(a, b)",
    autocast="black",
    partials=[lambda t, x1, x2: t * _share(x1, x2), lambda t, x1, x2: t * _share(x2, x1)],
)
erf = unary(
    "erf",
    "The error function of real numbers.",
    ufunc=_erf.erf,
    cuda="erf(a)",
    partials=[lambda t, x: t * (2 / math.sqrt(math.pi) * exp(-x * x))],
)
# It has no public function. The layers need it for the tails, where erf rounds to 1.
Elementwise(
    "erfc", _erf.erfc, cuda="erfc(a)", partials=[lambda t, x: t * (-2 / math.sqrt(math.pi) * exp(-x * x))]
)

# Trigonometry
sin: Unary = _standard("sin", "The sine.", lambda t, x: t * cos(x))
cos: Unary = _standard("cos", "The cosine.", lambda t, x: -t * sin(x))
tan = _standard("tan", "The tangent.", lambda t, out: t * (1 + out * out), autocast="black")
asin = _standard("asin", "The inverse sine.", lambda t, x: t * rsqrt((1 - x) * (1 + x)), autocast="black")
acos = _standard("acos", "The inverse cosine.", lambda t, x: -t * rsqrt((1 - x) * (1 + x)), autocast="black")
atan = _standard("atan", "The inverse tangent.", lambda t, x: t / (1 + x * x))
atan2 = binary(
    "atan2",
    "The angle of the point (x2, x1), from -pi to pi.",
    ufunc=np.arctan2,
    cuda="atan2(a, b)",
    partials=[lambda t, x1, x2: _over_hypot(t * x2, x1, x2), lambda t, x1, x2: _over_hypot(-t * x1, x1, x2)],
)
sinh: Unary = _standard("sinh", "The hyperbolic sine.", lambda t, x: t * cosh(x), autocast="black")
cosh: Unary = _standard("cosh", "The hyperbolic cosine.", lambda t, x: t * sinh(x), autocast="black")
tanh = _standard("tanh", "The hyperbolic tangent.", lambda t, out: t * (1 - out * out))
asinh = _standard("asinh", "The inverse hyperbolic sine.", lambda t, x: t / hypot(x, 1))
acosh = _standard("acosh", "The inverse hyperbolic cosine.", lambda t, x: t * (rsqrt(x - 1) * rsqrt(x + 1)))
atanh = _standard(
    "atanh", "The inverse hyperbolic tangent.", lambda t, x: t / ((1 - x) * (1 + x)), autocast="black"
)

# Rounding, and the parts of a float
ceil = _rounding("ceil", "Rounds up to a whole number.")
floor = _rounding("floor", "Rounds down to a whole number.")
trunc = _rounding("trunc", "Rounds towards zero to a whole number.")
rint = _standard("rint", "Rounds to the nearest whole float, and a tie to the even one.", None, cheap=True)
copysign: Binary = binary(
    "copysign",
    "The magnitude of x1 with the sign of x2.",
    ufunc=np.copysign,
    cuda="copysign(a, b)",
    partials=[lambda t, x1, x2: t * (sign(x1) * sign(copysign(x1, x2))), None],
)
nextafter = binary(
    "nextafter",
    "The next float after x1 towards x2.",
    ufunc=np.nextafter,
    cuda="next_after(a, b, dtype)",
    widens=False,
    partials=[lambda t: t, None],
)
signbit = _cheap_unary(
    "signbit", "Whether the sign bit is set.", ufunc=np.signbit, dense=True, cuda="signbit(a)"
)
isfinite = _cheap_unary(
    "isfinite", "Whether x is neither infinite nor NaN.", ufunc=np.isfinite, dense=True, cuda="a - a == 0"
)
isinf = _cheap_unary(
    "isinf", "Whether x is infinite.", ufunc=np.isinf, dense=True, cuda="a == a && a - a != 0"
)
isnan = _cheap_unary("isnan", "Whether x is NaN.", ufunc=np.isnan, dense=True, cuda="a != a")

# Comparisons
equal = _cheap_binary("equal", "x1 == x2.", ufunc=np.equal, cuda="a == b")
not_equal = _cheap_binary("not_equal", "x1 != x2.", ufunc=np.not_equal, cuda="a != b")
less = _cheap_binary("less", "x1 < x2.", ufunc=np.less, cuda="a < b")
less_equal = _cheap_binary("less_equal", "x1 <= x2.", ufunc=np.less_equal, cuda="a <= b")
greater = _cheap_binary("greater", "x1 > x2.", ufunc=np.greater, cuda="a > b")
greater_equal = _cheap_binary("greater_equal", "x1 >= x2.", ufunc=np.greater_equal, cuda="a >= b")

# Logic and bits
logical_and = _cheap_binary("logical_and", "Whether both are nonzero.", ufunc=np.logical_and, cuda="a && b")
logical_or = _cheap_binary("logical_or", "Whether either is nonzero.", ufunc=np.logical_or, cuda="a || b")
logical_xor = _cheap_binary(
    "logical_xor", "Whether exactly one is nonzero.", ufunc=np.logical_xor, cuda="!a != !b"
)
logical_not = _cheap_unary("logical_not", "Whether x is zero.", ufunc=np.logical_not, cuda="!a")
bitwise_and = _cheap_binary("bitwise_and", "x1 & x2.", ufunc=np.bitwise_and, cuda="a & b")
bitwise_or = _cheap_binary("bitwise_or", "x1 | x2.", ufunc=np.bitwise_or, cuda="a | b")
bitwise_xor = _cheap_binary("bitwise_xor", "x1 ^ x2.", ufunc=np.bitwise_xor, cuda="a ^ b")
bitwise_invert = _cheap_unary("bitwise_invert", "~x.", ufunc=np.invert, cuda="invert(a)")
bitwise_left_shift = _cheap_binary(
    "bitwise_left_shift", "x1 << x2.", ufunc=np.left_shift, cuda="shift_left(a, b)"
)
bitwise_right_shift = _cheap_binary(
    "bitwise_right_shift", "x1 >> x2.", ufunc=np.right_shift, cuda="shift_right(a, b)"
)

# NumPy's names
absolute = FUNCTIONS["absolute"] = abs
arccos = FUNCTIONS["arccos"] = acos
arccosh = FUNCTIONS["arccosh"] = acosh
arcsin = FUNCTIONS["arcsin"] = asin
arcsinh = FUNCTIONS["arcsinh"] = asinh
arctan = FUNCTIONS["arctan"] = atan
arctan2 = FUNCTIONS["arctan2"] = atan2
arctanh = FUNCTIONS["arctanh"] = atanh
conjugate = FUNCTIONS["conjugate"] = conj
invert = FUNCTIONS["invert"] = bitwise_invert
left_shift = FUNCTIONS["left_shift"] = bitwise_left_shift
right_shift = FUNCTIONS["right_shift"] = bitwise_right_shift
mod = FUNCTIONS["mod"] = remainder
true_divide = FUNCTIONS["true_divide"] = divide
power = FUNCTIONS["power"] = pow

attach("conj", conj)
attach("conjugate", conj)


_public.list_registered(globals())
