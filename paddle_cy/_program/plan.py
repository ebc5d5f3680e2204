"""A block made ready to run: only the ops that are needed, as kernels on numbered slots."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._fusion._decorator import call_fused
from paddle_cy._place import Place
from paddle_cy._program.program import Block, Operator, describe
from paddle_cy._registry import OPS, any_traced
from paddle_cy._tensor import Tensor
from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.observers import observers
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import grad_enabled

# A function, what picks its operands from the slots, where its results go, and the slots that then fall free.
_Step = tuple[Callable[..., Any], Callable[[list[Any]], Any], int | slice, tuple[int, ...]]
_IS_ON_HOST, _DTYPE = attrgetter("_storage.on_host"), attrgetter("dtype")
# Elements of the largest result from which a replay is fused. With 2**15, an MLP ran a tenth slower fused.
_FUSED_SIZE = 1 << 18


def needed_ops(ops: Sequence[Operator], names: Iterable[str]) -> tuple[list[Operator], set[Any]]:
    """The ops that the named variables come from, in order, and the names that those and they use."""
    needed: set[Any] = set(names)
    kept = []
    for op in reversed(ops):
        if not needed.isdisjoint(op._results):
            kept.append(op)
            needed.update(op.input_arg_names)
    return kept[::-1], needed


def _picker(slots: list[int]) -> Callable[[list[Any]], Any]:
    first = slots[0] if slots else 0
    return itemgetter(*slots) if len(slots) > 1 else itemgetter(slice(first, first + len(slots)))


def _view_of_packed(x: Tensor, **attrs: Any) -> Any:
    """`view` can need a contiguous last axis, which it had when it was recorded."""
    return OPS["view"](x.contiguous(), **attrs)


def _run(steps: list[_Step], values: list[Any]) -> None:
    for function, pick, target, freed in steps:
        values[target] = function(*pick(values))
        for slot in freed:
            values[slot] = None


class Plan:
    """Computes `outputs` from `inputs`, and stores the block's updates of the variables `updated`.

    With a `place`, whatever the block holds or makes is moved there.
    """

    def __init__(
        self,
        block: Block,
        inputs: Sequence[str],
        outputs: Sequence[str],
        updated: Sequence[str],
        place: Place | None = None,
    ) -> None:
        self._block, self._ops, self._place = block, block.ops.copy(), place
        self._updates = block._updates.copy()
        results = [*outputs, *(block._updates[name] for name in updated)]
        ops, needed = needed_ops(block.ops, results)
        needed.update(updated)
        live = [name for name in block._live if name in needed and name not in inputs]
        self._live = [block._live[name] for name in live]
        self._live_dtypes = {name: block.vars[name].dtype for name in live}

        slots = {name: slot for slot, name in enumerate((*inputs, *live))}
        self._updated = [slots[name] for name in updated]
        values: list[Any] = [None] * len(slots)
        for name, constant in block._constants.items():
            if name in needed and name not in slots:
                slots[name] = len(values)
                values.append(
                    constant if place in (None, constant.place) else _movement.copy(constant, None, place)
                )
        given = len(slots)
        calls = [self._lay_out(op, slots, values) for op in ops]
        self._results = [self._slot(slots, name) for name in results]
        self._values = values[len(inputs) + len(live) :]

        # A result has to be copied unless a kernel has made it, for no other result.
        own = {slots[name] for op in ops if not op._record.views for name in op._results}
        self._copies = []
        for position, slot in enumerate(self._results):
            if slot not in own:
                self._copies.append(position)
            own.discard(slot)

        self._host_steps: list[_Step] = []
        self._traced_steps: list[_Step] = []
        used_later = {*self._results, *range(given)}
        for op, (operands, made) in zip(reversed(ops), reversed(calls), strict=True):
            freed = tuple({*operands, *made} - used_later)
            used_later.update(operands)
            record, attrs = op._record, op.attrs
            if place is not None and "place" in attrs:
                attrs = {**attrs, "place": place}
            rest = _picker(operands), made[0] if len(made) == 1 else slice(made.start, made.stop), freed
            pair: Any = (_view_of_packed,) * 2 if op.type == "view" else (record.cpu, record)
            for steps, function in zip((self._host_steps, self._traced_steps), pair, strict=True):
                steps.append((partial(function, **attrs) if attrs else function, *rest))
        self._host_steps.reverse()
        self._traced_steps.reverse()
        places = [place, *(op.attrs.get("place") for op in ops), *(getattr(x, "place", None) for x in values)]
        self._on_host = not any(each is not None and each.is_gpu_place() for each in places)
        self._largest = max((block.vars[name].size for op in ops for name in op._results), default=0)

    @staticmethod
    def _slot(slots: dict[str, int], name: str) -> int:
        if name not in slots:
            raise ValueError(f"the variable {name!r} is needed, but it is not in the feed and no op makes it")
        return slots[name]

    def _lay_out(self, op: Operator, slots: dict[str, int], values: list[Any]) -> tuple[list[int], range]:
        operands = []
        for operand in op._operands:
            if type(operand) is str:
                operands.append(self._slot(slots, operand))
            else:
                operands.append(len(values))
                values.append(operand)
        made = range(len(values), len(values) + len(op._results))
        slots.update(zip(op._results, made, strict=True))
        values += [None] * len(made)
        return operands, made

    def is_current(self) -> bool:
        """False once the block has been rewritten."""
        return self._ops == self._block.ops and self._updates == self._block._updates

    def runs_kernels(self, inputs: Sequence[Tensor]) -> bool:
        """Whether a run on these inputs can go straight to the CPU's kernels, unseen by the tracer."""
        given = (*inputs, *self._live)
        traced = any_traced(given if grad_enabled.get() or observers.get() else ())
        return not traced and self._on_host and all(map(_IS_ON_HOST, given))

    def _check_state(self) -> None:
        for tensor, (name, dtype) in zip(self._live, self._live_dtypes.items(), strict=True):
            if tensor.dtype != dtype:
                raise ValueError(f"{name!r} has become {describe(tensor)} since the program was made")

    def run(self, inputs: Sequence[Tensor], direct: bool) -> list[Tensor]:
        """The outputs, in memory of their own. `direct` is what `runs_kernels` says."""
        if list(map(_DTYPE, self._live)) != list(self._live_dtypes.values()):
            self._check_state()
        given = (*inputs, *self._live)
        if self._largest >= _FUSED_SIZE:
            return call_fused(self._replay, given, given, len(inputs), direct)
        return self._replay(given, len(inputs), direct)

    def _replay(self, given: tuple[Tensor, ...], inputs: int, direct: bool) -> list[Tensor]:
        values = list(map(alias, given) if direct else given)
        if self._place is not None:
            values = [each.to(self._place) for each in values]
        for slot in self._updated:  # the tape may save it, and the update would spoil that
            values[slot] = values[slot].copy()
        values += self._values
        if direct:
            _run(self._host_steps, values)
        else:
            call_with(autocast_policy, None, _run, self._traced_steps, values)  # the program has its casts
        results = [values[slot] for slot in self._results]
        for position in self._copies:
            results[position] = results[position].copy()
        for slot in reversed(self._updated):
            records = grad_enabled.get() and slot < inputs  # an update of state has no history
            call_with(grad_enabled, records, given[slot].__setitem__, ..., results.pop())
        return results
