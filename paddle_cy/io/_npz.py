""".npz files: a zip archive of .npy files."""

from __future__ import annotations

import contextlib
import io
import zipfile
from collections.abc import Iterator
from typing import Any, cast

from paddle_cy._tensor import Tensor
from paddle_cy.io import _npy, _zip
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._contents import Unread
from paddle_cy.io._entries import CHUNK_BYTES, as_saved, named_entries, write_pieces
from paddle_cy.io._source import Source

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


@contextlib.contextmanager
def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[io.BufferedIOBase]:
    with _zip.explaining_damage(), archive.open(member) as stream:
        try:
            yield cast(io.BufferedIOBase, stream)
        except (ValueError, TypeError) as error:
            raise ValueError(f"in {member.filename!r}: {error}") from None


def _describe_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Unread:
    with _opened(archive, member) as stream:
        stored, start = _npy.read_header(stream.read), stream.tell()
        if not isinstance(stored, Unread):
            stored.check(member.file_size - start)

    def read() -> Tensor:
        with _opened(archive, member) as stream:
            if isinstance(stored, Unread):
                return stored.read()
            stream.read(start)
            if member.file_size > _TRUSTED_EXPANSION * member.compress_size:
                stored.check(sum(map(len, iter(lambda: stream.read(CHUNK_BYTES), b""))))
                stream.seek(start)
            return stored.read(stream.readinto)

    return Unread(stored.shape, stored.dtype, read)


def describe(source: Source) -> Unread | dict[str, Unread]:
    archive, members = _zip.open_archive(source)
    return as_saved({name.removesuffix(".npy"): _describe_member(archive, members[name]) for name in members})
