"""Large float16 and bfloat16 elementwise ops and reductions; NumPy's bfloat16 is ml_dtypes'."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from bench.case import Case, Input, Suite, Target
from bench.grid import SIZES, Point, rotate

# One step of the format, since libraries may round a float32 result either way at a near tie.
TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6}


def _case(effect: Literal["copy", "value"], template: str, at: Point) -> Case:
    """NumPy's own 16-bit sums stall, so the answer to check against is computed in float32."""
    statement = template.format(x="x", y="y")
    wide = template.format(x="x.astype(float32)", y="y.astype(float32)")
    operand = Input(at.sides(2), at.dtype, below=1)
    return Case(
        statement,
        {name: operand for name in "xy" if f"{{{name}}}" in template},
        statement,
        effect=effect,
        reference=f"({wide}).astype({'bool' if '<' in template else at.dtype})",
        tolerance=TOLERANCE[at.dtype],
    )


ELEMENTWISE = ("{x} + {y}", "{x} * {y}", "{x} * 2", "{x} - {y}[0]", "{x} < {y}")
REDUCTIONS = ("{x}.mean()", "{x}.sum(0)", "{x}.sum(1)", "{x}.max()")
FAMILIES: list[Callable[[Point], Case]] = [
    *(partial(_case, "copy", template) for template in ELEMENTWISE),
    *(partial(_case, "value", template) for template in REDUCTIONS),
]

SUITE = Suite(
    "Large 16-bit arithmetic",
    rotate(FAMILIES, tuple(TOLERANCE)),
    (Target("geometric mean", 10.0), Target("geometric mean", 1.0, "torch")),
    SIZES[1:],
)
