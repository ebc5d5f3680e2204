"""What an op does when it is given a Variable, and the guard that names the program being built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from paddle_cy._index import _indexing
from paddle_cy._program.persistence import is_persistent
from paddle_cy._program.program import Block, ProgramCell, Variable, describe
from paddle_cy._program.recipes import Recipes, append_recipe
from paddle_cy._registry import OPERAND, OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import steps
from paddle_cy.tracer.cells import Cell, Cut, without_layout
from paddle_cy.tracer.history import root_of
from paddle_cy.tracer.observers import Observer, observer, observers
from paddle_cy.tracer.scope import Scope, call_with
from paddle_cy.tracer.tape import zeros_for


class _VariableCell(ProgramCell):
    """Its value is the Variable that the user holds, which a write renames."""

    __slots__ = ("may_be_copy",)

    def __init__(self, variable: Variable, cut: Cut | None = None, may_be_copy: bool = False) -> None:
        super().__init__(variable, variable, cut)
        self.may_be_copy = may_be_copy

    def store(self, value: Any) -> None:
        self.value._take_over(value)

    def check_certain(self) -> None:
        if self.may_be_copy:
            raise NotImplementedError(
                f"only strides could tell whether the reshaped variable {self.value._name!r} is a view, so a "
                "write cannot pass between it and its base; reshape a copy()"
            )

    def cut_again(self, cut: Cut) -> Any:
        self.check_certain()
        return super().cut_again(cut)

    def check_writable(self) -> None:
        super().check_writable()
        for cell in self, *(cut.parent for cut in self.cuts()):
            if isinstance(cell, _VariableCell):
                cell.check_certain()


def _cell_of(variable: Variable) -> Cell:
    if variable._cell is None:
        variable._cell = _VariableCell(variable)
    return variable._cell


class Guard(Observer):
    """Records random ops in its block, and remembers what eager ops make of parameters and buffers.

    If such a result then meets a Variable, those ops are appended first, so that `x @ (2 * w)` follows `w`.
    """

    def __init__(self, block: Block) -> None:
        super().__init__()
        self.block, self.recipes = block, Recipes()

    def see(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        if (symbolic := Variable in map(type, inputs)) or op.random:
            # `lift` looks for recipes in the current observer.
            return call_with(observer, self, stage, op, inputs, attrs, None if symbolic else self.block)
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        if self.block._updates and any(_updated(self.block, each) for each in tensors):
            return stage(op, inputs, attrs, self.block)
        return self._run(op, inputs, attrs)

    def see_opaque(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        if any(map(self.recipes.follows, tensors)):
            for result in results:
                self.recipes.lose(result)

    def _run(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
        recipes, given, plain = self.recipes, inputs, without_layout(attrs)
        if any(map(recipes.follows, inputs)):
            given, plain = with_masks_resolved(op, inputs, plain, lambda mask: not recipes.follows(mask))
        written = recipes.before_write(given) if op.writes else None
        result = steps.interpret(op, inputs, attrs)
        if written is not None:
            recipes.after_write(inputs[0], written, plain["key"])
        elif not op.writes:
            recipes.note(op, given, plain, result)
        return result


def building(block: Block) -> Scope:
    return Scope(lambda: {observer: Guard(block)})


def _innermost_guard() -> Guard | None:
    return next((each for each in observers() if isinstance(each, Guard)), None)


def guarded_block() -> Block | None:
    guard = _innermost_guard()
    return None if guard is None else guard.block


def _updated(block: Block, tensor: Tensor) -> str | None:
    """The name of a parameter's or buffer's value, if the program has written to it."""
    name, _ = block._lifted.get(root_of(tensor)) or ("", None)
    return block._updates.get(name)


def lift(block: Block, tensor: Tensor) -> Variable:
    """The variable that stands for a tensor in a block."""
    if type(tensor) is Variable:
        return tensor
    guard = _innermost_guard()
    if guard is not None and (recipe := guard.recipes.of(tensor)):
        return append_recipe(block, tensor, recipe)
    if (name := _updated(block, tensor)) is None:
        return block._lift(tensor, is_persistent(tensor))
    if tensor._root is not None:
        raise NotImplementedError("this view is from before the program wrote to its base; cut it again")
    return block.vars[name]


def with_masks_resolved(
    op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], is_known: Callable[[Tensor], bool]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """An indexing op with integer indices for each mask whose values are known, which fixes its shapes."""
    if "key" not in attrs:
        return inputs, attrs
    first = len(inputs) - attrs["key"].count(OPERAND)
    operands, key, indices = list(inputs[:first]), [], iter(inputs[first:])
    for item in attrs["key"]:
        if item != OPERAND:
            key.append(item)
        elif (index := next(indices)).dtype.kind != "b" or not is_known(index):
            operands.append(index)
            key.append(item)
        elif index.ndim:
            operands += OPS["nonzero"].run((index,), {})
            key += [item] * index.ndim
        else:
            key.append(bool(index))
    return tuple(operands), {"key": tuple(key)}


def _check_key(x: Tensor, indices: tuple[Tensor, ...], key: tuple[Any, ...]) -> None:
    """Tries a key's eager tensors on a stand-in, since their shapes are lost once masks are resolved."""
    given = iter([zeros_for(each) if type(each) is Variable else each for each in indices])
    _indexing.shape_of_item(zeros_for(x), tuple(next(given) if item == OPERAND else item for item in key))


def _write(block: Block, inputs: tuple[Any, ...], key: tuple[Any, ...]) -> Any:
    target = inputs[0]
    if target._readonly:
        raise ValueError(f"the destination, of shape {target.shape}, is read-only")
    if type(target) is not Variable and not (
        is_persistent(target) and target._root is None and guarded_block() is block
    ):
        raise TypeError(
            f"an eager {describe(target)} tensor cannot hold a Variable's values. A program can write to its "
            "own variables, and under program_guard to a whole parameter or buffer"
        )
    old, value, *indices = (lift(block, each) if isinstance(each, Tensor) else each for each in inputs)
    if isinstance(value, Tensor) and not any(each.dtype.kind == "b" for each in indices):
        shape = OPS["getitem"].infer(old, *indices, key=key).shape
        sides = zip(value.shape[::-1], (*shape[::-1], *[1] * value.ndim), strict=False)
        if any(side not in (1, wanted) for side, wanted in sides):
            raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
    cell = _cell_of(target) if target is old else ProgramCell(old, old)
    cell.check_writable()
    cell.write(value, indices, key)
    if target is not old:
        block._updates[block._lift(target, True)._name] = cell.value._name
    return target


def _gives_view(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Variable) -> bool:
    if "key" not in attrs:
        return not attrs.get("copy")
    key = attrs["key"]
    basic = bool not in map(type, key) and not any(each.ndim for each in inputs[1:])
    return basic and bool(result.ndim or ... in key)


def stage(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], block: Block | None = None) -> Any:
    """Appends an op to the block of its Variables."""
    if block is None:
        block = next(each._block for each in inputs if type(each) is Variable)
    if "key" in attrs and (op.writes or len(inputs) > 1):
        _check_key(inputs[0], inputs[len(inputs) - attrs["key"].count(OPERAND) :], attrs["key"])
        inputs, attrs = with_masks_resolved(op, inputs, attrs, lambda mask: type(mask) is not Variable)
    if op.writes:
        return _write(block, inputs, attrs["key"])
    operands = [lift(block, each) if isinstance(each, Tensor) else each for each in inputs]
    result = block._append(op, operands, without_layout(attrs))
    if op.views and inputs and _gives_view(op, inputs, attrs, result):
        parent = inputs[0]
        if type(parent) is Variable:
            cut = Cut(_cell_of(parent), op, operands[1:], without_layout(attrs))
            result._cell = _VariableCell(result, cut, op.name == "reshape" and not parent.is_contiguous())
        # A write through a view of an eager tensor would reach only the program's copy of it.
        result._readonly = parent._readonly or op.name == "broadcast_to" or type(parent) is not Variable
    return result


steps.stagers[Variable] = stage
