"""TracedLayer: runs a layer once to capture its program, and replays that afterwards."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Self

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._program.capture import SealedRecording
from paddle_cy._program.plan import Plan
from paddle_cy._program.program import Program, Variable, describe
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.jit._conditions import Conditions, Members
from paddle_cy.nn import Layer
from paddle_cy.nn.functional._composite import Composite
from paddle_cy.prim._rewrite import editing, rewrite
from paddle_cy.tracer.lists import all_of, listed
from paddle_cy.tracer.observers import inside, observers
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import grad_enabled

_TRAINING, _DTYPE, _OUTLINE = (
    attrgetter("training"),
    attrgetter("dtype"),
    attrgetter("shape", "dtype", "place"),
)


def as_inputs(inputs: ArrayLike | Sequence[ArrayLike]) -> list[Tensor]:
    return list(map(as_tensor, inputs)) if isinstance(inputs, list | tuple) else [as_tensor(inputs)]


class Replay:
    """A program, with the names of its inputs and outputs."""

    conditions: Conditions  # of a traced one

    def __init__(self, program: Program, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.program, self.inputs, self.outputs = program, inputs, outputs
        self._prepare()

    def _prepare(self) -> None:
        block = self.program.global_block()
        self._plan = Plan(block, self.inputs, self.outputs, list(block._updates))
        self._inlined: Plan | None = None
        self._written = [position for position, name in enumerate(self.inputs) if name in block._updates]

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        if not self._plan.is_current():
            self._prepare()
        if self._written:
            _refuse_shared(inputs, self._written)
        if not self._plan.runs_kernels(inputs):
            return self._plan.run(inputs, False)
        if self._inlined is None:
            self._inlined = self._inline()
        return self._inlined.run(inputs, True)

    def _inline(self) -> Plan:
        """A layer's op runs its parts through Python and checks its shapes. This plan has the parts alone."""
        block = self.program.clone().global_block()
        with editing(block):
            rewrite(block, lambda op: op._record.decompose if _is_only_parts(op._record) else None)
        return Plan(block, self.inputs, self.outputs, list(block._updates))


def _is_only_parts(record: object) -> bool:
    return isinstance(record, Composite) and record.is_only_body


def _refuse_shared(inputs: list[Tensor], written: list[int]) -> None:
    for position in written:
        if sum(each._storage is inputs[position]._storage for each in inputs) > 1:
            raise ValueError(f"the layer writes to input {position}, which shares memory with another input")


def _layers_of(function: Any) -> list[Layer]:
    """A layer and its sublayers. A method counts as its layer."""
    layer = getattr(function, "__self__", function)
    return layer.sublayers(include_self=True) if isinstance(layer, Layer) else []


def _state_of(function: Any) -> list[Tensor]:
    return [each for layer in _layers_of(function)[:1] for each in (*layer.parameters(), *layer.buffers())]


def _results(recording: SealedRecording, returned: Any) -> tuple[Any, list[str]]:
    """What the layer returned, in the same form, and the names of its variables."""
    tensors = all_of(Tensor, listed(returned), "a traced layer's result")
    names = [recording.variable_of(each).name for each in tensors]
    # Copies, as a replay gives. They also let go of the tensors that the call made and wrote to.
    tensors = [each.copy() for each in tensors]
    if isinstance(returned, Tensor):
        return tensors[0], names
    return getattr(type(returned), "_make", type(returned))(tensors), names


def _refuse_survivors(recording: SealedRecording) -> None:
    """A replay starts each written constant afresh, which is right only for a tensor that the call made."""
    if any(reference() is not None for reference in recording.written):
        gc.collect()
    for reference in recording.written:
        if (tensor := reference()) is not None:
            raise NotImplementedError(
                f"cannot capture a write to a {describe(tensor)} tensor that outlives the call; "
                "register it as a buffer"
            )


def _capture(layer: Callable[..., Any], inputs: list[Tensor]) -> tuple[Any, Replay, list[Any]]:
    """What the layer returned, its replay, and weak references to the tensors that became constants."""
    if Variable in map(type, inputs):
        raise TypeError("a trace runs on tensors; call the layer itself to add it to a program")
    # On copies, so that each input is its own variable even if it is another input too, or a parameter.
    copies, state = [each.copy() for each in inputs], _state_of(layer)
    recording = SealedRecording(state)
    try:
        feeds = [recording.add_input(each, f"input_{position}") for position, each in enumerate(copies)]
        # For the 0, see `under_no_grad`.
        with Scope(lambda: {observers: inside(recording), grad_enabled: grad_enabled.get() or 0}):
            returned = layer(*copies)
        returned, fetches = _results(recording, returned)
        constants = [x for x, cell in recording.cells.pairs() if cell.base.value is None]
    finally:
        recording.unseal()
    _refuse_survivors(recording)
    if not set(map(id, state)) <= set(map(id, _state_of(layer))):
        raise NotImplementedError("cannot capture a layer that replaces its state; write to it in place")
    replay = Replay(recording.program, feeds, fetches)
    _refuse_shared(inputs, replay._written)
    for position in replay._written:
        inputs[position][...] = copies[position]
    return returned, replay, constants


class TracedLayer:
    """A layer's forward pass as a program. Make one with `trace`, and call it with a list of tensors.

    A replay runs none of the layer's Python. It reads the parameters and buffers as they are then, and is
    differentiable. New shapes, dtypes or places, or a change between `train` and `eval`, make it trace again.

    >>> outputs, traced = pc.jit.TracedLayer.trace(lambda x: 2 * x + 1, [pc.zeros(2)])
    >>> traced([pc.ones(2)])
    [Tensor([3., 3.], dtype=float64)]
    """

    _members: Members | None = None

    def __init__(self, layer: Callable[..., Any]) -> None:
        if not callable(layer):
            raise TypeError(f"only a layer or a function can be traced, got {type(layer).__name__}")
        self._layer = layer
        self._replays: dict[tuple[Any, ...], Replay] = {}
        self._latest: Replay | None = None

    @classmethod
    def trace(cls, layer: Callable[..., Any], inputs: ArrayLike | Sequence[ArrayLike]) -> tuple[Any, Self]:
        """Calls `layer(*inputs)` once, and returns what it returned and the TracedLayer."""
        traced = cls(layer)
        return traced._trace(as_inputs(inputs)), traced

    @property
    def program(self) -> Program:
        """The program of the latest call. Its inputs are named `input_0`, `input_1` and so on."""
        return self._last_replay().program

    @property
    def outputs(self) -> list[Variable]:
        """The variables of `program` that a call returns."""
        return [self.program.global_block().vars[name] for name in self._last_replay().outputs]

    def _last_replay(self) -> Replay:
        if self._latest is None:
            raise RuntimeError("nothing has been traced yet; call this object first")
        return self._latest

    def _mode(self) -> tuple[Any, ...]:
        """What, beside the inputs, a program holds for. All are dropped once the members have changed."""
        members = self._members or Members([], [])
        if not members.are_unchanged():
            self._replays.clear()
        return *map(_TRAINING, members.layers), *map(_DTYPE, members.state)

    def _key(self, inputs: list[Tensor]) -> tuple[Any, ...]:
        return self._mode(), *map(_OUTLINE, inputs)

    def _trace(self, inputs: list[Tensor]) -> Any:
        returned, replay, constants = _capture(self._layer, inputs)
        self._members = Members(_layers_of(self._layer), _state_of(self._layer))
        replay.conditions = Conditions(self._members, inputs, constants)
        self._replays[self._key(inputs)] = self._latest = replay
        return returned

    def __call__(self, inputs: ArrayLike | Sequence[ArrayLike]) -> list[Tensor]:
        if (replay := self._latest) is not None and replay.conditions.hold_for(inputs):
            return replay.run(inputs)
        tensors = as_inputs(inputs)
        replay = self._replays.get(self._key(tensors))
        if replay is None or not replay.conditions.are_constants_frozen():
            return listed(self._trace(tensors))
        self._latest = replay
        return replay.run(tensors)
