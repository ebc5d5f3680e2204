"""Tensors as text, under NumPy's print options."""

from __future__ import annotations

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._array._strided import Strided, alias
from paddle_cy._exchange import _export
from paddle_cy._index import _indexing
from paddle_cy._place import CPU
from paddle_cy._typing import Array


def _is_summarised(tensor: Strided) -> bool:
    return tensor.size > np.get_printoptions()["threshold"]


def _shown_values(tensor: Strided) -> Array:
    """What will be printed, on the host. Of a large tensor that is its corners, and a row for the dots."""
    tensor = alias(tensor)
    if _is_summarised(tensor):
        edge = np.get_printoptions()["edgeitems"]
        picks: list[tuple[slice, ...]] = [
            (slice(edge + 1), slice(length - edge, None)) if length > 2 * edge + 1 else (slice(None),)
            for length in tensor.shape
        ]
        tensor = _corners(tensor, picks, ())
    if tensor.dtype.name not in _dtype.ADD_ON_NAMES:
        return _export.to_numpy(tensor, None)
    values = _export.to_numpy(_movement.copy(tensor, "float32"), None)
    # Six digits, as ml_dtypes prints them; float32 would show digits that mean nothing.
    return np.array([float(f"{value:g}") for value in values.flat]).reshape(values.shape)


def _corners(tensor: Strided, picks: list[tuple[slice, ...]], key: tuple[slice, ...]) -> Strided:
    if len(key) == tensor.ndim:
        return _indexing.get_item(tensor, key)
    parts = [_corners(tensor, picks, (*key, pick)) for pick in picks[len(key)]]
    return _movement.concat(*parts, axis=len(key))


def _values_text(tensor: Strided, separator: str, prefix: str) -> str:
    threshold = 0 if _is_summarised(tensor) else None
    return np.array2string(_shown_values(tensor), separator=separator, prefix=prefix, threshold=threshold)


def to_str(tensor: Strided) -> str:
    """The values alone."""
    return _values_text(tensor, " ", "") if tensor.ndim else str(_shown_values(tensor)[()])


def to_repr(tensor: Strided, stop_gradient: bool) -> str:
    """The values, with whatever they don't show."""
    prefix = f"{type(tensor).__name__}("
    parts = [_values_text(tensor, ", ", prefix)]
    if _is_summarised(tensor) or (tensor.size == 0 and tensor.ndim > 1):
        parts.append(f"shape={tensor.shape}")
    parts.append(f"dtype={tensor.dtype}")
    if tensor.place is not CPU:
        parts.append(f"place='{tensor.place}'")
    if not stop_gradient:
        parts.append("stop_gradient=False")
    return f"{prefix}{', '.join(parts)})"
