"""Arithmetic on 4 by 4 tensors, where the cost is overhead."""

from collections.abc import Iterator

from bench.case import Case, Input, Suite, Target


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes."""
    for dtype in ("float32", "float64", "int64"):
        pair = dict.fromkeys("xy", Input((4, 4), dtype, below=100))
        for statement in ("x + y", "x * y", "x * 2", "x < y"):
            yield Case(statement, pair, statement)
        yield Case("x += y", pair, "x += y", paddle="x.add_(y)", effect="write")
        yield Case("x.sum()", pair, "x.sum()", effect="value", tolerance=1e-6)


SUITE = Suite("Small arithmetic", build, (Target("worst case", 1.0),))
