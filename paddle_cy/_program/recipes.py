"""What eager ops make of parameters and buffers under a program guard, kept so that a program can redo it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from paddle_cy._program.persistence import is_persistent, is_state
from paddle_cy._program.program import Block, Variable, describe, snapshot
from paddle_cy._registry import Op
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.cells import ByIdentity, Cell, Cut, is_view
from paddle_cy.tracer.history import root_of
from paddle_cy.tracer.lists import listed


class Recipe:
    """One result of an op. Its operands are recipes, live tensors, snapshots of other tensors, and numbers.

    With no op, it stands for a value that a write or a PyLayer has made in a way that could not be followed.
    """

    __slots__ = ("attrs", "op", "operands", "position", "versions", "viewed")

    def __init__(
        self, op: Op | None, operands: Sequence[Any], attrs: dict[str, Any], position: int = 0
    ) -> None:
        self.op, self.operands, self.attrs, self.position = op, operands, attrs, position
        self.viewed: Any = None  # the storage of the live tensor that this is a view of
        self.versions = [(each, each.version) for each in map(_live_storage, operands) if each is not None]


def _live_storage(operand: Any) -> Any:
    if isinstance(operand, Recipe):
        return operand.viewed
    return operand._storage if isinstance(operand, Tensor) and is_persistent(operand) else None


def _lost() -> Recipe:
    return Recipe(None, (), {})


class _RecipeCell(Cell):
    """Its value is a recipe, or None for a constant. A base is `whole` unless it views some other tensor."""

    __slots__ = ("version", "whole")

    def __init__(self, tensor: Tensor, value: Recipe | None, cut: Cut | None, whole: bool) -> None:
        super().__init__(tensor, value, cut)
        self.version, self.whole = tensor._storage.version, whole

    def run(self, op: Op, operands: tuple[Any, ...], attrs: dict[str, Any]) -> Recipe:
        return Recipe(op, operands, attrs)


class Recipes:
    """The recipe of each tensor that comes from a live one."""

    def __init__(self) -> None:
        self._cells = ByIdentity()

    def of(self, tensor: Tensor) -> Recipe | None:
        """None for a constant, and for a tensor that is live itself."""
        cell, root = self._cells.get(tensor), root_of(tensor)
        if is_state(tensor):
            return None
        if cell is None or cell.base.value is None:
            return _lost() if root is not tensor and self.of(root) else None
        recipe: Recipe = cell.read()
        if recipe.viewed is not None:
            return recipe
        if is_state(root):
            return None
        return recipe if cell.base.version == tensor._storage.version else _lost()

    def follows(self, operand: Any) -> bool:
        return isinstance(operand, Tensor) and (is_persistent(operand) or self.of(operand) is not None)

    def operands(self, inputs: Sequence[Any]) -> list[Any]:
        """What stands for each input, as it is now."""
        return [
            (self.of(x) or (x if is_persistent(x) else snapshot(x))) if isinstance(x, Tensor) else x
            for x in inputs
        ]

    def _cell_of(self, tensor: Tensor) -> Any:
        known = self._cells.get(tensor)
        return known or self._cells.set(tensor, _RecipeCell(tensor, None, None, tensor._root is None))

    def note(self, op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any], result: Any) -> None:
        """Comes after an op that is no write, with its masks resolved."""
        viewing = is_view(op, inputs, result)
        if not any(map(self.follows, inputs)):
            if viewing:  # a later write through it may give its base a recipe
                cut = Cut(self._cell_of(inputs[0]), op, self.operands(inputs[1:]), attrs)
                self._cells.set(result, _RecipeCell(result, None, cut, False))
            return
        operands = self.operands(inputs)
        for position, tensor in enumerate(listed(result)):
            recipe, link = Recipe(op, operands, attrs, position), None
            if viewing and (storage := _live_storage(operands[0])) is not None:
                recipe.viewed, recipe.versions = storage, []
            elif viewing and isinstance(operands[0], Recipe):
                link = Cut(self._cell_of(inputs[0]), op, operands[1:], attrs)
            self._cells.set(tensor, _RecipeCell(tensor, recipe, link, not viewing))

    def lose(self, tensor: Tensor) -> None:
        """Says that the tensor comes from a live one in a way that no op tells."""
        self._cells.set(tensor, _RecipeCell(tensor, _lost(), None, tensor._root is None))

    def before_write(self, inputs: tuple[Any, ...]) -> list[Any] | None:
        """The operands for `after_write`, if there is anything to follow. A live tensor needs no recipe."""
        target = inputs[0]
        if not any(map(self.follows, inputs)) or _live_storage(self.of(target) or target) is not None:
            return None
        base, root = self._cell_of(target).base, root_of(target)
        if base.value is None:
            start = snapshot(root) if self._cells.get(root) is base else _lost()
        else:
            start = base.value if base.version == target._storage.version else _lost()
        return [start, *self.operands(inputs[1:])]

    def after_write(self, target: Tensor, operands: list[Any], key: tuple[Any, ...]) -> None:
        start, value, *indices = operands
        cell = self._cell_of(target)
        base = cell.base
        if base.whole and cell.is_writable():
            if start is not base.value:
                base.value = start
                base.stamp += 1
            cell.write(value, indices, key)
            base.version = target._storage.version
        else:
            for each in base, self._cell_of(root_of(target)).base:
                each.value = _lost()
                each.stamp += 1


def _in_order(last: Recipe) -> list[Recipe]:
    """The recipes that lead to one, each after those that it reads."""
    done: dict[int, Recipe] = {}
    waiting = [last]
    while waiting:
        if missing := [x for x in waiting[-1].operands if isinstance(x, Recipe) and id(x) not in done]:
            waiting += missing
        else:
            done.setdefault(id(waiting[-1]), waiting.pop())
    return list(done.values())


def append_recipe(block: Block, tensor: Tensor, recipe: Recipe) -> Variable:
    """Appends the ops of a tensor's recipe. They read the live tensors as a run finds them."""
    steps = _in_order(recipe)
    changed = {storage.version != then for step in steps for storage, then in step.versions}
    lost = any(step.op is None for step in steps)
    if changed == {True} and not lost:  # a record of values that are gone
        return block._lift(tensor, is_persistent(tensor))
    if lost or True in changed:
        raise NotImplementedError(
            f"this {describe(tensor)} tensor was made of parameters or buffers, but a write or a PyLayer "
            "has hidden how; make it again of ops, with no write in place"
        )
    made: dict[int, Any] = {}
    for step in steps:
        assert step.op is not None
        operands = [
            block._lift(x, is_persistent(x)) if isinstance(x, Tensor) else made.get(id(x), x)
            for x in step.operands
        ]
        results = block._append(step.op, operands, step.attrs)
        made[id(step)] = listed(results)[step.position]
    variable: Variable = made[id(recipe)]
    return variable
