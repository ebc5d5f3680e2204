"""The keys of `instances-0.1.json` are expressions, and its values what version 0.1 pickled of them."""

import itertools
from types import FunctionType

import numpy as np

import paddle_cy as pc


def stepped(optimizer_class):
    layer = pc.nn.Linear(2, 2)
    optimizer = optimizer_class(0.5, parameters=layer.parameters())
    layer(pc.eye(2, dtype="float32")).sum().backward()
    optimizer.step()
    return optimizer


def make(expression):
    pc.seed(0)
    with pc.imperative.guard():
        return eval(expression)


def contents(value, path=()):
    """An object's classes and values, as nested lists that compare equal."""
    if id(value) in path:
        return "circle"
    if isinstance(value, pc.Tensor | np.ndarray):
        return [type(value), value.dtype, value.tolist()]
    if isinstance(value, itertools.count):
        return repr(value).partition("(")[2]
    if isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, str | bytes | int | float | type | set | FunctionType | None):
        return value
    else:
        parts = value.__reduce_ex__(2)[1:3]
    return [type(value), *(contents(part, (*path, id(value))) for part in parts)]
