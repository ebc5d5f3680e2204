"""Indexing as ops. Tensor comes here only when the tracer has to see the access.

The tensors in a key are the last operands of these ops. The `key` attribute is a tuple of None, `...`, ints,
bools, slices of ints, and OPERAND in the place of each tensor.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._index import _indexing
from paddle_cy._index._advanced_key import read_item
from paddle_cy._registry import FUNCTIONS, OPERAND, Op, Spec, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, Number
from paddle_cy.ops.derivatives import Linear, Rule, reduce_like, where, zeros_for
from paddle_cy.ops.views import phantom
from paddle_cy.tracer.tape import Outline

Key = tuple[Any, ...]


def split_key(key: Any) -> tuple[Key, list[Tensor]]:
    """A user's key as plain data and operands."""
    plain: list[Any] = []
    operands = []
    for item in map(read_item, key if isinstance(key, tuple) else (key,)):
        if isinstance(item, Tensor):
            operands.append(item)
            item = OPERAND
        elif isinstance(item, slice):
            item = slice(
                *(end if end is None else operator.index(end) for end in (item.start, item.stop, item.step))
            )
        plain.append(item)
    return tuple(plain), operands


def join_key(key: Key, operands: tuple[Tensor, ...]) -> Key:
    """The inverse of `split_key`."""
    if not operands:
        return key
    remaining = iter(operands)
    return tuple([next(remaining) if item == OPERAND else item for item in key])


def refuse_to_infer(what: str) -> NoReturn:
    """For an op whose result has a shape that only its operands' values tell."""
    raise ValueError(
        f"the shape of {what} depends on the data, so it cannot be inferred; use `where` or integer indices"
    )


def _infer_getitem(x: Tensor, *indices: Tensor, key: Key) -> Spec:
    if any(_dtype.kind_of(index.dtype) == "b" for index in indices):
        refuse_to_infer("a selection by a boolean mask")
    return Spec(_indexing.shape_of_item(phantom(x), join_key(key, tuple(map(phantom, indices)))), x.dtype)


def _infer_write(x: Tensor, value: Tensor | Number, *indices: Tensor, key: Key) -> Spec:
    return Spec(x.shape, x.dtype)


def _get_item(x: Tensor, *indices: Tensor, key: Key) -> Tensor:
    return _indexing.get_item(x, join_key(key, indices))


def _set_item(x: Tensor, value: Tensor | Number, *indices: Tensor, key: Key) -> Tensor:
    _indexing.set_item(x, value, join_key(key, indices))
    return x


def _scatter_add(x: Tensor, values: Tensor | Number, *indices: Tensor, key: Key) -> Tensor:
    return _indexing.scatter_add(x, values, join_key(key, indices))


def _scatter(x: Tensor, value: Tensor | Number, *indices: Tensor, key: Key) -> Tensor:
    return _set_item(_movement.copy(x), value, *indices, key=key)


def _transpose_getitem(grad: Tensor, x: Any, *indices: Tensor, key: Key) -> Tensor:
    return (_SCATTER_ADD if _may_repeat(indices) else _SCATTER)(zeros_for(x), grad, *indices, key=key)


def _written_part(grad: Tensor, indices: Sequence[Tensor], key: Key, in_place: bool = False) -> Tensor:
    """Of several writes to one element, only the last has a part in the result."""
    written = _GETITEM(grad, *indices, key=key)
    if not _may_repeat(indices):
        return written
    order = FUNCTIONS["arange"](written.size, place=grad.place).reshape(written.shape)
    if in_place:  # only the elements that are set are read, so this takes the time of the part
        stamps = _set_item(_movement.empty(grad.shape, order.dtype, grad.place), order, *indices, key=key)
    else:
        stamps = _SCATTER(zeros_for(Outline(grad.shape, order.dtype, grad.place)), order, *indices, key=key)
    return where(_GETITEM(stamps, *indices, key=key) == order, written, 0)


def _transpose_scatter(grad: Tensor, x: Any, value: Any, *indices: Tensor, key: Key) -> tuple[Tensor, Tensor]:
    return _SCATTER(grad, 0, *indices, key=key), _written_part(grad, indices, key)


class _Reading(Linear):
    def add_to(self, total: Tensor, grad: Tensor, x: Any, *indices: Tensor, key: Key) -> None:
        """Adds the operand's gradient to a sum of them, in place."""
        _indexing.add_at(total, grad, join_key(key, indices))


class _Writing(Linear):
    def take_from(self, grad: Tensor, x: Any, value: Any, *indices: Tensor, key: Key) -> Tensor | None:
        """The value's gradient. What is left in `grad` is that of the first operand."""
        written = None
        if hasattr(value, "shape"):
            written = reduce_like(_written_part(grad, indices, key, True).copy(), value)
        _set_item(grad, 0, *indices, key=key)
        return written


def _transpose_scatter_add(
    grad: Tensor, x: Any, values: Any, *indices: Tensor, key: Key
) -> tuple[Tensor, Tensor]:
    return grad, _GETITEM(grad, *indices, key=key)


def _may_repeat(indices: Sequence[Tensor]) -> bool:
    """A mask with one true element is broadcast, but only along with an integer index."""
    return any(index.ndim and index.dtype.kind != "b" for index in indices)


def _keyed_op(name: str, kernel: Rule, infer: Rule = _infer_write, **fields: Any) -> Op:
    """Its kernel serves every place."""
    return Op(name, infer=infer, cpu=kernel, cuda=kernel, **fields)


_GETITEM = _keyed_op(
    "getitem", _get_item, _infer_getitem, derivative=_Reading(_transpose_getitem), views=True, invertible=True
)
_SETITEM = _keyed_op("setitem", _set_item, writes=True)
# `setitem` on a copy. It is how a write appears in a gradient's history and in a program.
_SCATTER = _keyed_op("scatter", _scatter, derivative=_Writing(_transpose_scatter, 2))
_SCATTER_ADD = _keyed_op("scatter_add", _scatter_add, derivative=Linear(_transpose_scatter_add, 2))


@register
def getitem(x: Tensor, key: Any) -> Tensor:
    plain, indices = split_key(key)
    result = _GETITEM(x, *indices, key=plain)
    # A 0-d NumPy array has become an int in the key, but it asks for a copy.
    return result.copy() if _indexing.holds_array(key) and not any(i.ndim for i in indices) else result


@register
def setitem(x: Tensor, key: Any, value: ArrayLike) -> None:
    plain, indices = split_key(key)
    _SETITEM(x, _indexing.as_value(value, x.dtype), *indices, key=plain)


def scatter(x: Tensor, key: Any, value: ArrayLike) -> Tensor:
    """A copy of x with the value assigned at the key."""
    plain, indices = split_key(key)
    return _SCATTER(x, _indexing.as_value(value, x.dtype), *indices, key=plain)


def scatter_add(x: Tensor, key: Any, values: ArrayLike) -> Tensor:
    """A copy of x with the values added at the key, as by `np.add.at`. It is the transpose of `getitem`."""
    plain, indices = split_key(key)
    return _SCATTER_ADD(x, _indexing.as_value(values, x.dtype), *indices, key=plain)


@register
def set_element(x: Tensor, offset: SupportsIndex, value: ArrayLike) -> None:
    setitem(x, tuple(map(int, np.unravel_index(operator.index(offset), x.shape))), value)
