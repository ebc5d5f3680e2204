"""The record of a function that is a short composite of ops, and what their bodies share."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._cpu._backend import run_layer_kernel
from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._fusion._decorator import call_fused
from paddle_cy._place import CPU
from paddle_cy._registry import Op, Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType
from paddle_cy.ops.derivatives import convert_like, sum_like
from paddle_cy.ops.operands import FLOAT32, NUMBERS, is_inexact, is_narrow
from paddle_cy.ops.selection import where
from paddle_cy.tracer.tape import RESULT

_FUSED_SIZE = 1 << 16  # elements from which ops wait under `fuse`

Shape = tuple[int, ...]


def same_shape(x: Tensor, *_: Any, **__: Any) -> Shape:
    return x.shape


def in_passes(function: Callable[..., Tensor], x: Tensor, /, *others: Any, **attrs: Any) -> Tensor:
    """Calls the function fused, if x is on a device or large enough for that to pay."""
    if x.size < _FUSED_SIZE and x._storage.on_host:
        return function(x, *others, **attrs)
    tensors = tuple([each for each in (x, *others, *attrs.values()) if type(each) is Tensor])
    result: Tensor = call_fused(lambda: function(x, *others, **attrs), tensors)
    return result


def natively(
    kernel: str, shape: Shape, operands: tuple[Tensor, ...], settings: tuple[float, ...]
) -> Tensor | None:
    """The result of one of the kernels in `_kernels/layers/layers.h`, or None if it declines."""
    result = _movement.empty(shape, FLOAT32, CPU)
    return result if run_layer_kernel(kernel, (result, *operands), settings) else None


def vector_loop(name: str, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """The function of this name in `_kernels/layers/functions_body.h`, for what computes in float32."""

    def signature(x: Tensor, *settings: float) -> tuple[Any, ...]:
        dtypes = (x.dtype,) * (1 + len(settings))
        return dtypes, dtypes, x.dtype

    return ElementwiseKernel(name, otherwise, signature, None, cheap=True)


def _suits_kernels(x: Tensor) -> bool:
    return (x.dtype == FLOAT32 or x.dtype.kind == "i") and x.size > 0 and not x.place.is_gpu_place()


class Composite(Op):
    """An op whose `body` is its decomposition, and also runs fused as its kernel. It may not read values.

    `shape` checks the operands and gives the result's shape. The result has the dtype of the operand at
    `leader`, and `fits(its dtype, another's)` says which other floating operands can go with that. The body
    gets 16-bit floats as float32, unless it only selects values and so has `widens=False`.

    A `kernel` stands in for the body when all tensors are on the CPU, not empty, and float32 or signed
    indices. It can decline by returning None. With `has_loop`, the `vector_loop` of its name comes first.
    A `device_body` stands in for it on a device.
    """

    def __init__(
        self,
        name: str,
        body: Callable[..., Tensor],
        shape: Callable[..., Shape] = same_shape,
        *,
        kernel: Callable[..., Tensor | None] | None = None,
        has_loop: bool = False,
        device_body: Callable[..., Tensor] | None = None,
        fits: Callable[[DType, DType], bool] | None = None,
        leader: int = 0,
        widens: bool = True,
        **fields: Any,
    ) -> None:
        cpu = vector_loop(name, self._run) if has_loop else self._run
        super().__init__(
            name, infer=self._infer, cpu=cpu, cuda=self._run, decompose=self._decompose, **fields
        )
        self.body, self.shape, self.fits, self.leader, self.widens = body, shape, fits, leader, widens
        self.kernel, self.is_only_body = kernel, not (kernel or has_loop)
        self.device_body = device_body or body

    def _dtype(self, operands: tuple[Any, ...]) -> DType:
        dtype: DType = operands[self.leader].dtype
        if dtype.kind in "biuc":
            raise TypeError(f"{self.name} takes real floating values, got {dtype}")
        for each in operands:
            other = getattr(each, "dtype", dtype)
            if other is not dtype and other != dtype and not (self.fits and self.fits(dtype, other)):
                raise ValueError(
                    f"{self.name} cannot combine a {dtype} input with {other}; write x.astype('{other}'), "
                    f"or layer.to(dtype='{dtype}')"
                )
        return dtype

    def _infer(self, *operands: Any, **attrs: Any) -> Spec:
        return Spec(self.shape(*operands, **attrs), self._dtype(operands))

    def _decompose(self, *operands: Any, **attrs: Any) -> Tensor:
        if isinstance(operands[0], Tensor) and operands[0].place.is_gpu_place():
            return call_fused(self._compute, (), self.body, operands, attrs)
        return self._compute(self.body, operands, attrs)

    def _compute(
        self, body: Callable[..., Tensor], operands: tuple[Any, ...], attrs: dict[str, Any]
    ) -> Tensor:
        self.shape(*operands, **attrs)
        dtype = self._dtype(operands)
        if dtype.itemsize > 2 or not self.widens:
            return body(*operands, **attrs)
        return body(*map(widened, operands), **attrs).astype(dtype)

    def _kernel_or_body(self, *operands: Any, **attrs: Any) -> Tensor:
        suits = all(map(_suits_kernels, filter(is_given, operands)))
        result = self.kernel(*operands, **attrs) if suits and self.kernel else None
        return self.body(*operands, **attrs) if result is None else result

    def _run(self, *operands: Any, **attrs: Any) -> Tensor:
        body, on_host = self.body, operands[0]._storage.on_host
        if not on_host:
            body = self.device_body
        elif self.kernel:
            # A kernel trusts the shapes that were checked, and `Layer.to` could rebind a parameter meanwhile.
            body, operands = self._kernel_or_body, tuple([alias(x) if is_given(x) else x for x in operands])
        if operands[0].size < _FUSED_SIZE and on_host:
            result = self._compute(body, operands, attrs)
        else:
            result = in_passes(lambda *given: self._compute(body, given, attrs), *operands)
        # A result that gets a history of its own cannot be a view of the body's temporary.
        return alias(result) if self.derivative else result


class Rule(NamedTuple):
    """For one operand: from the result's gradient to its own, and from its tangent to the result's.

    Both are called as `rule(t, *operands, **attrs)`, with `out=` if they read RESULT. They get 16-bit floats
    as float32, and only the outline of what is not in `reads`. With no `forward`, `back` serves both ways.
    """

    reads: tuple[int, ...]
    back: Callable[..., Tensor]
    forward: Callable[..., Tensor] | None = None


class Rules:
    """A layer's derivative as one step on the tape: a Rule for each operand that has one, run fused.

    The tape keeps a copy of the value at the position `copied`, so that `x += layer(x)` has a gradient.
    """

    def __init__(self, *rules: Rule, copied: int | None = 0) -> None:
        self._rules, self._copied = rules, copied

    def reads(self, wanted: Sequence[int], count: int) -> Container[int]:
        return {read: read == self._copied for position in wanted for read in self._rules[position].reads}

    def _apply(
        self,
        position: int,
        t: Tensor,
        operands: Sequence[Any],
        result: Any,
        attrs: dict[str, Any],
        back: bool,
    ) -> Tensor:
        rule = self._rules[position]
        function = rule.back if back else rule.forward or rule.back

        def widely(_: Tensor, *given: Any) -> Tensor:
            wide = [widened(x) if k in rule.reads else x for k, x in enumerate(given)]
            out = {"out": widened(result)} if RESULT in rule.reads else {}
            found = function(widened(t), *wide, **out, **attrs)
            return convert_like(found, operands[position]) if back else found

        # A loss has a small gradient, and large operands.
        return in_passes(widely, operands[0] if 0 in rule.reads else t, *operands)

    def vjp(
        self, grad: Tensor, wanted: Sequence[int], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> list[Tensor]:
        return [self._apply(position, grad, operands, result, attrs, True) for position in wanted]

    def jvp(
        self, op: Op, tangents: Sequence[Any], operands: Sequence[Any], result: Any, attrs: dict[str, Any]
    ) -> Tensor:
        given = [(position, t) for position, t in enumerate(tangents) if t is not None]
        return sum_like([self._apply(*each, operands, result, attrs, False) for each in given], result)


def widened(x: Any) -> Any:
    return x.astype(FLOAT32) if is_given(x) and is_narrow(x.dtype) else x


def any_real(dtype: DType, other: DType) -> bool:
    return other.kind != "c"


def optional(operand: ArrayLike | None, neutral: int) -> Any:
    """An operand that is left out stands in the record as the number that would change nothing."""
    return neutral if operand is None else as_tensor(operand)


def is_given(operand: Any) -> bool:
    return type(operand) not in NUMBERS


def check_shape(what: str, operand: Any, shape: Shape) -> None:
    if is_given(operand) and operand.shape != shape:
        raise ValueError(f"{what} must have shape {shape}, got {operand.shape}")


def check_indices(what: str, indices: Tensor) -> None:
    if is_inexact(indices.dtype) or indices.dtype.kind == "b":
        raise TypeError(f"{what} must be integers, got {indices.dtype}")


def pick(what: str, x: Tensor, *before: Tensor, indices: Tensor) -> Tensor:
    """`x[*before, indices]`, where a negative index is as much an error as one past the end."""
    count, signed = x.shape[len(before)], indices.astype("int64", copy=False)
    try:
        return x[(*before, where(signed < 0, count, signed))]
    except IndexError:
        wrong = indices[(signed < 0) | (signed >= count)]
        raise IndexError(f"{what} must be from 0 to {count - 1}, got {wrong.item(0)}") from None
