"""What the fuzzers run: each target turns bytes into one parser's input, and judges the outcome."""

import contextlib
import functools
import io
import json
import math
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from tests.exchange.capsules import Handmade, dims

TESTS = Path(__file__).parents[1]
SMALL = [0, 1, 2, -1, 3, -2, 4, -3] * 4
EDGES = [sign * 2**bits + nudge for bits in (31, 32, 62) for sign in (1, -1) for nudge in (0, -1)]
EDGES += [2**63 - 1, -(2**63)]


class Choices:
    """One decision per byte. Past the end, each is the first option."""

    def __init__(self, data):
        self.bytes = iter(data)

    def of(self, options):
        return options[next(self.bytes, 0) % len(options)]

    def some(self, options, counts=range(4)):
        return [self.of(options) for _ in range(self.of(counts))]


def index_item(choose):
    def array(dtype, values):
        shape = choose.some([3, 2, 4, 1, 0])
        return np.resize(np.array(choose.some(values, range(1, 6))).astype(dtype), shape)

    return choose.of(
        [
            lambda: choose.of([*SMALL, *EDGES, 2**64]),
            lambda: slice(*choose.some([None] * 16 + SMALL + EDGES + [2**70, 0.5], [3])),
            lambda: choose.of([None, ..., True, False, np.int8(1), np.True_, 1.0, "a", (0, 1), [None], []]),
            lambda: array(choose.of("lbhi"), SMALL + EDGES),
            lambda: array(choose.of("BHI"), range(4)),
            lambda: array(bool, [1, 0]),
            lambda: array(choose.of("l?"), SMALL).tolist(),
        ]
    )()


def axes_before_gathering(shape, key):
    items = [np.asarray(item) for item in key]
    integers = sum(item.ndim == 0 and item.dtype.kind in "iu" for item in items)
    return len(shape) - integers + sum(item is None for item in key)


def index_key(data):
    """A key selects and assigns what it does in NumPy, or both refuse it."""
    choose = Choices(data)
    shape = choose.some([3, 2, 4, 1, 3, 2, 0], range(5)) + [1] * choose.of([0] * 15 + [20])
    array = np.arange(math.prod(shape), dtype=choose.of("bhfdD")).reshape(shape)
    tensor = pc.array(array)
    key = tuple(index_item(choose) for _ in range(choose.of(range(6))))
    key += (None,) * choose.of([0] * 20 + [40, 60, 130])
    refusals = IndexError, TypeError, ValueError, OverflowError
    try:
        with warnings.catch_warnings(action="error"):  # older NumPy only warns of some bad indices
            expected = array[key]
    except (*refusals, DeprecationWarning):
        for attempt in lambda: tensor[key], lambda: tensor.__setitem__(key, -1):
            with contextlib.suppress(*refusals):
                attempt()
                raise AssertionError(f"accepted {key} for the shape {shape}") from None
    else:
        if axes_before_gathering(shape, key) > 64:  # a difference that docs/numpy.md lists
            with pytest.raises(IndexError, match="the most is 64"):
                tensor[key]
            return
        assert np.array_equal(tensor[key].numpy(), expected), (shape, key)
        tensor[key] = array[key] = -1
    assert np.array_equal(tensor.numpy(), array), (shape, key)


def dlpack_capsule(data):
    """A capsule is refused and left to its producer, or is read as it says and given back once."""
    choose = Choices(data)
    shape = choose.some([0, 1, 2, 3] * 8 + [-1, *EDGES], [*range(5), *range(5), 64, 65])
    strides = choose.some(SMALL + EDGES, [len(shape)]) if choose.of([0, 1, 1]) else None
    (code, bits), offset = choose.of([(0, 8), (1, 16), (2, 32), (4, 16), (5, 64)]), choose.of([0, 1, 8, 16])
    fields = {"ndim": len(shape), "shape": dims(*shape), "code": code, "bits": bits, "byte_offset": offset}
    fields["strides"] = strides and dims(*strides)
    scalars = ["major", "minor", "flags", "device_type", "device_id", "code", "bits", "lanes", "byte_offset"]
    fields |= {
        name: choose.of([*range(17), 32, 64, 128, *EDGES]) for name in choose.some(scalars, [0, 0, 1, 2])
    }
    fields |= choose.of([{}] * 12 + [{"shape": None}, {"data": None}, {"ndim": -1}])
    producer = Handmade(**{name: None if value == [] else value for name, value in fields.items()})
    try:
        tensor = pc.from_dlpack(producer)
    except (BufferError, pc.PlaceUnavailableError):
        assert not producer.deleted
        return
    assert (tensor.shape, 8 * tensor.itemsize) == (tuple(shape), producer.managed.bits)
    assert tensor.flags.writeable != producer.managed.flags & 1
    if tensor.size:
        assert tensor.data_ptr() == producer.values.ctypes.data + producer.managed.byte_offset
        for side, stride, given in zip(shape, tensor.strides, strides or [], strict=False):
            assert side == 1 or stride == given * tensor.itemsize
        # Only the producer can vouch for its memory, so only a layout that stays within it is read.
        spans = [stride * (side - 1) for side, stride in zip(shape, tensor.strides, strict=True)]
        low = producer.managed.byte_offset + sum(span for span in spans if span < 0)
        fits = 0 <= low <= producer.values.nbytes - tensor.itemsize - sum(map(abs, spans))
        if fits and tensor.size < 1000 and tensor.place == pc.CPUPlace():
            assert tensor.copy().tobytes() == tensor.numpy().tobytes()
    del tensor
    assert len(producer.deleted) == 1


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


def contents(loaded, depth=0):
    """The bytes of the first tensors within a checkpoint, whose containers may hold each other."""
    if isinstance(loaded, pc.Tensor):
        # A few stored bytes can be broadcast to any size.
        return loaded.shape, loaded.dtype, loaded.tobytes() if loaded.size < 10**6 else None
    if isinstance(loaded, dict | list | tuple) and depth < 3:
        return [
            contents(x, depth + 1) for x in [*(loaded.values() if isinstance(loaded, dict) else loaded)][:20]
        ]
    return None


def checkpoint(data):
    """A file loads the same whether it is read, mapped or in memory, and as `inspect` says; or is refused."""
    path = Path(scratch().name, "checkpoint")
    path.write_bytes(data)

    def outcome(*arguments):
        with contextlib.suppress(ValueError, FileNotFoundError):
            return contents(pc.load(*arguments))
        return "refused"

    read = outcome(path)
    assert outcome(path, True) == read
    assert outcome(io.BytesIO(data)) == read or b"weight_map" in data.replace(b"\0", b"")
    with contextlib.suppress(ValueError, FileNotFoundError):
        for name, entry in [*pc.io.inspect(path).items()][:2]:
            loaded = pc.load(path, keys=[name])[name]
            if isinstance(loaded, pc.Tensor):  # a key of the file's dict comes before a dotted name
                assert (loaded.shape, loaded.dtype) == (entry.shape, entry.dtype)


def checkpoint_seeds():
    index = b'{"metadata": {"total_size": 4}, "weight_map": {"a": "shard.safetensors"}}'
    pc.save({"a": pc.ones(1)}, Path(scratch().name, "shard.safetensors"))
    return [index, *(path.read_bytes() for path in sorted(TESTS.glob("io/samples/*.*")))]


def program(data):
    """A program is refused, or can be shown, saved and loaded again unchanged."""
    path, again = Path(scratch().name, "program.json"), Path(scratch().name, "again.json")
    path.write_bytes(data)
    try:
        loaded = pc.jit.load(path)
    except (ValueError, FileNotFoundError):
        return
    pc.jit.save(loaded, again)
    assert str(pc.jit.load(again).program) == str(loaded.program)


def program_seeds():
    shutil.copytree(TESTS / "jit" / "samples", scratch().name, dirs_exist_ok=True)
    return [json.dumps(json.loads(path.read_text())).encode() for path in TESTS.glob("jit/samples/*.json")]


def random_seeds():
    return [np.random.default_rng(seed).bytes(100) for seed in range(100)]


# Each target, and what makes the inputs that it starts from.
TARGETS = {
    "index_key": (index_key, random_seeds),
    "dlpack_capsule": (dlpack_capsule, random_seeds),
    "checkpoint": (checkpoint, checkpoint_seeds),
    "program": (program, program_seeds),
}
