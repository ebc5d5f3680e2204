"""Activations, softmax and layer norm on 5 MB. NumPy's statements write each one out."""

from collections.abc import Iterator

import numpy as np

from bench.case import MIB, Array, Case, Input, Suite, Target

WIDTH = 1024
SETUP = "from bench.suites.layers import *; F = xp.nn.functional if hasattr(xp, 'nn') else None"


# NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun.
def erf(x: Array) -> Array:
    t = 1 / (1 + 0.3275911 * abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    result: Array = np.copysign(1 - series * np.exp(-x * x), x)
    return result


def shifted(x: Array, axis: int) -> Array:
    result: Array = x - x.max(axis, keepdims=True)
    return result


# The call, and NumPy's.
CALLS = {
    "relu(x)": "xp.maximum(x, 0)",
    "leaky_relu(x)": "xp.maximum(x, 0.01 * x)",
    "hardswish(x)": "x * xp.clip(x + 3, 0, 6) / 6",
    "sigmoid(x)": "1 / (1 + xp.exp(-x))",
    "silu(x)": "x / (1 + xp.exp(-x))",
    "tanh(x)": "xp.tanh(x)",
    "softplus(x)": "xp.log1p(xp.exp(x))",
    "gelu(x)": "0.5 * x * (1 + erf(x * 0.70710678))",
    "gelu(x, approximate='tanh')": "0.5 * x * (1 + xp.tanh(0.7978846 * (x + 0.044715 * x * x * x)))",
    "softmax(x, -1)": "(e := xp.exp(shifted(x, -1))) / e.sum(-1, keepdims=True)",
    "log_softmax(x, -1)": "(s := shifted(x, -1)) - xp.log(xp.exp(s).sum(-1, keepdims=True))",
    f"layer_norm(x, [{WIDTH}], w, b)": (
        "(x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + 1e-5) * w + b"
    ),
}


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases of one size."""
    row = Input((WIDTH,), "float32")
    inputs = {"x": Input((nbytes // 4 // WIDTH, WIDTH), "float32"), "w": row, "b": row}
    for call, by_hand in CALLS.items():
        own = f"F.{call}"
        yield Case(call, inputs, by_hand, ours=own, torch=own, paddle=own, setup=SETUP, tolerance=1e-5)


SUITE = Suite(
    "Activations, softmax and layer norm",
    build,
    (Target("geometric mean", 1.0, "torch"), Target("worst case", 0.7, "torch")),
    (5 * MIB,),
)
