"""Reductions over any axes. The records take `axis` as a sorted tuple, and `keepdims`."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy import _public
from paddle_cy._array import _dtype, _layout
from paddle_cy._cpu._reduction import ReductionKernel
from paddle_cy._exchange._convert import as_tensor, convert
from paddle_cy._public import variant
from paddle_cy._registry import Op, Spec, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, Axes, DType, DTypeLike
from paddle_cy.cuda import _module as device_module
from paddle_cy.ops import elementwise, selection
from paddle_cy.ops.derivatives import Linear, Weights, unreduce
from paddle_cy.ops.host import host_array, host_result, quietly
from paddle_cy.ops.movement import astype, concat
from paddle_cy.ops.operands import (
    BOOL,
    INT64,
    UINT64,
    as_setting,
    compute_dtype,
    deliver,
    inexact_dtype,
    is_inexact,
    real_dtype,
    sorted_axes,
)
from paddle_cy.ops.ufunc import as_mask

_Axis = tuple[int, ...] | None


def reduced_shape(shape: tuple[int, ...], axis: Axes | None, keepdims: bool) -> tuple[int, ...]:
    axes = sorted_axes(axis, len(shape))
    return tuple(1 if each in axes else n for each, n in enumerate(shape) if keepdims or each not in axes)


def reduced_count(shape: tuple[int, ...], axis: _Axis) -> int:
    """How many elements go into each result."""
    return math.prod(shape if axis is None else [shape[each] for each in axis])


def total_dtype(dtype: DType) -> DType:
    """The dtype of sums and products: integers take 64 bits."""
    return dtype if is_inexact(dtype) else UINT64 if dtype.kind == "u" else INT64


class Reduction(Op):
    """An op that reduces axes. `rule` maps the operand's dtype to the result's, unless `dtype` names that.

    `kernel` is NumPy's, on arrays, and `native` has the arguments of a ReductionKernel in front of it.
    An op that `picks` an element has no result for an empty axis.
    `cuda` is a C++ expression that combines `a` and `b`, starting from `identity`. For an op that `locates`
    an element, it says whether `a` beats `b`.
    """

    def __init__(
        self,
        name: str,
        *,
        kernel: Callable[..., Any],
        rule: Callable[[DType], DType],
        native: dict[str, Any] | None = None,
        picks: bool = False,
        locates: bool = False,
        cuda: str | None = None,
        identity: int | None = None,
        **fields: Any,
    ) -> None:
        cpu = ReductionKernel(self._on_host, **native) if native else self._on_host
        super().__init__(name, infer=self._infer, cpu=cpu, cuda=self._on_device if cuda else None, **fields)
        self.expression, self.identity, self.locates = cuda or "", identity, locates
        self.kernel, self.rule, self.picks = kernel, rule, picks
        self.averages = bool(native and native.get("averages"))

    def _result_dtype(self, x: Tensor, axis: _Axis, dtype: DType | None) -> DType:
        if self.picks and not x.size and not reduced_count(x.shape, axis):
            raise ValueError(f"{self.name} has nothing to choose from along axes {axis} of shape {x.shape}")
        return self.rule(x.dtype) if dtype is None else dtype

    def _infer(
        self, x: Tensor, axis: _Axis = None, keepdims: bool = False, dtype: DType | None = None, **_: Any
    ) -> Spec:
        return Spec(reduced_shape(x.shape, axis, keepdims), self._result_dtype(x, axis, dtype))

    def _on_host(
        self, x: Tensor, axis: _Axis = None, keepdims: bool = False, dtype: DType | None = None, **attrs: Any
    ) -> Tensor:
        """NumPy's answer, for the calls that the native kernel declines."""
        result = self._result_dtype(x, axis, dtype)
        if dtype is not None:
            attrs["dtype"] = compute_dtype(dtype)
        return host_result(
            quietly(self.kernel, host_array(x), axis, keepdims=keepdims, **attrs), result, x.place
        )

    def _on_device(
        self, x: Tensor, axis: _Axis = None, keepdims: bool = False, dtype: DType | None = None
    ) -> Tensor:
        """The CUDA kernel of every reduction that has an expression."""
        device, result = device_module("reduce"), self._result_dtype(x, axis, dtype)
        if self.averages and not is_inexact(result):
            return _decompose_mean(x, axis, keepdims, dtype)
        how = (x.dtype if self.locates else result, result, self.locates, self.averages)
        fold = device.fold_for(self.name, self.expression, self.identity, *how)
        total: Tensor = device.reduce(fold, x, sorted_axes(axis, x.ndim), keepdims)
        return total


def _locating(extreme: str, beats: str) -> Reduction:
    """argmax and argmin take one axis, or all of them for a flat position."""
    name, native = f"arg{extreme}", {"fold": "find", "centre": extreme}

    def kernel(array: Any, axis: _Axis, keepdims: bool) -> Any:
        return getattr(array, name)(axis[0] if axis and len(axis) == 1 else None, keepdims=keepdims)

    return Reduction(
        name, native=native, kernel=kernel, cuda=beats, locates=True, rule=lambda dtype: INT64, picks=True
    )


def _mean_of(array: Any, axis: _Axis, keepdims: bool, dtype: DType | None = None) -> Any:
    # np.mean would warn of an empty axis.
    dtype = inexact_dtype(array.dtype) if dtype is None else dtype
    return array.sum(axis, dtype, keepdims=keepdims) / reduced_count(array.shape, axis)


def _variance_of(array: Any, axis: _Axis, keepdims: bool, correction: float = 0) -> Any:
    if array.size and reduced_count(array.shape, axis) > correction:
        return array.var(axis, keepdims=keepdims, ddof=correction)
    # np.var would warn that there are no degrees of freedom.
    squares = np.abs(array - _mean_of(array, axis, True)) ** 2
    return squares.sum(axis, keepdims=keepdims) / 0


def _spread_dtype(dtype: DType) -> DType:
    return real_dtype(inexact_dtype(dtype))


def _decompose_mean(
    x: Tensor, axis: _Axis = None, keepdims: bool = False, dtype: DType | None = None
) -> Tensor:
    dtype = inexact_dtype(x.dtype) if dtype is None else dtype
    total = sum(x, axis, compute_dtype(dtype), keepdims=keepdims)
    return astype(total / reduced_count(x.shape, axis), dtype, copy=False)


def _squared_deviations(x: Tensor, axis: _Axis, where: ArrayLike = True, centre: Any = None) -> Tensor:
    wide = astype(x, compute_dtype(inexact_dtype(x.dtype)), copy=False)
    deviations = wide - (mean(wide, axis, keepdims=True, where=where) if centre is None else centre)
    return elementwise.square(elementwise.abs(deviations) if x.dtype.kind == "c" else deviations)


def _wide_variance(x: Tensor, axis: _Axis = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    freedom = builtins.max(reduced_count(x.shape, axis) - correction, 0)
    return sum(_squared_deviations(x, axis), axis, keepdims=keepdims) / freedom


def _decompose_var(x: Tensor, **attrs: Any) -> Tensor:
    return astype(_wide_variance(x, **attrs), _spread_dtype(x.dtype), copy=False)


def norm_root(total: Tensor, root: Callable[[Tensor], Tensor]) -> Tensor:
    """The last step of a norm. Its gradient at zero is 0, as that of `abs` is, and not NaN."""
    zero = total == 0
    return selection.where(zero, 0, root(selection.where(zero, 1, total)))._as_scalar(True)


def _decompose_std(x: Tensor, **attrs: Any) -> Tensor:
    return astype(norm_root(_wide_variance(x, **attrs), elementwise.sqrt), _spread_dtype(x.dtype), copy=False)


def _decompose_prod(
    x: Tensor, axis: _Axis = None, keepdims: bool = False, dtype: DType | None = None
) -> Tensor:
    """Multiplies halves together, so that derivatives of every order are right where elements are zero."""
    axes, dtype = sorted_axes(axis, x.ndim), total_dtype(x.dtype) if dtype is None else dtype
    shape, count = reduced_shape(x.shape, axes, keepdims), reduced_count(x.shape, axes)
    if not count:
        return astype(sum(x, axes, dtype, keepdims=keepdims) + 1, dtype, copy=False)
    order = (*axes, *(each for each in range(x.ndim) if each not in axes))
    rows = astype(x, compute_dtype(dtype), copy=False).transpose(order).reshape(count, *shape)
    while (half := rows.shape[0] // 2) > 0:
        pairs = rows[:half] * rows[half : 2 * half]
        rows = concat([pairs, rows[-1:]]) if rows.shape[0] % 2 else pairs
    return astype(rows.squeeze(0), dtype)._as_scalar(True)


def _shares(x: Tensor, out: Tensor, axis: _Axis) -> Tensor:
    """Elements that tie for the result share its gradient evenly."""
    chosen = astype((x == out) | elementwise.isnan(x), compute_dtype(x.dtype))
    return chosen / sum(chosen, axis, keepdims=True)


_SUM = Reduction(
    "sum",
    native={"fold": "sum"},
    kernel=np.add.reduce,
    cuda="wrapping(a) + b",
    identity=0,
    derivative=Linear(unreduce),
    rule=total_dtype,
    autocast="black",
)
_PROD = Reduction(
    "prod",
    native={"fold": "product"},
    kernel=np.multiply.reduce,
    cuda="wrapping(a) * b",
    identity=1,
    decompose=_decompose_prod,
    rule=total_dtype,
    autocast="black",
)
_EXTREME: dict[str, Any] = {"rule": lambda dtype: dtype, "picks": True, "derivative": Weights(_shares)}
_MAX = Reduction("max", native={"fold": "max"}, kernel=np.maximum.reduce, cuda="larger(a, b)", **_EXTREME)
_MIN = Reduction("min", native={"fold": "min"}, kernel=np.minimum.reduce, cuda="smaller(a, b)", **_EXTREME)
_ANY = Reduction(
    "any",
    native={"fold": "max", "of_truth": True},
    kernel=np.ndarray.any,
    cuda="a || b",
    identity=0,
    rule=lambda dtype: BOOL,
)
_ALL = Reduction(
    "all",
    native={"fold": "min", "of_truth": True},
    kernel=np.ndarray.all,
    cuda="a && b",
    identity=1,
    rule=lambda dtype: BOOL,
)
_ARGMAX, _ARGMIN = _locating("max", "a > b"), _locating("min", "a < b")
_MEAN = Reduction(
    "mean",
    native={"fold": "sum", "averages": True},
    kernel=_mean_of,
    cuda="wrapping(a) + b",
    identity=0,
    rule=inexact_dtype,
    decompose=_decompose_mean,
    autocast="black",
)
_VAR = Reduction(
    "var",
    native={"fold": "squares", "centre": "sum", "averages": True},
    kernel=_variance_of,
    rule=_spread_dtype,
    decompose=_decompose_var,
    autocast="black",
)
_STD = Reduction(
    "std",
    native={"fold": "squares", "centre": "sum", "averages": True, "takes_root": True},
    kernel=lambda *arguments, **attrs: np.sqrt(_variance_of(*arguments, **attrs)),
    rule=_spread_dtype,
    decompose=_decompose_std,
    autocast="black",
)


def accumulated_in(x: Tensor, dtype: DTypeLike, out: ArrayLike | None) -> tuple[Tensor, DType | None]:
    """The operand and `dtype` attribute for a record. A cast that can change values is an op of its own."""
    if dtype is None:
        wider = isinstance(out, Tensor | np.ndarray) and _dtype.can_cast(total_dtype(x.dtype), out.dtype)
        return x, _dtype.as_dtype(out.dtype) if out is not None and wider else None
    dtype = _dtype.as_dtype(dtype)
    return x if _dtype.can_cast(x.dtype, dtype) else astype(x, dtype), dtype


def _mask(x: Tensor, where: ArrayLike) -> Tensor:
    return as_mask(where, x.place).broadcast_to(x.shape)


def _masked(x: Tensor, where: ArrayLike, neutral: bool) -> Tensor:
    """`x` with a value that leaves the reduction alone wherever `where` is false."""
    return x if where is True else selection.where(_mask(x, where), x, neutral)


def _total(
    op: Op,
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    x, dtype = accumulated_in(as_tensor(x), dtype, out)
    axes, keepdims = sorted_axes(axis, x.ndim), bool(keepdims)
    x = _masked(x, where, op is _PROD)
    if initial is None:
        return deliver(op(x, axis=axes, keepdims=keepdims, dtype=dtype), out, "unsafe")
    dtype = total_dtype(x.dtype) if dtype is None else dtype
    total = op(x, axis=axes, keepdims=keepdims, dtype=compute_dtype(dtype))
    start = _start(initial, total)
    return deliver(astype(total * start if op is _PROD else total + start, dtype, copy=False), out, "unsafe")


def _start(initial: ArrayLike, like: Tensor) -> Tensor:
    if isinstance(initial, Tensor):
        return astype(initial.reshape(()), like.dtype, copy=False, device=like.place)
    return convert(initial, like.dtype, like.place, None).reshape(())


def _extreme(
    op: Op,
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    x = as_tensor(x)
    axes, keepdims = sorted_axes(axis, x.ndim), bool(keepdims)
    if initial is None:
        if where is not True:
            raise ValueError(f"{op.name} needs `initial` to go with `where`")
        return deliver(op(x, axis=axes, keepdims=keepdims), out, "unsafe")
    start = _start(initial, x)
    if not reduced_count(x.shape, axes):
        return deliver(
            start.broadcast_to(reduced_shape(x.shape, axes, keepdims)).copy()._as_scalar(True), out, "unsafe"
        )
    x = x if where is True else selection.where(_mask(x, where), x, start)
    combine = elementwise.maximum if op is _MAX else elementwise.minimum
    return deliver(combine(op(x, axis=axes, keepdims=keepdims), start), out, "unsafe")


def _truth(
    op: Op,
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    x = _masked(as_tensor(x), where, op is _ALL)
    return deliver(op(x, axis=sorted_axes(axis, x.ndim), keepdims=bool(keepdims)), out, "unsafe")


def _locate(
    op: Op,
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    out: ArrayLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    x = as_tensor(x)
    axes = tuple(range(x.ndim)) if axis is None else (_layout.normalize_axis(axis, x.ndim or 1),)[: x.ndim]
    return deliver(op(x, axis=axes, keepdims=bool(keepdims)), out)


def _spread(
    op: Op,
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float = 0.0,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
) -> Tensor:
    if ddof and correction:
        raise ValueError("give `ddof` or `correction`, not both")
    x, correction = as_tensor(x), as_setting("ddof", ddof or correction or 0)
    axes, keepdims = sorted_axes(axis, x.ndim), bool(keepdims)
    if dtype is not None:
        x = astype(x, _dtype.promote(x.dtype, dtype) if is_inexact(x.dtype) else dtype, copy=False)
    if where is True and mean is None:
        result = op(x, axis=axes, keepdims=keepdims, correction=correction)
    else:
        total = sum(_squared_deviations(x, axes, where, mean), axes, keepdims=keepdims, where=where)
        count = sum(_mask(x, where), axes, total.dtype, keepdims=keepdims)
        variance = total / elementwise.maximum(count - correction, 0)
        result = astype(elementwise.sqrt(variance) if op is _STD else variance, _spread_dtype(x.dtype))
    return deliver(result if dtype is None else astype(result, dtype, copy=False), out, "unsafe")


@register
@spelled
def mean(
    x: ArrayLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    out: ArrayLike | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> Tensor:
    """The arithmetic mean. Integers give float64, and an empty axis NaN."""
    x, dtype = accumulated_in(as_tensor(x), dtype, None)
    axes, keepdims = sorted_axes(axis, x.ndim), bool(keepdims)
    if where is True:
        return deliver(_MEAN(x, axis=axes, keepdims=keepdims, dtype=dtype), out, "unsafe")
    dtype = inexact_dtype(x.dtype) if dtype is None else dtype
    total = sum(x, axes, compute_dtype(dtype), keepdims=keepdims, where=where)
    count = sum(_mask(x, where), axes, total.dtype, keepdims=keepdims)
    return deliver(astype(total / count, dtype, copy=False), out, "unsafe")


_SUMS = """The sum over the given axes, or all of them. The 16-bit floats accumulate in float32.

    >>> pc.ones(10_000, "bfloat16").sum().item()
    9984.0
    """
sum = variant(_total, _SUM, _SUMS)
prod = method(variant(_total, _PROD, "The product over the given axes, or all of them."))
max = variant(_extreme, _MAX, "The largest element, or NaN if there is one.")
min = variant(_extreme, _MIN, "The smallest element, or NaN if there is one.")
any = method(variant(_truth, _ANY, "Whether some element is nonzero."))
all = method(variant(_truth, _ALL, "Whether every element is nonzero."))
_POSITION = "The position of the first {} element along an axis, or in the flattened tensor."
argmax = method(variant(_locate, _ARGMAX, _POSITION.format("largest")))
argmin = method(variant(_locate, _ARGMIN, _POSITION.format("smallest")))
_VARIANCE = "The variance of n elements, with the divisor n - `correction`. `ddof` is NumPy's name for that."
var = method(variant(_spread, _VAR, _VARIANCE))
std = method(variant(_spread, _STD, "The standard deviation: the square root of `var`."))


@register
@spelled
def count_nonzero(x: ArrayLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are nonzero."""
    return sum(astype(x, BOOL, copy=False), axis, keepdims=keepdims)


_public.list_registered(globals())
