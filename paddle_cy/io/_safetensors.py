""".safetensors files.

The library decides whether a file is valid. The bytes move here, because its reader cannot map a file
copy-on-write for NumPy, and its writer needs every tensor contiguous and in memory at once.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from paddle_cy._array import _dtype
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._contents import Unread, unreadable
from paddle_cy.io._entries import Entry, as_saved, named_entries, write_pieces
from paddle_cy.io._source import Source, Stored

_METADATA = "__metadata__"
_HEADER_LIMIT = 100_000_000  # the format's own
_CODES = {name: code for name, code in _dtype.SAFETENSORS_NAMES.items() if code}
_DTYPES = {code: name for name, code in _CODES.items()}


def checked_metadata(metadata: Any) -> dict[str, str]:
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict of strings, got {type(metadata).__name__}")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"metadata maps strings to strings, got {key!r}: {value!r}")
    return dict(metadata)


def pieces_of(entries: dict[str, Entry], metadata: Mapping[str, str] | None) -> list[bytes | Entry]:
    """A file's contents, checked and ready to write."""
    if _METADATA in entries:
        raise ValueError(f"the name {_METADATA!r} is reserved")
    header: dict[str, Any] = {} if metadata is None else {_METADATA: checked_metadata(metadata)}
    for name, entry in entries.items():
        if entry.dtype.name not in _CODES:
            raise ValueError(
                f"{entry.label} is {entry.dtype}, which safetensors lacks; use .npz or .pdparams"
            )
        header[name] = {"dtype": _CODES[entry.dtype.name], "shape": entry.shape}

    # The header keeps the dict's order. The data goes widest first, which aligns every tensor without gaps.
    names, end = sorted(entries, key=lambda name: -entries[name].dtype.itemsize), 0
    for name in names:
        header[name]["data_offsets"] = end, (end := end + entries[name].nbytes)
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _HEADER_LIMIT:
        raise ValueError(f"names and metadata take {len(text):,} bytes; the limit is {_HEADER_LIMIT:,}")
    return [len(text).to_bytes(8, "little"), text, *map(entries.__getitem__, names)]


def save(obj: Any, path: str, metadata: Mapping[str, str] | None = None) -> None:
    pieces = pieces_of(named_entries(obj), metadata)
    with atomic_write(path) as file:
        write_pieces(file, pieces)


def _explain_truncation(source: Source, text: bytes) -> None:
    """An interrupted download is the usual fault, and the library calls it "incomplete metadata"."""
    try:
        end = max(
            int(item["data_offsets"][1]) for name, item in json.loads(text).items() if name != _METADATA
        )
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        return
    source.require(8 + len(text) + end)


@contextlib.contextmanager
def _path_to_judge(source: Source, text: bytes) -> Iterator[str]:
    """The library takes a path, and looks only at the header and the size."""
    # By descriptor, so that it sees this very file even if a save has replaced it meanwhile.
    opened = f"/dev/fd/{source.descriptor}"
    if os.name == "nt":  # where no open file can be replaced
        opened = "" if source.is_callers else source.path
    if source.descriptor is not None and os.path.exists(opened):
        yield opened
        return
    with tempfile.TemporaryDirectory() as folder:
        with open(os.path.join(folder, "hollow"), "wb") as hollow:
            hollow.write(len(text).to_bytes(8, "little") + text)
            hollow.truncate(source.size)
        yield hollow.name


def _read_header(source: Source) -> dict[str, Any]:
    from safetensors import SafetensorError, safe_open

    length = int.from_bytes(source.read(8), "little")
    if length > _HEADER_LIMIT:
        raise ValueError(f"its safetensors header claims {length:,} bytes; the limit is {_HEADER_LIMIT:,}")
    text = source.read(length)
    try:
        with _path_to_judge(source, text) as path:
            safe_open(path, "numpy")
    except SafetensorError as error:
        _explain_truncation(source, text)
        raise ValueError(f"it is not a consistent safetensors file: {error}") from None
    header: dict[str, Any] = json.loads(text)
    return header


def load_metadata(source: Source) -> dict[str, Any]:
    return _read_header(source).get(_METADATA) or {}


def describe(source: Source) -> Unread | dict[str, Unread]:
    header, start = _read_header(source), source.file.tell()
    header.pop(_METADATA, None)
    entries = {}
    for name, item in header.items():
        if not isinstance(item, dict) or not isinstance(item["dtype"], str):
            raise ValueError(f"the header's record of {name!r} is malformed")
        if (code := item["dtype"]) in _DTYPES:
            stored = Stored(_dtype.as_dtype(_DTYPES[code]), item["shape"])
            entries[name] = source.unread(stored, start + item["data_offsets"][0])
        else:
            cause = f"{name!r} has dtype {code}, which is not supported"
            entries[name] = unreadable(tuple(item["shape"]), code, cause)
    return as_saved(entries)
