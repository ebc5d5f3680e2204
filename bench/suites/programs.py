"""Replaying a captured MLP, and how the time of each rewrite grows with a program's length."""

import contextvars
import gc
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.case import LAYER, Case, Input, Suite, Target
from bench.results import Cost

SHORT, LONG = 10_000, 100_000
ONE_ROW = 1, 16, 32, 32, 4  # the rows, and then the widths


def in_numpy(x: Any, pairs: list[tuple[Any, Any]]) -> Any:
    for weight, bias in pairs[:-1]:
        x = np.maximum(x @ weight + bias, 0)
    return x @ pairs[-1][0] + pairs[-1][1]


def prepare(xp: ModuleType, x: Any, *weights: Any) -> tuple[Callable[..., Any], ...]:
    """The library's MLP with these weights and no gradients; for us, its replay and then the layer itself."""
    pairs = list(zip(weights[::2], weights[1::2], strict=True))
    if xp is np:
        return (partial(in_numpy, pairs=pairs),) * 2
    layers = []
    for weight, bias in pairs:
        linear = xp.nn.Linear(*weight.shape)
        if xp.__name__ == "torch":
            linear.requires_grad_(False).load_state_dict({"weight": weight.T, "bias": bias})
        else:
            linear.set_state_dict({"weight": weight, "bias": bias})
            linear.weight.stop_gradient = linear.bias.stop_gradient = xp is not pc
        layers += [linear, xp.nn.ReLU()]
    layer = xp.nn.Sequential(*layers[:-1])
    if xp is not pc:
        return layer, layer
    with pc.no_grad():  # entered once, so that neither side pays for it
        run: Any = contextvars.copy_context().run
    return partial(run, pc.jit.TracedLayer.trace(layer, [x])[1]), partial(run, layer)


def mlp_case(rows: int, *widths: int) -> Case:
    inputs = {"x": Input((rows, widths[0]), "float32")}
    for depth, width in enumerate(widths[1:]):
        inputs[f"w{depth}"] = Input((widths[depth], width), "float32")
        inputs[f"b{depth}"] = Input((width,), "float32")
    return Case(
        "MLP forward",
        inputs,
        "layer(x)",
        ours="replay([x])[0]",
        layer="layer(x)",
        name=f"{rows} rows, {'-'.join(map(str, widths))}",
        setup=f"from {__name__} import prepare; replay, layer = prepare(xp, {', '.join(inputs)})",
        tolerance=1e-5,
    )


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes."""
    for sizes in ONE_ROW, (8, 64, 64, 64, 10), (32, 128, 64, 64, 10):
        yield mlp_case(*sizes)


def chain(length: int, activation: Callable[..., Any]) -> tuple[pc.static.Block, Any, Any]:
    """A block of so many ops, with its input and its output."""
    with pc.static.program_guard(pc.static.Program()):
        x = pc.static.data("x", [4])
    y: Any = x
    for _ in range(length // 4):
        y = pc.sin(activation(y) * x) + x
    return x.block, x, y


def rewrite_seconds(length: int) -> dict[str, float]:
    """One pass of each rewrite over so many ops; for `transpose`, over their tangents."""
    seconds = {}

    def timed(function: Callable[..., Any], *arguments: Any) -> Any:
        gc.collect()  # what building the block has left is not the rewrite's cost
        start = time.perf_counter()
        result = function(*arguments)
        seconds[function.__name__] = time.perf_counter() - start
        return result

    timed(pc.prim.to_prim, chain(length, pc.nn.functional.relu)[0])
    block, x, y = chain(length, pc.tanh)
    timed(pc.prim.orig2prim, block)
    timed(pc.prim.simplify, block, [y])
    timed(pc.prim.prim2orig, block.program.clone().global_block())
    transform = pc.prim.Transform(block)
    xs_dot, ys_dot = timed(transform.linearize, [x], [y])
    timed(transform.transpose, ys_dot, xs_dot)
    return seconds


def growth() -> Iterator[Cost]:
    """The long program's time over the median of three short ones'."""
    short, long = [rewrite_seconds(SHORT) for _ in range(3)], rewrite_seconds(LONG)
    for name, seconds in long.items():
        ratio = seconds / statistics.median(each[name] for each in short)
        yield Cost(f"{name}: {LONG:,} ops over {SHORT:,}", ratio, 12, "x", f"{seconds:.1f} s")


SUITE = Suite("Programs", build, (Target("worst case", 1.0, LAYER),))
