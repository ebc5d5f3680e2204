"""Forward and backward through chains of small ops, where all the cost is the tracer's."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from bench.case import Case, Input, Suite, Target

LINKS = 20
# Each link is written once for every library. NumPy's gradient comes from a complex step.
CHAINS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "arithmetic": lambda xp, y, x: (y * x + 1) * 0.5 - y / 3,
    "functions": lambda xp, y, x: xp.tanh(y) * xp.sin(x) + xp.exp(-y * y),
    "views and sums": lambda xp, y, x: y.T.reshape(x.shape) * 0.5 + x[0] - y.sum(0) / len(x),
    "products": lambda xp, y, x: xp.tanh(y @ x * 0.1 + x),
}


def make_pass(xp: ModuleType, name: str, values: Any) -> Callable[[], Any]:
    """A function that runs the chain, and returns the sum of its gradient."""

    def chain(x: Any) -> Any:
        y = x
        for _ in range(LINKS):
            y = CHAINS[name](xp, y, x)
        return y.sum()

    if xp is np:
        return lambda: np.float32(chain(values.astype(complex) + 1e-20j).imag * 1e20)
    leaf = values.clone()
    if xp.__name__ == "torch":
        leaf.requires_grad_()
    else:
        leaf.stop_gradient = False
    grad = xp.autograd.grad if xp.__name__ == "torch" else xp.grad
    return lambda: grad(chain(leaf), leaf)[0].sum().item()


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes."""
    for name in CHAINS:
        yield Case(
            "forward and backward",
            {"x": Input((8, 8), "float32", below=1)},
            "run()",
            effect="value",
            name=name,
            setup=f"from {__name__} import make_pass; run = make_pass(xp, {name!r}, x)",
            tolerance=1e-3,
        )


SUITE = Suite("Gradients", build, (Target("worst case", 1.0, "torch"),), peers=("torch",))
