"""Finds the weights in a model's folder."""

from __future__ import annotations

import os
import re

# The first pattern that any name matches decides.
_PREFERENCE = (
    r"model\.safetensors\.index\.json",
    r"model\.safetensors",
    r"pytorch_model\.bin\.index\.json",
    r"pytorch_model\.bin",
    r".*\.index\.json",
    r".*\.safetensors",
    r".*\.pdparams",
    r".*\.(pt|pth|pth\.tar|bin|ckpt|npz|npy)",
)
_TRAINER_STATE = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state(_\d+)?)\.(bin|pt|pth)")
SHARD_NUMBER = re.compile(r"-\d+-of-(\d+)\.")


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")


def find_weights(folder: str) -> str:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    files = [name for name in names if not os.path.isdir(os.path.join(folder, name))]
    files = [name for name in files if not _TRAINER_STATE.fullmatch(name)]
    for pattern in _PREFERENCE:
        if not (found := [name for name in files if re.fullmatch(pattern, name, re.IGNORECASE)]):
            continue
        if all((number := SHARD_NUMBER.search(name)) and int(number[1]) > 1 for name in found):
            raise ValueError(f"the folder has shards, but not their index: {_listed(found)}")
        if len(found) > 1:
            raise ValueError(f"the folder has several checkpoints, so name one: {_listed(found)}")
        return os.path.join(folder, found[0])
    raise ValueError(f"the folder has no index or weights file; it holds {_listed(names) or 'nothing'}")
