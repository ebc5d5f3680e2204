"""Converts anything that `pc.load` takes to sharded safetensors, in bfloat16 or in block-scaled float8.

    python examples/convert_checkpoint.py pytorch_model.bin converted
    python examples/convert_checkpoint.py model_folder quantised --to float8

In float8, a matrix `x.weight` becomes float8_e4m3fn, and `x.weight_scale_inv` holds the float32 by which each
square block of it is to be multiplied. That is the layout of transformers' "fp8" checkpoints, which this also
reads. Other floats become bfloat16, and other tensors are copied. One large tensor is mapped at a time.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

import paddle_cy as pc

SCALE = "_scale_inv"
LARGEST = pc.finfo(pc.float8_e4m3fn).max
BATCH_BYTES = 1 << 24
STRIP_ELEMENTS = 1 << 20
COMPANIONS = re.compile(
    r"(tokenizer|vocab|merges|chat_template|\w+_tokens|\w+_config)\w*\.(json|txt|model|jinja)"
)


def grid(shape: tuple[int, ...], block: tuple[int, int]) -> tuple[int, int]:
    return -(-shape[0] // block[0]), -(-shape[1] // block[1])


class Checkpoint:
    """Reads tensors a batch at a time, and applies the scales of those that have them."""

    def __init__(self, path: Path, block: tuple[int, int]) -> None:
        self.path, self.block, self.stored = path, block, pc.io.inspect(path)
        self.entries = {
            name: entry
            for name, entry in self.stored.items()
            if not (name.endswith(SCALE) and name.removesuffix(SCALE) in self.stored)
        }
        self.names = list(self.entries)
        self.batch: dict[str, pc.Tensor] = {}
        if not self.names:
            raise ValueError(f"{path} holds no tensors")
        other_scales = {
            name.rpartition(".")[0]: name for name in self.names if "scale" in name.split(".")[-1]
        }
        for name, entry in self.stored.items():
            if isinstance(entry.dtype, str):
                raise ValueError(f"{name!r} has dtype {entry.dtype}, which is not supported")
            other = other_scales.get(name.rpartition(".")[0], name)
            if entry.dtype.name.startswith("float8") and other != name and name + SCALE not in self.stored:
                raise ValueError(f"{name!r} seems to be scaled by {other!r}; only {SCALE} scales are applied")
            if (scales := self.stored.get(name + SCALE)) and not (
                all(pc.isdtype(each.dtype, "real floating") for each in (entry, scales))
                and len(entry.shape) == 2
                and scales.shape == grid(entry.shape, block)
            ):
                raise ValueError(f"{name + SCALE!r} is not a float for each {block} block; see --block-size")

    def load_from(self, first: str) -> None:
        """Pages stay resident while they are mapped, so the last batch goes first."""
        self.batch, room = {}, BATCH_BYTES
        keys: list[str] = []
        for name in self.names[self.names.index(first) :]:
            room -= math.prod(self.entries[name].shape) * self.entries[name].dtype.itemsize
            if keys and room < 0:
                break
            keys += [key for key in (name, name + SCALE) if key in self.stored]
        self.batch = pc.load(self.path, mmap=True, keys=keys)

    def strips(self, name: str, height: int = 0) -> Iterator[pc.Tensor]:
        if name not in self.batch:
            self.load_from(name)
        tensor, scales = self.batch[name], self.batch.get(name + SCALE)
        tensor = tensor if tensor.ndim else tensor[None]
        height = height or max(STRIP_ELEMENTS // max(math.prod(tensor.shape[1:]), 1), 1)
        for start in range(0, len(tensor) if tensor.size else 0, height):
            strip = tensor[start : start + height]
            if scales is not None:
                rows = scales[pc.arange(start, start + len(strip)) // self.block[0]].astype("float32")
                strip = strip * rows[:, pc.arange(strip.shape[1]) // self.block[1]]
            yield strip


def block_scales(name: str, side: int, strip: pc.Tensor) -> pc.Tensor:
    """For one row of blocks, the scales that take each one's largest magnitude to float8's."""
    peaks = pc.abs(strip).max(axis=0).astype("float32")
    if not pc.isfinite(peaks).all():
        raise ValueError(f"{name!r} has values that are not finite; leave it out of float8 with --keep")
    peaks = pc.concat([peaks, pc.zeros(-len(peaks) % side, "float32")]).reshape(-1, side).max(axis=1)
    return pc.maximum(peaks / LARGEST, pc.finfo("float32").smallest_normal)


def quantised(name: str, side: int, strip: pc.Tensor) -> pc.Tensor:
    scales = block_scales(name, side, strip)[pc.arange(strip.shape[1]) // side]
    return (strip / scales).astype(pc.float8_e4m3fn)


@dataclass
class Converted:
    """Stands for a tensor in `pc.save`, which takes its elements strip by strip when its turn comes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strips: Iterator[pc.Tensor]
    advance: Callable[[int], None]

    def __iter__(self) -> Iterator[pc.Tensor]:
        for strip in self.strips:
            yield strip.astype(self.dtype, copy=False)
            self.advance(strip.size)


def convert(options: argparse.Namespace, progress: Progress) -> None:
    source, target, side = options.source, options.target, options.block_size
    folder = source if source.is_dir() else source.parent
    if target.resolve() == folder.resolve():
        raise ValueError("the target must be another folder than the source's")
    config = json.loads((folder / "config.json").read_bytes()) if (folder / "config.json").exists() else {}
    if not isinstance(config, dict):
        raise ValueError(f"{folder / 'config.json'} is not a model's configuration")
    scheme = config.pop("quantization_config", None) or {"quant_method": "fp8"}
    if scheme.get("quant_method") != "fp8":
        raise ValueError(f"{source} is quantised by {scheme.get('quant_method')}, which is not supported")
    checkpoint = Checkpoint(source, tuple(scheme.get("weight_block_size") or (side, side)))
    task = progress.add_task("Converting")
    converted = partial(Converted, advance=partial(progress.advance, task))

    tensors = {}
    kept = [] if "lm_head.weight" in checkpoint.entries else ["lm_head"]  # a tied head is not in the file
    for name, entry in checkpoint.entries.items():
        is_float = pc.isdtype(entry.dtype, "real floating")
        is_matrix = is_float and len(entry.shape) == 2 and name.endswith("weight")
        if options.to == "float8" and is_matrix and not options.keep.search(name):
            values = map(partial(quantised, name, side), checkpoint.strips(name, side))
            scales = map(partial(block_scales, name, side), checkpoint.strips(name, side))
            tensors[name] = converted(entry.shape, pc.float8_e4m3fn, values)
            tensors[name + SCALE] = converted(grid(entry.shape, (side, side)), pc.float32, scales)
        else:
            plain = converted(entry.shape, pc.bfloat16 if is_float else entry.dtype, checkpoint.strips(name))
            tensors["tensor" if name == "__tensor__" else name] = plain
            kept += [name.removesuffix(".weight")] * is_matrix
    progress.update(task, total=sum(math.prod(each.shape) for each in tensors.values()))
    pc.save(tensors, target / "model.safetensors.index.json", max_shard_size=options.max_shard_size)

    if config:
        config |= {key: "bfloat16" for key in ("dtype", "torch_dtype") if key in config}
        if options.to == "float8":
            config["quantization_config"] = {
                "quant_method": "fp8",
                "activation_scheme": "dynamic",
                "weight_block_size": [side, side],
                "modules_to_not_convert": sorted(kept),
            }
        (target / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        for path in folder.iterdir():
            if COMPANIONS.fullmatch(path.name):
                shutil.copyfile(path, target / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("source", type=Path, help="a checkpoint file, an index, or a model's folder")
    add("target", type=Path, help="the folder for the shards, their index, and any config and tokenizer")
    add("--to", choices=["bfloat16", "float8"], default="bfloat16", help="default: %(default)s")
    add("--block-size", type=int, default=128, help="the side of a block with one scale (default: 128)")
    add("--keep", default="embed|lm_head|wte|wpe", help="matrices to keep in bfloat16 (default: %(default)s)")
    add("--max-shard-size", type=int, help="in bytes (default: 5 GB)")
    options = parser.parse_args()
    if options.block_size < 1:
        parser.error("--block-size must be at least 1")
    try:
        options.keep = re.compile(options.keep)
        with Progress() as progress:
            convert(options, progress)
    except (OSError, ValueError, re.error) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
