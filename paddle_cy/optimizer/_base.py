"""What all optimisers share: the step over parameters, master weights, and state that saves and resumes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from paddle_cy._array import _dtype, _movement
from paddle_cy._array._strided import alias
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._fusion._decorator import call_fused
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import refuse
from paddle_cy.ops.creation import to_tensor
from paddle_cy.ops.operands import FLOAT32, compute_dtype, is_narrow
from paddle_cy.ops.selection import where

# One parameter's state: tensors of its shape, and Python floats.
Slots = dict[str, Any]

_MASTER = "fp32_master"
_POSITION = "position"  # saved, because a file format may not keep the keys in order
_RATE = "learning_rate"
# Elements from which an update is fused. In-place ops won at 200,000, which stay in the cache.
_FUSED_SIZE = 1 << 19


def in_range(name: str, value: Any, below: float = math.inf) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return float(value)


def _trainable(parameters: Iterable[Tensor] | None) -> list[Tensor]:
    if parameters is None or isinstance(parameters, Tensor | Mapping | set):
        raise TypeError(f"`parameters` must be a list of tensors, got {type(parameters).__name__}")
    distinct = list({id(each): each for each in parameters}.values())
    for each in distinct:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"`parameters` must hold tensors, got {type(each).__name__}; groups are not supported"
            )
        if not each.is_leaf:
            raise ValueError(
                f"only a leaf can be optimised, but the tensor of shape {each.shape} is a result"
            )
    if not distinct:
        raise ValueError("`parameters` is empty")
    return [each for each in distinct if _dtype.kind_of(each.dtype) == "f"]


class Optimizer:
    """The base of the optimisers. Autocast has no effect on them.

    The state of a 16-bit parameter is float32. With `multi_precision` so is a master copy of its values,
    which keeps updates too small for 16 bits. `weight_decay` times the parameter joins the gradient.
    """

    _tensor_slots: ClassVar[tuple[str, ...]] = ()  # these start as zeros

    def __init__(
        self,
        learning_rate: float,
        parameters: Iterable[Tensor] | None,
        weight_decay: float | None,
        grad_clip: None,
        multi_precision: bool,
    ) -> None:
        refuse(grad_clip=grad_clip)
        self._parameters = _trainable(parameters)
        self._states: list[Slots] = [{} for _ in self._parameters]
        self._weight_decay = in_range("weight_decay", weight_decay or 0)
        self._multi_precision = bool(multi_precision)
        # By position, gradients that stand in for `grad` during one step, since 16 bits could not hold them.
        self._wide_grads: dict[int, Tensor] = {}
        self.set_lr(learning_rate)

    def get_lr(self) -> float:
        """The learning rate."""
        return self._learning_rate

    def set_lr(self, value: float) -> None:
        """Sets the learning rate for the steps that follow."""
        self._learning_rate = in_range("the learning rate", value)

    def _number_slots(self) -> dict[str, float]:
        """The numbers in a parameter's state, with their first values."""
        return {}

    def _update(self, values: Tensor, grad: Tensor, slots: Slots) -> None:
        """Changes `values` and `slots` in place, and leaves `grad` as it is."""
        raise NotImplementedError(f"{type(self).__name__} has no update rule")

    def _decay(self, parameter: Tensor, values: Tensor, grad: Tensor) -> Tensor:
        """Applies the weight decay, and returns the gradient to go on with."""
        return grad + values * self._weight_decay

    def _settle(self, parameter: Tensor, slots: Slots) -> None:
        """Fills in what the state lacks, and has it follow a parameter that `Layer.to` has moved or cast."""
        dtype, place = compute_dtype(parameter.dtype), parameter.place
        for name in self._tensor_slots:
            if name not in slots:
                slots[name] = _movement.empty(parameter.shape, dtype, place, True)
        for name, value in self._number_slots().items():
            slots.setdefault(name, value)
        for name, value in slots.items():
            if isinstance(value, Tensor) and (value.dtype != dtype or value.place is not place):
                slots[name] = _movement.copy(value, dtype, place)

    def _widened(self, values: Tensor, slots: Slots) -> Tensor:
        """The master weights, except where something else has since written to the parameter."""
        wide = values.astype(FLOAT32)
        if _MASTER in slots:
            wide = where(slots[_MASTER].astype(values.dtype) == values, slots[_MASTER], wide)
        if self._multi_precision:
            slots[_MASTER] = wide
        return wide

    def _keep_masters(self, before: Mapping[int, Tensor]) -> None:
        """Takes the float32 values, by id, that parameters had before they were cast down."""
        for parameter, slots in zip(self._parameters, self._states, strict=True):
            if self._multi_precision and id(parameter) in before and is_narrow(parameter.dtype):
                slots[_MASTER] = _movement.copy(before[id(parameter)])

    def _fuses(self, values: Tensor) -> bool:
        return values.size >= _FUSED_SIZE and values.place is CPU

    def _apply(self, position: int, values: Tensor, grad: Tensor, slots: Slots) -> None:
        wide = values
        if is_narrow(values.dtype):
            wide, grad = self._widened(values, slots), self._wide_grads.get(position, grad).astype(FLOAT32)
        if self._weight_decay:
            grad = self._decay(self._parameters[position], wide, grad)
        self._update(wide, grad, slots)
        if wide is not values:
            values[...] = wide

    def _apply_in_passes(self, position: int, values: Tensor, grad: Tensor, slots: Slots) -> None:
        """The rule works on pending copies, which cost nothing. Assigning each one back is its one pass."""
        draft, drafts = values.copy(), slots | {name: slots[name].copy() for name in self._tensor_slots}
        self._apply(position, draft, grad, drafts)
        for name in self._tensor_slots:
            slots[name][...] = drafts.pop(name)
        slots.update(drafts)
        values[...] = draft

    def step(self) -> None:
        """Updates in place each parameter that is trainable and has a gradient."""
        with bookkeeping:
            for position, parameter in enumerate(self._parameters):
                if (grad := parameter.grad) is None or parameter.stop_gradient:
                    continue
                # An alias shares the version counter, but its ops need not visit the tracer.
                values, slots = alias(parameter), self._states[position]
                self._settle(parameter, slots)
                if self._fuses(values):
                    read = values, grad, *(each for each in slots.values() if isinstance(each, Tensor))
                    call_fused(self._apply_in_passes, read, position, values, grad, slots)
                else:
                    self._apply(position, values, grad, slots)

    def minimize(self, loss: Tensor) -> None:
        """Paddle's other name for `step`. It follows `loss.backward()`."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Zeroes the gradient of each parameter, or with False sets it to None."""
        for parameter in self._parameters:
            parameter.clear_gradient(set_to_zero)

    def _names(self) -> list[str]:
        """The parameters' names, made distinct: a deep copy of a layer repeats them."""
        names: dict[str, None] = {}
        for parameter in self._parameters:
            name = parameter.name
            while name in names:
                name += "+"
            names[name] = None
        return list(names)

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of the learning rate and of each parameter's state, as in `linear_0.w_0_moment1_0`."""
        state = {_RATE: to_tensor(self._learning_rate, "float64", CPU)}
        with bookkeeping:
            for position, name in enumerate(self._names()):
                parameter, slots = self._parameters[position], self._states[position]
                self._settle(parameter, slots)
                if is_narrow(parameter.dtype):
                    self._widened(alias(parameter), slots)
                for slot, value in slots.items():
                    copy = (
                        _movement.copy(value)
                        if isinstance(value, Tensor)
                        else to_tensor([value], "float64", CPU)
                    )
                    state[f"{name}_{slot}_0"] = copy
                if slots:
                    state[f"{name}_{_POSITION}_0"] = to_tensor(position, "int64", CPU)
        return state

    def _grouped(self, state_dict: Mapping[str, ArrayLike]) -> dict[str, dict[str, Tensor]]:
        slots = "|".join([*self._tensor_slots, *self._number_slots(), _MASTER, _POSITION])
        pattern = re.compile(rf"(.+)_({slots})_\d+")
        groups: dict[str, dict[str, Tensor]] = {}
        for key, value in state_dict.items():
            if match := pattern.fullmatch(key):
                groups.setdefault(match[1], {})[match[2]] = as_tensor(value)
            elif key != _RATE:
                raise ValueError(f"{key!r} is no part of the state of {type(self).__name__}")
        return groups

    def _owners(self, groups: dict[str, dict[str, Tensor]]) -> list[int]:
        """The position of each group's parameter. Unique names depend on what else a process has built."""
        names, saved = self._names(), list(groups)
        positions = [int(group.pop(_POSITION)) for group in groups.values() if _POSITION in group]
        if set(saved) == set(names):
            return list(map(names.index, saved))
        if positions:
            # A rule with no state of its own saves only the master weights.
            fitting = range(len(names)) if self._tensor_slots else set(positions) & set(range(len(names)))
            if len(positions) == len(saved) and sorted(positions) == sorted(fitting):
                return positions
        else:
            # Paddle saves no positions, and no state for a parameter that it has not trained.
            trained = [position for position, each in enumerate(self._parameters) if not each.stop_gradient]
            if len(saved) == len(trained):
                return trained
            if set(saved) <= set(names):
                return list(map(names.index, saved))
        raise ValueError(f"the state is for the parameters {saved}, which do not match {names}")

    def set_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> None:
        """Resumes from a `state_dict`, matched by name or else in order. An error changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict maps names to tensors, got {type(state_dict).__name__}")
        groups, numbers = self._grouped(state_dict), self._number_slots()
        states: list[Slots] = [{} for _ in self._parameters]
        for position, (name, group) in zip(self._owners(groups), groups.items(), strict=True):
            parameter = self._parameters[position]
            if missing := [slot for slot in (*self._tensor_slots, *numbers) if slot not in group]:
                raise ValueError(f"the state of {name} lacks {missing}")
            for slot, value in group.items():
                if slot in numbers:
                    states[position][slot] = float(value.item())
                elif value.shape == parameter.shape:
                    states[position][slot] = _movement.copy(
                        value, compute_dtype(parameter.dtype), parameter.place
                    )
                else:
                    raise ValueError(f"{slot} of {name} has shape {value.shape}, not {parameter.shape}")
        if _RATE in state_dict:
            self.set_lr(as_tensor(state_dict[_RATE]).item())
        self._states = states
