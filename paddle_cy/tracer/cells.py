"""What the account knows of a tensor in one mode: its value there, and how it was cut from its base."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import grad_enabled, outline_of


def under_no_grad() -> bool:
    """A trace that begins under `no_grad` sets the mode to 0: off, but not by the traced code's choice."""
    return grad_enabled.get() is False


class Cut(NamedTuple):
    """How a view was made of its parent. `indices` and their `values` are as they were then."""

    parent: Cell
    op: Op
    indices: Sequence[Any] = ()
    values: Sequence[Any] = ()
    attrs: dict[str, Any] = {}  # noqa: RUF012
    stops: str = ""  # for a view that stops gradients: "always", or "perhaps" if its base had none to stop


class Cell:
    """A mode's value for one tensor, or None if it has none. The value is right as of the base's `stamp`.

    `origin` is a view's base tensor. A view that may be a copy starts a `side`, which the views of it share.
    """

    def __init__(self, tensor: Tensor, value: Any, cut: Cut | None = None, origin: Any = None) -> None:
        self.outline, self.value, self.cut, self.origin = outline_of(tensor), value, cut, origin
        self._base: Cell | None = cut and cut.parent.base
        self.side: object = cut and cut.parent.side
        self.detached: bool = cut is not None and (cut.parent.detached or cut.op.detaches)
        if cut is None:
            self.storage, self.version, self.whole = tensor._storage, tensor._storage.version, True
            # How often it has changed, from which side last, and when last with gradients on.
            self.changes, self.writer, self.recorded = 0, self.side, -1 if under_no_grad() else 0
        self.stamp: int = self.base.changes

    @property
    def base(self) -> Cell:
        return self._base or self

    def origin_or(self, tensor: Tensor) -> Tensor:
        return tensor if self.origin is None else self.origin

    def change(self, value: Any, writer: object = None) -> None:
        self.value, self.writer, self.changes = value, writer, self.changes + 1


class ByIdentity:
    """A map from tensors, which are unhashable, that forgets each when it dies."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def get(self, tensor: object) -> Any:
        entry = self._entries.get(id(tensor))
        return None if entry is None else entry[1]

    def set(self, tensor: object, value: Any) -> None:
        entries, key = self._entries, id(tensor)
        entries[key] = weakref.ref(tensor, lambda _: entries.pop(key, None)), value

    def clear(self) -> None:
        self._entries.clear()

    def pairs(self) -> list[tuple[weakref.ref[Any], Any]]:
        """A reference to each tensor, with its value."""
        return list(self._entries.copy().values())
