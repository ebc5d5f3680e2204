"""Concatenation in one launch, whatever the number, layouts and dtypes of the pieces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from paddle_cy._array._movement import empty
from paddle_cy._exchange._convert import from_numpy
from paddle_cy.cuda import _copy, _transfer
from paddle_cy.cuda._driver import device_of
from paddle_cy.cuda._launch import THREADS, hold_borrowed, launch, rank_for
from paddle_cy.cuda._loops import address_of, is_aligned, view_of
from paddle_cy.cuda._plans import bound

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

_CHUNK = 4 * THREADS  # items that a block moves for one search of the table


def concat(target: Tensor, pieces: Sequence[Tensor], axis: int) -> None:
    if not target.size:
        return
    if not is_aligned(target):
        joined = empty(target.shape, target.dtype, target.place)
        concat(joined, pieces, axis)
        _copy.copy(target, joined)
        return
    pieces = [_copy.aligned(piece) for piece in pieces if piece.size]
    plans, address = [], address_of(target)
    for piece in pieces:
        part = view_of(target._storage, address, piece.shape, target.strides, target.dtype)
        plans.append(_copy.plan(part, piece))
        address += piece.shape[axis] * target.strides[axis]

    rank, chunks, rows = rank_for(plan[0] for plan in plans), 0, []
    for loop, move, to, start in plans:
        rows.append([chunks, to, start, *move, *loop.words(rank)])
        chunks += -(-loop.size // _CHUNK)
    table = empty((len(rows), len(rows[0])), "int64", target.place)
    _transfer.upload(table, from_numpy(np.array(rows, np.int64)), blocking=False)
    _run_table(table, chunks, rank)
    hold_borrowed(device_of(target.place), [target, *pieces])


@bound
def _run_table(table: Tensor, chunks: int, rank: int) -> None:
    arguments, size = (len(table), chunks), chunks * _CHUNK
    launch("concat.concat", table, [address_of(table)], arguments, chunks, size, RANK=rank, CHUNK=_CHUNK)
