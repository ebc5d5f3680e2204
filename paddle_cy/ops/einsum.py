"""Einstein summation. The record's subscripts name every axis and the result, as in "ij,jk->ik"."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._exchange._convert import as_tensors
from paddle_cy._registry import Op, Spec, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DTypeLike
from paddle_cy.ops.host import host_array, host_result, quietly
from paddle_cy.ops.matrices import diagonal
from paddle_cy.ops.movement import astype
from paddle_cy.ops.operands import compute_dtype, deliver, is_inexact

__all__ = ["einsum"]

_Shapes = tuple[tuple[int, ...], ...]

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

# With fewer products than this, planning calls to BLAS takes NumPy longer than its plain loop.
# So it does when no element is used twice.
_WORTH_PLANNING = 1 << 16


def _parse(subscripts: str, shapes: _Shapes) -> tuple[list[str], str]:
    """The labels of each operand's axes and of the result's, with spare letters for an ellipsis."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if any(set(term.replace("...", "", 1)) - set(_LETTERS) for term in (*terms, output)):
        raise ValueError(f"the subscripts {subscripts!r} may hold only letters, and one '...' in each term")
    if len(terms) != len(shapes):
        raise ValueError(f"the subscripts {subscripts!r} are for {len(terms)} operands, got {len(shapes)}")
    unnamed = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
    spare = "".join([letter for letter in _LETTERS if letter not in subscripts][: max(*unnamed, 0)])
    terms = [
        term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, unnamed, strict=True)
    ]
    for term, shape in zip(terms, shapes, strict=True):
        if len(term) != len(shape):
            raise ValueError(f"the subscripts {subscripts!r} do not fit an operand of shape {shape}")
    if not arrow:
        return terms, spare + "".join(letter for letter in _LETTERS if given.count(letter) == 1)
    output = output.replace("...", spare)
    if len(set(output)) != len(output) or not set(spare) <= set(output) <= set("".join(terms)):
        raise ValueError(
            f"the result in {subscripts!r} must name axes of the operands, once each, and keep '...'"
        )
    return terms, output


def _lengths(terms: list[str], shapes: _Shapes) -> dict[str, int]:
    """The length that goes with each label. Between operands, a length of 1 broadcasts."""
    lengths: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, length in zip(term, shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            if length != shape[term.index(label)] or length not in (1, lengths[label]):
                raise ValueError(f"the axes labelled {label!r} differ in length, in shapes {shapes}")
    return lengths


class _Contraction(NamedTuple):
    subscripts: str
    terms: list[str]
    output: str
    lengths: dict[str, int]
    suits_blas: bool


@lru_cache(maxsize=256)
def _contraction(subscripts: str, *shapes: tuple[int, ...]) -> _Contraction:
    terms, output = _parse(subscripts, shapes)
    lengths = _lengths(terms, shapes)
    largest = max(map(math.prod, (*shapes, [lengths[label] for label in output])))
    suits_blas = math.prod(lengths.values()) >= max(_WORTH_PLANNING, 2 * largest)
    return _Contraction(f"{','.join(terms)}->{output}", terms, output, lengths, suits_blas)


def _infer(*operands: Tensor, subscripts: str) -> Spec:
    _, _, output, lengths, _ = _contraction(subscripts, *[x.shape for x in operands])
    return Spec(tuple(lengths[label] for label in output), _dtype.promote(*[x.dtype for x in operands]))


def _on_host(*operands: Tensor, subscripts: str) -> Tensor:
    place, dtype = _movement.common_place(operands), _dtype.promote(*[x.dtype for x in operands])
    arrays = [host_array(x, compute_dtype(dtype)) for x in operands]
    planned = _contraction(subscripts, *[x.shape for x in operands]).suits_blas and is_inexact(dtype)
    result = quietly(np.einsum, subscripts, *arrays, optimize=planned)
    # NumPy answers a mere transpose or diagonal with a view.
    is_view = len(arrays) == 1 and np.may_share_memory(result, arrays[0])
    return host_result(result.copy() if is_view else result, dtype, place)


def _arranged(x: Tensor, term: str, *groups: str) -> Tensor:
    """`x` with one axis for each group of labels."""
    order = [term.index(label) for group in groups for label in group]
    shape = [math.prod(x.shape[term.index(label)] for label in group) for group in groups]
    return x.transpose(order).reshape(shape)


def _distinct(x: Tensor, term: str, lengths: dict[str, int]) -> tuple[Tensor, str]:
    """An operand with its repeated labels taken as diagonals, and without the axes that only broadcast."""
    while repeated := [label for label in term if term.count(label) > 1]:
        first, last = term.index(repeated[0]), term.rindex(repeated[0])
        x, term = (
            diagonal(x, 0, first, last),
            term[:first] + term[first + 1 : last] + term[last + 1 :] + repeated[0],
        )
    kept = "".join(label for label, length in zip(term, x.shape, strict=True) if length == lengths[label])
    return x.reshape([lengths[label] for label in kept]), kept


def _summed(x: Tensor, term: str, needed: str) -> tuple[Tensor, str]:
    axes = [axis for axis, label in enumerate(term) if label not in needed]
    return x.sum(axes, x.dtype) if axes else x, "".join(label for label in term if label in needed)


def _decompose(*operands: Tensor, subscripts: str) -> Tensor:
    """Contracts the operands from left to right, each pair as one batched matmul."""
    _, terms, output, lengths, _ = _contraction(subscripts, *[x.shape for x in operands])
    dtype = _dtype.promote(*(x.dtype for x in operands))
    wide = [astype(x, compute_dtype(dtype), copy=False) for x in operands]
    (x, left), *rest = [_distinct(each, term, lengths) for each, term in zip(wide, terms, strict=True)]
    while rest:
        (y, right), *rest = rest
        needed = output + "".join(term for _, term in rest)
        (x, left), (y, right) = _summed(x, left, needed + right), _summed(y, right, needed + left)
        batch = "".join(label for label in left if label in right and label in needed)
        inner = "".join(label for label in left if label in right and label not in needed)
        rows = "".join(label for label in left if label not in right)
        columns = "".join(label for label in right if label not in left)
        product = _arranged(x, left, batch, rows, inner) @ _arranged(y, right, batch, inner, columns)
        left = batch + rows + columns
        x = product.reshape([lengths[label] for label in left])
    x, left = _summed(x, left, output)
    return astype(_arranged(x, left, *output), dtype)


_EINSUM = Op("einsum", infer=_infer, cpu=_on_host, decompose=_decompose, autocast="white")


def _from_lists(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """NumPy's other form: each operand followed by its axes as numbers, and then perhaps the result's."""

    def letter(label: Any) -> str:
        if label is not ... and not 0 <= operator.index(label) < len(_LETTERS):
            raise ValueError(f"a label must be from 0 to {len(_LETTERS) - 1}, got {label}")
        return "..." if label is ... else _LETTERS[label]

    given = ",".join("".join(map(letter, labels)) for labels in arguments[1::2])
    output = "->" + "".join(map(letter, arguments[-1])) if len(arguments) % 2 else ""
    return given + output, arguments[:-1:2]


@register
def einsum(
    subscripts: str | ArrayLike,
    /,
    *operands: ArrayLike,
    out: ArrayLike | None = None,
    dtype: DTypeLike = None,
    casting: str = "safe",
    optimize: Any = False,
) -> Tensor:
    """Sums products over labelled axes, as `numpy.einsum` does. It plans by size, whatever `optimize` is.

    >>> pc.einsum("ij,j->i", pc.eye(2), pc.asarray([3.0, 4.0]))
    Tensor([3., 4.], dtype=float64)
    """
    if not operands:
        raise ValueError("einsum needs subscripts and at least one operand")
    if not isinstance(subscripts, str):
        subscripts, operands = _from_lists((subscripts, *operands))
    tensors = as_tensors(operands)
    if dtype is None and isinstance(out, Tensor | np.ndarray):
        dtype = _dtype.promote(out.dtype, *[x.dtype for x in tensors])  # a wider `out` widens the sums too
    if dtype is not None:
        tensors = tuple(astype(x, dtype, copy=False, casting=casting) for x in tensors)
    explicit = _contraction(subscripts, *[x.shape for x in tensors]).subscripts
    return deliver(_EINSUM(*tensors, subscripts=explicit), out, casting)
