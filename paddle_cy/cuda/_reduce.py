"""Reductions over any axes, generated from an op's expression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from paddle_cy._array._dtype import code_of
from paddle_cy._array._movement import empty
from paddle_cy.cuda import _copy
from paddle_cy.cuda._elementwise import compute_type
from paddle_cy.cuda._launch import THREADS, Loop, is_large, launch
from paddle_cy.cuda._loops import view_of

if TYPE_CHECKING:
    from paddle_cy._tensor import Tensor
    from paddle_cy._typing import DType

_WARP = 32
# The most elements that a thread takes in one pass. Short runs also keep a sum's error near pairwise.
_RUN = 32
STORED_AS = {"bool": "bool", "i64": "int64", "u64": "uint64", "float": "float32", "double": "float64"}


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def reduce(
    name: str,
    expression: str,
    identity: int | None,
    out: Tensor,
    x: Tensor,
    axes: tuple[int, ...],
    dtype: DType,
    locates: bool = False,
) -> None:
    """Fills `out`, which lacks `axes` or has them as unit axes, by accumulating in `dtype`.

    With `locates`, the expression says whether a beats b, and `out` gets the first winner's flat position.
    """
    settings: dict[str, Any] = {"ACCUMULATOR": compute_type(dtype, name), "EXPRESSION": expression}
    settings["LOCATES"] = int(locates)
    if identity is not None:
        settings["IDENTITY"] = identity
    if not out.size:
        return
    x = _copy.converted(x, dtype) if x.dtype.kind == "c" else _copy.aligned(x)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    lengths = tuple(x.shape[axis] for axis in axes)
    written = out.strides if out.ndim < x.ndim else [out.strides[axis] for axis in kept]
    outer = Loop.over(tuple(x.shape[axis] for axis in kept), [x.strides[axis] for axis in kept], written)
    inner = Loop((0,), [(0,)])
    if x.size:
        inner = Loop.over(lengths, [x.strides[axis] for axis in axes], reorder=not locates)
    _reduce_loops(out, x, None, outer, inner, settings)


def _reduce_loops(
    out: Tensor, source: Tensor, positions: Tensor | None, outer: Loop, inner: Loop, settings: dict[str, Any]
) -> None:
    """One pass, and if that leaves several results for each element of `out`, more passes over those."""
    count, results = inner.size, outer.size
    adjoin = not outer.shape or (bool(inner.shape) and abs(inner.strides[0][-1]) < abs(outer.strides[0][-1]))
    lanes = min(
        _power_of_two(count // 4), THREADS if adjoin else THREADS // min(_power_of_two(results), _WARP)
    )
    spans = max(-(-count // (lanes * _RUN)), 1)

    values: Tensor | None = None if settings["LOCATES"] else out
    places = out if settings["LOCATES"] else None
    written, dtype = outer, code_of(out.dtype)
    if spans > 1:
        # Every partial result takes 8 bytes, so that values and positions have the same strides.
        values = empty((*outer.shape, spans), "int64", out.place)
        places = None if places is None else empty(values.shape, "int64", out.place)
        written = Loop(outer.shape, [outer.strides[0], values.strides[:-1]])
        dtype = code_of(STORED_AS[settings["ACCUMULATOR"]])
    tensors = (source, values, positions, places)
    addresses = [0 if each is None else each.data_ptr() for each in tensors]
    launch(
        "reduce.reduce",
        [each for each in tensors if each is not None],
        [written, inner, *addresses, code_of(source.dtype), dtype, lanes, adjoin, lanes * _RUN, spans],
        -(-results * lanes // THREADS) * spans,
        results * max(count, 1),
        **settings,
        DTYPE=code_of(source.dtype) if is_large(results * count) else "arguments.source_dtype",
    )
    if spans > 1:
        assert values is not None
        partial = view_of(values._storage, values.data_ptr(), (), (), STORED_AS[settings["ACCUMULATOR"]])
        outer = Loop(outer.shape, [written.strides[1], outer.strides[1]])
        _reduce_loops(out, partial, places, outer, Loop((spans,), [(8,)]), settings)
