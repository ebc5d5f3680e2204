"""Convolutions and pooling, each forward and then backward to the images and the weight."""

import itertools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from bench.case import MIB, Array, Case, Input, Suite, Target

SIZE = 4 * MIB  # about that of each batch

# The function, the images' shape, and then the filters (0 for a pool), groups, window, stride and padding.
LAYERS = {
    "3x3, 64 channels": ("conv2d", (16, 64, 32, 32), 64, 1, 3, 1, 1),
    "3x3, 256 channels": ("conv2d", (16, 256, 14, 14), 256, 1, 3, 1, 1),
    "3x3, stride 2": ("conv2d", (8, 64, 56, 56), 128, 1, 3, 2, 1),
    "1x1": ("conv2d", (16, 256, 14, 14), 64, 1, 1, 1, 0),
    "7x7, stride 2": ("conv2d", (4, 3, 224, 224), 64, 1, 7, 2, 3),
    "depthwise 3x3": ("conv2d", (16, 96, 28, 28), 96, 96, 3, 1, 1),
    "depthwise 3x3, stride 2": ("conv2d", (4, 96, 56, 56), 96, 96, 3, 2, 1),
    "depthwise 7x7": ("conv2d", (16, 384, 14, 14), 384, 384, 7, 1, 3),
    "max 2x2": ("max_pool2d", (16, 64, 32, 32), 0, 1, 2, 2, 0),
    "max 3x3, stride 2": ("max_pool2d", (8, 64, 56, 56), 0, 1, 3, 2, 1),
    "mean 2x2": ("avg_pool2d", (16, 64, 32, 32), 0, 1, 2, 2, 0),
}


def _by_hand(name: str, x: Array, w: Array, grad: Array) -> Array:
    """A tap at a time, for the result and for the gradients."""
    function, _, _, groups, size, stride, border = LAYERS[name]
    padded = np.pad(x, [(0, 0)] * 2 + [(border, border)] * 2, constant_values=-np.inf if "max" in name else 0)
    back, weight_back = np.zeros_like(padded), np.empty_like(w)
    side = grad.shape[2] * stride
    corners = list(itertools.product(range(size), repeat=2))
    taps = [np.s_[..., row : row + side : stride, column : column + side : stride] for row, column in corners]
    if function == "conv2d":
        rows, result = grad.reshape(len(x), groups, len(w) // groups, -1), 0
        for (row, column), tap in zip(corners, taps, strict=True):
            seen = padded[tap].reshape(len(x), groups, w.shape[1], -1)
            filters = w[..., row, column].reshape(groups, -1, w.shape[1]).copy()
            result = result + filters @ seen
            back[tap] += (filters.mT @ rows).reshape(back[tap].shape)
            weight_back[..., row, column] = (rows @ seen.mT).sum(0).reshape(w.shape[:2])
    else:
        windows = np.stack([padded[tap] for tap in taps])
        winners = windows.argmax(0) if function == "max_pool2d" else windows.mean(0)
        for position, tap in enumerate(taps):
            back[tap] += grad * (winners == position if function == "max_pool2d" else 1 / size**2)
    return back[..., border : border + x.shape[2], border : border + x.shape[3]]


def make_step(xp: ModuleType, name: str, x: Any, w: Any, grad: Any) -> Callable[[], Any]:
    """A function that runs the layer both ways, and returns the images' gradient."""
    if xp is np:
        return lambda: _by_hand(name, x, w, grad)
    function, _, filters, groups, size, stride, border = LAYERS[name]
    layer, is_torch = getattr(xp.nn.functional, function), xp.__name__ == "torch"
    leaves = [each.clone() for each in ((x, w) if filters else (x,))]
    for leaf in leaves:
        setattr(leaf, *(("requires_grad", True) if is_torch else ("stop_gradient", False)))
    arguments = (*leaves, None, stride, border, 1, groups) if filters else (*leaves, size, stride, border)
    differentiate = xp.autograd.grad if is_torch else xp.grad
    return lambda: differentiate([layer(*arguments)], leaves, [grad])[0]


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, with fewer images at a smaller size."""
    for name, (function, (batch, channels, side, _), filters, groups, size, stride, border) in LAYERS.items():
        batch, steps = max(batch * nbytes // SIZE, 1), (side + 2 * border - size) // stride + 1
        shapes = {
            "x": (batch, channels, side, side),
            "w": (filters or 1, channels // groups, size, size),
            "grad": (batch, filters or channels, steps, steps),
        }
        inputs = {key: Input(shape, "float32") for key, shape in shapes.items()}
        setup = f"from {__name__} import make_step; step = make_step(xp, {name!r}, x, w, grad)"
        yield Case(function, inputs, "step()", effect="value", name=name, setup=setup, tolerance=1e-4)


SUITE = Suite(
    "Convolutions and pooling, with backward",
    build,
    (Target("geometric mean", 0.7, "torch"), Target("worst case", 0.5, "torch")),
    (SIZE,),
)
