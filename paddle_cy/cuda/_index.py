"""Gather, scatter and masks. The host reads back one number: whether an index failed, or a mask's count."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from paddle_cy._array._dtype import code_of
from paddle_cy._array._movement import empty
from paddle_cy.cuda import _copy
from paddle_cy.cuda._launch import THREADS, WIDEST, Loop, blocks_for, launch
from paddle_cy.cuda._loops import address_of, view_of
from paddle_cy.cuda._plans import bound, plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

_RUN = 16  # as in kernels/mask.cu


def offsets_of(table: Tensor, indices: Sequence[Tensor], axis: int) -> Tensor | None:
    """Each point's byte offset in the table, or None if an index is out of range."""
    failed = empty((), "int64", table.place, True)
    offsets = _locate(table, axis, failed, *indices)
    return None if failed.item() else offsets


@bound
def _locate(table: Tensor, axis: int, failed: Tensor, *indices: Tensor) -> Tensor:
    offsets = plan_of(table).temporary(indices[0].shape, "int64")
    for along, index in enumerate(map(_copy.aligned, indices), axis):
        loop = Loop.over(offsets.shape, offsets.strides, index.strides)
        addresses = [address_of(each) for each in (offsets, index, failed)]
        side = (code_of(index.dtype), table.shape[along], table.strides[along], along == axis)
        launch("index.locate", table, addresses, (loop, *side), blocks_for(loop.size), loop.size)
    return offsets


@bound
def drop_superseded(offsets: Tensor) -> None:
    """Leaves only the last of the points that share an offset, so that a scatter has no races."""
    if (size := offsets.size) > 1:
        slots = 2 << (size - 1).bit_length()
        table = address_of(plan_of(offsets).temporary((2, slots), "int64"))
        plan_of(offsets).zero(table, 16 * slots)
        addresses = (address_of(offsets), table, table + 8 * slots)
        for kernel in ("index.claim", "index.supersede"):
            launch(kernel, offsets, addresses, (slots - 1, size), blocks_for(size), size)


@bound
def transfer(kernel: str, selected: Tensor, table: Tensor, offsets: Tensor, axis: int, count: int) -> None:
    """Runs gather, scatter or scatter_add between `selected` and the table's `count` axes from `axis` on."""
    before, after = table.strides[:axis], table.strides[axis + count :]
    strides = [
        selected.strides,
        (*before, *[0] * offsets.ndim, *after),
        (*[0] * len(before), *offsets.strides, *[0] * len(after)),
    ]
    addresses = [address_of(each) for each in (selected, table, offsets)]
    # Following a broadcast value's memory would put its repeats innermost, inside even an element's bytes.
    reorder = all(
        stride or length == 1 for length, stride in zip(selected.shape, selected.strides, strict=True)
    )
    if kernel == "scatter_add":
        loop, kind = Loop.over(selected.shape, *strides, reorder=reorder), code_of(table.dtype)
    else:
        alignment = math.gcd(WIDEST, *addresses[:2], *table.strides[axis : axis + count])
        loop, kind = _copy.in_words(selected.shape, strides, table.itemsize, alignment, reorder)
    launch(f"index.{kernel}", table, addresses, (loop, kind), blocks_for(loop.size), loop.size)


@bound
def _launch_on_mask(
    kernel: str, mask: Tensor, starts: Tensor, weights: Sequence[int], listed: Tensor | None = None
) -> None:
    loop, chunks = Loop.over(mask.shape, mask.strides, weights, reorder=False), starts.size - 1
    addresses = [0 if each is None else address_of(each) for each in (mask, starts, listed)]
    is_packed = mask.is_contiguous() and addresses[0] % _RUN == 0
    arguments = (loop, chunks, 0 if listed is None else listed.size, is_packed)
    launch(f"mask.{kernel}", mask, addresses, arguments, 1 if kernel == "sum_chunks" else chunks, mask.size)


def scan(mask: Tensor) -> tuple[int, Tensor]:
    """How many elements of a mask are true, and how many of those come before each of its chunks."""
    starts = empty(-(-mask.size // (THREADS * _RUN)) + 1, "int64", mask.place)
    if not mask.size:
        return 0, starts
    for kernel in ("count_chunks", "sum_chunks"):
        _launch_on_mask(kernel, mask, starts, (0,) * mask.ndim)
    return int(starts.get_element(starts.size - 1)), starts


def mask_offsets(table: Tensor, mask: Tensor, count: int, starts: Tensor, axis: int) -> Tensor:
    """The byte offset in the table of each true element."""
    # Zeroed, so that a mask that another thread has changed since its scan still leads into the table.
    offsets = empty(count, "int64", table.place, True)
    _launch_on_mask("list_chunks", mask, starts, table.strides[axis : axis + mask.ndim], offsets)
    return offsets


def nonzero(target: Tensor, mask: Tensor, starts: Tensor) -> None:
    for axis in range(mask.ndim):
        address = address_of(target) + axis * target.strides[0]
        weights = tuple(int(each == axis) for each in range(mask.ndim))
        row = view_of(target._storage, address, target.shape[1:], target.strides[1:], target.dtype)
        _launch_on_mask("list_chunks", mask, starts, weights, row)
