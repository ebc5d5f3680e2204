""".npz files: a zip archive of .npy files."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import Any, cast

from paddle_cy._tensor import Tensor
from paddle_cy.io import _npy
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._entries import CHUNK_BYTES, as_saved, named_entries, write_pieces
from paddle_cy.io._source import PYTORCH_CHECKPOINT, Source

# A member that claims to expand by more is unpacked once without being kept, to see that it does.
_TRUSTED_EXPANSION = 2


def save(obj: Any, path: str) -> None:
    members = []
    for name, entry in named_entries(obj).items():
        member = zipfile.ZipInfo(name + ".npy")
        if member.filename != name + ".npy" or len(member.filename.encode()) > 0xFFFF:
            raise ValueError(f"a zip archive cannot hold the name {name!r}")
        members.append((member, _npy.header_for(entry), entry))
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for member, header, entry in members:
            with archive.open(member, "w", force_zip64=True) as stream:
                write_pieces(stream, [header, entry])


def _check_directory(members: list[zipfile.ZipInfo], source: Source) -> None:
    names = [member.filename for member in members]
    if any(name.endswith("/data.pkl") for name in names):
        raise ValueError(PYTORCH_CHECKPOINT)
    if len({name.removesuffix(".npy") for name in names}) < len(names):
        raise ValueError("it holds two arrays of the same name")
    if sum(member.compress_size for member in members) > source.size:
        raise ValueError("its members overlap, or claim more bytes than it has")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise ValueError(
                f"{member.filename!r} is encrypted, or compressed in a way that NumPy never uses"
            )
        if not 0 <= member.header_offset < source.size:
            raise ValueError(f"{member.filename!r} lies outside the archive")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Tensor:
    with cast(io.BufferedIOBase, archive.open(member)) as stream:
        stored, start = _npy.read_header(stream.read), stream.tell()
        stored.check(member.file_size - start)
        if member.file_size > _TRUSTED_EXPANSION * member.compress_size:
            stored.check(sum(map(len, iter(lambda: stream.read(CHUNK_BYTES), b""))))
            stream.seek(start)
        return stored.read(stream.readinto)


def load(source: Source) -> Tensor | dict[str, Tensor]:
    tensors = {}
    try:
        with zipfile.ZipFile(source.file) as archive:
            members = [member for member in archive.infolist() if not member.filename.endswith("/")]
            _check_directory(members, source)
            for member in members:
                try:
                    tensors[member.filename.removesuffix(".npy")] = _read_member(archive, member)
                except (ValueError, TypeError) as error:
                    raise ValueError(f"in {member.filename!r}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is a truncated or damaged zip archive: {error}") from None
    return as_saved(tensors)
