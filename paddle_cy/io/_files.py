"""`save` picks a format by the file's extension, and `load` by its content."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import re
import stat
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import IO, Any

from paddle_cy.io import _contents, _folder, _index, _npy, _npz, _paddle, _safetensors, _shards, _torch, _zip
from paddle_cy.io._source import Source

_BY_EXTENSION: dict[str, Any] = {
    ".safetensors": _safetensors,
    _shards.EXTENSION: _shards,
    ".npy": _npy,
    ".npz": _npz,
    ".pdparams": _paddle,
    ".pdopt": _paddle,
    ".pdtensor": _paddle,
}
_BY_MAGIC: dict[tuple[bytes, ...], Any] = {
    (_npy.MAGIC,): _npy,
    (b"PK\x05\x06",): _npz,  # an empty archive
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): _paddle,
}
_LOOKALIKES = {
    b"version https://git-lfs": "it is a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    b"<": "it is an HTML or XML page, probably from a download that failed",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
}
# A version of 0 and the levels of LoD; with none, another version, a length, and the tag of the dtype.
_PADDLE_BINARY = re.compile(rb"\0{16}[^\0]\0{3}\x08|\0{4}[\x01-\x08]\0{7}[^\0]")


def _format_of(source: Source) -> Any:
    head = source.file.read(4096)
    source.file.seek(0)
    # safetensors has no magic number, and the length that it starts with can spell another format's.
    if head[4:8] == bytes(4) and head[8:].lstrip().startswith(b"{"):
        return _safetensors
    if head.startswith(_zip.MAGIC):
        _, members = _zip.open_archive(source)
        source.file.seek(0)
        return _npz if _torch.folder_in(members) is None else _torch
    if head.startswith(b"\x80") and _torch.LEGACY_MAGIC in (head[2:14], head[11:23]):  # or after a frame
        return _torch
    for magic, module in _BY_MAGIC.items():
        if head.startswith(magic):
            return module
    if _PADDLE_BINARY.match(head):
        raise ValueError(
            "it is in Paddle's binary format (.pdiparams, or use_binary_format=True), which is not read; "
            "load it with Paddle, and save its state dict as .pdparams"
        )
    text = head
    for mark in codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE:
        text = text.removeprefix(mark)
    text = text.replace(b"\0", b"").lstrip()
    if text.startswith(b"{"):
        return _index
    if head[8:10] == b'{"':
        return _safetensors
    for start, cause in _LOOKALIKES.items():
        if text.startswith(start) and len(head) > 8:
            raise ValueError(cause)
    if head[257:262] == b"ustar":
        raise ValueError("it is a tar archive; unpack it or, if the earliest PyTorch wrote it, save it anew")
    if len(head) <= 8:
        raise ValueError(f"it is truncated to {len(head)} bytes" if head else "it is empty")
    raise ValueError(
        f"it is not a safetensors, NumPy, Paddle, PyTorch or index file; it starts with {head[:16]!r}"
    )


@contextlib.contextmanager
def _reading(origin: str | os.PathLike[str] | IO[bytes], mapped: bool) -> Iterator[Source]:
    """Whatever is wrong with the contents becomes a ValueError that names the file."""
    if isinstance(origin, bytes) and 0 in origin:
        raise ValueError("these bytes are not a path; to load a file's contents, wrap them in an io.BytesIO")
    if isinstance(origin, str | bytes | os.PathLike):
        file, path = None, os.path.expanduser(os.fsdecode(origin))
    elif isinstance(origin, io.TextIOBase) or not hasattr(origin, "read"):
        raise TypeError(f"expected a path or a file opened in binary mode, got a {type(origin).__name__}")
    else:
        file, name = origin, getattr(origin, "name", None)
        path = name if name and isinstance(name, str) else f"<{type(origin).__name__}>"
    try:
        if file is not None:
            if not hasattr(file, "seek") or (hasattr(file, "seekable") and not file.seekable()):
                raise ValueError("it is not seekable; read it into an io.BytesIO first")
            if hasattr(file, "readable") and not file.readable():
                raise ValueError("it is not open for reading")
            start, source = file.tell(), Source(path, file, mapped, is_callers=True)
            if start and not source.size:
                raise ValueError("its position is at its end; call seek(0) first")
            with contextlib.closing(source):
                yield source
            return
        if os.path.isdir(path):
            path = _folder.find_weights(path)
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise ValueError("it is not a regular file")
        with open(path, "rb") as file, contextlib.closing(Source(path, file, mapped)) as source:
            yield source
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot load {path!r}: {error}") from error
    except RecursionError:
        raise ValueError(f"cannot load {path!r}: it is nested too deeply, or contains itself") from None


def _use_contents(source: Source, keys: list[Any] | None, use: Callable[[Any, Source], Any]) -> Any:
    """Calls `use` on what a file holds while it is open. For an index, it does so shard by shard."""

    def from_shard(path: str, names: list[str]) -> Any:
        if os.path.isdir(path):
            raise ValueError(f"{path!r} is a folder, not a shard")
        with _reading(path, source.mapped) as shard:
            if (module := _format_of(shard)) is _index:
                raise ValueError("it is JSON, not a shard")
            held = module.describe(shard)
            for name in names:
                if not isinstance(held, dict) or not isinstance(held.get(name), _contents.Unread):
                    raise ValueError(f"the index puts {name!r} here, but it has no such tensor")
            return use({name: held[name] for name in names}, shard)

    if (module := _format_of(source)) is _index:
        return _index.gather(source, keys, from_shard)
    contents = module.describe(source)
    if keys is not None:
        available: Any = contents if isinstance(contents, dict) else {}
        if not all(key in available for key in keys):
            available = ChainMap(available, _contents.by_name(contents, source.size))
        contents = _contents.selected(available, keys, source.path)
    return use(contents, source)


def load(
    path: str | os.PathLike[str] | IO[bytes], mmap: bool = False, *, keys: Iterable[Any] | None = None
) -> Any:
    """What a file holds, as CPU tensors: alone, or in their dict. The extension does not matter.

    `path` may also be a model's folder, or a seekable binary file. With `keys`, which are keys of the file's
    dict or names from `inspect`, only those entries are read, and the result is a dict of them.

    `mmap=True` maps the file copy-on-write, so only the pages that are used are read and writes stay private.
    The process is then killed if another program truncates the file.
    """
    if isinstance(keys, str | bytes):
        raise TypeError(f"keys takes a list of names, such as [{keys!r}]")
    wanted = None if keys is None else list(dict.fromkeys(keys))
    with _reading(path, mmap) as source:
        return _use_contents(source, wanted, lambda contents, _: _contents.read(contents))


def inspect(path: str | os.PathLike[str] | IO[bytes]) -> dict[str, SimpleNamespace]:
    """The `shape` and `dtype` of each tensor in whatever `load` takes, by name, without reading its data.

    Nested names are joined with dots. A dtype that `load` would refuse is given as a string.
    """
    with _reading(path, False) as source:
        entries = _use_contents(source, None, lambda contents, file: _contents.by_name(contents, file.size))
    return {name: SimpleNamespace(shape=entry.shape, dtype=entry.dtype) for name, entry in entries.items()}


def load_metadata(path: str | os.PathLike[str] | IO[bytes]) -> dict[str, Any]:
    """The metadata of a safetensors file or an index, without reading tensors. Other formats have none."""
    with _reading(path, False) as source:
        module = _format_of(source)
        return dict(module.load_metadata(source)) if module in (_safetensors, _index) else {}


def save(
    obj: Any,
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
    *,
    max_shard_size: int | None = None,
) -> None:
    """Writes a tensor or a dict of them, atomically, in the format that the extension names.

    The formats are .safetensors, which alone takes `metadata`, .npy and .npz, and Paddle's .pdparams, .pdopt
    and .pdtensor, which also take nested checkpoints. A .safetensors.index.json gets shards beside it, each
    with at most `max_shard_size` bytes of tensors (5 GB by default), or one larger tensor.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"save takes the object and then a path, but the path is a {type(path).__name__}")
    name = os.path.expanduser(os.fsdecode(path))
    module = next((each for ending, each in _BY_EXTENSION.items() if name.lower().endswith(ending)), None)
    try:
        if module is None:
            raise ValueError(f"the extension must be one of {', '.join(_BY_EXTENSION)}")
        if module is _shards:
            _shards.save(obj, name, metadata, max_shard_size)
        elif max_shard_size is not None:
            raise ValueError(f"max_shard_size needs a name that ends in {_shards.EXTENSION}")
        elif module is _safetensors:
            _safetensors.save(obj, name, metadata)
        elif metadata:
            raise ValueError("only .safetensors can hold metadata")
        else:
            module.save(obj, name)
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"cannot save {name!r}: {error}") from error
    except RecursionError:
        raise ValueError(
            f"cannot save {name!r}: the object is nested too deeply, or contains itself"
        ) from None
