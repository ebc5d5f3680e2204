"""Movement within one device: copy, cast and fill."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from paddle_cy._array._dtype import code_of
from paddle_cy.cuda._launch import WIDEST, Loop, blocks_for, is_large, launch
from paddle_cy.cuda._loops import address_of, is_aligned, view_of
from paddle_cy.cuda._plans import bound, plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DTypeLike

_TILE = 32
_SHORTEST_TILED_SIDE = 8


class Move(NamedTuple):
    """What happens to one item: `width` bytes move as they are, or with no width, it is cast."""

    width: int
    target_dtype: int = 0
    source_dtype: int = 0

    def setting(self, size: int) -> str:
        return "Move{{{}, {}, {}}}".format(*self) if is_large(size) else "arguments.move"


def alignment_of(address: int, strides: Sequence[int]) -> int:
    return math.gcd(WIDEST, address, *strides)


def broadcast_strides(tensor: Tensor, shape: Sequence[int]) -> list[int]:
    own = [stride * (length > 1) for length, stride in zip(tensor.shape, tensor.strides, strict=True)]
    return [0] * (len(shape) - tensor.ndim) + own


def spread(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The tensor broadcast to a shape that the caller has checked."""
    return view_of(tensor._storage, address_of(tensor), shape, broadcast_strides(tensor, shape), tensor.dtype)


@bound
def converted(tensor: Tensor, dtype: DTypeLike) -> Tensor:
    """A C-ordered copy on the same device."""
    result = plan_of(tensor).temporary(tensor.shape, dtype)
    copy(result, tensor)
    return result


def aligned(tensor: Tensor) -> Tensor:
    return tensor if is_aligned(tensor) else converted(tensor, tensor.dtype)


def in_words(
    shape: tuple[int, ...],
    strides: Sequence[Sequence[int]],
    itemsize: int,
    alignment: int,
    reorder: bool = True,
) -> tuple[Loop, int]:
    """A loop in the widest words that the runs and `alignment` allow, and that width.

    The first two operands hold the data. A third has to stay in place for the length of a word.
    """
    byte_steps = [1, 1, 0][: len(strides)]
    in_bytes = [(*row, step) for row, step in zip(strides, byte_steps, strict=True)]
    loop = Loop.over((*shape, itemsize), *in_bytes, reorder=reorder)
    if not loop.shape or [row[-1] for row in loop.strides] != byte_steps:
        return loop, 1
    width = math.gcd(alignment, loop.shape[-1], *(stride for row in loop.strides[:2] for stride in row[:-1]))
    words = loop.in_packs(width)
    return (words if words.shape[-1] > 1 else words.without(len(words.shape) - 1)), width


def plan(target: Tensor, source: Tensor) -> tuple[Loop, Move, int, int]:
    """The loop and the move of a copy, and its two addresses. A cast needs aligned tensors."""
    addresses, strides = [address_of(target), address_of(source)], [[*target.strides], [*source.strides]]
    for axis, length in enumerate(target.shape):
        if strides[0][axis] < 0:  # turning both round lets a reversed pair merge
            for side, row in enumerate(strides):
                addresses[side] += (length - 1) * row[axis]
                row[axis] = -row[axis]
    if target.dtype == source.dtype:
        loop, width = in_words(target.shape, strides, target.itemsize, math.gcd(WIDEST, *addresses))
        return loop, Move(width), addresses[0], addresses[1]
    move = Move(0, code_of(target.dtype), code_of(source.dtype))
    return Loop.over(target.shape, *strides), move, addresses[0], addresses[1]


def _source_run_axis(loop: Loop) -> int | None:
    """The axis along which the source is densest, if that is not the target's and tiles would be filled."""
    steps = {axis: abs(stride) for axis, stride in enumerate(loop.strides[1]) if stride}
    last = len(loop.shape) - 1
    axis = min(steps, key=steps.__getitem__) if last in steps else last
    return axis if axis != last and min(loop.shape[axis], loop.shape[last]) >= _SHORTEST_TILED_SIDE else None


def _lanes(loop: Loop, address: int, itemsize: int, most: int) -> int:
    """How many items one thread can put together and store in one access."""
    if not loop.shape or loop.strides[0][-1] != itemsize:
        return 1
    return math.gcd(most, loop.shape[-1], alignment_of(address, loop.strides[0][:-1]) // itemsize)


@bound
def copy(target: Tensor, source: Tensor) -> None:
    """target[...] = source, casting, for tensors of one shape that do not overlap."""
    if not target.size:
        return
    if target.dtype != source.dtype:
        source = aligned(source) if is_aligned(target) else converted(source, target.dtype)
    loop, move, to, start = plan(target, source)
    size = max(loop.size, target.size)
    target_width, source_width = move.width or target.itemsize, move.width or source.itemsize
    if move.width and loop.strides == [(move.width,), (move.width,)]:
        plan_of(target).copy(to, start, target.nbytes)
        return

    settings: dict[str, object] = {"MOVE": move.setting(size), "LANES": 1, "PACKED_SOURCE": "false"}
    settings["TARGET_WIDTH"] = target_width if is_large(size) else WIDEST
    settings["SOURCE_WIDTH"] = source_width if is_large(size) else WIDEST
    if (axis := _source_run_axis(loop)) is not None:
        last = len(loop.shape) - 1
        sides = [row[side] for side in (axis, last) for row in (loop.shape, *loop.strides)]
        batch = loop.without(axis, last)
        tiles = batch.size * -(-loop.shape[axis] // _TILE) * -(-loop.shape[last] // _TILE)
        arguments: list[int | Loop] = [batch, *move, source_width, *sides]
        launch("copy.transpose", target, (to, start), arguments, tiles, size, **settings)
        return

    step = loop.strides[1][-1] if loop.shape else 0
    lanes = _lanes(loop, to, target_width, WIDEST // max(target_width, source_width)) if is_large(size) else 1
    if lanes > 1:
        packed = step == source_width and alignment_of(start, loop.strides[1][:-1]) >= lanes * source_width
        settings.update(LANES=lanes, PACKED_SOURCE=str(packed).lower())
        loop = loop.in_packs(lanes)
    launch("copy.copy", target, (to, start), (loop, *move, step), blocks_for(loop.size), size, **settings)


def fill(target: Tensor, element: bytes) -> None:
    """Sets every element to the same bytes, which travel as arguments of the kernel."""
    pattern = element * (WIDEST // len(element))
    if any(element) or not target.is_contiguous():
        _fill(target, pattern[:8], pattern[8:])
    elif target.size:
        _zero(target)


@bound
def _zero(target: Tensor) -> None:
    plan_of(target).zero(address_of(target), target.nbytes)


@bound
def _fill(target: Tensor, *pattern: int) -> None:
    if not target.size:
        return
    if not is_aligned(target):
        one = plan_of(target).temporary((), target.dtype)
        _fill(one, *pattern)
        copy(target, spread(one, target.shape))
        return
    loop, move, address, _ = plan(target, target)
    launch("fill.fill", target, (address, *pattern), (loop, move.width), blocks_for(loop.size), loop.size)
