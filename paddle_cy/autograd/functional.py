"""Derivatives of a function: forward mode, reverse mode, and whole Jacobians and Hessians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from paddle_cy._tensor import Tensor
from paddle_cy.autograd.gradients import Tensors, as_list, grad, grad_mode
from paddle_cy.ops.creation import asarray, ones_like, zeros, zeros_like
from paddle_cy.ops.movement import stack
from paddle_cy.ops.operands import is_inexact
from paddle_cy.tracer import history
from paddle_cy.tracer.engine import states_behind
from paddle_cy.tracer.lists import in_form_of, listed
from paddle_cy.tracer.observers import inside, observers
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.steps import stagers
from paddle_cy.tracer.tangents import Level
from paddle_cy.tracer.tape import grad_enabled

_Function = Callable[..., Any]


def _own_copies(xs: Tensors) -> list[Tensor]:
    """The function may write to them, and its closure may hold the originals, which are constants to it."""
    inputs = as_list(xs, "the inputs")
    for position, x in enumerate(inputs):
        if not is_inexact(x.dtype):
            raise TypeError(f"only a floating tensor has a derivative, but input {position} is {x.dtype}")
    return [x.copy() for x in inputs]


def _check_function(func: _Function) -> None:
    if not callable(func):
        raise TypeError(f"expected a function of the inputs, not its result, got {type(func).__name__}")


def _vectors(v: Any, likes: Sequence[Tensor], what: str) -> list[Tensor]:
    """One for each of `likes`: ones by default, and zeros for None among several."""
    if v is None:
        return [ones_like(each) for each in likes]
    given = listed(v)
    if len(given) != len(likes):
        raise ValueError(f"v holds {len(given)} tensors for {len(likes)} {what}s")
    vectors = []
    for each, like in zip(given, likes, strict=True):
        vectors.append(
            zeros_like(like) if each is None else asarray(each, like.dtype, place=like.place, copy=True)
        )
        if vectors[-1].shape != like.shape:
            raise ValueError(f"a v of shape {vectors[-1].shape} does not fit an {what} of shape {like.shape}")
    return vectors


def jvp(func: _Function, xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and its derivative in the direction `v`, which is ones by default.

    Tangents are computed beside the values in the one call, with no tape.

    >>> pc.autograd.jvp(pc.sin, pc.zeros(2), pc.asarray([1.0, 3.0]))[1]
    Tensor([1., 3.], dtype=float64)
    """
    _check_function(func)
    inputs, level = _own_copies(xs), Level()
    try:
        for x, tangent in zip(inputs, _vectors(v, inputs, "input"), strict=True):
            level.seed(x, tangent)
        with Scope(lambda: {observers: inside(level)}):
            returned = func(*inputs)
        found = [(y, level.read(y)) for y in as_list(returned, "the function's result")]
        return returned, in_form_of(returned, [zeros_like(y) if t is None else t.copy() for y, t in found])
    finally:
        level.cells.clear()


class _Pullback:
    """One recorded call of a function. Its gradients have a history only if something outside needs one."""

    def __init__(self, func: _Function, xs: Tensors) -> None:
        _check_function(func)
        self.inputs = _own_copies(xs)
        if any(type(x) in stagers for x in self.inputs):
            raise TypeError("reverse mode on a program's Variables is prim.grad")
        for x in self.inputs:
            x.stop_gradient = False
        with grad_mode(True):
            self.returned = func(*(x.copy() for x in self.inputs))
        self.outputs = as_list(self.returned, "the function's result")
        own = {state for x in self.inputs if (state := history.source_of(x)) and state.node is None}
        states = [state for y in self.outputs if (state := history.source_of(y))]
        others = states_behind(states) - own if grad_enabled.get() else set()
        self.is_differentiable = any(state.node is None for state in others)

    def gradients(self, outputs: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
        records = self.is_differentiable or (grad_enabled.get() and any(map(history.needs_gradient, vectors)))
        found = grad(outputs, self.inputs, vectors, True, records, allow_unused=True)
        return [zeros_like(x) if each is None else each for x, each in zip(self.inputs, found, strict=True)]


def vjp(func: _Function, xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the gradient in each input of the outputs weighted by `v`: ones by default."""
    call = _Pullback(func, xs)
    gradients = call.gradients(call.outputs, _vectors(v, call.outputs, "output"))
    with grad_mode(call.is_differentiable):
        return in_form_of(call.returned, [y.copy() for y in call.outputs]), in_form_of(xs, gradients)


def _blocks(call: _Pullback, y: Tensor) -> list[Tensor]:
    """An output's Jacobian in each input, from one backward pass for each of its elements."""
    rows = []
    for position in range(y.size):
        unit = zeros_like(y)
        unit.set_element(position, 1)
        rows.append(call.gradients([y], [unit]))
    return [
        stack([row[k] for row in rows]).reshape(y.shape + x.shape)
        if rows
        else zeros(y.shape + x.shape, x.dtype, place=x.place)
        for k, x in enumerate(call.inputs)
    ]


def jacobian(func: _Function, xs: Tensors) -> Any:
    """The partial derivatives of `func(*xs)`: a tensor of the output's shape followed by the input's.

    Several inputs give a list of those, and several outputs a list with an entry for each.

    >>> pc.autograd.jacobian(lambda x: x * x, pc.asarray([1.0, 3.0])).tolist()
    [[2.0, 0.0], [0.0, 6.0]]
    """
    call = _Pullback(func, xs)
    return in_form_of(call.returned, [in_form_of(xs, _blocks(call, y)) for y in call.outputs])


def hessian(func: _Function, xs: Tensors) -> Any:
    """The second derivatives of a function with one output: its shape, followed by the input's twice.

    For several inputs, `hessian(func, xs)[i][j]` is the block of inputs i and j.
    """

    _check_function(func)

    def single(*inputs: Tensor) -> Tensor:
        outputs = as_list(func(*inputs), "the function's result")
        if len(outputs) != 1:
            raise ValueError(f"hessian needs a function with one output, got {len(outputs)}")
        return outputs[0]

    return jacobian(lambda *inputs: jacobian(single, in_form_of(xs, list(inputs))), xs)
