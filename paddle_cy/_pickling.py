"""Pickling and copying of tensors, always by value, and the old module names that stored pickles use.

Stored pickles name `paddle_cy._pickling.rebuild`, so it keeps that name and reads every past version.
"""

from __future__ import annotations

import math
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any, SupportsIndex

import numpy as np

from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._exchange import _convert, _export
from paddle_cy._place import CPU, Place, as_place
from paddle_cy._tensor import Tensor, method

VERSION = 1

# Version 0.1 pickled functions and classes by their source files. These have moved since.
_MOVED = {
    "_convert": "_exchange._convert",
    "_dispatch": "_numpy",
    "_dispatch.functions": "_numpy",
    "_dispatch.methods": "_numpy.methods",
    "_dispatch.ufuncs": "_numpy",
    "_dlpack": "_exchange._dlpack",
    "_flags": "_array._flags",
    "_storage": "_array._storage",
    "_strided": "_array._strided",
    "static._plan": "_program.plan",
    "tracer.capture": "_program.capture",
    "tracer.program": "_program.program",
}


class _MovedModules:
    """The last finder that an import asks. Under an old name, it gives a module that reads the new one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != __package__ or old not in _MOVED:
            return None
        return ModuleSpec(name, self, loader_state=_MOVED[old], is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = partial(getattr, import_module(f".{module.__spec__.loader_state}", __package__))


sys.meta_path.append(_MovedModules())


def rebuild(version: int, *fields: Any) -> Tensor:
    """The tensor that a pickle describes."""
    if version != VERSION:
        raise ValueError(f"this tensor was pickled in format {version!r}; upgrade paddle_cy to read it")
    return _rebuild_first_version(*fields)


def _rebuild_first_version(
    dtype: str,
    shape: tuple[int, ...],
    data: Any,
    place: str,
    stop_gradient: bool,
    cls: type[Tensor] = Tensor,
    is_scalar: bool = False,
) -> Tensor:
    """`data` holds the elements in C order, little-endian."""
    element, shape, target = _dtype.as_dtype(dtype), _layout.as_shape(shape), as_place(place)
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"a pickled tensor's class must derive from Tensor, got {cls!r}")
    raw = np.frombuffer(data, np.uint8)
    if min(shape, default=0) < 0 or raw.size != math.prod(shape) * element.itemsize:
        raise ValueError(f"a pickled {element} tensor of shape {shape} cannot have {raw.size} bytes")
    values = _convert.from_numpy(raw.view(element).reshape(shape))
    # In-band data is `bytes` or a fresh bytearray. Anything else is out of band, and shared on purpose.
    private = type(data) is bytes or (not stop_gradient and not raw.flags.writeable)
    if private or not shape or cls is not Tensor or target is not CPU:
        return _new_leaf(cls, values, target, stop_gradient)._as_scalar(is_scalar)
    return _set_stop_gradient(values, stop_gradient)


def _set_stop_gradient(tensor: Tensor, stop_gradient: bool) -> Tensor:
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


def _new_leaf(cls: type[Tensor], values: Tensor, place: Place, stop_gradient: bool) -> Tensor:
    """A copy of `values`. As for any Python object, the subclass's own constructor does not run."""
    return _set_stop_gradient(Tensor.__new__(cls, values, None, place), stop_gradient)


def _state_of(tensor: Tensor) -> Any:
    return None if type(tensor) is Tensor else tensor.__getstate__()


def _set_state(tensor: Tensor, state: Any) -> None:
    if state is None:
        return
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(tensor).update(attributes)
    for name, value in slots.items():
        setattr(tensor, name, value)


def _reduce(tensor: Tensor, data: Any) -> tuple[Any, ...]:
    fields = (VERSION, str(tensor.dtype), tensor.shape, data, str(tensor.place), tensor.stop_gradient)
    if tensor._is_scalar:
        return rebuild, (*fields, Tensor, True)
    return rebuild, fields if type(tensor) is Tensor else (*fields, type(tensor)), _state_of(tensor)


@method
def __reduce__(self: Tensor) -> tuple[Any, ...]:
    return _reduce(self, _export.to_bytes(self))


@method
def __reduce_ex__(self: Tensor, protocol: SupportsIndex, /) -> str | tuple[Any, ...]:
    if int(protocol) < 5 or type(self).__reduce__ is not Tensor.__reduce__:
        return self.__reduce__()
    from pickle import PickleBuffer

    packed = self if self.is_contiguous() and self._storage.on_host else _movement.copy(self, None, CPU)
    return _reduce(self, PickleBuffer(_export.to_numpy(packed, None).reshape(-1).view(np.uint8).data))


def _duplicate(tensor: Tensor) -> Tensor:
    """A copy of a leaf is a new leaf. Any other copy keeps the gradient history."""
    if type(tensor) is Tensor and (tensor.stop_gradient or not tensor.is_leaf):
        return tensor.copy()
    return _new_leaf(type(tensor), tensor, tensor.place, tensor.stop_gradient)


@method
def __copy__(self: Tensor) -> Tensor:
    result = _duplicate(self)
    _set_state(result, _state_of(self))
    return result


@method
def __deepcopy__(self: Tensor, memo: dict[int, Any], /) -> Tensor:
    from copy import deepcopy

    result = memo[id(self)] = _duplicate(self)
    _set_state(result, deepcopy(_state_of(self), memo))
    return result
