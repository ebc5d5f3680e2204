"""Views and in-place writes, retold with values that never change: a program's variables, or tangents."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from paddle_cy._registry import OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.tape import outline_of


class Cut(NamedTuple):
    """How a view was made from its parent."""

    parent: Cell
    op: Op
    indices: Sequence[Any]
    attrs: dict[str, Any]


class Cell:
    """The value that stands for one tensor now. A write gives new values to a cell and its parents.

    The other views of their base are then behind its `stamp`, and are cut again when they are next read.
    """

    __slots__ = ("_base", "cut", "outline", "stamp", "value")

    def __init__(self, tensor: Tensor, value: Any = None, cut: Cut | None = None) -> None:
        self.outline, self.value, self.cut = outline_of(tensor), value, cut
        self._base: Cell | None = None if cut is None else cut.parent.base
        self.stamp: int = 0 if self._base is None else self._base.stamp

    @property
    def base(self) -> Cell:
        return self._base or self

    def run(self, op: Op, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def store(self, value: Any) -> None:
        self.value = value

    def cut_again(self, cut: Cut) -> Any:
        return self.run(cut.op, (cut.parent.value, *cut.indices), cut.attrs)

    def read(self) -> Any:
        behind, cell, stamp = [], self, self.base.stamp
        while cell.cut is not None and cell.stamp != stamp:
            behind.append((cell, cell.cut))
            cell = cell.cut.parent
        for cell, cut in reversed(behind):
            cell.store(cell.cut_again(cut))
            cell.stamp = stamp
        return self.value

    def cuts(self) -> list[Cut]:
        """The way from here up to the base."""
        found, cell = [], self
        while cell.cut is not None:
            found.append(cell.cut)
            cell = cell.cut.parent
        return found

    def is_writable(self) -> bool:
        return all(cut.op.invertible for cut in self.cuts())

    def check_writable(self) -> None:
        for cut in self.cuts():
            if not cut.op.invertible:
                raise NotImplementedError(
                    f"cannot follow a write through the result of {cut.op.name}; write to a copy() of it"
                )

    def write(self, value: Any, indices: Sequence[Any], key: tuple[Any, ...]) -> None:
        """`tensor[key] = value`, once `check_writable` has passed."""
        old, like = self.read(), self.outline
        whole = all(item is ... or item == slice(None) for item in key)
        if whole and isinstance(value, Tensor) and (value.shape, value.dtype) == (like.shape, like.dtype):
            changed = [(self, self.run(OPS["copy"], (value,), {}))]
        else:
            changed = [(self, self.run(OPS["scatter"], (old, value, *indices), {"key": key}))]
        for cut in self.cuts():
            changed.append((cut.parent, self._put_back(cut, changed[-1][1])))
        stamp = self.base.stamp + 1
        for cell, new in changed:
            cell.store(new)
            cell.stamp = stamp

    def _put_back(self, cut: Cut, part: Any) -> Any:
        """The parent's value, once its view has become `part`."""
        name, attrs = cut.op.name, cut.attrs
        if name == "getitem":
            return self.run(OPS["scatter"], (cut.parent.value, part, *cut.indices), attrs)
        if cut.op.reshapes:
            return self.run(OPS["reshape"], (part,), {"shape": cut.parent.outline.shape, "copy": None})
        if name == "transpose" and (axes := attrs["axes"]):
            attrs = {"axes": tuple(sorted(range(len(axes)), key=lambda axis: axes[axis] % len(axes)))}
        return self.run(cut.op, (part,), attrs)


class ByIdentity:
    """A map from tensors, which are unhashable, that forgets each when it dies."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Tensor], Any]] = {}

    def get(self, tensor: Tensor) -> Any:
        entry = self._entries.get(id(tensor))
        return None if entry is None else entry[1]

    def set(self, tensor: Tensor, value: Any) -> Any:
        entries, key = self._entries, id(tensor)
        entries[key] = weakref.ref(tensor, lambda _: entries.pop(key, None)), value
        return value

    def clear(self) -> None:
        self._entries.clear()


def is_view(op: Op, inputs: tuple[Any, ...], result: Any) -> bool:
    """Whether an op that has run gave a view, as `reshape` and `getitem` only sometimes do."""
    return op.views and bool(inputs) and result._storage is inputs[0]._storage


def without_layout(attrs: dict[str, Any]) -> dict[str, Any]:
    """`reshape(copy=False)` is a demand on strides, which the values that stand for a tensor do not share."""
    return {**attrs, "copy": None} if attrs.get("copy") is False else attrs
