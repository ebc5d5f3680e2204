"""Replaces a file all at once, or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO


def _replaceable(path: str) -> os.stat_result | None:
    """The status of the file at `path`, if any. A rename would replace what `open` refuses to write."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a regular file")
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    return status


def _replace(temporary: str, target: str) -> None:
    try:
        os.replace(temporary, target)
    except PermissionError as error:
        if os.name == "nt":
            error.strerror = (
                "Windows cannot replace a file that is open or mapped, so it is unchanged. "
                "Drop any tensors that were loaded from it with mmap=True, or save under another name"
            )
        raise


def _sync_folder(folder: str) -> None:
    # The new file is in place by now, and some file systems cannot sync a folder.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error.

    Links are followed, missing folders are made, and an existing file's permissions are kept. Whoever has the
    old file open or mapped goes on seeing it; Windows raises PermissionError instead.
    """
    target = os.path.realpath(path)
    folder, old = os.path.dirname(target), _replaceable(target)
    os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".paddle_cy-{os.urandom(8).hex()}.tmp")
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old is not None and sys.platform != "win32":
                for owner, group in (-1, old.st_gid), (old.st_uid, -1):
                    with contextlib.suppress(OSError):
                        os.fchown(file.fileno(), owner, group)
                with contextlib.suppress(OSError):  # FAT and some network mounts have no modes
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    _sync_folder(folder)
