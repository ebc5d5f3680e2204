"""Executor: runs a program on NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from paddle_cy._array import _dtype
from paddle_cy._exchange import _convert
from paddle_cy._place import PlaceLike
from paddle_cy._program.plan import Plan
from paddle_cy._program.program import Block, Program, Variable
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.static._building import as_program, default_main_program
from paddle_cy.tracer.observers import observers
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import grad_enabled
from paddle_cy.tracer.tracer import usable_place

_PLANS_KEPT = 8


def _name_in(block: Block, wanted: Any) -> str:
    """A Variable stands for its namesake in every clone of its program."""
    if isinstance(wanted, Variable):
        if wanted.block._numbers is not block._numbers:
            raise ValueError(f"the variable {wanted.name!r} belongs to another program")
        wanted = wanted.name
    if not isinstance(wanted, str):
        raise TypeError(f"expected a Variable or its name, got {type(wanted).__name__}")
    if wanted not in block.vars:
        raise ValueError(f"the program has no variable {wanted!r}")
    return wanted


def _runnable_updates(block: Block, fed: Sequence[str]) -> list[str]:
    """The parameters and buffers whose new values need no data but what is fed."""
    missing = block._feeds.difference(fed)
    for op in block.ops if block._updates and missing else ():
        if not missing.isdisjoint(op.input_arg_names):
            missing.update(op._results)
    updates = block._updates.items()
    return [
        name for name, value in updates if name in block._live and name not in fed and value not in missing
    ]


def _check_readable(values: Sequence[Any]) -> None:
    """A run is hidden from a trace, which has to refuse it first, as it would refuse `numpy()`."""
    for each in values:
        if isinstance(each, Tensor) and (seal := each._storage.seal) is not None:
            seal()


class Executor:
    """Runs programs on a place: by default, the expected one."""

    def __init__(self, place: PlaceLike | None = None) -> None:
        self.place = usable_place(place)

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[Any, ArrayLike] | None = None,
        fetch_list: Sequence[Tensor | str] | Tensor | str | None = None,
    ) -> list[NDArray[Any]]:
        """The values of the variables in `fetch_list`, as arrays that share no memory with anything else.

        Only the ops that they need are run, and the writes to buffers that the feed allows.

        >>> with pc.static.program_guard(program := pc.static.Program()):
        ...     total = pc.static.data("x", [2]).sum()
        >>> pc.static.Executor().run(program, feed={"x": [1, 2]}, fetch_list=[total])
        [array(3., dtype=float32)]
        """
        block = (default_main_program() if program is None else as_program(program)).global_block()
        if feed is not None and not isinstance(feed, Mapping):
            raise TypeError(f"the feed maps names to arrays, got {type(feed).__name__}")
        wanted = () if fetch_list is None else fetch_list
        fetches = tuple(
            _name_in(block, x) for x in ([wanted] if isinstance(wanted, Tensor | str) else wanted)
        )
        given = {_name_in(block, key): value for key, value in (feed or {}).items()}
        if observers.get():
            _check_readable((*given.values(), *block._live.values()))
        with Scope(lambda: {observers: (), grad_enabled: False}):
            inputs = [self._fed(block, name, value) for name, value in given.items()]
            plan = self._plan(block, tuple(given), fetches)
            return [each.numpy() for each in plan.run(inputs, plan.runs_kernels(inputs))]

    def _fed(self, block: Block, name: str, value: ArrayLike) -> Tensor:
        variable = block.vars[name]
        if name not in block._feeds and name not in block._live and name not in block._constants:
            raise ValueError(f"the variable {name!r} is the result of an op, so it cannot be fed")
        try:
            tensor: Tensor = _convert.as_tensor(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"the feed of {name!r}: {error}") from None
        if tensor.shape != variable.shape:
            raise ValueError(f"the variable {name!r} has shape {variable.shape}, but was fed {tensor.shape}")
        integers = tensor.dtype.kind in "iu" and variable.dtype.kind in "iu"
        if not integers and not _dtype.can_cast(tensor.dtype, variable.dtype, "same_kind"):
            raise TypeError(f"the variable {name!r} is {variable.dtype}, but was fed {tensor.dtype}")
        converted = tensor.to(self.place, dtype=variable.dtype)
        if integers and converted.dtype != tensor.dtype and (converted.to(tensor.place) != tensor).any():
            raise OverflowError(
                f"the variable {name!r} is {variable.dtype}, which cannot hold what it was fed"
            )
        return converted

    def _plan(self, block: Block, fed: tuple[str, ...], fetches: tuple[str, ...]) -> Plan:
        key = fed, fetches, self.place
        plan: Plan | None = block._plans.get(key)
        if plan is None or not plan.is_current():
            if len(block._plans) >= _PLANS_KEPT:
                block._plans.clear()
            plan = block._plans[key] = Plan(block, fed, fetches, _runnable_updates(block, fed), self.place)
        return plan
