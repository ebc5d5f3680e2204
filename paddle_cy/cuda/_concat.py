"""Concatenation in one launch, whatever the number, layouts and dtypes of the pieces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paddle_cy._array._movement import empty
from paddle_cy._exchange._convert import from_numpy
from paddle_cy.cuda import _copy, _transfer
from paddle_cy.cuda._driver import device_of
from paddle_cy.cuda._launch import THREADS, hold_borrowed, is_large, launch, rank_for
from paddle_cy.cuda._loops import address_of, is_aligned, view_of
from paddle_cy.cuda._plans import bound

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

_CHUNK = 4 * THREADS  # items that a block moves for one search of the pieces
_HELD, _HELD_RANK = 15, 8  # so many pieces, with loops of so many axes, fit in a kernel's arguments


class _Grid(NamedTuple):
    pieces: int
    chunks: int
    rank: int
    move: str


def concat(target: Tensor, pieces: Sequence[Tensor], axis: int) -> None:
    if not target.size:
        return
    if not is_aligned(target):
        joined = empty(target.shape, target.dtype, target.place)
        concat(joined, pieces, axis)
        _copy.copy(target, joined)
    elif len(pieces) <= _HELD and target.ndim < _HELD_RANK:  # an element's bytes can take an axis
        _run_held(target, axis, *pieces)
    else:
        pieces = [*map(_copy.aligned, pieces)]
        ends, rows, grid = _list_pieces(target, pieces, axis)
        table = empty(len(ends) + len(rows), "int64", target.place)
        _transfer.upload(table, from_numpy(np.array(ends + rows, np.int64)), blocking=False)
        _run_table(table, grid)
        hold_borrowed(device_of(target.place), [target, *pieces])


def _list_pieces(target: Tensor, pieces: Sequence[Tensor], axis: int) -> tuple[list[int], list[int], _Grid]:
    """The words of kernels/concat.cu's Ends, and those of its Pieces."""
    plans, address = [], address_of(target)
    for piece in pieces:
        if piece.size:
            part = view_of(target._storage, address, piece.shape, target.strides, target.dtype)
            plans.append(_copy.plan(part, piece))
            address += piece.shape[axis] * target.strides[axis]
    ends, rows, chunks, rank = [], [], 0, rank_for(plan[0] for plan in plans)
    for loop, move, to, start in plans:
        ends += [to, start]
        rows += [chunks, *move, *loop.words(rank)]
        chunks += -(-loop.size // _CHUNK)
    is_constant = is_large(target.size) and all(plan[1] == move for plan in plans)
    setting = move.setting(target.size) if is_constant else "piece.move"
    return ends, rows, _Grid(len(plans), chunks, rank, setting)


def _launch(operand: Tensor, addresses: list[int], rows: list[int], grid: _Grid) -> None:
    settings = {"RANK": grid.rank, "MOVE": grid.move, "CHUNK": _CHUNK, "HELD": _HELD if rows else 0}
    arguments = (*rows, grid.pieces, grid.chunks)
    launch("concat.concat", operand, addresses, arguments, grid.chunks, grid.chunks * _CHUNK, **settings)


@bound
def _run_held(target: Tensor, axis: int, *pieces: Tensor) -> None:
    ends, rows, grid = _list_pieces(target, [*map(_copy.aligned, pieces)], axis)
    ends, rows = (words + [0] * (len(words) // grid.pieces * (_HELD - grid.pieces)) for words in (ends, rows))
    _launch(target, ends, rows, grid)


@bound
def _run_table(table: Tensor, grid: _Grid) -> None:
    _launch(table, [address_of(table), address_of(table) + 2 * grid.pieces * table.itemsize], [], grid)
