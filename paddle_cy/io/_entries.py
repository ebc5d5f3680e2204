"""The values that are being saved: checked first, then written a few megabytes at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np

from paddle_cy._array import _dtype, _layout, _movement
from paddle_cy._exchange import _convert, _export
from paddle_cy._index import _indexing
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy.io._contents import LONE, Unread

CHUNK_BYTES = 1 << 23


def _is_whole(value: Any) -> bool:
    return hasattr(value, "__array__") or hasattr(value, "__dlpack__")


def _is_described(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")


def is_array(value: Any) -> bool:
    """Whether it gives its elements, all at once or block by block."""
    return not isinstance(value, str | bytes) and (
        _is_whole(value) or (_is_described(value) and isinstance(value, Iterable))
    )


class Entry:
    """An array to save. One that states its shape and NumPy dtype is not read until its turn comes."""

    def __init__(self, name: str, value: Any) -> None:
        self.label = "the tensor" if name == LONE else repr(name)
        if not is_array(value):
            raise TypeError(
                f"{self.label} is a {type(value).__name__}, but this format holds only tensors; "
                "use .pdparams for nested checkpoints and plain values"
            )
        try:
            if not _is_described(value):
                # PyTorch and Paddle export a parameter only once it is detached.
                value = _convert.as_tensor(value.detach() if hasattr(value, "detach") else value)
            self.dtype, self.shape = _dtype.as_dtype(value.dtype), _layout.as_shape(value.shape)
        except (TypeError, BufferError) as error:
            raise TypeError(f"{self.label}: {error}") from None
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self._value = value

    def write(self, file: IO[bytes]) -> None:
        """The elements in C order, little-endian."""
        if not _is_whole(self._value):
            self._write_blocks(file)
            return
        tensor = _convert.as_tensor(self._value)
        if (tensor.shape, tensor.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"{self.label} promised {self.dtype} {self.shape}, but gave {tensor.dtype} {tensor.shape}"
            )
        _write_chunks(file, tensor)

    def _write_blocks(self, file: IO[bytes]) -> None:
        promise, left = f"{self.label} promised {self.dtype} {self.shape}", self.nbytes
        for block in map(_convert.as_tensor, self._value):
            if block.dtype != self.dtype:
                raise ValueError(f"{promise}, but gave a block of {block.dtype}")
            left -= block.nbytes
            if left < 0:
                break
            _write_chunks(file, block)
        if left:
            raise ValueError(f"{promise}, but gave too {'few' if left > 0 else 'many'} elements")


def _write_chunks(file: IO[bytes], tensor: Tensor) -> None:
    if tensor.nbytes > CHUNK_BYTES:
        rows = CHUNK_BYTES * len(tensor) // tensor.nbytes
        for start in range(0, len(tensor), rows or 1):
            _write_chunks(file, _indexing.get_item(tensor, slice(start, start + rows) if rows else start))
        return
    if tensor.place.is_gpu_place() or not tensor.is_contiguous():
        tensor = _movement.copy(tensor, None, CPU)
    file.write(_export.host_view(tensor).reshape(-1).view(np.uint8).data)


def write_pieces(file: IO[bytes], pieces: Iterable[bytes | Entry]) -> None:
    for piece in pieces:
        if isinstance(piece, Entry):
            piece.write(file)
        else:
            file.write(piece)


def named_entries(obj: Any) -> dict[str, Entry]:
    """A lone tensor or a flat dict of them, by the names that they are stored under."""
    if not isinstance(obj, Mapping):
        if not is_array(obj):
            raise TypeError(f"this format holds a tensor or a dict of tensors, not a {type(obj).__name__}")
        return {LONE: Entry(LONE, obj)}
    for name in obj:
        if not isinstance(name, str):
            raise TypeError(f"names must be strings in this format, got {name!r}")
        if name == LONE:
            raise ValueError(f"the name {LONE!r} is reserved")
        name.encode()  # a lone surrogate cannot be stored
    return {name: Entry(name, value) for name, value in obj.items()}


def as_saved(tensors: dict[str, Unread]) -> Unread | dict[str, Unread]:
    """The inverse of `named_entries`."""
    return tensors[LONE] if tensors.keys() == {LONE} else tensors
