"""Zip archives, in which NumPy and PyTorch both keep arrays."""

from __future__ import annotations

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Iterator

from paddle_cy.io._source import Source, Span

MAGIC = b"PK\x03\x04"
_LOCAL_HEADER = struct.Struct("<4s22xHH")


@contextlib.contextmanager
def explaining_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is a truncated or damaged zip archive: {error}") from None


def open_archive(source: Source) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """The archive, which needs no closing, and its files by name."""
    with explaining_damage():
        archive = zipfile.ZipFile(source.file)
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if len({member.filename.removesuffix(".npy") for member in members}) < len(members):
        raise ValueError("it holds two arrays of the same name")
    if sum(member.compress_size for member in members) > source.size:
        raise ValueError("its members overlap, or claim more bytes than it has")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise ValueError(f"{member.filename!r} is encrypted, or compressed other than by deflate")
        if not 0 <= member.header_offset < source.size:
            raise ValueError(f"{member.filename!r} lies outside the archive")
    return archive, {member.filename: member for member in members}


def span_of(member: zipfile.ZipInfo, source: Source) -> Span:
    """Where an uncompressed member's bytes lie."""
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{member.filename!r} is compressed; repack the archive with `zip -0`")
    source.file.seek(member.header_offset)
    magic, name_length, extra_length = _LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))
    if magic != MAGIC or member.file_size != member.compress_size:
        raise ValueError(f"it is a damaged zip archive: the header of {member.filename!r} is wrong")
    span = Span(source.file.tell() + name_length + extra_length, member.file_size)
    source.require(span.offset + span.length)
    return span
