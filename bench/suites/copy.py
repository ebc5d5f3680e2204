"""Large copies: slices, permutations, image layouts, joins and 16-bit casts."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.case import BARE, FASTEST, KIB, PLAIN_COPY, Case, Input, Shape, Suite, Target, numpy_dtype
from bench.grid import SIZES, Point, rotate


def _sliced(family: str, x: Input, key: str, flip: str = "") -> Case:
    """A copy of `x[key]`. With a negative step, `flip` is the peers' call that does the same."""
    part, packed = f"x[{key}]", f"x[{key}].contiguous()"
    torch, paddle = flip or packed, (flip, packed) if flip else packed
    return Case(family, {"x": x}, f"{part}.copy()", torch=torch, paddle=paddle, part=part)


def _permuted(family: str, x: Input, axes: Shape) -> Case:
    return Case(
        family,
        {"x": x},
        f"x.transpose{axes}.copy()",
        torch=f"x.permute{axes}.contiguous()",
        paddle=f"x.transpose({axes}).contiguous()",
    )


def _image(at: Point) -> Shape:
    return at.sides(2, 3 * at.itemsize)


def _row_range(at: Point) -> Case:
    rows, columns = at.sides(2)
    part = f"x[3:{3 + rows}]"
    x = Input((rows + 8, columns), at.dtype)
    clone = f"{part}.clone()"
    return Case("row range", {"x": x}, f"{part}.copy()", torch=clone, paddle=clone)


def _column_block(at: Point) -> Case:
    rows, columns = at.sides(2)
    start = at.either(columns // 2, 3)
    x = Input((rows, 2 * columns), at.dtype)
    return _sliced("column block", x, f":, {start}:{start + columns}")


def _one_column(at: Point) -> Case:
    # The size is the table's here: a 64 MiB column would need a table of a gigabyte.
    columns = at.either(16, 11)
    return _sliced("one column", Input((*at.sides(1, columns * at.itemsize), columns), at.dtype), ":, 5")


def _step(step: int, at: Point) -> Case:
    rows, columns = at.sides(2)
    return _sliced(f"step {step}", Input((rows, step * columns), at.dtype), f":, ::{step}")


def _reversal(at: Point) -> Case:
    return _sliced("reversal", Input(at.sides(2), at.dtype), ":, ::-1", "x.flip(1)")


def _transpose(at: Point) -> Case:
    return _permuted("transpose", Input(at.sides(2), at.dtype), (1, 0))


def _permutation(orders: list[Shape], at: Point) -> Case:
    axes = orders[(at.turn + at.powers_of_two) % len(orders)]
    x = Input(at.sides(len(axes)), at.dtype)
    case = _permuted(f"{len(axes)}-D permutation", x, axes)
    return replace(case, name=f"{x} to {''.join(map(str, axes))}")


def _crop_with_flip(at: Point) -> Case:
    height, width = _image(at)
    rows = f"5:{5 + height}"
    return _sliced(
        "crop with flip",
        Input((height + 16, width + 16, 3), at.dtype),
        f"{rows}, {6 + width}:6:-1",
        f"x[{rows}, 7:{7 + width}].flip(1)",
    )


def _channel_pick(at: Point) -> Case:
    return _sliced("channel pick", Input((*at.sides(2), 3), at.dtype), "..., 1")


def _channel_reversal(at: Point) -> Case:
    case = _sliced("channel reversal", Input((*_image(at), 3), at.dtype), "..., ::-1", "x.flip(2)")
    return replace(case, torch=("x.flip(2)", "xp.stack(x.unbind(2)[::-1], 2)"))


def _downsample(at: Point) -> Case:
    height, width = _image(at)
    return _sliced("downsample", Input((2 * height, 2 * width, 3), at.dtype), "::2, ::2")


def _hwc_to_chw(at: Point) -> Case:
    return _permuted("HWC to CHW", Input((*_image(at), 3), at.dtype), (2, 0, 1))


def _chw_to_hwc(at: Point) -> Case:
    return _permuted("CHW to HWC", Input((3, *_image(at)), at.dtype), (1, 2, 0))


def _assignment(at: Point) -> Case:
    rows, columns = at.sides(2)
    step = 1 + (at.turn + at.powers_of_two) % 2
    x, y = Input((rows + 8, step * columns + 8), at.dtype), Input((rows, columns), at.dtype)
    part = f"x[3:{3 + rows}, 5:{5 + step * columns}:{step}]"
    return Case(
        "slice assignment",
        {"x": x, "y": y},
        f"{part} = y",
        jax=f"x.at{part[1:]}.set(y)",
        part=part,
        effect="write",
        name=f"{y} to step {step}",
        moved=rows * columns * at.itemsize,
    )


def _concat(which: str, axis: int, at: Point) -> Case:
    count = at.either(4, 3)
    pieces = Input(at.sides(3, count * at.itemsize), at.dtype, count=count)
    return Case(
        f"concat {which} axis", {"x": pieces}, f"xp.concat(x, {axis})", jax=f"xp.concat(x, axis={axis})"
    )


def _concat_many(at: Point) -> Case:
    columns = at.either(32, 25)
    rows = max(min(at.nbytes // 256, 4 * KIB) // (columns * at.itemsize), 1)
    pieces = Input((rows, columns), at.dtype, count=at.nbytes // (rows * columns * at.itemsize))
    return Case("concat many pieces", {"x": pieces}, "xp.concat(x)")


def _stack(at: Point) -> Case:
    count = 2 + (at.turn + at.powers_of_two) % 3
    planes = Input(at.sides(2, count * at.itemsize), at.dtype, count=count)
    return Case("stack last axis", {"x": planes}, "xp.stack(x, -1)")


def _cast(source: str, result: str, at: Point) -> Case:
    shape = at.sides(2, numpy_dtype(result).itemsize)
    return Case(
        f"{source} to {result}",
        {"x": Input(shape, source)},
        f"x.astype({result})",
        torch=f"x.to({result})",
        moved=3 * math.prod(shape),
    )


def _image_to_half(at: Point) -> Case:
    height, width = at.sides(2, 3 * 2)
    return Case(
        "HWC uint8 to CHW float16",
        {"x": Input((height, width, 3), "uint8")},
        "x.transpose(2, 0, 1).astype(float16, order='C')",
        ours="x.transpose(2, 0, 1).astype(float16)",
        jax="x.transpose(2, 0, 1).astype(float16)",
        torch=(
            "x.permute(2, 0, 1).to(float16, memory_format=xp.contiguous_format)",
            "x.permute(2, 0, 1).contiguous().to(float16)",
        ),
        paddle="x.transpose((2, 0, 1)).contiguous().astype(float16)",
        moved=9 * height * width // 2,
    )


FAMILIES: list[Callable[[Point], Case]] = [
    _row_range,
    _column_block,
    _one_column,
    partial(_step, 2),
    partial(_step, 3),
    _reversal,
    _transpose,
    partial(_permutation, [(2, 0, 1), (1, 0, 2), (2, 1, 0), (0, 2, 1)]),
    partial(_permutation, [(0, 2, 3, 1), (0, 2, 1, 3), (0, 3, 1, 2), (3, 2, 1, 0)]),
    _crop_with_flip,
    _channel_pick,
    _channel_reversal,
    _downsample,
    _hwc_to_chw,
    _chw_to_hwc,
    _assignment,
    partial(_concat, "first", 0),
    partial(_concat, "middle", 1),
    partial(_concat, "last", 2),
    _concat_many,
    _stack,
    partial(_cast, "float32", "float16"),
    partial(_cast, "float16", "float32"),
    partial(_cast, "float32", "bfloat16"),
    partial(_cast, "bfloat16", "float32"),
    _image_to_half,
]

SUITE = Suite(
    "Copies",
    rotate(FAMILIES),
    (
        Target("geometric mean", 8.0),
        Target("geometric mean", 3.0, FASTEST),
        Target("worst case", 0.95),
        Target("geometric mean", 2.0, "jax"),
        Target("worst case", 0.9, "jax"),
        Target("geometric mean", 3.0, subject=BARE),
        Target("worst case", 1 / 1.5, PLAIN_COPY, size=SIZES[-1]),
    ),
    SIZES,
    peers=("jax", "torch", "paddle"),
    lone_calls=True,
)
