"""Roll, tile, repeat and pad. Each is made of other ops, so it needs no kernel and no derivative."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from itertools import product
from typing import Any, SupportsIndex, cast

import numpy as np

from paddle_cy._array import _layout, _movement
from paddle_cy._exchange import _convert
from paddle_cy._exchange._convert import adopt, as_tensor
from paddle_cy._exchange._export import host_view
from paddle_cy._place import CPU
from paddle_cy._registry import any_traced, register
from paddle_cy._spellings import spelled
from paddle_cy._tensor import Tensor, method
from paddle_cy._typing import ArrayLike, Axes, ShapeLike
from paddle_cy.ops.creation import empty
from paddle_cy.ops.movement import concat

__all__ = ["pad", "repeat", "roll", "tile"]

_WHOLE = slice(None)
REPEATING_MODES = ("edge", "reflect", "symmetric", "wrap")  # of `pad`: its border repeats elements


def _integers(values: Any) -> list[int]:
    """One integer or a sequence of them."""
    if isinstance(values, (tuple, list, range)) or getattr(values, "ndim", 0) > 0:
        return [operator.index(value) for value in values]
    return [operator.index(values)]


@register
@spelled
def roll(x: ArrayLike, /, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """A copy with the elements shifted along some axes, or in C order. Those that fall off come round.

    >>> pc.roll(pc.arange(5), 2)
    Tensor([3, 4, 0, 1, 2], dtype=int64)
    """
    source: Tensor = as_tensor(x)
    if axis is None:
        return roll(source.reshape(-1), shift, 0).reshape(source.shape)
    shifts, axes, shape = _integers(shift), _integers(axis), source.shape
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"shift {shift} and axis {axis} have different lengths")
    if len(shifts) != len(axes):
        shifts, axes = shifts * len(axes), axes * len(shifts)
    if source.flags.fnc:
        return roll(source.T, shifts, [-1 - _layout.normalize_axis(each, source.ndim) for each in axes]).T
    cuts = [0] * source.ndim  # where each axis of the result starts in the source
    for amount, given in zip(shifts, axes, strict=False):
        along = _layout.normalize_axis(given, source.ndim)
        cuts[along] = (cuts[along] - amount) % (shape[along] or 1)

    rolled = [along for along, cut in enumerate(cuts) if cut]
    if len(rolled) > 1 and not any_traced((source,)):
        # One pass for all the axes. The tracer is spared the writes.
        result = _movement.empty(shape, source.dtype, source.place)
        halves = [
            [(slice(-cut), slice(cut, None)), (slice(-cut, None), slice(cut))] if cut else [(_WHOLE, _WHOLE)]
            for cut in cuts
        ]
        for block in product(*halves):
            destination, origin = zip(*block, strict=True)
            result[destination] = source[origin]
        return result
    for along in rolled:
        before = (_WHOLE,) * along
        source = concat(
            [source[(*before, slice(cuts[along], None))], source[(*before, slice(cuts[along]))]], along
        )
    return source if rolled else source.copy()


@register
@spelled
def tile(x: ArrayLike, /, reps: ShapeLike) -> Tensor:
    """The whole tensor repeated so many times along each axis.

    >>> pc.tile(pc.arange(2), (2, 2))
    Tensor([[0, 1, 0, 1],
            [0, 1, 0, 1]], dtype=int64)
    """
    source: Tensor = as_tensor(x)
    counts = _integers(reps)
    sides = (1,) * (len(counts) - source.ndim) + source.shape
    counts = [1] * (len(sides) - len(counts)) + counts
    key: list[slice | None] = []
    spread = []
    for count, side in zip(counts, sides, strict=True):
        key += [_WHOLE] if count == 1 else [None, _WHOLE]
        spread += [side] if count == 1 else [count, side]
    copies = source.reshape(sides)[(*key, ...)].broadcast_to(spread).copy()
    return copies.reshape(tuple(map(operator.mul, counts, sides)))


@register
@method
def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """Each element repeated along an axis, or flattened for `axis=None`: all alike, or each by its count.

    >>> pc.repeat(pc.arange(3), [2, 0, 1])
    Tensor([0, 0, 2], dtype=int64)
    """
    source: Tensor = as_tensor(x)
    if axis is None or source.ndim == 0:
        source = source.reshape(-1)
    along = _layout.normalize_axis(0 if axis is None else axis, source.ndim)
    before, side, after = source.shape[:along], source.shape[along], source.shape[along + 1 :]
    if type(repeats) is not int:
        counts = as_tensor(repeats).numpy()
        if counts.dtype.kind not in "biu" and counts.size:
            raise TypeError(f"repeats must be integers, got {counts.dtype}")
        if counts.shape not in ((), (1,), (side,)):
            raise ValueError(f"repeats of shape {counts.shape} do not match an axis of size {side}")
        if counts.size != 1:
            # A copy, since NumPy sizes its result by one reading of the counts and fills it by another.
            return _repeat_each(source, counts.astype(np.int64), along)
        repeats = int(counts.item())
    if repeats < 0:
        raise ValueError(f"repeats cannot be negative, got {repeats}")
    copies = source.expand_dims(along + 1).broadcast_to((*before, side, repeats, *after)).copy()
    return copies.reshape((*before, side * repeats, *after))


def _repeat_each(x: Tensor, counts: np.ndarray[Any, Any], axis: int) -> Tensor:
    # NumPy's repeat does not notice when the size of its result overflows, and writes out of bounds.
    scale = max(x.nbytes, counts.nbytes)
    if counts.size and int(counts.max()) * scale >> 63 and sum(counts.tolist()) * scale // counts.size >> 63:
        raise ValueError(f"repeating a tensor of shape {x.shape} up to {counts.max()} times is too big")
    # Making the indices is itself a repeat, which pays only when each then serves many elements.
    if x.size < 8 * counts.size and x.place is CPU and not any_traced((x,)):
        return adopt(host_view(x).repeat(counts, axis))
    return x[(*(_WHOLE,) * axis, adopt(np.arange(counts.size).repeat(counts)))]


def _widths(pad_width: Any, ndim: int) -> list[list[int]]:
    if isinstance(pad_width, Mapping):
        widths = [[0, 0]] * ndim
        for axis, width in pad_width.items():
            widths[_layout.normalize_axis(axis, ndim)] = _widths(width, 1)[0]
        return widths
    given = as_tensor(pad_width).numpy()  # NumPy crashes on a list that its own items shorten
    if given.dtype.kind not in "iu":
        raise TypeError(f"pad_width must hold integers, got {pad_width!r}")
    widths = np.broadcast_to(given, (ndim, 2)).tolist() if ndim else []
    if any(before < 0 or after < 0 for before, after in widths):
        raise ValueError(f"pad_width cannot be negative, got {pad_width!r}")
    return widths


def _pad_otherwise(x: Tensor, widths: list[list[int]], mode: Any, options: dict[str, Any]) -> Tensor:
    """A gather has a gradient and runs on every place. The other cases are NumPy's, through its protocol."""
    if options or mode not in REPEATING_MODES or (x._storage.on_host and not any_traced((x,))):
        return cast("Tensor", np.pad(x, widths or 0, mode, **options))
    order = "F" if x.flags.fnc else "C"
    for axis, pair in enumerate(widths):
        if any(pair):
            x = x[(*(_WHOLE,) * axis, adopt(np.pad(np.arange(x.shape[axis]), pair, mode)))]
    return x if order == "C" and any(map(any, widths)) else x.copy(order)


@register
def pad(
    x: ArrayLike, /, pad_width: Any, mode: str = "constant", *, constant_values: ArrayLike = 0, **options: Any
) -> Tensor:
    """A copy with a border: of constants, or by another of NumPy's modes. Later axes own the corners.

    `pad_width` and `constant_values` are each one value, a pair (before, after), or a pair for each axis.
    `pad_width` can also map axes to widths.

    >>> pc.pad(pc.arange(1, 3), (1, 2), constant_values=9)
    Tensor([9, 1, 2, 9, 9], dtype=int64)
    """
    source: Tensor = as_tensor(x)
    widths = _widths(pad_width, source.ndim)
    if mode != "constant" or options:
        if type(constant_values) is not int or constant_values:
            options["constant_values"] = constant_values  # for NumPy to refuse
        return _pad_otherwise(source, widths, mode, options)
    order = "F" if source.flags.fnc else "C"
    if not any(map(any, widths)):
        return source.copy(order)._as_scalar(False)
    if isinstance(constant_values, Tensor):
        values = constant_values.astype(source.dtype, copy=False)
    else:
        values = _convert.convert(constant_values, source.dtype, source.place, None)
    values = values.broadcast_to((source.ndim, 2))

    if any_traced((source, values)):
        for axis, pair in enumerate(widths):
            if any(pair):
                shapes = [(*source.shape[:axis], width, *source.shape[axis + 1 :]) for width in pair]
                first, last = (values[axis, end, ...].broadcast_to(shapes[end]) for end in (0, 1))
                source = concat([first, source, last], axis)
        return source if order == "C" else source.copy(order)

    # One pass for all the axes.
    inside = [slice(before, before + side) for (before, _), side in zip(widths, source.shape, strict=True)]
    shape = [part.stop + after for part, (_, after) in zip(inside, widths, strict=True)]
    result = empty(shape, source.dtype, order, place=source.place)
    result[tuple(inside)] = source
    for axis, part in enumerate(inside):
        for end, border in enumerate((slice(part.start), slice(part.stop, None))):
            result[(*(_WHOLE,) * axis, border, *inside[axis + 1 :], ...)] = values[axis, end, ...]
    return result
