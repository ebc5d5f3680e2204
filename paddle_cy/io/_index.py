"""The .index.json of a sharded checkpoint, which says which file holds each tensor."""

from __future__ import annotations

import errno
import json
import os
from collections.abc import Callable
from pathlib import PureWindowsPath
from typing import Any

from paddle_cy.io._contents import selected
from paddle_cy.io._source import Source

# An index takes about 100 bytes for each tensor. A larger file is a data set, which is not worth parsing.
SIZE_LIMIT = 100_000_000


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if result.setdefault(key, value) is not value and result[key] != value:
            raise ValueError(f"it gives {key!r} twice, with different values")
    return result


def read(source: Source) -> dict[str, Any]:
    if source.size > SIZE_LIMIT:
        raise ValueError(f"it is {source.size:,} bytes of JSON; the limit for an index is {SIZE_LIMIT:,}")
    try:
        index = json.loads(source.read(source.size), object_pairs_hook=_without_conflicts)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is truncated or invalid JSON: {error}") from None
    if not isinstance(index, dict) or not isinstance(index.get("weight_map"), dict):
        raise ValueError('it is JSON, but not the index of a checkpoint: it has no "weight_map" object')
    return index


def _locate(source: Source, shard: Any) -> str:
    """Only the name is confined. Links are followed, as the Hugging Face cache is made of them."""
    name = PureWindowsPath(shard if isinstance(shard, str) else "")  # knows both separators
    if not name.parts or name.anchor or ".." in name.parts:
        raise ValueError(f"the shard {shard!r} is not the name of a file within the index's folder")
    path = os.path.join(os.path.dirname(source.path), *name.parts)
    if not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, f"a shard that {source.path!r} lists is missing", path)
    return path


def load_metadata(source: Source) -> dict[str, Any]:
    metadata = read(source).get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ValueError(f'its "metadata" is a {type(metadata).__name__}, not an object')
    return metadata


def gather(
    source: Source, keys: list[Any] | None, from_shard: Callable[[str, list[str]], dict[str, Any]]
) -> dict[str, Any]:
    """What `from_shard` makes of the names in each shard. Shards that hold none of `keys` are left alone."""
    shards = read(source)["weight_map"]
    if source.is_callers:
        raise ValueError("it is an index, whose shards lie beside it; give its path instead")
    if keys is not None:
        shards = selected(shards, keys, source.path)
    names_in: dict[str, list[str]] = {}
    for name, shard in shards.items():
        names_in.setdefault(_locate(source, shard), []).append(name)
    found: dict[str, Any] = {}
    for path, names in names_in.items():
        found |= from_shard(path, names)
    return {name: found[name] for name in shards}
