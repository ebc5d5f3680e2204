"""Indexing with arrays: gathers, scatters, masks and small fancy keys."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from bench.case import FASTEST, Case, Input, Suite, Target
from bench.grid import SIZES, Point, rotate

SELECT = ("x[i]", "xp.index_select(x, 0, i)")
PADDLE_SELECT = ("xp.gather(x, i)", "xp.index_select(x, i)")


def _row_gather(kind: str, widths: tuple[int, int], at: Point) -> Case:
    columns = at.either(*widths)
    (rows,) = at.sides(1, columns * at.itemsize)
    return Case(
        f"row gather, {kind}",
        {"x": Input((rows, columns), at.dtype), "i": Input((rows,), "int64", below=rows)},
        ("x[i]", "x.take(i, 0)"),
        ours="x[i]",
        torch=SELECT,
        paddle=PADDLE_SELECT,
    )


def _column_gather(at: Point) -> Case:
    rows, columns = at.sides(2)
    return Case(
        "column gather",
        {"x": Input((rows, columns), at.dtype), "i": Input((columns,), "int64", below=columns)},
        "x.take(i, 1)",  # NumPy's x[:, i] is not C-ordered
        ours="xp.take(x, i, axis=1)",
        torch=("x[:, i]", "xp.index_select(x, 1, i)"),
        paddle=("xp.gather(x, i, 1)", "xp.index_select(x, i, 1)"),
    )


def _point_gather(at: Point) -> Case:
    rows, columns = at.sides(2)
    points = (at.nbytes // 16,)  # the two indices together are as large as the table
    inputs = {
        "x": Input((rows, columns), at.dtype),
        "i": Input(points, "int64", below=rows),
        "j": Input(points, "int64", below=columns),
    }
    return Case("point gather", inputs, "x[i, j]")


def _masked(percent: int, at: Point) -> dict[str, Input]:
    shape = at.sides(2)
    return {"x": Input(shape, at.dtype), "mask": Input(shape, "bool", density=percent / 100)}


def _mask(percent: int, at: Point) -> Case:
    peers = ("x[mask]", "xp.masked_select(x, mask)")
    return Case(
        f"mask {percent}%",
        _masked(percent, at),
        ("x[mask]", "xp.extract(mask, x)"),
        ours="x[mask]",
        torch=peers,
        paddle=peers,
    )


def _row_scatter(at: Point) -> Case:
    columns = at.either(64, 50)
    (rows,) = at.sides(1, columns * at.itemsize)
    y = Input((rows // 2, columns), at.dtype)
    # Distinct rows, since PyTorch leaves the winner among repeats undefined.
    i = Input((rows // 2,), "int64", below=rows, distinct=True)
    return Case(
        "row scatter",
        {"x": Input((rows, columns), at.dtype), "i": i, "y": y},
        "x[i] = y",
        torch=("x[i] = y", "x.index_copy_(0, i, y)"),
        paddle=("x[i] = y", "x.scatter_(i, y)"),
        jax=("x.at[i].set(y)", "x.at[i].set(y, unique_indices=True)"),
        effect="write",
        moved=math.prod(y.shape) * at.itemsize,
    )


def _masked_assignment(at: Point) -> Case:
    peers = ("x[mask] = 1", "x.masked_fill_(mask, 1)")
    return Case(
        "masked assignment",
        _masked(50, at),
        ("x[mask] = 1", "xp.putmask(x, mask, 1)"),
        ours="x[mask] = 1",
        torch=peers,
        paddle=peers,
        jax="xp.where(mask, 1, x)",
        effect="write",
    )


FAMILIES: list[Callable[[Point], Case]] = [
    partial(_row_gather, "narrow", (4, 3)),
    partial(_row_gather, "wide", (1024, 768)),
    _column_gather,
    _point_gather,
    partial(_mask, 1),
    partial(_mask, 50),
    partial(_mask, 99),
    _row_scatter,
    _masked_assignment,
]
SMALL = {
    "x": Input((16, 16), "float32"),
    "i": Input((4,), "int64", below=16, distinct=True),
    "mask": Input((16,), "bool"),
}


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The large families at one size, or the small keys at size 0."""
    if nbytes:
        yield from rotate(FAMILIES)(nbytes, turn)
        return
    listed = "x[[1, 5, 7]]"
    yield Case("small fancy keys", SMALL, listed, jax="x[xp.array([1, 5, 7])]", name=listed)
    for statement in ("x[i]", "x[i, i]", "x[i, 2:10]", "x[mask]"):
        yield Case("small fancy keys", SMALL, statement, name=statement)
    yield Case("small fancy keys", SMALL, "x[i] = 0", jax="x.at[i].set(0)", name="x[i] = 0", effect="write")


SUITE = Suite(
    "Indexing with arrays",
    build,
    (
        Target("geometric mean", 4.0),
        Target("geometric mean", 2.0, FASTEST),
        Target("worst case", 0.95),
    ),
    (*SIZES, 0),
    peers=("jax", "torch", "paddle"),
)
