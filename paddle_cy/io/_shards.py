"""Saves a checkpoint as several safetensors files and their index.

The new shards take names that are free, so replacing the index is the one step that switches checkpoints.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import operator
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from paddle_cy.io import _index, _safetensors
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._entries import Entry, named_entries, write_pieces
from paddle_cy.io._folder import SHARD_NUMBER
from paddle_cy.io._source import Source

EXTENSION = ".safetensors.index.json"
_DEFAULT_SIZE = 5 * 10**9


def _cut(entries: dict[str, Entry], limit: int) -> list[dict[str, Entry]]:
    shards: list[dict[str, Entry]] = []
    room = 0
    for name, entry in entries.items():
        if not shards or entry.nbytes > room:
            shards.append({})
            room = limit
        shards[-1][name] = entry
        room -= entry.nbytes
    return shards


def _free_names(folder: str, stem: str, count: int, old: set[str]) -> list[str]:
    for turn in itertools.count():
        ending = f"-of-{count:05}{f'.{turn}' if turn else ''}.safetensors"
        names = [f"{stem}-{number:05}{ending}" for number in range(1, count + 1)]
        if old.isdisjoint(names) and not any(os.path.lexists(os.path.join(folder, name)) for name in names):
            break
    return names


def _listed_by(path: str) -> set[str]:
    """The shards of the index that is there now, if any."""
    if os.path.isfile(path):
        with contextlib.suppress(ValueError, RecursionError), open(path, "rb") as file:
            shards = _index.read(Source(path, file, False))["weight_map"].values()
            return {shard for shard in shards if isinstance(shard, str)}
    return set()


def _remove(folder: str, names: Iterable[str]) -> None:
    for name in names:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(folder, name))


def save(obj: Any, path: str, metadata: Mapping[str, str] | None, max_shard_size: int | None) -> None:
    if not isinstance(obj, Mapping):
        raise TypeError(f"a sharded checkpoint holds a dict of tensors, not a {type(obj).__name__}")
    if max_shard_size is not None and not hasattr(max_shard_size, "__index__"):
        raise TypeError(f"max_shard_size is a whole number of bytes, got {max_shard_size!r}")
    if (limit := _DEFAULT_SIZE if max_shard_size is None else operator.index(max_shard_size)) < 1:
        raise ValueError(f"max_shard_size must be positive, got {limit}")
    entries, own = named_entries(obj), {} if metadata is None else _safetensors.checked_metadata(metadata)
    shards = _cut(entries, limit)
    # transformers looks for "format" in each shard.
    contents = [_safetensors.pieces_of(shard, {"format": "pt", **own}) for shard in shards]
    folder, stem = os.path.dirname(path) or os.curdir, os.path.basename(path)[: -len(EXTENSION)]
    old = _listed_by(path)
    names = _free_names(folder, stem, len(shards), old)
    index = {
        "metadata": {**own, "total_size": sum(entry.nbytes for entry in entries.values())},
        "weight_map": {key: name for name, shard in zip(names, shards, strict=True) for key in shard},
    }
    text = json.dumps(index, indent=2).encode() + b"\n"
    if len(text) > _index.SIZE_LIMIT:
        raise ValueError(f"the index takes {len(text):,} bytes; the limit is {_index.SIZE_LIMIT:,}")
    try:
        with atomic_write(path) as index_file:
            for name, pieces in zip(names, contents, strict=True):
                with atomic_write(os.path.join(folder, name)) as file:
                    write_pieces(file, pieces)
            index_file.write(text)
    except BaseException:
        # An interrupt can also come just after the index has been replaced.
        if _listed_by(path) != set(names):
            _remove(folder, names)
        raise
    # A killed save leaves shards that no index lists. A file without a shard's number may be another model's.
    ours = re.compile(rf"{re.escape(stem)}-\d{{5,}}-of-\d{{5,}}(\.\d+)?\.safetensors")
    present = set(os.listdir(folder)).difference(names)
    _remove(folder, (n for n in present if ours.fullmatch(n) or (n in old and SHARD_NUMBER.search(n))))
