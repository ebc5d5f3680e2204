"""Tracer, the current one, and the hook through which ops reach it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from paddle_cy._array._backend import backend_for
from paddle_cy._place import Place, PlaceLike, as_place, expected_place
from paddle_cy._registry import FUNCTIONS, OPS, Op, set_fallback_check, set_hook
from paddle_cy._tensor import Tensor
from paddle_cy.tracer import history, steps
from paddle_cy.tracer.autocast import AmpLevel, Policy, autocast_policy
from paddle_cy.tracer.engine import Engine
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.names import NameScope, UniqueNameGenerator
from paddle_cy.tracer.observers import Observer, Watching, inside, observers
from paddle_cy.tracer.scope import Scope, Values
from paddle_cy.tracer.tape import dispatch, grad_enabled

# Eager code needs none of these modules, so each method imports what it uses.
if TYPE_CHECKING:
    from paddle_cy.cuda._collector import GarbageCollector
    from paddle_cy.tracer.slots import Slots

# While the hook calls an overridden `trace`, the op that it asks for.
_requested: ContextVar[Op | None] = ContextVar("requested", default=None)
# Whether `trace` itself is running an op, whose parts then need not come through an override again.
_inside_trace: ContextVar[bool] = ContextVar("inside_trace", default=False)
Block: TypeAlias = Any  # a program's, which the tracer only hands to a recorder


class Tracer:
    """Every op that needs a gradient, a cast or recording goes through the current tracer.

    >>> a = pc.to_tensor([1.0, 2.0])
    >>> pc.imperative.Tracer().trace("add", {"X": [a], "Y": [a]})["Out"][0]
    Tensor([2., 4.], dtype=float32)
    """

    _recorder: ClassVar[Any]  # the class that `_program/capture.py` gives it

    def __init__(self, root_block: Block | None = None) -> None:
        self._root_block = None if root_block is None else self._recorder.checked(root_block, "root_block")
        self._recordings: dict[Block | None, Any] = {}
        self._engine = Engine()
        self._names = UniqueNameGenerator()
        self._name_scope = NameScope()

    def trace(
        self,
        type: str,
        inputs: Slots,
        outputs: Slots | None = None,
        attrs: Mapping[str, Any] | None = None,
        place: PlaceLike | None = None,
        stop_gradient: bool = False,
        inplace_map: Mapping[str, str] | None = None,
        block: Block | None = None,
    ) -> dict[str, list[Tensor]]:
        """Runs the op that is named as its public function, and returns `{"Out": results}`.

        The operands are the slots "Condition", "X", "Y" and any others, in that order. Results are written
        into `outputs`, or the input that `inplace_map` names. A `place` moves the operands there first.
        With a `block`, the op is also written there.
        """
        from paddle_cy.tracer.slots import call_by_name, destinations, flatten, write_outputs

        operands, attrs = flatten(inputs), dict(attrs or {})
        targets = destinations(inputs, outputs, inplace_map)
        direct = _requested.get() is OPS.get(type, False)
        cuts = bool(stop_gradient) and self.has_grad
        # With any observer, operands that need no gradient come through the hook too.
        values: Values = {
            _current: self,
            _requested: None,
            _inside_trace: True,
            observers: inside(Observer()),
        }
        if stop_gradient:
            values[grad_enabled] = False
        if place is not None:
            values[expected_place] = as_place(place)
        if block is not None and not (block is self._root_block and self.enable_program_desc_tracing):
            values[observers] = inside(self._recording(self._recorder.checked(block, "block")))
        with Scope(lambda: values):
            if place is not None:
                move = FUNCTIONS["asarray"]
                operands = [move(x, place=place) if isinstance(x, Tensor) else x for x in operands]
            if targets and grad_enabled.get():
                written = {id(target._storage) for target in targets}
                operands = [x.copy() if id(getattr(x, "_storage", None)) in written else x for x in operands]
            result = (
                OPS[type].apply(tuple(operands), attrs) if direct else call_by_name(type, operands, attrs)
            )
            results = listed(operands[0] if result is None else result)
            if targets:
                write_outputs(type, results, targets, cuts)
        return {"Out": targets or results}

    def py_trace(self, layer: Any, inputs: Sequence[Tensor], stop_gradient: bool = False) -> list[Tensor]:
        """Runs a classic PyLayer on a list of tensors."""
        if not hasattr(layer, "_run_traced"):
            raise TypeError(f"py_trace takes an imperative.PyLayer, got {layer!r}")
        with Scope(lambda: {_current: self, grad_enabled: grad_enabled.get() and not stop_gradient}):
            results: list[Tensor] = layer._run_traced(listed(inputs))
        return results

    def compute_required_grad(self, inputs: Slots, outputs: Slots, trace_backward: bool) -> bool:
        """Whether an op on these inputs needs a gradient, in which case the outputs get that flag too."""
        from paddle_cy.tracer.slots import flatten, pass_stop_gradient

        wanted = any(isinstance(each, Tensor) and history.needs_gradient(each) for each in flatten(inputs))
        if required := bool(trace_backward) and self.has_grad and wanted:
            pass_stop_gradient(outputs, False)
        return required

    def generate_unique_name(self, key: str = "dygraph_tmp") -> str:
        return self._names.generate(key)

    def garbage_collector(self, place: PlaceLike) -> GarbageCollector:
        """The place's one collector, which holds the sources of its asynchronous copies."""
        from paddle_cy.cuda._collector import collector_for

        return collector_for(place)

    def _recording(self, block: Block | None) -> Any:
        return self._recordings.get(block) or self._recordings.setdefault(block, self._recorder(block))

    @property
    def root_block(self) -> Block | None:
        """Where program tracing writes, if not into a program of its own."""
        return self._root_block

    @property
    def program_desc_tracer(self) -> Any:
        """What program tracing has recorded: it has `program`, `variable_of(tensor)` and `reset()`."""
        return self._recording(self._root_block)

    @property
    def engine(self) -> Engine:
        return self._engine

    # The modes belong to the calling thread or task, whichever tracer they are set through.

    @property
    def has_grad(self) -> bool:
        """Whether gradients are being recorded."""
        return bool(grad_enabled.get())

    @has_grad.setter
    def has_grad(self, enabled: bool) -> None:
        grad_enabled.set(bool(enabled))

    @property
    def enable_program_desc_tracing(self) -> bool:
        """Whether eager ops are being written into `program_desc_tracer.program` as they run."""
        return self._recordings.get(self._root_block) in observers.get()

    @enable_program_desc_tracing.setter
    def enable_program_desc_tracing(self, enabled: bool) -> None:
        *outer, current = observers.get() or [None]
        if bool(enabled) == self.enable_program_desc_tracing:
            return
        if enabled:
            observers.set(inside(self.program_desc_tracer))
        elif current is self.program_desc_tracer:
            observers.set(Watching(outer) if outer else ())
        else:
            raise RuntimeError("program tracing cannot end inside a guard, trace or jvp that began after it")

    @property
    def amp_level(self) -> AmpLevel:
        """Setting it keeps the dtype and the lists of an autocast that is already on."""
        policy = autocast_policy.get()
        return AmpLevel.O0 if policy is None else policy.level

    @amp_level.setter
    def amp_level(self, level: AmpLevel | str) -> None:
        old = autocast_policy.get()
        new = Policy(level) if old is None else Policy(level, old.dtype, old.white, old.black)
        autocast_policy.set(None if new.level is AmpLevel.O0 else new)

    @property
    def expected_place(self) -> Place:
        """Where new tensors go by default."""
        return expected_place.get()

    @expected_place.setter
    def expected_place(self, place: PlaceLike) -> None:
        expected_place.set(usable_place(place))


def usable_place(place: PlaceLike | None) -> Place:
    """Raises PlaceUnavailableError now rather than at the first tensor."""
    backend_for(as_place(place))
    return as_place(place)


_current: ContextVar[Tracer] = ContextVar("current_tracer", default=Tracer())  # noqa: B039
_BASE_TRACE = Tracer.trace


def get_current_tracer() -> Tracer:
    """The tracer of this thread or task."""
    return _current.get()


def set_current_tracer(tracer: Tracer) -> None:
    """Makes `tracer` the one that this thread's or task's ops go through."""
    if not isinstance(tracer, Tracer):
        raise TypeError(f"expected a Tracer, got {type(tracer).__name__}")
    _current.set(tracer)


def guard(place: PlaceLike | None = None) -> Scope:
    """A context manager and decorator that installs a fresh tracer, with fresh names, on `place`."""
    return Scope(
        lambda: {_current: Tracer(), expected_place: usable_place(place), observers: observers.get()}
    )


def _hook(op: Op, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    """Slot maps cost more than a small op, so they are built only for a `trace` that is not our own."""
    trace = _current.get().trace
    if getattr(trace, "__func__", None) is _BASE_TRACE or _inside_trace.get():
        return steps.apply(op, inputs, attrs)
    from paddle_cy.tracer.slots import slots_of

    with Scope(lambda: {_requested: op}):
        results = trace(op.name, slots_of(op.name, inputs), None, attrs)["Out"]
    return results[0] if len(results) == 1 else tuple(results)


set_hook(partial(dispatch, _current, _BASE_TRACE, _hook))
set_fallback_check(steps.refuse_fallback)
