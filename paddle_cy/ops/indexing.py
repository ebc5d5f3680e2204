"""Indexing as ops. Tensor comes here only when the tracer has to see the access."""

from __future__ import annotations

import operator
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy import _indexing
from paddle_cy._registry import Op, Spec, register
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.ops.views import view_op


def _set_item(x: Tensor, value: ArrayLike, key: Any) -> Tensor:
    _indexing.set_item(x, value, key)
    return x


_GETITEM = view_op("getitem", _indexing.get_item)
_SETITEM = Op(
    "setitem", infer=lambda x, value, key: Spec(x.shape, x.dtype), cpu=_set_item, cuda=_set_item, writes=True
)


@register
def getitem(x: Tensor, key: Any) -> Tensor:
    return _GETITEM(x, key=key)


@register
def setitem(x: Tensor, key: Any, value: ArrayLike) -> None:
    _SETITEM(x, value, key=key)


@register
def set_element(x: Tensor, offset: SupportsIndex, value: ArrayLike) -> None:
    setitem(x, tuple(map(int, np.unravel_index(operator.index(offset), x.shape))), value)
