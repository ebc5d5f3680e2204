"""How a row of the elementwise table becomes a record, a CPU kernel and a public function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._exchange import _convert
from paddle_cy._exchange._export import host_view
from paddle_cy._place import CPU, Place
from paddle_cy._registry import OPS, Op, Spec, any_traced, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType, DTypeLike
from paddle_cy.cuda import _module as device_module
from paddle_cy.ops.derivatives import Rule
from paddle_cy.ops.host import host_array, host_result, quietly
from paddle_cy.ops.movement import astype
from paddle_cy.ops.operands import (
    BOOL,
    NUMBERS,
    as_operands,
    common_shape,
    compute_dtype,
    deliver,
    destination,
    is_inexact,
    is_narrow,
)
from paddle_cy.ops.partials import Partials
from paddle_cy.ops.selection import where as select
from paddle_cy.tracer.autocast import uncast
from paddle_cy.tracer.steps import apply_for_write

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Signature(NamedTuple):
    """The dtypes of one elementwise call."""

    promoted: tuple[DType, ...]  # what promotion makes of each operand
    compute: tuple[DType, ...]  # the same, with float32 for the 16-bit floats
    result: DType
    has_narrow: bool  # whether a 16-bit float takes part, so that the casts must be ours


class Elementwise(Op):
    """An op on each element. Its operands are tensors or Python numbers, which it broadcasts and promotes.

    `ufunc` gives the dtype rule, and is the CPU kernel unless there is a `kernel(*arrays, out=)`, which
    `differs` from it for some kinds of dtype. An op that depends on the format's spacing has `widens=False`.
    Beside the operands, the `cpu` and `cuda` kernels take `out=`: a tensor that `write` has checked, which
    may overlap them and have another dtype.

    `cuda` is a C++ expression in `a` and `b`, or one for floats and one for the rest; it can call what is in
    cuda/kernels/arithmetic.cuh. A kernel cannot raise, so `cuda_check(signature, *operands)` may, beforehand.

    `shortcuts` names the ops that stand in for it on floats when the last operand is one of some numbers.
    A `cheap` op takes about as long as moving its operands; threads pay for the others on less data. NumPy
    2.4's SIMD loop for a `dense` op reads or writes the wrong elements at some steps of the output.
    """

    def __init__(
        self,
        name: str,
        ufunc: np.ufunc,
        *,
        cuda: str | tuple[str, str],
        cuda_check: Callable[..., None] | None = None,
        shortcuts: dict[float, str] | None = None,
        cheap: bool = False,
        dense: bool = False,
        kernel: Callable[..., Any] | None = None,
        differs: str = "",
        widens: bool = True,
        autocast: str | None = None,
        partials: Sequence[Rule | None] = (),
    ) -> None:
        self.native = ElementwiseKernel(
            name,
            self._on_host,
            self.signature,
            ufunc,
            cheap=cheap,
            dense=dense,
            shortcuts=shortcuts,
            differs=differs,
        )
        super().__init__(name, infer=self._infer, cpu=self.native, cuda=self._on_device, autocast=autocast)
        self.expressions, self.cuda_check = (cuda, cuda) if isinstance(cuda, str) else cuda, cuda_check
        self.shortcuts, self.cheap, self.dense, self.order = shortcuts or {}, cheap, dense, "K"
        self.derivative = Partials(*partials) if partials else None
        self.ufunc, self.kernel, self.widens = ufunc, kernel or ufunc, widens
        self._signatures: dict[tuple[Any, ...], Signature] = {}

    def signature(self, *operands: Any) -> Signature:
        """The compute and result dtypes for these operands. Raises TypeError if the op has none."""
        key = tuple([type(each) if type(each) in NUMBERS else each.dtype for each in operands])
        return self._signatures.get(key) or self._signatures.setdefault(key, self._resolve(key))

    def _resolve(self, key: tuple[Any, ...]) -> Signature:
        given = [BOOL if each is bool else each for each in key]
        try:
            loop = _dtype.apply_rule(lambda dtypes: self.ufunc.resolve_dtypes((*dtypes, None)), given)
        except TypeError:
            names = " and ".join(getattr(each, "__name__", str(each)) for each in key)
            raise TypeError(f"{self.name} is not defined for {names}") from None
        *promoted, result = loop
        compute = map(compute_dtype, promoted) if self.widens else promoted
        has_narrow = any(is_narrow(each) for each in (*given, *loop) if isinstance(each, np.dtype))
        return Signature(tuple(promoted), tuple(compute), result, has_narrow)

    def shortcut(self, operands: tuple[Any, ...], signature: Signature) -> Elementwise | None:
        if is_inexact(signature.compute[0]) and type(operands[-1]) in (int, float):
            return cast("Elementwise | None", OPS.get(self.shortcuts.get(operands[-1], "")))
        return None

    def round_numbers(self, operands: tuple[Any, ...], signature: Signature) -> tuple[Any, ...]:
        """The operands as a kernel should see them: a comparison first rounds a number to 16 bits."""
        if self.widens and signature.result != BOOL:
            return operands
        return tuple(
            _convert.convert(each, dtype, CPU, None).item()
            if type(each) in NUMBERS and is_narrow(dtype)
            else each
            for each, dtype in zip(operands, signature.promoted, strict=True)
        )

    def _infer(self, *operands: Any) -> Spec:
        return Spec(common_shape(*operands), self.signature(*operands).result)

    def _suits_numpy(self, out: Tensor) -> bool:
        return not is_narrow(out.dtype) and out.is_contiguous()

    def _on_host(self, *operands: Any, out: Tensor | None = None) -> Tensor:
        """NumPy's answer, for the calls that the native kernel declines."""
        signature, place = self.signature(*operands), _movement.common_place(operands)
        if signature.has_narrow or (out is not None and not self._suits_numpy(out)):
            result = host_result(self._compute_wide(operands, signature), signature.result, place)
            if out is None:
                return result
            _movement.assign(out, result)
            return out
        arrays = [each if type(each) in NUMBERS else host_view(each, False) for each in operands]
        if out is not None:
            quietly(self.kernel, *arrays, out=host_view(out))
            out._storage.note_write()
            return out
        shape = common_shape(*operands)
        if len(shape) > 1 and not all(type(each) in NUMBERS or each.is_contiguous() for each in operands):
            # NumPy lays its result out like the operands, which spares it a transposition.
            return host_result(quietly(self.kernel, *arrays), signature.result, place)
        result = _movement.empty(shape, signature.result, place)
        quietly(self.kernel, *arrays, out=host_view(result))
        return result

    def _on_device(self, *operands: Any, out: Tensor | None = None) -> Tensor:
        """The CUDA kernel of every elementwise op."""
        device, signature = device_module("elementwise"), self.signature(*operands)
        if self.cuda_check is not None:
            _movement.common_place(operands)
            self.cuda_check(signature, *operands)
        op = (self.shortcuts and self.shortcut(operands, signature)) or self
        formula = device.formula_for(self.name, op.expressions, signature.compute, signature.result, op.cheap)
        if signature.has_narrow:
            operands = self.round_numbers(operands, signature)
        result: Tensor = device.compute(formula, operands, out)
        return result

    def _compute_wide(self, operands: tuple[Any, ...], signature: Signature) -> Any:
        arrays = [
            np.array(each, dtype) if type(each) in NUMBERS and is_narrow(dtype) else host_array(each, dtype)
            for each, dtype in zip(self.round_numbers(operands, signature), signature.compute, strict=True)
        ]
        common_shape(*operands)
        return quietly(self.kernel, *arrays)

    def write(self, operands: tuple[Any, ...], out: ArrayLike) -> Tensor:
        """Puts the result in `out` and returns that, with no temporary unless the tracer has to see it."""
        if self.native.write(operands, out) is not None:
            return cast("Tensor", out)
        target = destination(out, self._infer(*operands), spreads=True)
        _movement.common_place((target, *operands))
        if any_traced((target, *operands)):
            return deliver(apply_for_write(self, operands, target), out, spreads=True)
        self.run(operands, {"out": target})
        return cast("Tensor", out)

    def call(
        self, values: tuple[Any, ...], out: ArrayLike | None, dtype: DTypeLike, where: ArrayLike = True
    ) -> Tensor:
        """The public function's body."""
        operands = as_operands(*values)
        if dtype is not None:
            operands = self._cast_for(operands, _dtype.as_dtype(dtype))
        if where is not True:
            return self._call_where(operands, out, where)
        return self.apply(operands, {}) if out is None else self.write(operands, out)

    @uncast
    def _call_where(self, operands: tuple[Any, ...], out: ArrayLike | None, where: ArrayLike) -> Tensor:
        mask = as_mask(where, _movement.common_place(operands))
        if self.cuda_check is not None or any_traced(operands):
            # What is masked out must neither raise nor put a NaN in a gradient.
            operands = tuple(each if type(each) in NUMBERS else select(mask, each, True) for each in operands)
        return deliver_where(self.apply(operands, {}), out, mask)

    def _cast_for(self, operands: tuple[Any, ...], dtype: DType) -> tuple[Any, ...]:
        """NumPy's `dtype=` names the result, and has the operands cast to the loop that gives it."""
        # Some ops have no loop for booleans, but take them once they are cast.
        only_booleans = all(getattr(each, "dtype", BOOL) == BOOL for each in operands)
        if only_booleans or self.signature(*operands).result != dtype:
            operands = tuple(
                each if type(each) in NUMBERS else astype(each, dtype, copy=False, casting="same_kind")
                for each in operands
            )
            if self.signature(*operands).result != dtype:
                raise TypeError(f"{self.name} cannot give a result of dtype {dtype}")
        return operands


def as_mask(where: ArrayLike, place: Place) -> Tensor:
    """A `where=` argument, beside the operands."""
    mask = _convert.as_tensor(where)
    if mask.dtype != BOOL and isinstance(where, Tensor | np.ndarray):
        raise TypeError(f"`where` must be boolean, got {mask.dtype}")
    return astype(mask, BOOL, copy=False, device=place)


def deliver_where(result: Tensor, out: ArrayLike | None, mask: Tensor, casting: str = "same_kind") -> Tensor:
    """`deliver` where the mask holds. Elsewhere `out` keeps its values, and a new result has zeros."""
    if out is None:
        return select(mask, result, False)._as_scalar(True)
    target = destination(out, Spec(result.shape, result.dtype), casting, spreads=True)
    return deliver(select(mask, astype(result, target.dtype, copy=False), target), out)


class Unary(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        /,
        out: ArrayLike | None = None,
        *,
        dtype: DTypeLike = None,
        where: ArrayLike = True,
    ) -> Tensor: ...


class Binary(Protocol):
    def __call__(
        self,
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: ArrayLike | None = None,
        *,
        dtype: DTypeLike = None,
        where: ArrayLike = True,
    ) -> Tensor: ...


def _published(op: Elementwise, function: _Function, doc: str) -> _Function:
    """Registers `function` behind a short way for plain operands, which then pay nothing for its options."""
    function.__name__ = function.__qualname__ = op.name  # by which pickle and help() find it
    function.__module__, function.__doc__ = "paddle_cy", doc
    either, count = spelled(function), op.ufunc.nin

    @wraps(function)
    def quick(*args: Any, **keywords: Any) -> Any:
        if keywords:
            return either(*args, **keywords)
        if (
            len(args) == count
            and isinstance(args[0], Tensor)
            and (isinstance(args[-1], Tensor) or type(args[-1]) in NUMBERS)
        ):
            return op(*args)
        return function(*args)

    return register(cast("_Function", quick))


def unary(name: str, doc: str, **row: Any) -> Unary:
    """Registers the record of a row with one operand, and returns its public function."""
    op = Elementwise(name, **row)

    def function(
        x: ArrayLike, /, out: ArrayLike | None = None, *, dtype: DTypeLike = None, where: ArrayLike = True
    ) -> Tensor:
        return op.call((x,), out, dtype, where)

    return _published(op, function, doc)


def binary(name: str, doc: str, **row: Any) -> Binary:
    """Registers the record of a row with two operands, and returns its public function."""
    op = Elementwise(name, **row)

    def function(
        x1: ArrayLike,
        x2: ArrayLike,
        /,
        out: ArrayLike | None = None,
        *,
        dtype: DTypeLike = None,
        where: ArrayLike = True,
    ) -> Tensor:
        is_ready = isinstance(x1, Tensor) and (isinstance(x2, Tensor) or type(x2) in NUMBERS)
        if is_ready and dtype is None and where is True:
            return op(x1, x2) if out is None else op.write((x1, x2), out)
        return op.call((x1, x2), out, dtype, where)

    return _published(op, function, doc)
