""".npy files. NumPy reads and writes the header; pickled arrays are never opened."""

from __future__ import annotations

import io
import tokenize
from collections.abc import Callable, Mapping
from typing import Any

from numpy.lib import format as npy_format

from paddle_cy._array import _dtype
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._contents import LONE, Unread, unreadable
from paddle_cy.io._entries import Entry, named_entries, write_pieces
from paddle_cy.io._source import Source, Stored, checked_shape

MAGIC = b"\x93NUMPY"
_HEADER_LIMIT = 10_000  # NumPy's own, which it applies only after reading as much as the file claims
_UNNAMED = {"V1": ("one unnamed byte", "float8_e4m3fn"), "V2": ("two unnamed bytes", "bfloat16")}


def header_for(entry: Entry) -> bytes:
    if entry.dtype.name in _dtype.ADD_ON_NAMES:
        raise ValueError(
            f"{entry.label} is {entry.dtype}, which NumPy's formats cannot name; use .safetensors"
        )
    header = io.BytesIO()
    fields = {"descr": entry.dtype.str, "fortran_order": False, "shape": entry.shape}
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue()


def read_header(read: Callable[[int], bytes]) -> Stored | Unread:
    """The array's layout, or an entry that cannot be read."""
    major, minor = npy_format.read_magic(io.BytesIO(read(8)))
    if major not in (1, 2, 3):
        raise ValueError(f"version {major}.{minor} of the npy format is not supported")
    prefix = read(2 if major == 1 else 4)
    length = int.from_bytes(prefix, "little")
    if length > _HEADER_LIMIT:
        raise ValueError(f"its npy header claims {length:,} bytes; the limit is {_HEADER_LIMIT:,}")
    parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    try:
        shape, fortran, dtype = parse(io.BytesIO(prefix + read(length)))
    except (SyntaxError, tokenize.TokenError, IndexError, MemoryError) as error:
        raise ValueError(f"its npy header is malformed: {error}") from None
    if dtype.hasobject:
        cause = "it holds pickled Python objects, which are never loaded"
    elif dtype.str[1:] in _UNNAMED and not dtype.names:
        size, example = _UNNAMED[dtype.str[1:]]
        cause = (
            f"its dtype is {size}, which is what NumPy makes of {example}; if they are that, "
            f"read them with np.load and .view(pc.{example}), and keep them in .safetensors"
        )
    elif dtype.name not in _dtype.NAMES:
        cause = f"it has dtype {dtype}, which is not supported"
    else:
        return Stored(dtype, shape, fortran)
    return unreadable(checked_shape(shape), str(dtype), cause)


def save(obj: Any, path: str) -> None:
    if isinstance(obj, Mapping):
        raise TypeError("a .npy file holds one tensor; use .npz or .safetensors for a dict")
    entry = named_entries(obj)[LONE]
    header = header_for(entry)
    with atomic_write(path) as file:
        write_pieces(file, [header, entry])


def describe(source: Source) -> Unread:
    stored, start = read_header(source.read), source.file.tell()
    if isinstance(stored, Unread):
        return stored
    source.require(start + stored.nbytes)
    source.file.seek(start + stored.nbytes)
    # Calling np.save twice on one open file appends an array, and np.load gives the first.
    if source.file.read(len(MAGIC)) not in (b"", MAGIC):
        stored.check(source.size - start)
    return source.unread(stored, start)
