"""PyLayer: an op whose forward and backward passes the user writes."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from paddle_cy._array._strided import alias
from paddle_cy._tensor import Tensor
from paddle_cy.autograd.closures import Closure, ForwardReads
from paddle_cy.autograd.gradients import grad_mode
from paddle_cy.ops.derivatives import convert_like, zeros_for
from paddle_cy.ops.operands import is_inexact
from paddle_cy.tracer import history, steps
from paddle_cy.tracer.lists import listed
from paddle_cy.tracer.observers import observers, tell
from paddle_cy.tracer.scope import call_with
from paddle_cy.tracer.tape import (
    Node,
    Outline,
    Saved,
    State,
    grad_enabled,
    outline_of,
    refuse_complex,
    replace_state,
)


class PyLayerContext:
    """Carries tensors, and any attributes, from a PyLayer's `forward` to its `backward`."""

    def __init__(self) -> None:
        self._given: tuple[Any, ...] = ()  # only until forward returns, since outputs would make a cycle
        self._saved: list[Saved | None] = []
        self._restored: tuple[Any, ...] | None = None
        self._constants: list[Tensor] = []
        self._materializes = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `backward`. Changing one in place before then makes the pass raise."""
        for tensor in tensors:
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(f"only tensors can be saved, got {type(tensor).__name__}; use an attribute")
        self._given = tensors
        self._saved = [None if tensor is None else Saved(tensor) for tensor in tensors]

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._given if self._restored is None else self._restored

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """These outputs will need no gradient, and these kept or closed-over tensors count as constants."""
        self._constants += tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None instead of zeros for an output that got no gradient."""
        self._materializes = bool(value)


class _Intermediate(Node):
    """The history of a value that `forward` computed unrecorded, and kept for `backward`."""

    __slots__ = ()

    def backward(self, grads: dict[State, Tensor], wanted: Sequence[int]) -> NoReturn:
        raise RuntimeError(
            f"{self.name}.backward cannot be differentiated, because it reads a kept tensor that is neither "
            "an input nor an output; recompute that from them, or give it to ctx.mark_non_differentiable"
        )


class _PyLayerNode(Node):
    """Its sources are those of the inputs, and then those of the closure."""

    __slots__ = ("attributes", "closure", "context", "inputs", "layer", "outputs", "saved", "states")

    def __init__(
        self,
        layer: type[PyLayer],
        context: PyLayerContext,
        inputs: list[Tensor],
        sources: list[State | None],
        closure: Closure,
    ) -> None:
        super().__init__(layer.__name__, [*sources, *closure.shapes])
        self.layer, self.context, self.closure = layer, context, closure
        self.inputs = [outline_of(each) for each in inputs]
        self.outputs: list[Outline] = []
        # Each saved tensor with its state, or with its index if it is an output, whose state refers to us.
        self.saved: list[tuple[Saved, State | int | None] | None] = []
        self.attributes: dict[str, tuple[Tensor, State | int]] = {}  # the same for those on the context
        self.states: weakref.WeakValueDictionary[int, State] = weakref.WeakValueDictionary()

    def state_of(self, origin: State | int) -> State:
        return (
            self.states.setdefault(origin, State(True, self, origin)) if isinstance(origin, int) else origin
        )

    def record(self, inputs: list[Tensor], made: list[Tensor]) -> list[Tensor]:
        """The tensors that `forward` has returned, with this node as their history."""
        refuse_complex(self.name, (*inputs, *made))
        self.outputs = [outline_of(each) for each in made]
        results, indices, storages = [], {}, {id(each._storage) for each in inputs}
        for index, output in enumerate(made):
            # A write to an output that shared memory with another tensor would escape that one's history.
            shared = id(output._storage) in storages or not output.stop_gradient
            results.append(alias(output).copy() if shared else alias(output))
            storages.add(id(output._storage))
            if is_inexact(output.dtype) and not any(output is each for each in self.context._constants):
                replace_state(results[-1], self.state_of(index))
                indices[id(output)] = index
        self._keep(inputs, indices)
        return results

    def _keep(self, inputs: list[Tensor], indices: dict[int, int]) -> None:
        """Takes over what `forward` has kept. `indices` has the differentiable outputs' positions by id."""
        context, unknown = self.context, State(True, _Intermediate(self.name, self.sources))
        constants = set(map(id, (*inputs, *context._constants)))

        def origin(tensor: Tensor) -> State | int | None:
            constant = id(tensor) in constants or not is_inexact(tensor.dtype)
            return history.source_of(tensor) or indices.get(id(tensor), None if constant else unknown)

        self.saved = [
            None if saved is None else (saved, origin(each))
            for each, saved in zip(context._given, context._saved, strict=True)
        ]
        self.attributes = {
            name: (each, found)
            for name, each in vars(context).items()
            if isinstance(each, Tensor) and each.stop_gradient and (found := origin(each)) is not None
        }
        context._given, context._saved, context._constants = (), [], []

    def _recorded_attributes(self) -> dict[str, Tensor]:
        """Stand-ins with a history, for a backward pass that is itself being recorded."""
        twins = {}
        for name, (tensor, origin) in self.attributes.items():
            if grad_enabled.get() and vars(self.context).get(name) is tensor:
                twins[name] = alias(tensor)
                twins[name]._set_grad_state(self.state_of(origin), True)
        return twins

    def _of_closure(self, wanted: Sequence[int]) -> list[Any]:
        return [self.sources[position] for position in wanted if position >= len(self.inputs)]

    def check_returns(self, wanted: Sequence[int]) -> None:
        for state in self._of_closure(wanted):
            raise self.closure.refusal(state, "backward cannot return its gradient")

    def backward(self, grads: dict[State, Tensor], wanted: Sequence[int]) -> Sequence[Tensor | None]:
        context, arrived = self.context, {state.index: grad for state, grad in grads.items()}
        given = [
            arrived[index].copy()
            if index in arrived
            else zeros_for(output).copy()
            if context._materializes
            else None
            for index, output in enumerate(self.outputs)
        ]
        context._restored = tuple(
            each and each[0].restore(None if each[1] is None else self.state_of(each[1]), self.name)
            for each in self.saved
        )
        twins = self._recorded_attributes()
        vars(context).update(twins)
        try:
            if others := self._of_closure(wanted):
                returned = self.closure.run_backward(others, self.layer.backward, context, *given)
            else:
                returned = self.layer.backward(context, *given)
        finally:
            context._restored = None
            vars(context).update({name: self.attributes[name][0] for name in twins})
        results = listed(returned)
        if len(results) != len(self.inputs):
            raise ValueError(
                f"{self.name}.backward returned {len(results)} gradients for {len(self.inputs)} tensor inputs"
            )
        return [self._checked(results[k], k) if k < len(results) else None for k in wanted]

    def _checked(self, grad: Any, position: int) -> Tensor | None:
        like = self.inputs[position]
        if grad is None:
            return None
        if not isinstance(grad, Tensor):
            raise TypeError(
                f"{self.name}.backward returned {grad!r} for input {position}, not a tensor or None"
            )
        if grad.shape != like.shape:
            raise ValueError(
                f"{self.name}.backward gave shape {grad.shape} for input {position}, of shape {like.shape}"
            )
        return convert_like(grad, like)

    def release(self) -> None:
        self.released, self.saved, self.attributes, self.context = True, [], {}, PyLayerContext()


def _tensors_in(values: Iterable[Any], enclosing: tuple[int, ...] = ()) -> list[Tensor]:
    """The tensors among arguments, and inside lists, tuples and dicts of them, in order."""
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif id(value) in enclosing:
            raise ValueError(f"a PyLayer cannot take or return a {type(value).__name__} that contains itself")
        elif isinstance(value, list | tuple | Mapping):
            items = value.values() if isinstance(value, Mapping) else value
            found += _tensors_in(items, (*enclosing, id(value)))
    return found


def _replaced(value: Any, replacements: list[Tensor]) -> Any:
    """`value` with its tensors taken from the end of `replacements`."""
    if isinstance(value, list | tuple) and _tensors_in(value):
        items = [_replaced(each, replacements) for each in value]
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, Mapping) and _tensors_in((value,)):
        return {key: _replaced(each, replacements) for key, each in value.items()}
    return replacements.pop() if isinstance(value, Tensor) else value


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, *grads)`, and call `apply`.

    `backward` gets a gradient for each tensor that `forward` returned, and returns one for each tensor that
    it took, or None to give that one no gradient.

    >>> class Double(pc.autograd.PyLayer):
    ...     forward = staticmethod(lambda ctx, x: 2 * x)
    ...     backward = staticmethod(lambda ctx, grad: 2 * grad)
    >>> x = pc.to_tensor([1.0], stop_gradient=False)
    >>> pc.grad(Double.apply(x), x)
    [Tensor([2.], dtype=float32)]
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define a static forward(ctx, ...)")

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise NotImplementedError("a PyLayer must define a static backward(ctx, *grads)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` with gradients off, and records `backward` if what it read needs a gradient."""
        inputs, context = _tensors_in((*args, *kwargs.values())), PyLayerContext()
        steps.check_opaque("a PyLayer", inputs, True)
        records = grad_enabled.get()
        if not records and not observers.get():
            return cls.forward(context, *args, **kwargs)
        sources = [history.source_of(each) for each in inputs] if records else []
        versions, reads = [each._storage.version for each in inputs], ForwardReads()
        with grad_mode(False):
            returned = call_with(observers, (*observers.get(), reads), cls.forward, context, *args, **kwargs)
            made = _tensors_in((returned,))
            reads.see_values(made)
        accounted = {*sources, *map(history.source_of, context._constants)}
        closure = Closure(cls.__name__, reads, accounted, made)
        for position, source in enumerate(sources):
            if source is not None and inputs[position]._storage.version != versions[position]:
                raise RuntimeError(f"{cls.__name__}.forward changed input {position}, which needs a gradient")
        results = made
        if records and (any(sources) or closure.shapes):
            results = _PyLayerNode(cls, context, inputs, sources, closure).record(inputs, made)
            returned = _replaced(returned, results[::-1])
        tell("see_opaque", (*inputs, *made), results)
        return returned
