"""The keys of an optimiser's state dict, which Paddle and every earlier release of ours can have written."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from paddle_cy._array import _movement
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy.ops.creation import to_tensor
from paddle_cy.ops.operands import compute_dtype, is_narrow

# One parameter's state: tensors of its shape, and Python floats.
Slots = dict[str, Any]

MASTER = "fp32_master"
RATE, SCHEDULE = "learning_rate", "LR_Scheduler"
_MASTERS = "master_weights"  # where Paddle keeps them
_POSITION = "position"  # saved, because a file format may not keep the keys in order
_EXACT = "_exact"  # ends the float64 twin of a number that Paddle wants in the parameter's precision


def _names(parameters: Sequence[Tensor]) -> list[str]:
    """The parameters' names, made distinct: a layer that was pickled and loaded again repeats them."""
    names: dict[str, None] = {}
    for parameter in parameters:
        name = parameter.name
        while name in names:
            name += "+"
        names[name] = None
    return list(names)


def write(parameters: Sequence[Tensor], states: Sequence[Slots], label: str) -> dict[str, Any]:
    """Copies of the states. `label` is the optimiser's name, which Paddle puts before each slot's."""
    stored: dict[str, Any] = {}
    for position, (name, parameter) in enumerate(zip(_names(parameters), parameters, strict=True)):
        for slot, value in states[position].items():
            key = f"{name}_{label}_{slot}" if label and slot != MASTER else f"{name}_{slot}"
            if isinstance(value, Tensor):
                stored[f"{key}_0"] = _movement.copy(value)
            else:
                stored[f"{key}_0"] = to_tensor([value], compute_dtype(parameter.dtype), CPU)
                stored[f"{key}{_EXACT}_0"] = to_tensor([value], "float64", CPU)
        if states[position]:
            stored[f"{name}_{_POSITION}_0"] = to_tensor(position, "int64", CPU)
    return stored


def _by_parameter(stored: Mapping[str, Any], slots: Collection[str], label: str) -> dict[str, Slots]:
    """Paddle names the slots of a 16-bit parameter after its master weights."""
    labelled = f"(?:_{re.escape(label)})?" if label else ""
    known = "|".join([*slots, MASTER, _POSITION])
    pattern = re.compile(rf"(.+?)(?:_{MASTER}_\d+)?{labelled}_((?:{known})(?:{_EXACT})?)_\d+")
    found: dict[str, Slots] = {}
    for key, value in stored.items():
        if match := isinstance(key, str) and pattern.fullmatch(key):
            found.setdefault(match[1], {})[match[2]] = as_tensor(value)
        elif key not in (RATE, SCHEDULE, _MASTERS):
            raise ValueError(f"{key!r} is no part of this optimiser's state")
    if not isinstance(masters := stored.get(_MASTERS, {}), Mapping):
        raise TypeError(f"{_MASTERS} must map names to tensors, got {type(masters).__name__}")
    for name, value in masters.items():
        found.setdefault(name, {})[MASTER] = as_tensor(value)
    return found


def _owners(found: dict[str, Slots], parameters: Sequence[Tensor], stateless: bool) -> list[int]:
    """The position of each state's parameter. Unique names depend on what else a process has built.

    A `stateless` rule saves only master weights.
    """
    names = {name: position for position, name in enumerate(_names(parameters))}
    positions = [int(slots.pop(_POSITION)) for slots in found.values() if _POSITION in slots]
    if found.keys() == names.keys():
        return [names[name] for name in found]
    if positions:
        fitting = set(positions) & set(names.values()) if stateless else names.values()
        if len(positions) == len(found) and sorted(positions) == sorted(fitting):
            return positions
    else:
        # Paddle saves no positions, and no state for a parameter that it has not trained.
        trained = [
            position
            for position, each in enumerate(parameters)
            if not each.stop_gradient and (is_narrow(each.dtype) or not stateless)
        ]
        if len(found) == len(trained):
            return trained
        if found.keys() <= names.keys():
            return [names[name] for name in found]
    raise ValueError(f"the state is for the parameters {list(found)}, which do not match {list(names)}")


def _number(slots: Slots, slot: str) -> float:
    """The exact twin, unless something has changed the rounded one since."""
    rounded: Tensor = slots[slot]
    exact: Tensor = slots.get(slot + _EXACT, rounded)
    return float((exact if exact.astype(rounded.dtype).item() == rounded.item() else rounded).item())


def read(
    stored: Mapping[str, Any],
    parameters: Sequence[Tensor],
    tensors: Sequence[str],
    numbers: Sequence[str],
    unused: Sequence[str],
    label: str,
) -> list[Slots]:
    """Each parameter's state. It must have the slots `tensors` and `numbers`, and may have `unused`."""
    found = _by_parameter(stored, [*tensors, *numbers, *unused], label)
    states: list[Slots] = [{} for _ in parameters]
    for position, (name, slots) in zip(_owners(found, parameters, not tensors), found.items(), strict=True):
        parameter, state = parameters[position], states[position]
        if missing := [slot for slot in (*tensors, *numbers) if slot not in slots]:
            raise ValueError(f"the state of {name} lacks {missing}")
        for slot, value in slots.items():
            if slot in numbers:
                state[slot] = _number(slots, slot)
            elif slot in tensors or slot == MASTER:
                if value.shape != parameter.shape:
                    raise ValueError(f"{slot} of {name} has shape {value.shape}, not {parameter.shape}")
                state[slot] = _movement.copy(value, compute_dtype(parameter.dtype), parameter.place)
    return states
