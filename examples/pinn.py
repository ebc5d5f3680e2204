"""Solves -u'' = f on [0, 1] with u(0) = u(1) = 0, by training a small network on the equation itself.

    python examples/pinn.py --steps 1500 --output pinn.png

The program holds the network, its second derivative in x, and the loss's gradient in each parameter.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import paddle_cy as pc
from paddle_cy import nn, prim, static

POINTS = 64
WAVE = 2 * np.pi


def exact(x: Any) -> Any:
    return np.sin(WAVE * x)


def source(x: Any) -> Any:
    return WAVE**2 * np.sin(WAVE * x)


class Problem(NamedTuple):
    program: static.Program
    solution: pc.Tensor
    loss: pc.Tensor
    gradients: list[static.Variable]


def build(network: nn.Layer) -> Problem:
    program = static.Program()
    with static.program_guard(program):
        x = static.data("x", [POINTS, 1])
        u = x * (1 - x) * network(4 * x - 2)  # zero at both ends, whatever the weights
        # Each row of u depends on its own x alone, so a tangent of ones gives every derivative at once.
        curvature = prim.forward_grad(prim.forward_grad(u, x), x)
        loss = ((curvature + source(x)) ** 2).mean()
        gradients = prim.grad(loss, network.parameters())
    prim.simplify(program.global_block(), [u, loss, *gradients])
    return Problem(program, u, loss, gradients)


def solve(steps: int, report: Callable[[str], object] = print) -> tuple[NDArray[Any], NDArray[Any]]:
    """The network's answer on an even grid, after training on fresh random points in each step."""
    pc.seed(0)
    network = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 1))
    problem, executor = build(network), static.Executor()
    report(f"The program has {len(problem.program.global_block().ops)} ops.")
    optimizer = pc.optimizer.Adam(0.02, parameters=network.parameters())
    for step in range(steps):
        optimizer.set_lr(0.02 * (1 - step / steps) + 1e-5)
        points = (pc.arange(POINTS).reshape(-1, 1) + pc.rand([POINTS, 1])) / POINTS
        loss, *gradients = executor.run(problem.program, {"x": points}, [problem.loss, *problem.gradients])
        for parameter, gradient in zip(network.parameters(), gradients, strict=True):
            parameter.grad = pc.asarray(gradient)
        optimizer.step()
        if step % 250 == 0:
            report(f"step {step:5}: mean squared residual {loss:.2e}")
    grid = np.linspace(0, 1, POINTS)[:, None]
    return grid, executor.run(problem.program, {"x": grid}, [problem.solution])[0]


def plot(grid: NDArray[Any], answer: NDArray[Any], path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(grid, exact(grid), color="0.3", label="exact: sin 2πx")
    axes.plot(grid, answer, "o", markersize=4, label="network")
    axes.set(xlabel="x", ylabel="u(x)", title="-u'' = 4π² sin 2πx, with u(0) = u(1) = 0")
    axes.legend()
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=1500, help="of training")
    parser.add_argument("--output", type=Path, default=Path("pinn.png"), help="where the plot goes")
    options = parser.parse_args()
    if not options.output.parent.is_dir():
        parser.error(f"there is no folder {options.output.parent}")
    grid, answer = solve(options.steps)
    plot(grid, answer, options.output)
    print(f"The plot is in {options.output}. Largest error: {np.abs(answer - exact(grid)).max():.1e}")


if __name__ == "__main__":
    main()
