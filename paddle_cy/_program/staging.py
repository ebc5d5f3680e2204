"""What an op does when it is given a Variable, and the guard that names the program being built."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from paddle_cy._array import _views
from paddle_cy._index._indexing import shape_of_item
from paddle_cy._program.persistence import is_persistent, is_state
from paddle_cy._program.program import Block, Variable, describe, snapshot
from paddle_cy._program.recorder import Recorder
from paddle_cy._registry import OPERAND, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.cells import Cell
from paddle_cy.tracer.observers import inside, observers
from paddle_cy.tracer.scope import Scope, call_with
from paddle_cy.tracer.tape import grad_enabled, laid_out, stagers, zeros_for


class _Waiting(NamedTuple):
    """A result of an eager op, which is appended only if it meets a Variable. With no op, it is a tensor."""

    op: Op | None
    operands: list[Any]
    attrs: dict[str, Any]
    position: int = 0  # among the op's results; for a live tensor, the version that was read


_LIVE: dict[str, Any] = {}  # as the attributes of a tensor that is no snapshot
_LOST = _Waiting(None, [], {})  # a write, a hook or a PyLayer has hidden how it was made


class Builder(Recorder):
    """A block's own recorder. As a guard it also sees eager ops, so that `x @ (2 * w)` follows `w`."""

    def source(self, tensor: Tensor) -> Any:
        if type(tensor) is Variable:
            return tensor._name
        if updated := self.block._updates.get(self.live_name(tensor) or ""):
            return updated
        return _Waiting(None, [tensor], _LIVE, tensor._storage.version) if is_persistent(tensor) else None

    def constant(self, tensor: Tensor) -> Any:
        return _Waiting(None, [snapshot(tensor)], {})

    def refuse(self, base: Cell, message: str) -> Any:
        return super().refuse(base, message) if type(base.value) is str else _LOST

    def cell_of(self, tensor: Tensor) -> Cell:
        cell = super().cell_of(tensor)
        if type(tensor) is not Variable and type(cell.base.value) is not str:
            if cell.cut is not None and is_state(tensor):  # it has become so since it was made
                self.cells.set(tensor, cell := Cell(tensor, None))
            origin = cell.origin_or(tensor)
            if not _is_live(cell.base) and is_state(origin):
                cell.base.change(self.source(origin))
        return cell

    def emit(self, op: Op, operands: list[Any], attrs: dict[str, Any], count: int) -> list[Any]:
        if op.random or str in map(type, operands):
            return super().emit(op, list(map(self.placed, operands)), attrs, count)
        return [_Waiting(op, operands, attrs, position) for position in range(count)]

    def note(self, tensor: Tensor, value: Any, written: bool) -> None:
        if value is _LOST and tensor._root is not None:
            self.cell_of(tensor._root).base.change(_LOST)
        super().note(tensor, value, written)

    def see_opaque(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        for result in results if any(map(self.follows, tensors)) else ():
            self.cells.set(result, Cell(result, _LOST))

    def see_hook(self, tensor: Tensor) -> None:
        self.see_opaque([tensor], [tensor])

    def see_flag(self, tensor: Tensor, stops: bool) -> None:
        if type(tensor) is not Variable:  # whose own setter has the say
            super().see_flag(tensor, stops)

    def prepare(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        if op.writes and _is_live(self.cell_of(inputs[0]).base):
            return None  # each run will find the new elements
        return super().prepare(op, inputs, attrs)

    def placed(self, value: Any) -> Any:
        """A value's name, once the ops that it waits with are in the block. A number stays as it is."""
        if type(value) is not _Waiting:
            return value
        names: dict[int, Any] = {}
        for step in _in_order(value):
            if step.op is None:
                names[id(step)] = self.block._lift(step.operands[0], step.attrs is _LIVE)._name
            else:
                operands = [names.get(id(each), each) for each in step.operands]
                names[id(step)] = super().emit(step.op, operands, step.attrs, 0)[step.position]
        return names[id(value)]

    def value_for(self, operand: Any) -> Any:
        """What stands for an operand beside a Variable."""
        if type(operand) is Variable:
            return self.block._name_of(operand)
        if type(value := self.read(operand)) is not _Waiting:
            return value
        steps = _in_order(value)
        changed = {x.operands[0]._storage.version != x.position for x in steps if x.attrs is _LIVE}
        if any(step is _LOST for step in steps) or len(changed) > 1:
            raise NotImplementedError(
                f"this {describe(operand)} tensor was made of parameters or buffers, but a write, a hook or "
                "a PyLayer has hidden how; make it again of ops, with no write in place"
            )
        if True in changed:  # it is a record of values that are gone
            return self.block._lift(operand, is_persistent(operand))._name
        return self.placed(value)

    def claims(self, op: Op, inputs: tuple[Any, ...]) -> bool:
        tensors = [each for each in inputs if isinstance(each, Tensor)] if self.block._updates else ()
        return op.random or any(type(self.cell_of(each).base.value) is str for each in tensors)

    def stage(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        """Appends an op in the place of running it."""
        if op.writes:
            return self._stage_write(op, inputs, attrs)
        if OPERAND in attrs.get("key", ()):
            _check_key(inputs, attrs["key"])
        values = list(map(self.value_for, inputs))
        results = [self.block.vars[name] for name in self.emit(op, *self.operands(inputs, values, attrs), 0)]
        result = results[0]
        if op.views and inputs and _lay_out_view(op, inputs, attrs, result):
            # A write through a view of an eager tensor would reach only the program's copy of it.
            result._readonly = result._readonly or inputs[0]._readonly or type(inputs[0]) is not Variable
            if values[0] is not None:
                cell = call_with(observers, (), self.cut, op, inputs, values, attrs, result, result._name)
                cell.side = object() if op.cpu is _views.reshape and not result._is_certain else cell.side
            return result
        for each in results:
            if not op.views:
                _lay_out(op, inputs, each)
            if not grad_enabled.get():
                self.cells.set(each, Cell(each, each._name))
        return result if len(results) == 1 else tuple(results)

    def _stage_write(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Tensor:
        target: Tensor = inputs[0]
        if target._readonly:
            raise ValueError(f"the destination, of shape {target.shape}, is read-only")
        if type(target) is not Variable and not (
            is_persistent(target) and target._root is None and self in observers.get()
        ):
            raise TypeError(
                f"an eager {describe(target)} tensor cannot hold a Variable's values. A program can write to "
                "its own variables, and under program_guard to a whole parameter or buffer"
            )
        value, shape = inputs[1], _check_key(inputs, attrs["key"])
        if isinstance(value, Tensor) and not any(type(x) is Variable and x.dtype == bool for x in inputs[2:]):
            sides = zip(value.shape[::-1], (*shape[::-1], *[1] * value.ndim), strict=False)
            if any(side not in (1, wanted) for side, wanted in sides):
                raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
        values = list(map(self.value_for, inputs))
        if type(target) is not Variable:
            self.cell_of(target).base.change(values[0])
        self.see(op, inputs, attrs, target, self.plan_write(inputs, values, attrs))
        return target


def _is_live(base: Cell) -> bool:
    return type(base.value) is _Waiting and base.value.attrs is _LIVE


def _in_order(last: _Waiting) -> list[_Waiting]:
    """The steps that lead to one, each after those that it reads."""
    done: dict[int, _Waiting] = {}
    stack = [last]
    while stack:
        if missing := [x for x in stack[-1].operands if type(x) is _Waiting and id(x) not in done]:
            stack += missing
        else:
            done.setdefault(id(stack[-1]), stack.pop())
    return list(done.values())


def _check_key(inputs: tuple[Any, ...], key: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that a key picks. Its eager tensors are tried now, as masks lose their shapes later."""
    indices = inputs[len(inputs) - key.count(OPERAND) :]
    given = iter([zeros_for(each) if type(each) is Variable else each for each in indices])
    return shape_of_item(zeros_for(inputs[0]), tuple(next(given) if x == OPERAND else x for x in key))


def _lay_out_view(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Variable) -> bool:
    """Gives the result the layout of its eager twin, and tells whether that would or might be a view."""
    parent, key, may_copy = inputs[0], attrs.get("key"), op.cpu is _views.reshape
    if key is not None:
        if bool in map(type, key) or any(x.ndim or x.dtype.kind == "b" for x in inputs[1:]):
            _lay_out(op, inputs, result)
            return False
        if not result.ndim and ... not in key:
            return False
        attrs = {"key": tuple(0 if item == OPERAND else item for item in key)}
    elif attrs.get("copy"):
        return False
    result._is_certain = getattr(parent, "_is_certain", True)
    try:
        twin = op.cpu(getattr(parent, "_twin", parent), **({**attrs, "copy": False} if may_copy else attrs))
        result._strides, result._readonly = twin.strides, twin._readonly
    except ValueError:
        if may_copy and result._is_certain:
            return False
        result._is_certain = False
    if type(parent) is Variable:
        result._rebind(laid_out(result, result.shape, None, parent))
    return True


def _lay_out(op: Op, inputs: tuple[Any, ...], result: Variable) -> None:
    """The same for a result in new memory, which is C-ordered so far."""
    if op.order == "C" or result.ndim < 2 or sum(length > 1 for length in result.shape) < 2:
        return
    tensors = [each for each in inputs if isinstance(each, Tensor)]
    result._is_certain = op.order == "K" and all(getattr(each, "_is_certain", True) for each in tensors)
    if result._is_certain and not all(each.is_contiguous() for each in tensors):
        twins = (_views.broadcast_to(getattr(x, "_twin", x), result.shape) for x in tensors)
        result._strides = result._packed(_views.axes_in_memory(*twins))


def builder_of(block: Block) -> Any:
    block._builder = block._builder or Builder(block)
    return block._builder


def building(block: Block) -> Scope:
    return Scope(lambda: {observers: inside(builder_of(block))})


def guarded_block() -> Block | None:
    return next((each.block for each in reversed(observers.get()) if isinstance(each, Builder)), None)


def lift(block: Block, tensor: Tensor) -> Variable:
    """The variable that stands for a tensor in a block."""
    if type(tensor) is Variable:
        return tensor
    name = builder_of(block).value_for(tensor)
    return block._lift(tensor, False) if name is None else block.var(name)


stagers[Variable] = lambda variable: builder_of(variable._block)
