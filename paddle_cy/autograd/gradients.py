"""Asking for gradients, and turning their recording off and on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.creation import asarray, ones
from paddle_cy.ops.operands import is_inexact
from paddle_cy.tracer.history import source_of
from paddle_cy.tracer.lists import all_of, listed
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import State, grad_enabled, refuse_complex
from paddle_cy.tracer.tracer import get_current_tracer

_Function = TypeVar("_Function", bound=Callable[..., Any])
Tensors: TypeAlias = Tensor | Sequence[Tensor]


def is_grad_enabled() -> bool:
    """Whether this thread or task is recording gradients."""
    return bool(grad_enabled.get())


def grad_mode(enabled: bool) -> Scope:
    return Scope(lambda: {grad_enabled: enabled})


@overload
def no_grad() -> Scope: ...
@overload
def no_grad(func: _Function) -> _Function: ...
def no_grad(func: _Function | None = None) -> Scope | _Function:
    """A context manager and decorator under which this thread or task records no gradients."""
    return grad_mode(False) if func is None else grad_mode(False)(func)


@overload
def enable_grad() -> Scope: ...
@overload
def enable_grad(func: _Function) -> _Function: ...
def enable_grad(func: _Function | None = None) -> Scope | _Function:
    """A context manager and decorator that records gradients again inside `no_grad`."""
    return grad_mode(True) if func is None else grad_mode(True)(func)


class _Switch(Scope):
    """A gradient mode that holds from now on, unless it is then used as a block or a decorator."""

    def __init__(self, enabled: bool) -> None:
        super().__init__(lambda: {grad_enabled: enabled})
        self._before = [grad_enabled.get()]
        grad_enabled.set(enabled)

    def _undo(self) -> None:
        if self._before:
            grad_enabled.set(self._before.pop())

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo()
        return super().__call__(function)


def set_grad_enabled(mode: bool) -> Scope:
    """Turns recording on or off in this thread or task: from now on, or only for a block or a function."""
    return _Switch(bool(mode))


def as_list(tensors: Any, what: str) -> list[Tensor]:
    """One tensor or a list or tuple of them, as a list."""
    if not (items := listed(tensors)):
        raise ValueError(f"{what} must hold at least one tensor")
    return all_of(Tensor, items, what)


def _seed(output: Tensor, given: ArrayLike | None) -> Tensor:
    refuse_complex("backward", (output, given))
    if given is None:
        return ones(output.shape, output.dtype, place=output.place)
    seed = asarray(given, output.dtype, place=output.place)
    if seed.shape != output.shape:
        raise ValueError(f"a gradient of shape {seed.shape} does not fit an output of shape {output.shape}")
    return seed


def _seeds(outputs: list[Tensor], given: Any) -> list[tuple[State, Tensor]]:
    """The outputs that need a gradient, each with its own. None stands for ones."""
    grads = [None] * len(outputs) if given is None else listed(given)
    if len(grads) != len(outputs):
        raise ValueError(f"got {len(grads)} gradients for {len(outputs)} outputs")
    states = map(source_of, outputs)
    return [
        (s, _seed(output, g)) for s, output, g in zip(states, outputs, grads, strict=True) if s is not None
    ]


def backward(
    tensors: Tensors, grad_tensors: Tensor | Sequence[Tensor | None] | None = None, retain_graph: bool = False
) -> None:
    """`Tensor.backward` for several tensors in one pass."""
    outputs = as_list(tensors, "tensors")
    seeds = _seeds(outputs, grad_tensors)
    if not seeds:
        cause = "no tensor that it came from has stop_gradient=False, or it was made under no_grad()"
        cause = cause if is_inexact(outputs[0].dtype) else f"its dtype is {outputs[0].dtype}"
        raise RuntimeError(f"backward() was called on a tensor with no gradient history: {cause}")
    get_current_tracer().engine._backward(seeds, retain_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> list[Any]:
    """The gradient of the outputs' sum in each input, leaving every `grad` as it is.

    With `create_graph` the results can be differentiated again. An input that the outputs don't depend on
    raises ValueError, or gives None with `allow_unused`.

    >>> x = pc.to_tensor(2.0, stop_gradient=False)
    >>> (slope,) = pc.grad(x**3, x, create_graph=True)
    >>> slope.item(), pc.grad(slope, x)[0].item()
    (12.0, 12.0)
    """
    targets = [source_of(each) for each in as_list(inputs, "inputs")]
    retain = create_graph if retain_graph is None else retain_graph
    with grad_mode(bool(create_graph)):
        seeds = _seeds(as_list(outputs, "outputs"), grad_outputs)
        if None in targets and not allow_unused:
            raise ValueError(f"input {targets.index(None)} has stop_gradient=True, so it has no gradient")
        wanted = {state for state in targets if state is not None}
        found = get_current_tracer().engine._gradients(seeds, wanted, retain, bool(create_graph))
        results = [found[state].copy() if state in found else None for state in targets]
    for position, result in enumerate(results):
        if result is None and not allow_unused:
            raise ValueError(f"the outputs do not depend on input {position}; allow_unused=True gives None")
    return results
