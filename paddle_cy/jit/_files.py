"""Saving and loading traced programs.

The weights' file is named after its contents, and the JSON file, which names it, is replaced last. So at any
moment the JSON file on disk goes with the weights that it names.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from paddle_cy import io
from paddle_cy._array._strided import alias
from paddle_cy._place import as_place
from paddle_cy._program.program import Program, describe
from paddle_cy._registry import Spec
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.io._atomic import atomic_write
from paddle_cy.jit._encoding import decode_replay, encode_replay, fields
from paddle_cy.jit._traced import Replay, TracedLayer, as_inputs
from paddle_cy.ops.operands import COMPLEX128, FLOAT64
from paddle_cy.tracer.observers import unobserved

FORMAT, VERSION = "paddle_cy.jit", 1


def _json_path(path: str | os.PathLike[str]) -> str:
    name = os.path.expanduser(os.fsdecode(path))
    if not os.path.basename(name):
        raise ValueError(f"the path {name!r} names a folder; add a name for the files, as in 'folder/model'")
    return os.path.realpath(name if name.endswith(".json") else f"{name}.json")


def _digest(weights: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for key in sorted(weights):
        digest.update(f"{key} {describe(weights[key])}\n".encode())
        digest.update(weights[key].tobytes())
    return digest.hexdigest()


def _programs_digest(programs: list[Any]) -> str:
    """It ignores how the JSON text is laid out."""
    return hashlib.sha256(json.dumps(programs, sort_keys=True).encode()).hexdigest()


def _own_weights(path: str) -> str | None:
    """The weights that an earlier save to this very path wrote."""
    with (
        contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError),
        open(path, "rb") as file,
    ):
        name = json.load(file)["weights"]
        if re.fullmatch(rf"{re.escape(_stem(path))}\.[0-9a-f]{{16}}\.safetensors", name):
            return os.path.join(os.path.dirname(path), name)
    return None


def _stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".json")


def _replays_of(traced: TracedLayer | LoadedLayer) -> list[Replay]:
    if isinstance(traced, LoadedLayer):
        return list(traced._replays.values())
    if not isinstance(traced, TracedLayer):
        raise TypeError(f"save takes the TracedLayer from TracedLayer.trace, got {type(traced).__name__}")
    mode = traced._mode()
    replays = [replay for key, replay in traced._replays.items() if key[0] == mode]
    if not replays:
        raise ValueError("the layer's mode or members have changed since the trace; call `traced` once first")
    return replays


def save(traced: TracedLayer | LoadedLayer, path: str | os.PathLike[str]) -> None:
    """Writes `path.json` and a safetensors file beside it: both, or neither.

    They hold a program for each set of input shapes that was traced in the layer's present mode.
    """
    target = _json_path(path)
    weights: dict[str, Tensor] = {}
    keys: dict[int, str] = {}

    def store(name: str, tensor: Tensor) -> str:
        if id(tensor) not in keys:
            while name in weights or name.startswith("__"):  # safetensors and `io` reserve some such names
                name = f"w{name}"
            # safetensors has no complex128.
            plain = alias(tensor).cpu()
            weights[name] = plain[..., None].view(FLOAT64) if plain.dtype == COMPLEX128 else plain
            keys[id(tensor)] = name
        return keys[id(tensor)]

    with unobserved():
        programs = [encode_replay(replay, store) for replay in _replays_of(traced)]
        digest = _digest(weights)
        name = f"{_stem(target)}.{digest[:16]}.safetensors"
        record = {
            "format": FORMAT,
            "version": VERSION,
            "weights": name,
            "sha256": digest,
            "programs": programs,
            "programs_sha256": _programs_digest(programs),
        }
        text = json.dumps(record, allow_nan=False, indent=1)
        old, new = _own_weights(target), os.path.join(os.path.dirname(target), name)
        is_new = not os.path.exists(new)
        try:
            with atomic_write(target) as file:
                file.write(text.encode() + b"\n")
                io.save(weights, new)
        except BaseException:
            if is_new and _own_weights(target) != new:
                with contextlib.suppress(OSError):
                    os.unlink(new)
            raise
    if old is not None and old != new:
        with contextlib.suppress(OSError):
            os.unlink(old)


class LoadedLayer:
    """What `load` returns. Call it with a list of tensors, of shapes and dtypes that were traced."""

    def __init__(self, replays: list[Replay]) -> None:
        self._replays = {self._key([x.program.global_block().vars[n] for n in x.inputs]): x for x in replays}

    @staticmethod
    def _key(inputs: Sequence[Tensor]) -> tuple[Spec, ...]:
        return tuple([Spec(each.shape, each.dtype) for each in inputs])

    @property
    def program(self) -> Program:
        """The first of the saved programs."""
        return next(iter(self._replays.values())).program

    def __call__(self, inputs: ArrayLike | Sequence[ArrayLike]) -> list[Tensor]:
        tensors = as_inputs(inputs)
        replay = self._replays.get(self._key(tensors))
        if replay is None:
            given, *known = (f"({', '.join(map(describe, x))})" for x in (tensors, *self._replays))
            raise ValueError(f"the program was saved for the inputs {' or '.join(known)}, but got {given}")
        return replay.run(tensors)


def _refuse_constant(text: str) -> None:
    raise ValueError(f"{text} is not JSON")


def _read(path: str, text: bytes) -> LoadedLayer:
    record = json.loads(text, parse_constant=_refuse_constant)
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError("it is not a program that jit.save wrote")
    version = record.get("version")
    if type(version) in (int, float) and record["version"] > VERSION:
        raise ValueError(f"it has version {version}, newer than {VERSION}; upgrade paddle_cy to read it")
    if type(version) is not int or version != VERSION:
        raise ValueError(f"its version, {version!r}, is not a known one")
    kinds = {"format": str, "version": int, "weights": str, "sha256": str, "programs": list}
    _, _, name, digest, programs, programs_digest = fields(record, "the file", **kinds, programs_sha256=str)
    if name != os.path.basename(name) or not name.endswith(".safetensors") or not programs:
        raise ValueError(f"it needs a program, and a safetensors file in its own folder, not {name!r}")
    weights: Any = io.load(os.path.join(os.path.dirname(path), name))
    if not isinstance(weights, dict) or _digest(weights) != digest:
        raise ValueError(f"its weights, {name!r}, are damaged or belong to another program")
    fetched: dict[str, Tensor] = {}

    def fetch(key: str, spec: Spec) -> Tensor:
        if key not in fetched:
            tensor = weights[key].view(COMPLEX128)[..., 0] if spec.dtype == COMPLEX128 else weights[key]
            fetched[key] = tensor.to(as_place(None))
        if Spec(fetched[key].shape, fetched[key].dtype) != spec:
            raise ValueError(f"the weight {key!r} is {describe(fetched[key])}, not {describe(spec)}")
        return fetched[key]

    replays = [decode_replay(program, fetch) for program in programs]
    if _programs_digest(programs) != programs_digest:  # last, since the other checks can say what is wrong
        raise ValueError("its programs have changed since they were saved")
    return LoadedLayer(replays)


def load(path: str | os.PathLike[str]) -> LoadedLayer:
    """The program that `save` wrote, as a callable with a list of tensors in and a list out.

    It needs none of the layer's code, and runs none from files. A damaged or newer file raises ValueError.
    """
    source = _json_path(path)
    with open(source, "rb") as file:
        text = file.read()
    try:
        with unobserved():
            return _read(source, text)
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        reason = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"cannot load the program {source!r}: {reason}") from None
