"""The one account of views and writes. It retells them as pure ops, which are all that any mode sees.

A write is a `scatter` that gives the base a new value. That leaves the base's views behind, and each is cut
again when it is next read.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from paddle_cy._exchange._convert import adopt
from paddle_cy._registry import OPERAND, OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import tape
from paddle_cy.tracer.cells import ByIdentity, Cell, Cut, under_no_grad
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import Observer
from paddle_cy.tracer.tape import State, grad_enabled, is_stopped, needs_gradient, root_of

# The tape has not seen the views that were cut before their root had a history, so it goes by their strides.


def _as_slices(view: Tensor, root: Tensor) -> tuple[Any, ...] | None:
    """Integers and slices that cut the view from a C-ordered root, if that is all it takes."""
    corner = np.unravel_index((view._offset - root._offset) // root.itemsize, root.shape)
    key: list[Any] = list(map(int, corner))
    axes = iter(range(root.ndim))
    for length, stride in zip(view.shape, view.strides, strict=True):
        for axis in axes:
            start, (step, rest) = key[axis], divmod(stride, root.strides[axis] or root.nbytes)
            if step and not rest and 0 <= start + (length - 1) * step < root.shape[axis]:
                key[axis] = slice(start, stop if (stop := start + length * step) >= 0 else None, step)
                break
        else:
            return None
    return (*key, ...)


def _located(view: Tensor, root: Tensor, whole: bool = True) -> tuple[Tensor, list[Tensor], dict[str, Any]]:
    """The root or a flat stand-in for it, and the indices and the key that pick the view's elements there."""
    if view._storage is not root._storage:
        raise RuntimeError(f"this view of shape {view.shape} is from before its base changed dtype or place")
    if view.dtype != root.dtype:
        raise NotImplementedError(f"a gradient cannot pass between {root.dtype} and its {view.dtype} view")
    if whole and view.size and root.is_contiguous() and (key := _as_slices(view, root)):
        return root, [], {"key": key}
    offsets = np.array(view._offset - root._offset, np.int64)
    for length, stride in zip(view.shape, view.strides, strict=True):
        offsets = offsets[..., None] + np.arange(length) * stride
    # One index is quicker than several, but the way back through a flat stand-in takes the time of the root.
    if not view.size or (root.is_contiguous() and root.size <= 32 * view.size):
        flat = tape.record(OPS["reshape"], (root,), {}, tape.laid_out(root, (root.size,)), True)
        return flat, [adopt(offsets // root.itemsize)], {"key": (OPERAND,)}
    axes = sorted((abs(step), axis) for axis, step in enumerate(root.strides) if root.shape[axis] > 1)
    extent, indices = root.itemsize, [np.zeros_like(offsets)] * root.ndim
    for step, axis in axes:
        if step < extent:
            raise NotImplementedError(f"a gradient cannot follow views of overlapping strides {root.strides}")
        extent += step * (root.shape[axis] - 1)
        offsets = offsets - min(root.strides[axis], 0) * (root.shape[axis] - 1)
    for step, axis in reversed(axes):
        index, offsets = np.divmod(offsets, step)
        indices[axis] = index if root.strides[axis] > 0 else root.shape[axis] - 1 - index
    return root, list(map(adopt, indices)), {"key": (OPERAND,) * root.ndim}


def source_of(operand: Any) -> State | None:
    """The up-to-date state of an operand that needs a gradient, and None for any other."""
    if not isinstance(operand, Tensor) or not needs_gradient(operand):
        return None
    if tape.is_stale(operand):
        whole, indices, attrs = _located(operand, root_of(operand))
        tape.record(OPS["getitem"], (whole, *indices), attrs, operand, True)
    state: State = operand._grad_state
    return state


def write(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Runs `setitem`, and gives the destination's root the history of a `scatter` if it needs one."""
    target, value, *indices = inputs
    root = root_of(target)
    floating = tape.is_inexact(target) or tape.is_inexact(root)
    if not (floating and grad_enabled.get() and any([base := source_of(root), source_of(value)])):
        return tape.run(op, inputs, attrs)
    if base is not None and base.node is None:
        raise ValueError(f"cannot write in place to a leaf of shape {root.shape}, except under no_grad()")
    if root is not target and is_stopped(target):
        raise RuntimeError(
            "cannot write through a view that stops gradients while they are being recorded for its "
            "base or the value; write under no_grad(), or through a fresh view"
        )
    tape.refuse_complex(op.name, (root, value))
    whole, key = root, attrs
    if root is not target:
        whole, everywhere, key = _located(target, root, attrs["key"] == (...,))
        indices = [tape.run(OPS["getitem"], (each, *indices), attrs) for each in everywhere]
    op.run(inputs, attrs)
    tape.record(OPS["scatter"], (whole, value, *indices), key, whole, False)
    if whole is not root:
        tape.record(OPS["reshape"], (whole,), {}, root, False)
    return target


# The other modes have to repeat a view on other indices, so they go by the ops that cut it.


def without_layout(attrs: dict[str, Any]) -> dict[str, Any]:
    """`reshape(copy=False)` is a demand on strides, which the values that stand for a tensor do not share."""
    return {**attrs, "copy": None} if attrs.get("copy") is False else attrs


class Follower(Observer):
    """A mode that keeps a value beside tensors: a tangent, or a variable. It only says what pure ops give."""

    # Where `no_grad` has no effect on ops, a write under it still leaves alone a history from before.
    stops_under_no_grad = False

    def __init__(self) -> None:
        self.cells = ByIdentity()
        self._written: dict[int, weakref.ref[Cell]] = {}  # the bases, by the id of their storage

    def derive(self, op: Op, inputs: Any, values: list[Any], attrs: dict[str, Any], result: Any) -> list[Any]:
        """The value of each result. Where the account makes up an op, Outlines stand for all but indices."""
        raise NotImplementedError

    def source(self, tensor: Tensor) -> Any:
        """The value of a tensor that no op of this mode has made."""

    def constant(self, tensor: Tensor) -> Any:
        """A value for the present elements of a tensor that has none. As a tangent, that is zeros."""
        return tape.zeros_for(tensor)

    def check_write(self, origin: Tensor, base: Cell) -> None:
        """Raises if this base tensor cannot take a new value."""

    def note(self, tensor: Tensor, value: Any, written: bool) -> None:
        """Is told of the value of a result, or of a base that has been written to."""

    def refuse(self, base: Cell, message: str) -> Any:
        """Raises, or gives a value that will raise if it is ever needed."""
        raise NotImplementedError(message)

    def cell_of(self, tensor: Tensor) -> Cell:
        cell: Cell | None = self.cells.get(tensor)
        if cell is None:
            self.cells.set(tensor, cell := Cell(tensor, None))
            cell.version, cell.recorded = -1, 0
        base, origin = cell.base, cell.origin_or(tensor)
        if base.storage is not (storage := origin._storage) or base.version != storage.version:
            value = self.source(origin)
            writer = self._written.get(id(storage))
            if (writer and writer() not in (None, base)) or (value is None and base.value is not None):
                value = self.refuse(base, _UNSEEN.format(tensor.shape))
            if base.version < 0:
                base.whole = value is not None or origin._root is None
            base.storage, base.version = storage, storage.version
            base.change(value)
        return cell

    def follows(self, operand: Any) -> bool:
        return isinstance(operand, Tensor) and self.cell_of(operand).base.value is not None

    def read(self, operand: Any) -> Any:
        """The value that stands for an operand now."""
        return self._value_of(self.cell_of(operand)) if isinstance(operand, Tensor) else None

    def _value_of(self, wanted: Cell) -> Any:
        base, behind, cell = wanted.base, [], wanted
        if wanted.stamp != base.changes and wanted.side is not base.writer:
            raise NotImplementedError(_PERHAPS_A_COPY.format(wanted.outline.shape))
        while cell.cut is not None and cell.stamp != base.changes:
            behind.append((cell, cell.cut))
            cell = cell.cut.parent
        for cell, cut in reversed(behind):
            if cut.stops == "perhaps" and base.recorded > cell.stamp:
                raise NotImplementedError(_PERHAPS_STOPPED.format(cell.outline.shape))
            cell.value = self._pure(cut.op, cell, [(cut.parent, cut.parent.value)], cut, cut.attrs)
            cell.stamp = base.changes
        return wanted.value

    def _pure(self, op: Op, like: Cell, given: list[Any], cut: Cut | None, attrs: dict[str, Any]) -> Any:
        """An op on pairs of an operand or its cell and its value, and then on the indices of `cut`."""
        inputs = [getattr(x, "outline", x) for x, _ in given] + list(cut.indices if cut else ())
        values = [value for _, value in given] + list(cut.values if cut else ())
        return self.derive(op, inputs, values, attrs, like.outline)[0]

    def _detached(self, cell: Cell) -> Any:
        return self._pure(OPS["detach"], cell, [(cell, self._value_of(cell))], None, {})

    def _stop_view(self, view: Tensor, cell: Cell, stops: str) -> None:
        cut = Cut(cell, OPS["detach"], stops=stops)
        self.cells.set(view, Cell(view, self._detached(cell), cut, cell.origin))

    def see_flag(self, tensor: Tensor, stops: bool) -> None:
        if stops and tape.is_inexact(tensor):
            if (cell := self.cell_of(tensor)).cut is None:
                cell.change(self._detached(cell))
            elif cell.cut.stops == "always":  # cutting it again drops what has been written since
                cell.base.change(cell.base.value, cell.base.writer)
            else:
                self._stop_view(tensor, cell, "always")

    def prepare(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        values = list(map(self.read, inputs))
        return self.plan_write(inputs, values, attrs) if op.writes else values

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any, prepared: Any) -> None:
        if op.writes:
            return None if prepared is None else self._finish_write(*prepared)
        stops, values = self.stops_under_no_grad and under_no_grad() and not op.detaches, prepared
        if op.views and inputs and result._storage is inputs[0]._storage:
            if not self.follows(inputs[0]) and any(each is not None for each in values):
                parent = self.cell_of(inputs[0])  # the view will have to be cut again from something
                parent.base.change(self.constant(parent.origin_or(inputs[0])))
                values[0] = self._value_of(parent)
            (value,) = self.derive(op, inputs, values, attrs, result)
            cell = self.cut(op, inputs, values, attrs, result, value)
            if stops and cell.value is not None and tape.is_inexact(result):
                self._stop_view(result, cell, "always" if is_stopped(result) else "perhaps")
            return self.note(result, cell.value, False)
        for k, x in enumerate(inputs if stops else ()):
            if values[k] is not None and tape.is_inexact(x):
                values[k] = self._detached(self.cell_of(x))
        for tensor, value in zip(listed(result), self.derive(op, inputs, values, attrs, result), strict=True):
            self.cells.set(tensor, Cell(tensor, value))
            self.note(tensor, value, False)

    def cut(self, op: Op, inputs: Any, values: list[Any], attrs: Any, view: Tensor, value: Any) -> Cell:
        """Notes how a view was made. An index may change later, so one that has no value is copied."""
        parent = self.cell_of(inputs[0])
        indices = [x.copy() if its is None else x for x, its in zip(inputs[1:], values[1:], strict=True)]
        cell = Cell(view, value, Cut(parent, op, indices, values[1:], attrs), parent.origin_or(inputs[0]))
        self.cells.set(view, cell)
        return cell

    def plan_write(self, inputs: tuple[Any, ...], values: list[Any], attrs: dict[str, Any]) -> Any:
        """The new values of the destination and of its parents, as far as they are known."""
        target, value, cell = inputs[0], inputs[1], self.cell_of(inputs[0])
        base, origin = cell.base, cell.origin_or(target)
        if base.value is None and all(each is None for each in values):
            return origin, cell, [(base, None)]
        route = [cell]
        while (cut := route[-1].cut) is not None:
            if not (cut.op.invertible or cut.stops):
                return origin, cell, [(base, self.refuse(base, _NOT_INVERTIBLE.format(cut.op.name)))]
            route.append(cut.parent)
        if not base.whole:
            return origin, cell, [(base, self.refuse(base, _UNSEEN.format(target.shape)))]
        self.check_write(origin, base)
        has_history = base.value is not None and base.recorded >= 0
        quiet = under_no_grad() and (self.stops_under_no_grad or has_history)
        if base.value is None:
            base.change(self.constant(origin))
        given = [(cell, self._value_of(cell)), *zip(inputs[1:], values[1:], strict=True)]
        # A copy of what has no value would have none either, and the write would be lost.
        whole = values[1] is not None and all(item is ... or item == slice(None) for item in attrs["key"])
        if whole and (value.shape, value.dtype) == (target.shape, target.dtype):
            changed = [(cell, self._pure(OPS["copy"], cell, given[1:], None, {}))]
        else:
            changed = [(cell, self._pure(OPS["scatter"], cell, given, None, attrs))]
        while (cut := changed[-1][0].cut) is not None:
            changed.append((cut.parent, self._put_back(cut, changed[-1])))
        if not tape.is_inexact(origin):
            return origin, cell, changed
        # The history of a write ends at the first view that stops gradients. Under `no_grad` it has none.
        end = next(k for k, x in enumerate(route) if x.cut is None or x.cut.stops == "always")
        told = [self._with_old_history(*changed[end])] if quiet else changed[: end + 1]
        return origin, cell, told if route[end] is base else [*told, self._with_old_history(*changed[-1])]

    def _with_old_history(self, cell: Cell, value: Any) -> tuple[Cell, Any]:
        return cell, self._pure(OPS["detach"], cell, [(cell, value), (cell, cell.value)], None, {})

    def _put_back(self, cut: Cut, part: tuple[Cell, Any]) -> Any:
        """The parent's value, once its view has become `part`."""
        op, parent, attrs = cut.op, cut.parent, cut.attrs
        if cut.stops:
            return part[1]
        if "key" in attrs:
            return self._pure(OPS["scatter"], parent, [(parent, parent.value), part], cut, attrs)
        if op.reshapes:
            op, attrs = OPS["reshape"], {"shape": parent.outline.shape, "copy": None}
        elif axes := attrs.get("axes"):
            attrs = {"axes": tuple(sorted(range(len(axes)), key=lambda axis: axes[axis] % len(axes)))}
        return self._pure(op, parent, [part], None, attrs)

    def _finish_write(self, origin: Tensor, target: Cell, changed: list[tuple[Cell, Any]]) -> None:
        base, value = changed.pop()
        base.change(value, target.side)
        base.version = base.storage.version
        base.recorded = base.recorded if under_no_grad() else base.changes
        for cell, part in changed:
            if cell.side is target.side:
                cell.value, cell.stamp = part, base.changes
        if value is not None:
            self._written[id(base.storage)] = weakref.ref(base)
            self.note(origin, value, True)


_UNSEEN = (
    "cannot capture or follow a write to memory that a tensor of shape {} shares with another from outside; "
    "cut views inside the traced code, or use a copy()"
)
_NOT_INVERTIBLE = "cannot follow a write through the result of {}; write to a copy() of it"
_PERHAPS_A_COPY = (
    "only strides that a program does not know could tell whether a write has passed through a reshape to "
    "this variable of shape {}; reshape a copy()"
)
_PERHAPS_STOPPED = "cannot capture a view of shape {} cut under no_grad() before a later write; cut it again"
