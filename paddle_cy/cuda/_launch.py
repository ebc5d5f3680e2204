"""Adds launches to a plan. A kernel takes one struct of 64-bit words, with no padding to get wrong."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from paddle_cy.cuda import _compiler
from paddle_cy.cuda._driver import Device, call
from paddle_cy.cuda._loops import simplify
from paddle_cy.cuda._plans import plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor

THREADS = 256  # in every block
WIDEST = 16  # bytes in one access
# The usual bound, that of a fused pass, the most that fit in a reduction's arguments, and that of a tensor.
_RANKS = (8, 12, 56, 64)
# Below this many elements a launch costs more than its work, so one kernel that reads its dtypes from its
# arguments serves them all, and saves a compilation for each.
SPECIALIZE_FROM = 1 << 16
# Dividing in 64 bits is several times slower, so loops count in 32 where they can.
COUNT_WIDE_FROM = 1 << 31


class Loop(NamedTuple):
    """A visit of several operands of one shape: kernels/loop.cuh's struct of the same name."""

    shape: tuple[int, ...]
    strides: list[tuple[int, ...]]

    @classmethod
    def over(cls, shape: tuple[int, ...], *strides: Sequence[int], reorder: bool = True) -> Loop:
        return cls(*simplify(shape, strides, reorder))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def without(self, *axes: int) -> Loop:
        kept = [axis for axis in range(len(self.shape)) if axis not in axes]
        shape, *strides = (tuple(row[axis] for axis in kept) for row in (self.shape, *self.strides))
        return Loop(shape, strides)

    def with_row(self, operand: int, stride: int) -> Loop:
        strides = [*self.strides]
        strides[operand] = (stride,) * len(self.shape)
        return Loop(self.shape, strides)

    def in_packs(self, lanes: int) -> Loop:
        """The loop whose step is `lanes` elements of the last axis."""
        strides = [(*row[:-1], row[-1] * lanes) for row in self.strides]
        return Loop((*self.shape[:-1], self.shape[-1] // lanes), strides)

    def words(self, rank: int) -> list[int]:
        words, padding = [self.size, len(self.shape)], [0] * (rank - len(self.shape))
        for row in (self.shape, *self.strides):
            words += row[::-1]
            words += padding
        return words


def rank_for(loops: Iterable[Loop]) -> int:
    needed = max((len(loop.shape) for loop in loops), default=0)
    return next(rank for rank in _RANKS if rank >= needed)


def is_large(size: int) -> bool:
    return size >= SPECIALIZE_FROM


def blocks_for(threads: int) -> int:
    return -(-threads // THREADS)


def launch(
    kernel: str,
    operand: Tensor,
    variables: Sequence[int],
    arguments: Sequence[int | Loop],
    blocks: int,
    size: int,
    **settings: object,
) -> None:
    """Adds "file.function" to the plan of a `bound` function's operand. `size` bounds all that it counts.

    Its struct starts with the `variables`: the addresses and numbers, which differ from call to call.
    """
    plan = plan_of(operand)
    rank = settings.setdefault("RANK", rank_for(item for item in arguments if isinstance(item, Loop)))
    assert isinstance(rank, int)
    settings["COUNT"] = "unsigned" if size < COUNT_WIDE_FROM else "u64"
    words = [word for item in arguments for word in (item.words(rank) if isinstance(item, Loop) else (item,))]
    plan.launch(_load(plan.device, kernel, settings), min(blocks, plan.device.max_blocks), variables, words)


def hold_borrowed(device: Device, tensors: Iterable[Tensor]) -> None:
    """Another library may reuse its memory on another stream as soon as we let go of it."""
    if borrowed := [tensor._storage for tensor in tensors if tensor._storage.owner is not None]:
        device.collector.hold(*borrowed)


def _load(device: Device, kernel: str, settings: dict[str, object]) -> int:
    """A kernel's handle. Modules stay loaded until the process ends."""
    file, _, name = kernel.partition(".")
    key = (kernel, *settings.items())
    if key not in device.kernels:
        image = device.compiler.cached(
            _compiler.source_of(f"{file}.cu", settings.items()), device.architecture
        )
        module, function = ctypes.c_void_p(), ctypes.c_uint64()
        with device.context:
            call("cuModuleLoadDataEx", ctypes.byref(module), image, 0, None, None)
            call("cuModuleGetFunction", ctypes.byref(function), module, name.encode())
        device.kernels[key] = function.value
    return device.kernels[key]
