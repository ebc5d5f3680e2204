"""A file that is being loaded. Every length that it states is checked against its size before use."""

from __future__ import annotations

import errno
import io
import math
import mmap
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, TypeVar, cast

import numpy as np

from paddle_cy._array import _dtype, _movement, _views
from paddle_cy._exchange import _convert, _export
from paddle_cy._place import CPU
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.io._contents import Unread

# Without it Linux refuses a private mapping that is larger than memory. Python names it from 3.13 on.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
_Made = TypeVar("_Made")
_READ_BYTES = 1 << 22
_PLAIN_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom)


def checked_shape(shape: Any) -> tuple[int, ...]:
    if not (
        isinstance(shape, tuple | list)
        and len(shape) <= 64
        and all(type(length) is int and 0 <= length < 2**63 for length in shape)
    ):
        raise ValueError("an array's shape or layout is not a short list of non-negative integers")
    return tuple(shape)


@dataclass
class Span:
    """Bytes that are left in the file until it is known what they are for."""

    offset: int
    length: int

    def __len__(self) -> int:
        return self.length


class Stored:
    """How a file says that an array is laid out."""

    def __init__(self, dtype: DType, shape: Any, fortran: bool = False) -> None:
        self.shape, self.fortran = checked_shape(shape), fortran
        self.dtype, self.swapped = _dtype.as_dtype(dtype), not dtype.isnative
        self.nbytes: int = math.prod(shape) * dtype.itemsize

    def check(self, nbytes: int) -> None:
        if nbytes != self.nbytes:
            raise ValueError(
                f"it is truncated or inconsistent: a {self.dtype} array of shape {self.shape} "
                f"takes {self.nbytes:,} bytes, but has {nbytes:,}"
            )

    def read(self, read_into: Callable[[memoryview], int]) -> Tensor:
        """A new tensor, filled from a stream."""
        tensor = _movement.empty(self.shape[::-1] if self.fortran else self.shape, self.dtype, CPU)
        values = _export.host_view(tensor).reshape(-1)
        space, filled = values.view(np.uint8).data, 0
        while filled < self.nbytes and (count := read_into(space[filled : filled + _READ_BYTES])):
            filled += count
        self.check(filled)
        if self.swapped:
            values.byteswap(inplace=True)
        return _views.transpose(tensor, None) if self.fortran else tensor

    def over(self, mapping: mmap.mmap, offset: int) -> Tensor:
        values = np.frombuffer(mapping, np.uint8, self.nbytes, offset).view(self.dtype)
        return _convert.from_numpy(values.reshape(self.shape, order="F" if self.fortran else "C"))


class _Remainder(io.RawIOBase):
    """The rest of a caller's file, as a file of its own. Closing it leaves the caller's open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start = file, file.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._file.seek(offset + self._start * (whence == os.SEEK_SET), whence)
        if (position := self._file.tell() - self._start) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        return position

    def readinto(self, buffer: Any, /) -> int:
        data = self._file.read(min(len(buffer), _READ_BYTES))
        buffer[: len(data)] = data
        return len(data)


class Source:
    """An open file, whose arrays are read or, on request, mapped copy-on-write."""

    def __init__(self, path: str, file: IO[bytes], mapped: bool, is_callers: bool = False) -> None:
        # Not whatever has a `fileno`: a GzipFile's is that of the compressed bytes.
        is_plain = type(file) in _PLAIN_FILES and type(getattr(file, "raw", file)) is io.FileIO
        self.descriptor = file.fileno() if is_plain and file.tell() == 0 else None
        if is_plain:
            file.flush()
        self.file = io.BufferedReader(_Remainder(file)) if is_callers else cast(io.BufferedReader, file)
        self.path, self.is_callers, self.mapped = path, is_callers, mapped and self.descriptor is not None
        self.size = self.file.seek(0, os.SEEK_END)
        self.file.seek(0)
        self._made: dict[Callable[[], Any], Any] = {}

    def once(self, make: Callable[[], _Made]) -> _Made:
        """What a method gives, which is kept until `close`."""
        if make not in self._made:
            self._made[make] = make()
        return cast(_Made, self._made[make])

    def close(self) -> None:
        """Leaves the memory to the loaded tensors alone, though the readers wait for the cycle collector."""
        self._made.clear()

    def _map(self) -> mmap.mmap:
        assert self.descriptor is not None
        if sys.platform == "win32":
            return mmap.mmap(self.descriptor, self.size, access=mmap.ACCESS_COPY)
        return mmap.mmap(self.descriptor, self.size, flags=mmap.MAP_PRIVATE | _NO_RESERVE)

    def require(self, end: int) -> None:
        if end > self.size:
            raise ValueError(f"it is truncated: its contents need {end:,} bytes, but it has {self.size:,}")

    def require_end(self, end: int) -> None:
        if (position := self.file.tell()) != end:
            raise ValueError(f"it is inconsistent: its contents end at byte {position:,}, not at {end:,}")

    def read(self, count: int) -> bytes:
        if count > io.DEFAULT_BUFFER_SIZE:  # `tell` is a system call, too slow for each of a pickle's opcodes
            self.require(self.file.tell() + count)
        data = self.file.read(count)
        if len(data) < count:
            self.require(self.size + count - len(data))
        return data

    def readline(self) -> bytes:
        line = self.file.readline(1024)
        self.require(self.file.tell() + (not line.endswith(b"\n")))
        return line

    def tensor(self, stored: Stored, offset: int) -> Tensor:
        """The array at `offset`. The file's position is left just after it."""
        self.require(offset + stored.nbytes)
        if self.mapped and stored.nbytes and not stored.swapped:
            self.file.seek(offset + stored.nbytes)
            return stored.over(self.once(self._map), offset)
        self.file.seek(offset)
        return stored.read(self.file.readinto)

    def unread(self, stored: Stored, offset: int) -> Unread:
        return Unread(stored.shape, stored.dtype, lambda: self.tensor(stored, offset))
