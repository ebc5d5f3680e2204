"""Large casts to and from the float8 dtypes; NumPy's are ml_dtypes'."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.case import FLOAT8S, Case, Input, Suite, Target, numpy_dtype
from bench.grid import SIZES, Point, rotate


def _cast(wide: str, narrows: bool, at: Point) -> Case:
    """The nominal size is that of the wide side."""
    width = numpy_dtype(wide).itemsize
    shape, (source, result) = at.sides(2, width), (wide, at.dtype) if narrows else (at.dtype, wide)
    x = Input(shape, source)
    return Case(
        f"{wide} to float8" if narrows else f"float8 to {wide}",
        {"x": replace(x, below=8) if at.dtype == "float8_e8m0fnu" else x},  # it has no negative numbers
        f"x.astype({result})",
        torch=f"x.to({result})",
        name=f"{at.dtype}{list(shape)}",
        moved=(width + 1) * math.prod(shape) // 2,
    )


FAMILIES: list[Callable[[Point], Case]] = [
    partial(_cast, wide, narrows) for wide in ("float32", "bfloat16", "float16") for narrows in (True, False)
]

SUITE = Suite(
    "float8 casts",
    rotate(FAMILIES, FLOAT8S),
    (Target("geometric mean", 10.0),),
    SIZES,
    peers=("torch",),
)
