"""Casting the operands of ops, and the parameters of models, down to 16 bits."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, TypeVar, overload

from paddle_cy._array._strided import alias
from paddle_cy._registry import FUNCTIONS, OPS
from paddle_cy._typing import DTypeLike
from paddle_cy.nn._layer import Layer, convert
from paddle_cy.nn._learned import Normalization
from paddle_cy.ops.operands import FLOAT32
from paddle_cy.optimizer import Optimizer
from paddle_cy.tracer.autocast import AmpLevel, Policy, autocast_policy
from paddle_cy.tracer.catalog import is_registered
from paddle_cy.tracer.lists import all_of, listed
from paddle_cy.tracer.scope import Scope

_Models = TypeVar("_Models", bound=Layer | Iterable[Layer])
_Optimizers = TypeVar("_Optimizers", bound=Optimizer | Iterable[Optimizer])


def _op_name(name: str) -> str:
    """A function's other names, such as `power`, stand for its op too."""
    if is_registered(name) and (found := name if name in OPS else FUNCTIONS[name].__name__) in OPS:
        return found
    raise ValueError(f"there is no op named {name!r} for an autocast list")


def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: AmpLevel | str = "O1",
    dtype: DTypeLike = "float16",
) -> Scope:
    """A context manager and decorator under which this thread's or task's ops cast their floating operands.

    At "O1" the white ops (matmul, linear, conv2d and einsum) take `dtype`, the black ones float32, and the
    rest their widest input. At "O2" all but the black ones take `dtype`. The custom lists move ops by name.

    >>> x = pc.ones((2, 2), "float32")
    >>> with pc.amp.auto_cast(dtype="bfloat16"):
    ...     print((x @ x).dtype, (x @ x).sum().dtype)
    bfloat16 float32
    """
    if callable(enable):
        raise TypeError("as a decorator it is spelled @auto_cast()")
    given = Policy(level, dtype, custom_white_list, custom_black_list)
    white, black = set(map(_op_name, given.white)), set(map(_op_name, given.black))
    # A policy keeps all ops off their fast path while it lives, so each entry makes its own.
    make_policy = partial(Policy, given.level, given.dtype, white, black)
    enabled = make_policy().level is not AmpLevel.O0 and enable
    return Scope(lambda: {autocast_policy: make_policy() if enabled else None})


@overload
def decorate(
    models: _Models,
    optimizers: None = None,
    level: AmpLevel | str = ...,
    dtype: DTypeLike = ...,
    master_weight: bool | None = ...,
) -> _Models: ...
@overload
def decorate(
    models: _Models,
    optimizers: _Optimizers,
    level: AmpLevel | str = ...,
    dtype: DTypeLike = ...,
    master_weight: bool | None = ...,
) -> tuple[_Models, _Optimizers]: ...
def decorate(
    models: Any,
    optimizers: Any = None,
    level: AmpLevel | str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
) -> Any:
    """At "O2", casts the models' parameters to `dtype` in place. Returns the models, and any optimisers.

    Normalisation layers stay in float32, and the optimisers keep the float32 values as master weights unless
    `master_weight` is False. The other levels change nothing.
    """
    policy, roots = Policy(level, dtype), all_of(Layer, listed(models), "`models`")
    steppers = [] if optimizers is None else all_of(Optimizer, listed(optimizers), "`optimizers`")
    if policy.level is AmpLevel.O2:
        layers = [
            each for root in roots for each in root.sublayers(True) if not isinstance(each, Normalization)
        ]
        before = {id(p): alias(p) for each in layers for p in each.parameters(False) if p.dtype == FLOAT32}
        convert(layers, policy.dtype, None, widest=4)
        for optimizer in steppers:
            optimizer._multi_precision = master_weight is None or bool(master_weight)
            optimizer._keep_masters(before)
    return models if optimizers is None else (models, optimizers)
