"""Observers see the ops of their context: program guards, captures, and levels of forward mode."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from paddle_cy._registry import Mode, Op, observers as observers
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.scope import Scope, call_with
from paddle_cy.tracer.tape import State


class Observer:
    """While one of these methods runs, only the observers further out are on, so none sees its own ops."""

    records = False  # into a program; an op that one of these stages is hidden from the others

    def claims(self, op: Op, inputs: tuple[Any, ...]) -> bool:
        """Whether it has a `stage` method that answers this op, which then does not run."""
        return False

    def has_tangent(self, operand: Any) -> bool:
        return False

    def prepare(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """Comes before an op, and may refuse it. `see` gets what it returns."""

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any, prepared: Any) -> None:
        """Is told of an op that has succeeded."""

    def see_flag(self, tensor: Tensor, stops: bool) -> None:
        """Is told that the tensor's `stop_gradient` is about to be set."""

    def see_twin(self, tensor: Tensor, twin: Tensor) -> None:
        """Is told that the tape gives out `twin` in the place of a tensor that it has saved."""

    def see_hook(self, tensor: Tensor) -> None:
        """Raises if the tensor may not get a gradient hook."""

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        """Raises if code that is not made of ops may not have these tensors. `floating` is of its result."""

    def see_opaque(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Is told that such code has made the results of the tensors."""

    def check_backward(self, accumulates: bool) -> bool:
        """Whether to see the ops of a backward pass. Raises if there may be no such pass."""
        return True

    def see_backward(self, seeds: Sequence[State], targets: Collection[State] | None) -> None:
        """Is told that a backward pass has succeeded. With no targets, it adds to the leaves' `grad`."""


class Watching(tuple[Observer, ...]):
    """A value for `observers`, outermost first, under which ops that need no gradient are seen too."""

    def __init__(self, _: object) -> None:
        self._mode = Mode(everywhere=False)


def inside(observer: Observer) -> Watching:
    """The observers of this context, with one more as the innermost."""
    return Watching((*(each for each in observers.get() if each is not observer), observer))


def tell(method: str, *arguments: Any) -> None:
    watching = observers.get()
    for depth, each in enumerate(watching):
        call_with(observers, watching[:depth], getattr(each, method), *arguments)


def unobserved() -> Scope:
    """Ops inside run at once and are recorded nowhere, as a parameter's initialiser must."""
    return Scope(lambda: {observers: ()})
