"""The same networks and Adam step in each library. NumPy's is written out by hand, and checks the rest."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.case import Array, Case, Input

# A layer's kind and sizes. Convolutions are 3 x 3 with a padding of 1, and pools are 2 x 2.
Plan: TypeAlias = Sequence[tuple[Any, ...]]
Step: TypeAlias = Callable[[], Any]
Pass: TypeAlias = tuple[Array, Callable[[Array], tuple[Array, ...]]]  # a result, and its way back

RATE, BETA1, BETA2, EPSILON = 1e-3, 0.9, 0.999, 1e-8
# Untimed, so that the loss which is compared depends on the gradients and the updates too.
FIRST_STEPS = 3


def perceptron(*widths: int) -> Plan:
    return [layer for sizes in pairwise(widths) for layer in (("linear", *sizes), ("relu",))][:-1]


def adam_case(name: str, plan: Plan, batch_shape: tuple[int, ...]) -> Case:
    """One whole step: forward, cross entropy, backward, update and clearing the gradients."""
    inputs = {"x": Input(batch_shape, "float32"), "y": Input(batch_shape[:1], "int64", below=plan[-1][-1])}
    setup = f"from bench.networks import make_step; step = make_step(xp, {plan!r}, x, y)"
    return Case("Adam step", inputs, "step()", effect="value", name=name, setup=setup, tolerance=1e-3)


def _first_weights(plan: Plan) -> Iterator[list[Array]]:
    """Each layer's parameters, in Paddle's layout."""
    rng = np.random.default_rng(0)
    for kind, *sizes in plan:
        if not sizes:
            yield []
            continue
        shape = sizes if kind == "linear" else (sizes[1], sizes[0], 3, 3)
        weight = rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape) / sizes[1])
        yield [weight, np.zeros(sizes[1], np.float32)]


def _linear(x: Array, weight: Array, bias: Array, first: bool) -> Pass:
    return x @ weight + bias, lambda grad: (grad if first else grad @ weight.T, x.T @ grad, grad.sum(0))


def _patches(x: Array) -> Array:
    return sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))


def _correlate(x: Array, weight: Array) -> Array:
    return np.tensordot(_patches(x), weight, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)


def _conv(x: Array, weight: Array, bias: Array, first: bool) -> Pass:
    return _correlate(x, weight) + bias[:, None, None], lambda grad: (
        grad if first else _correlate(grad, weight[..., ::-1, ::-1].swapaxes(0, 1)),
        np.tensordot(grad, _patches(x), ((0, 2, 3), (0, 2, 3))),
        grad.sum((0, 2, 3)),
    )


def _pool(x: Array, first: bool) -> Pass:
    blocks = x.reshape(*x.shape[:2], x.shape[2] // 2, 2, x.shape[3] // 2, 2)
    largest = blocks.max((3, 5), keepdims=True)
    return largest[:, :, :, 0, :, 0], lambda grad: (
        ((blocks == largest) * grad.reshape(largest.shape)).reshape(x.shape),
    )


_BY_HAND: dict[str, Callable[..., Pass]] = {
    "linear": _linear,
    "conv": _conv,
    "pool": _pool,
    "relu": lambda x, first: (np.maximum(x, 0), lambda grad: (grad * (x > 0),)),
    "flatten": lambda x, first: (x.reshape(len(x), -1), lambda grad: (grad.reshape(x.shape),)),
}


def _numpy_step(plan: Plan, x: Array, y: Array) -> Step:
    weights, rows, count = list(_first_weights(plan)), np.arange(len(y)), 0
    moments = [[(np.zeros_like(each), np.zeros_like(each)) for each in layer] for layer in weights]

    def step() -> Any:
        nonlocal count
        values, count = x, count + 1
        ways_back: list[Callable[[Array], tuple[Array, ...]]] = []
        for (kind, *_), parameters in zip(plan, weights, strict=True):
            values, back = _BY_HAND[kind](values, *parameters, first=not ways_back)
            ways_back.append(back)
        shares = np.exp(values - values.max(1, keepdims=True))
        shares /= shares.sum(1, keepdims=True)
        loss = -np.log(shares[rows, y]).mean()
        shares[rows, y] -= 1
        grad = shares / len(y)
        for back, parameters, state in reversed(list(zip(ways_back, weights, moments, strict=True))):
            grad, *grads = back(grad)
            for parameter, slope, (mean, square) in zip(parameters, grads, state, strict=True):
                mean += (1 - BETA1) * (slope - mean)
                square += (1 - BETA2) * (slope * slope - square)
                parameter -= (
                    RATE / (1 - BETA1**count) * mean / (np.sqrt(square / (1 - BETA2**count)) + EPSILON)
                )
        return loss

    return step


def _library_step(xp: ModuleType, plan: Plan, x: Any, y: Any) -> Step:
    nn, is_torch = xp.nn, xp.__name__ == "torch"
    makers: dict[str, Callable[..., Any]] = {
        "linear": nn.Linear,
        "conv": lambda *sizes: (nn.Conv2d if is_torch else nn.Conv2D)(*sizes, 3, padding=1),
        "pool": lambda: (nn.MaxPool2d if is_torch else nn.MaxPool2D)(2),
        "relu": nn.ReLU,
        "flatten": nn.Flatten,
    }
    model = nn.Sequential(*(makers[kind](*sizes) for kind, *sizes in plan))
    weights = [each for layer in _first_weights(plan) for each in layer]
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        if is_torch:
            parameter.data.copy_(xp.from_numpy(weight.T if weight.ndim == 2 else weight))
        else:
            parameter.set_value(weight)
    if is_torch:
        optimizer = xp.optim.Adam(model.parameters(), RATE)
    else:
        optimizer = xp.optimizer.Adam(RATE, parameters=model.parameters())
    clear = optimizer.zero_grad if is_torch else optimizer.clear_grad

    def step() -> Any:
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        clear()
        return loss.item()

    return step


def make_step(xp: ModuleType, plan: Plan, x: Any, y: Any) -> Step:
    """A function that trains a new network on the batch for one more step, and returns the loss."""
    step = _numpy_step(plan, x, y) if xp is np else _library_step(xp, plan, x, y)
    for _ in range(FIRST_STEPS):
        step()
    return step
