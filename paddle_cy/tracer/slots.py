"""Paddle's way of calling an op, which `Tracer.trace` keeps: by name, with operands and results in slots."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from paddle_cy._registry import FUNCTIONS, OPS
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import history
from paddle_cy.tracer.catalog import is_registered, op_named
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import tell
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import grad_enabled, is_stopped, root_of

Slots: TypeAlias = Mapping[str, Sequence[Any] | Tensor]

_SLOT_ORDER = {"Condition": -3, "X": -2, "Y": -1}


def slots_of(name: str, operands: Sequence[Any]) -> dict[str, list[Any]]:
    """The inverse of `flatten`."""
    names = ("Condition", "X", "Y") if name in ("where", "select_p") else ("X", "Y")
    if len(operands) != len(names):
        return {"X": list(operands)}
    return {slot: [operand] for slot, operand in zip(names, operands, strict=True)}


def flatten(slots: Slots) -> list[Any]:
    if not isinstance(slots, Mapping):
        raise TypeError(f"expected a map from slot names to lists of tensors, got {type(slots).__name__}")
    names = sorted(slots, key=lambda name: _SLOT_ORDER.get(name, 0))
    return [operand for name in names for operand in listed(slots[name])]


def pass_stop_gradient(outputs: Slots, stop_gradient: bool) -> None:
    """Sets `stop_gradient` on the floating tensors of a slot map, except where the user has set it."""
    for tensor in flatten(outputs):
        if tensor is None or tensor.dtype.kind in "biu" or history.own_state(tensor).chosen:
            continue
        tell("see_flag", tensor, bool(stop_gradient))
        if not stop_gradient:
            history.start(tensor)
        elif history.needs_gradient(tensor):
            history.stop(tensor)
            tensor._grad_state.chosen = tensor._root is not None


def call_by_name(name: str, operands: list[Any], attrs: dict[str, Any]) -> Any:
    """The public function fills in the default attributes. Where it cannot take these, the record does."""
    if is_registered(name) and name in FUNCTIONS:
        signature = inspect.signature(FUNCTIONS[name])
        first = next(iter(signature.parameters.values()))
        arguments = [operands] if first.name == "arrays" and first.kind != first.VAR_POSITIONAL else operands
        try:
            signature.bind(*arguments, **attrs)
        except TypeError as error:
            if name not in OPS:
                raise TypeError(f"{name}: {error}") from None
        else:
            return FUNCTIONS[name](*arguments, **attrs)
    return op_named(name)(*operands, **attrs)


def destinations(inputs: Slots, outputs: Slots | None, inplace_map: Mapping[str, str] | None) -> list[Any]:
    targets = flatten(outputs or {})
    for source, result in (inplace_map or {}).items():
        if source not in inputs or result != "Out":
            raise ValueError(f"inplace_map pairs {source!r} with {result!r}, not an input's slot with 'Out'")
        shared = listed(inputs[source])
        if targets and list(map(id, targets)) != list(map(id, shared)):
            raise ValueError(f"inplace_map says that {result!r} is {source!r}, but they hold other tensors")
        targets = shared
    return targets


def write_outputs(name: str, results: list[Any], targets: list[Any], cuts: bool) -> None:
    """With `cuts`, the results have no history, and what they overwrite must lose its own."""
    if [(each.shape, each.dtype) for each in targets] != [(each.shape, each.dtype) for each in results]:
        made, given = ([f"{each.dtype}{list(each.shape)}" for each in side] for side in (results, targets))
        raise ValueError(f"{name} gives {made}, which the outputs {given} cannot hold")
    for target, result in zip(targets, results, strict=True):
        base = history.source_of(root_of(target))
        stale = cuts and base is not None and base.node is not None
        records = (stale or grad_enabled.get()) and not is_stopped(target)
        with Scope(lambda: {grad_enabled: records}):  # noqa: B023
            target[...] = result.detach() if stale else result
        if stale and target._root is None:
            pass_stop_gradient({"Out": target}, True)
