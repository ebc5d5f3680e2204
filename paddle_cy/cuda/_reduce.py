"""Reductions over any axes, as the last step of a chain."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, NamedTuple

from paddle_cy.cuda import _copy
from paddle_cy.cuda._chain import Chain, Step, compute_type
from paddle_cy.cuda._deferring import defer_fold
from paddle_cy.cuda._launch import THREADS, Loop, is_large, launch, rank_for
from paddle_cy.cuda._loops import address_of, view_of
from paddle_cy.cuda._plans import bound, plan_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_WARP = 32
# The most packs that a thread takes in one pass. Short runs also keep a sum's error near pairwise.
_RUN = 32
_STATE_BYTES = 16


class Fold(NamedTuple):
    """A reduction: a C++ expression that combines `a` and `b`, which have the compute type of `accumulator`.

    With no `identity` it picks one of the two. If it `locates`, the expression says whether a beats b, and
    the result is the first winner's flat position. One that `averages` divides by the number of elements.
    """

    name: str
    expression: str
    identity: int | None
    accumulator: DType
    result: DType
    locates: bool = False
    averages: bool = False


fold_for = functools.cache(Fold)


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def reduce(fold: Fold, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    """Over sorted axes. It waits under `fuse`."""
    if x.dtype.kind == "c" or fold.accumulator.kind == "c":
        compute_type(fold.accumulator, fold.name)
        x = _copy.converted(x, fold.accumulator)
    result = defer_fold(fold, x, axes, keepdims)
    return run(fold, x, axes, keepdims) if result is None else result


@bound
def run(fold: Fold, x: Tensor, axes: tuple[int, ...], keepdims: bool) -> Tensor:
    kept = [axis for axis in range(x.ndim) if keepdims or axis not in axes]
    out = plan_of(x).temporary([1 if axis in axes else x.shape[axis] for axis in kept], fold.result)
    if out.size:
        strides = [0 if axis in axes else out.strides[kept.index(axis)] for axis in range(x.ndim)]
        target = view_of(out._storage, address_of(out), x.shape, strides, out.dtype)
        steps = [Step("load", x.dtype), Step("fold", fold.result, (0,), fold)]
        launch_fold(Chain(steps, [_copy.aligned(x), target], is_large(x.size)), axes)
    return out


def launch_fold(chain: Chain, axes: tuple[int, ...]) -> None:
    """A chain with one fold. Where that leaves several results for each element, the kernel runs on those."""
    (target,) = chain.operands_of("fold")
    (position,) = (k for k, step in enumerate(chain.steps) if step.action == "fold")
    fold: Fold = chain.steps[position].detail
    settings = chain.settings() | {"EXPRESSION": fold.expression, "LOCATES": int(fold.locates)}
    settings["ACCUMULATOR"] = compute_type(fold.accumulator, fold.name)
    settings["RESULT_DTYPE"] = chain.dtype_at(position)
    if fold.identity is not None:
        settings["IDENTITY"] = fold.identity

    # Each loop has the strides of the operand that leads, of all of them, and then one more row.
    leader = max(chain.operands_of("load"), key=lambda each: sum(map(bool, each.strides)))
    rows = [each.strides for each in (leader, *chain.tensors)]
    kept = [axis for axis in range(target.ndim) if axis not in axes]
    shape, *strides = (tuple(row[axis] for axis in kept) for row in (target.shape, *rows, target.strides))
    outer = Loop.over(shape, *strides)
    shape, *strides = (tuple(row[axis] for axis in axes) for row in (target.shape, *rows))
    positions = [math.prod(shape[axis + 1 :]) * fold.locates for axis in range(len(shape))]
    inner = Loop.over(shape, *strides, positions) if target.size else Loop((0,), [(0,)] * (len(rows) + 1))
    settings["RANK"], divisor = rank_for([outer, inner]), inner.size if fold.averages else 1

    variables, is_later = chain.variables(), False
    while True:
        adjoins = is_later or not (outer.shape and inner.size)
        adjoins = adjoins or (bool(inner.shape) and abs(inner.strides[0][-1]) < abs(outer.strides[0][-1]))
        lanes = 1 if is_later else chain.lanes
        packs, words = chain.in_packs(inner if adjoins else outer, lanes)
        count, results = (packs.size, outer.size) if adjoins else (inner.size, packs.size)
        most = THREADS if adjoins else THREADS // min(_power_of_two(results), _WARP)
        group = min(_power_of_two(count // 4), most)
        spans = max(-(-count // (group * _RUN)), 1)

        written, address = outer, address_of(target)
        if spans > 1:
            states = plan_of(target).temporary((*outer.shape, spans * _STATE_BYTES), "uint8")
            written = Loop(outer.shape, [*outer.strides[:-1], states.strides[:-1]])
            address = address_of(states)
        loops = [written, inner]
        loops[adjoins] = chain.in_packs(loops[adjoins], lanes)[0]
        loops[not adjoins] = loops[not adjoins].with_row(0, 0)
        last_step = loops[adjoins].strides[-1][-1] // lanes
        how = (last_step, group, adjoins, group * _RUN, spans, is_later, divisor)
        arguments: list[int | Loop] = [*words, *loops, *how]
        blocks, size = -(-results * group // THREADS) * spans, results * max(count, 1)
        launch("reduce.reduce", target, [address, *variables], arguments, blocks, size, **settings)
        if spans == 1:
            return
        variables[0], is_later = address, True
        outer = Loop(outer.shape, [*[written.strides[-1]] * len(rows), outer.strides[-1]])
        inner = Loop((spans,), [(_STATE_BYTES,)] * (len(rows) + 1))
