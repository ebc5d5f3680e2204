"""Large float32 and float64 elementwise ops, reductions and matmul."""

from collections.abc import Callable
from functools import partial

from bench.case import Case, Input, Suite, Target
from bench.grid import SIZES, Point, rotate


def _pair(at: Point) -> dict[str, Input]:
    return dict.fromkeys("xy", Input(at.sides(2), at.dtype, below=1))


def _elementwise(statement: str, at: Point) -> Case:
    return Case(statement, _pair(at), statement, tolerance=1e-6)


def _in_place(at: Point) -> Case:
    return Case("x += y", _pair(at), "x += y", paddle="x.add_(y)", effect="write")


def _reduction(statement: str, at: Point) -> Case:
    return Case(statement, {"x": _pair(at)["x"]}, statement, effect="value", tolerance=1e-4)


def _matmul(at: Point) -> Case:
    rows, columns = at.sides(2)
    inputs = {"x": Input((rows, columns), at.dtype), "y": Input((columns, 256), at.dtype)}
    return Case("x @ y", inputs, "x @ y", tolerance=1e-4)


FAMILIES: list[Callable[[Point], Case]] = [
    *(partial(_elementwise, op) for op in ("x + y", "x * 2.5", "x - y[0]", "x < y", "xp.exp(x)")),
    _in_place,
    *(partial(_reduction, op) for op in ("x.sum()", "x.sum(0)", "x.mean(1)", "x.max()")),
    _matmul,
]

SUITE = Suite(
    "Large float32 and float64 arithmetic",
    rotate(FAMILIES, ("float32", "float64")),
    (Target("worst case", 0.95),),
    SIZES[1:],
)
