"""Observers stand between autocast and the tape: program guards, captures, and levels of forward mode."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from paddle_cy._registry import Mode, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import State


class Observer:
    """Sees each op of its context. Meanwhile `outer` is the current one, so it never sees its own ops."""

    def __init__(self) -> None:
        self.outer = observer.get()
        self._mode: Mode | None = Mode()

    def close(self) -> None:
        """Lets ops take their fast path again, even while a traceback keeps this object alive."""
        self._mode = None

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """The op's result, which `steps.interpret` gets from the observers further out."""
        raise NotImplementedError

    def check_opaque(self, what: str, tensors: Sequence[Tensor], floating: bool | None) -> None:
        """Raises if code that is not made of ops may not have these tensors. `floating` is of its result."""

    def see_opaque(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        """Is told that such code has made the results of the tensors."""

    def check_backward(self, accumulates: bool) -> bool:
        """Whether to see the ops of a backward pass. Raises if there may be no such pass."""
        return True

    def see_backward(self, seeds: Sequence[State], targets: Collection[State] | None) -> None:
        """Is told that a backward pass has succeeded. With no targets, it adds to the leaves' `grad`."""


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


def observers() -> Iterator[Observer]:
    """Those of this context, innermost first."""
    each = observer.get()
    while each is not None:
        yield each
        each = each.outer


def unobserved() -> Scope:
    """Ops inside run at once and are recorded nowhere, as a parameter's initialiser must."""
    return Scope(lambda: {observer: None})
