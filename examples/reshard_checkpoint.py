"""Splits a checkpoint into column shards, and merges them back bit for bit.

    python examples/reshard_checkpoint.py split model.safetensors shards --shards 4
    python examples/reshard_checkpoint.py merge shards merged.safetensors

Each tensor is cut along its last axis, and 0-d tensors go whole into every shard. Memory stays below about
one shard: inputs are mapped, and `pc.save` asks for each output tensor a few rows at a time as it writes.
"""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

import paddle_cy as pc

SHARD_NAME = "shard-{:05d}-of-{:05d}.safetensors"
BLOCK_BYTES = 1 << 21


def as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def row_blocks(shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[slice]:
    rows, width = as_matrix(shape)
    step = max(BLOCK_BYTES // max(width * dtype.itemsize, 1), 1)
    return [slice(start, start + step) for start in range(0, rows if width else 0, step)]


class Checkpoint:
    """A mapped checkpoint. Pages stay resident while they are mapped, so it is mapped anew now and then."""

    def __init__(self, path: Path, shard_count: int) -> None:
        self.path, self.touched = path, 0
        self.tensors = self.map()
        self.layouts = {name: (tensor.shape, tensor.dtype) for name, tensor in self.tensors.items()}
        self.nbytes = sum(tensor.nbytes for tensor in self.tensors.values())
        # A quarter of a shard, whether that is one whole checkpoint's or the sum over all of the shards.
        self.allowance = max(self.nbytes // (4 * shard_count), BLOCK_BYTES // 2)

    def map(self) -> dict[str, pc.Tensor]:
        tensors = pc.load(self.path, mmap=True)
        if not isinstance(tensors, dict) or not all(isinstance(t, pc.Tensor) for t in tensors.values()):
            raise ValueError(f"{self.path} is not a flat dict of tensors")
        return tensors

    def take(self, name: str, rows: slice) -> pc.Tensor:
        """Rows of a tensor, whose pages are let go of soon after the caller drops them."""
        tensor = self.tensors[name]
        block = tensor.reshape(as_matrix(tensor.shape))[rows]
        self.touched += block.nbytes
        if self.touched > self.allowance:
            self.tensors, self.touched = self.map(), 0
        return block


@dataclass
class Streamed:
    """Stands for a tensor in `pc.save`, which takes its elements block by block when its turn comes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterator[pc.Tensor]
    advance: Callable[[int], None]

    def __iter__(self) -> Iterator[pc.Tensor]:
        for block in self.blocks:
            yield block
            self.advance(block.nbytes)


def split(source: Path, folder: Path, count: int, progress: Progress) -> None:
    if count < 1:
        raise ValueError(f"--shards must be at least 1, got {count}")
    paths = [folder / SHARD_NAME.format(shard + 1, count) for shard in range(count)]
    if others := set(folder.glob("shard-*-of-*.safetensors")) - set(paths):
        raise ValueError(f"{min(others)} is from another split; remove it or choose another folder")
    checkpoint = Checkpoint(source, count)
    metadata = {key: str(value) for key, value in pc.io.load_metadata(source).items()}
    advance = partial(progress.advance, progress.add_task("Splitting", total=checkpoint.nbytes))

    def cut(name: str, shard: int) -> Streamed:
        """One shard's part. Widths differ by at most one column."""
        shape, dtype = checkpoint.layouts[name]
        start, stop = (shape[-1] * shard // count, shape[-1] * (shard + 1) // count) if shape else (0, 1)
        blocks = (checkpoint.take(name, rows)[:, start:stop] for rows in row_blocks(shape, dtype))
        return Streamed((*shape[:-1], stop - start) if shape else (), dtype, blocks, advance)

    for shard, path in enumerate(paths):
        pc.save({name: cut(name, shard) for name in checkpoint.layouts}, path, metadata or None)


def open_shards(folder: Path) -> list[Checkpoint]:
    paths = sorted(folder.glob("shard-*-of-*.safetensors"))
    names = [path.name for path in paths]
    if not paths or names != [SHARD_NAME.format(shard + 1, len(paths)) for shard in range(len(paths))]:
        raise ValueError(f"{folder} does not hold one complete set of shards; found {names}")
    shards = [Checkpoint(path, len(paths)) for path in paths]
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
    total = sum(shard.nbytes for shard in shards)
    advance = partial(progress.advance, progress.add_task("Merging", total=total))

    def join(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[pc.Tensor]:
        for rows in row_blocks(shape, dtype):
            parts = (shard.take(name, rows) for shard in (shards if shape else shards[:1]))
            if rows.stop - rows.start == 1:  # a long row, whose parts simply follow one another
                yield from parts
            else:
                yield pc.concat(list(parts), axis=1)

    tensors = {}
    for name, (shape, dtype) in shards[0].layouts.items():
        if shape:
            shape = (*shape[:-1], sum(shard.layouts[name][0][-1] for shard in shards))
        tensors[name] = Streamed(shape, dtype, join(name, shape, dtype), advance)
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
