"""What all optimisers share: the step over parameters, master weights, and state that saves and resumes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

from paddle_cy._array import _movement
from paddle_cy._array._strided import alias
from paddle_cy._fusion._decorator import call_fused, keep
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._options import as_number, in_range
from paddle_cy.ops.creation import to_tensor
from paddle_cy.ops.operands import FLOAT32, compute_dtype, is_narrow
from paddle_cy.ops.selection import where
from paddle_cy.optimizer import _stored
from paddle_cy.optimizer._groups import Group, grouped
from paddle_cy.optimizer._stored import MASTER, RATE, SCHEDULE, Slots
from paddle_cy.optimizer.lr import LambdaDecay, LRScheduler
from paddle_cy.regularizer import WeightDecayRegularizer

Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]] | None
Decay: TypeAlias = WeightDecayRegularizer | float | None
Clip: TypeAlias = Callable[[list[tuple[Tensor, Tensor]]], list[tuple[Tensor, Tensor]]] | None

# Elements from which an update is fused. In-place ops won at 200,000, which stay in the cache.
_FUSED_SIZE = 1 << 19


def penalized(grad: Tensor, values: Tensor, decay: Decay) -> Tensor:
    if isinstance(decay, WeightDecayRegularizer):
        return grad + decay._gradient(values)
    return grad + values * decay if decay else grad


class Optimizer:
    """The base of the optimisers. Autocast has no effect on them.

    The state of a 16-bit parameter is float32. With `multi_precision` so is a master copy of its values,
    which keeps updates too small for 16 bits. `weight_decay` times the parameter joins the gradient.

    `learning_rate` is a number or a schedule from `optimizer.lr`. `parameters` lists tensors, or groups
    such as `{"params": [...], "weight_decay": 0}`, where a "learning_rate" multiplies the optimiser's.
    """

    _tensor_slots: tuple[str, ...] = ()  # these start as zeros
    _unused_slots: ClassVar[tuple[str, ...]] = ()  # what the rule saves under other settings

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters,
        weight_decay: Decay,
        grad_clip: Clip,
        multi_precision: bool,
        name: str | None = None,
        **settings: Any,
    ) -> None:
        defaults = {"weight_decay": weight_decay, "grad_clip": grad_clip, **settings}
        self._parameters, self._groups = grouped(parameters, defaults)
        self._states: list[Slots] = [{} for _ in self._parameters]
        self._multi_precision, self._name = bool(multi_precision), name or ""
        # By position, gradients that stand in for `grad` during one step, since 16 bits could not hold them.
        self._wide_grads: dict[int, Tensor] = {}
        scheduled = isinstance(learning_rate, LRScheduler)
        self._learning_rate: Any = (
            learning_rate if scheduled else in_range("the learning rate", learning_rate)
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1 had no groups, and pickled each setting as an attribute."""
        if "_groups" not in state:
            names = "weight_decay", "momentum", "use_nesterov", "beta1", "beta2", "epsilon"
            settings = {name: state.pop(f"_{name}") for name in names if f"_{name}" in state}
            decay, kept = settings.pop("weight_decay"), state["_parameters"]
            Optimizer.__init__(self, 0, kept, decay, None, True, **settings)
        vars(self).update(state)

    def get_lr(self) -> float:
        """The learning rate."""
        rate = self._learning_rate
        return as_number("the learning rate", rate()) if isinstance(rate, LRScheduler) else float(rate)

    def set_lr(self, value: float) -> None:
        """Sets the learning rate for the steps that follow, unless a schedule does."""
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("a schedule sets this optimiser's rate; replace it with set_lr_scheduler")
        self._learning_rate = in_range("the learning rate", value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Has a schedule set the learning rate from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"expected an LRScheduler, got {scheduler!r}")
        self._learning_rate = scheduler

    def _number_slots(self, group: Group) -> dict[str, float]:
        """The numbers in a parameter's state, with their first values."""
        return {}

    def _update(self, values: Tensor, grad: Tensor, slots: Slots, rate: float, group: Group) -> None:
        """Changes `values` and `slots` in place, and leaves `grad` as it is."""
        raise NotImplementedError(f"{type(self).__name__} has no update rule")

    def _decay(self, parameter: Tensor, values: Tensor, grad: Tensor, rate: float, group: Group) -> Tensor:
        """Applies the weight decay, and returns the gradient to go on with."""
        own = getattr(parameter, "regularizer", None) if group["plain"] else None
        return penalized(grad, values, own or group["weight_decay"])

    def _settle(self, parameter: Tensor, slots: Slots, group: Group) -> None:
        """Fills in what the state lacks, and has it follow a parameter that `Layer.to` has moved or cast."""
        dtype, place = compute_dtype(parameter.dtype), parameter.place
        for name in self._tensor_slots:
            if name not in slots:
                slots[name] = _movement.empty(parameter.shape, dtype, place, True)
        for name, value in self._number_slots(group).items():
            slots.setdefault(name, value)
        for name, value in slots.items():
            if isinstance(value, Tensor) and (value.dtype != dtype or value.place is not place):
                slots[name] = _movement.copy(value, dtype, place)

    def _widened(self, values: Tensor, slots: Slots) -> Tensor:
        """The master weights, except where something else has since written to the parameter."""
        wide = values.astype(FLOAT32)
        if MASTER in slots:
            wide = where(slots[MASTER].astype(values.dtype) == values, slots[MASTER], wide)
        if self._multi_precision:
            slots[MASTER] = wide
        return wide

    def _keep_masters(self, before: Mapping[int, Tensor]) -> None:
        """Takes the float32 values, by id, that parameters had before they were cast down."""
        for parameter, slots in zip(self._parameters, self._states, strict=True):
            if self._multi_precision and id(parameter) in before and is_narrow(parameter.dtype):
                slots[MASTER] = _movement.copy(before[id(parameter)])

    def _fuses(self, values: Tensor) -> bool:
        """Whether the update of a large parameter is fused."""
        return values.place is CPU

    def _apply(
        self, values: Tensor, grad: Tensor, slots: Slots, rate: float, group: Group, parameter: Tensor
    ) -> None:
        wide = values
        if values.itemsize < 4:
            wide, grad = self._widened(values, slots), grad.astype(FLOAT32, copy=False)
        if group["weight_decay"] or getattr(parameter, "regularizer", None):
            grad = self._decay(parameter, wide, grad, rate, group)
        self._update(wide, grad, slots, rate, group)
        if wide is not values:
            values[...] = wide

    def _apply_in_passes(self, values: Tensor, grad: Tensor, slots: Slots, *others: Any) -> None:
        """The rule works on pending copies, which cost nothing. Assigning each one back is its one pass."""
        draft, drafts = values.copy(), slots | {name: slots[name].copy() for name in self._tensor_slots}
        self._apply(draft, grad, drafts, *others)
        if values.place is CPU:
            for name in self._tensor_slots:
                slots[name][...] = drafts.pop(name)
        else:  # a device makes the new state in the values' own launch
            keep(drafts.values())
        slots.update(drafts)
        values[...] = draft

    def _gradients(self, group: Group) -> dict[int, Tensor]:
        """By position, the clipped gradients of the parameters that are to be updated."""
        parameters, wide_grads, grads = self._parameters, self._wide_grads, {}
        for position in group["positions"]:
            if (grad := parameters[position].grad) is not None and not parameters[position].stop_gradient:
                grads[position] = wide_grads.get(position, grad)
        if group["grad_clip"] is None:
            return grads
        pairs = [
            (parameters[at], grad.astype(compute_dtype(grad.dtype), copy=False)) for at, grad in grads.items()
        ]
        positions = {id(parameters[position]): position for position in grads}
        return {positions[id(parameter)]: grad for parameter, grad in group["grad_clip"](pairs)}

    def step(self) -> None:
        """Updates in place each parameter that is trainable and has a gradient."""
        common_rate, first = self.get_lr(), self._tensor_slots[0] if self._tensor_slots else MASTER
        with bookkeeping:
            for group, grads in [(group, self._gradients(group)) for group in self._groups]:
                for position, grad in grads.items():
                    parameter, slots = self._parameters[position], self._states[position]
                    # An alias shares the version counter, but its ops need not visit the tracer.
                    values, rate = alias(parameter), common_rate * group["learning_rate"]
                    if (
                        (own := getattr(parameter, "__dict__", None))
                        and "optimize_attr" in own
                        and group["plain"]
                    ):
                        rate *= own["optimize_attr"].get("learning_rate", 1)
                    probe = slots.get(first)  # the slots move together
                    if probe is None or probe.dtype is not values.dtype or probe.place is not values.place:
                        self._settle(values, slots, group)
                    if not values._storage.on_host or (values.size >= _FUSED_SIZE and self._fuses(values)):
                        read = values, grad, *(each for each in slots.values() if isinstance(each, Tensor))
                        call_fused(self._apply_in_passes, read, values, grad, slots, rate, group, parameter)
                    else:
                        self._apply(values, grad, slots, rate, group, parameter)

    def minimize(self, loss: Tensor) -> None:
        """Paddle's other name for `step`. It follows `loss.backward()`."""
        self.step()

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Zeroes the gradient of each parameter, or with False sets it to None."""
        for parameter in self._parameters:
            parameter.clear_gradient(set_to_zero)

    clear_gradients = clear_grad

    def state_dict(self) -> dict[str, Any]:
        """A copy of each parameter's state, as in `linear_0.w_0_moment1_0`, and of the rate or schedule.

        Paddle resumes from it too, if its parameters have the same names.
        """
        with bookkeeping:
            for group in self._groups:
                for position in group["positions"]:
                    parameter, slots = self._parameters[position], self._states[position]
                    self._settle(parameter, slots, group)
                    if is_narrow(parameter.dtype):
                        self._widened(alias(parameter), slots)
            state = _stored.write(self._parameters, self._states, self._name)
        if isinstance(self._learning_rate, LRScheduler):
            return state | {SCHEDULE: self._learning_rate.state_dict()}
        return {RATE: to_tensor(self._learning_rate, "float64", CPU)} | state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict`, matched by name or else in order. An error changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict maps names to tensors, got {type(state_dict).__name__}")
        slots = self._tensor_slots, list(self._number_slots(self._groups[0])), self._unused_slots
        states, rate = _stored.read(state_dict, self._parameters, *slots, self._name), self._learning_rate
        if not isinstance(rate, LRScheduler):
            self.set_lr(state_dict.get(RATE, rate))
        elif SCHEDULE in state_dict:
            rate.set_state_dict(state_dict[SCHEDULE])
        elif not isinstance(rate, LambdaDecay):  # which Paddle lets pass
            raise ValueError(
                f"the state has no {SCHEDULE!r}; to start a new schedule, resume with a plain rate "
                "and then call set_lr_scheduler"
            )
        self._states = states
