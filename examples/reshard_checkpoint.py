"""Splits a checkpoint into column shards, and merges them back bit for bit.

    python examples/reshard_checkpoint.py split model.safetensors shards --shards 4
    python examples/reshard_checkpoint.py merge shards merged.safetensors

Each tensor is cut along its last axis, and 0-d tensors go whole into every shard. Memory stays near the size
of one tensor: inputs are mapped, and `pc.save` asks for each output tensor only when it comes to write it.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import Progress

import paddle_cy as pc

SHARD_NAME = "shard-{:05d}-of-{:05d}.safetensors"
REMAP_BYTES = 1 << 22


class Checkpoint:
    """A mapped checkpoint. Pages stay resident while they are mapped, so it is mapped anew now and then."""

    def __init__(self, path: Path) -> None:
        self.path, self.touched = path, 0
        self.tensors = self.map()
        self.layouts = {name: (tensor.shape, tensor.dtype) for name, tensor in self.tensors.items()}

    def map(self) -> dict[str, pc.Tensor]:
        tensors = pc.load(self.path, mmap=True)
        if not isinstance(tensors, dict) or not all(isinstance(t, pc.Tensor) for t in tensors.values()):
            raise ValueError(f"{self.path} is not a flat dict of tensors")
        return tensors

    def take(self, name: str) -> pc.Tensor:
        """A tensor whose pages are let go of soon after the caller drops it."""
        tensor = self.tensors[name]
        self.touched += tensor.nbytes
        if self.touched > REMAP_BYTES:
            self.tensors, self.touched = self.map(), 0
        return tensor


@dataclass
class Deferred:
    """Stands for a tensor in `pc.save` until its turn comes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    make: Callable[[], pc.Tensor]
    advance: Callable[[int], None]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        tensor = self.make()
        self.advance(tensor.nbytes)
        return tensor.numpy()


def columns(shape: tuple[int, ...], shard: int, count: int) -> tuple[Any, ...]:
    """The key of one shard's part. Widths differ by at most one column."""
    return (..., slice(shape[-1] * shard // count, shape[-1] * (shard + 1) // count)) if shape else (...,)


def total_bytes(checkpoint: Checkpoint) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in checkpoint.layouts.values())


def split(source: Path, folder: Path, count: int, progress: Progress) -> None:
    if count < 1:
        raise ValueError(f"--shards must be at least 1, got {count}")
    paths = [folder / SHARD_NAME.format(shard + 1, count) for shard in range(count)]
    if others := set(folder.glob("shard-*-of-*.safetensors")) - set(paths):
        raise ValueError(f"{min(others)} is from another split; remove it or choose another folder")
    checkpoint = Checkpoint(source)
    metadata = {key: str(value) for key, value in pc.io.load_metadata(source).items()}
    advance = partial(progress.advance, progress.add_task("Splitting", total=total_bytes(checkpoint)))

    def cut(name: str, key: tuple[Any, ...]) -> pc.Tensor:
        return checkpoint.take(name)[key]

    for shard, path in enumerate(paths):
        parts = {}
        for name, (shape, dtype) in checkpoint.layouts.items():
            key = columns(shape, shard, count)
            parts[name] = Deferred(
                checkpoint.tensors[name][key].shape, dtype, partial(cut, name, key), advance
            )
        pc.save(parts, path, metadata or None)


def open_shards(folder: Path) -> list[Checkpoint]:
    paths = sorted(folder.glob("shard-*-of-*.safetensors"))
    names = [path.name for path in paths]
    if not paths or names != [SHARD_NAME.format(shard + 1, len(paths)) for shard in range(len(paths))]:
        raise ValueError(f"{folder} does not hold one complete set of shards; found {names}")
    shards = [Checkpoint(path) for path in paths]
    outlines = [
        {name: (len(shape), shape[:-1], dtype) for name, (shape, dtype) in shard.layouts.items()}
        for shard in shards
    ]
    for path, outline in zip(paths, outlines, strict=True):
        if outline != outlines[0]:
            raise ValueError(f"{path} and {paths[0]} are not from the same checkpoint")
    return shards


def merge(folder: Path, target: Path, progress: Progress) -> None:
    shards = open_shards(folder)
    advance = partial(progress.advance, progress.add_task("Merging", total=sum(map(total_bytes, shards))))

    def join(name: str, shape: tuple[int, ...]) -> pc.Tensor:
        if not shape:
            return shards[0].take(name)
        whole, start = pc.empty(shape, shards[0].layouts[name][1]), 0
        for shard in shards:
            part = shard.take(name)
            whole[..., start : start + part.shape[-1]] = part
            start += part.shape[-1]
        return whole

    tensors = {}
    for name, (shape, dtype) in shards[0].layouts.items():
        if shape:
            shape = (*shape[:-1], sum(shard.layouts[name][0][-1] for shard in shards))
        tensors[name] = Deferred(shape, dtype, partial(join, name, shape), advance)
    pc.save(tensors, target, pc.io.load_metadata(shards[0].path) or None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    splitting = commands.add_parser("split", help="cut a checkpoint into column shards")
    splitting.add_argument("source", type=Path, help="a checkpoint file, or a sharded one's .index.json")
    splitting.add_argument("folder", type=Path, help="where the shards go")
    splitting.add_argument("-n", "--shards", type=int, default=2, help="how many (default: 2)")
    merging = commands.add_parser("merge", help="join the shards in a folder")
    merging.add_argument("folder", type=Path, help="where the shards are")
    merging.add_argument("target", type=Path, help="the .safetensors file to write")
    arguments = parser.parse_args()
    pc.set_cache_limit(0)  # freed blocks would otherwise be kept for reuse
    try:
        with Progress() as progress:
            if arguments.command == "split":
                split(arguments.source, arguments.folder, arguments.shards, progress)
            else:
                merge(arguments.folder, arguments.target, progress)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
