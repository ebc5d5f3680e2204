"""Random sequences of views, copies, writes, exports, pickles and deletions, mirrored in NumPy."""

import copy
import gc
import operator
import pickle

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import settings
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, cast, sample

MAX_LIVE, MAX_SIZE = 8, 5000
# A step draws its details from one seed. Drawn one by one they cost more than the step itself.
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def pick(rng, options):
    return options[rng.integers(len(options))]


def basic_key(rng, shape):
    def item(side):
        if side and rng.random() < 0.2:
            return int(rng.integers(-side, side))
        ends = [pick(rng, [None, None, None, int(rng.integers(-side - 1, side + 2))]) for _ in range(2)]
        return slice(*ends, pick(rng, [1, 1, -1, 2, -3]))

    return (*map(item, shape[: rng.integers(len(shape) + 1)]), ..., *[None] * (rng.random() < 0.1))


def advanced_key(rng, shape):
    """No element is chosen twice, as NumPy does not say which write would win."""
    if not shape or rng.random() < 0.5:
        return rng.random(shape[: rng.integers(len(shape) + 1)]) < 0.6
    axis = rng.integers(len(shape))
    return (*[slice(None)] * axis, rng.permutation(shape[axis])[: 1 + shape[axis] // 2])


def out_of_band(tensor):
    buffers = []
    data = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[bytearray(each) for each in buffers])


# Each takes the library, its array and a generator in the same state for both.
VIEWS = {
    "slice": lambda xp, x, rng: x[basic_key(rng, x.shape)],
    "transpose": lambda xp, x, rng: x.transpose(rng.permutation(x.ndim).tolist()),
    "reshape": lambda xp, x, rng: x.reshape(rng.permutation(x.shape).tolist()),
    "flatten": lambda xp, x, rng: x.reshape(-1),
    "squeeze": lambda xp, x, rng: x.squeeze(),
    "broadcast": lambda xp, x, rng: xp.broadcast_to(x, (2, *x.shape)),
    "real": lambda xp, x, rng: x.real,
}
COPIES = {
    "select": lambda xp, x, rng: x[advanced_key(rng, x.shape)],
    "stack": lambda xp, x, rng: xp.stack([x, x], int(rng.integers(x.ndim + 1))),
    "copy": lambda xp, x, rng: x.copy(),
    "deepcopy": lambda xp, x, rng: copy.deepcopy(x),
    "pickle": lambda xp, x, rng: x if xp is np else pickle.loads(pickle.dumps(x, int(rng.integers(2, 6)))),
    "out of band": lambda xp, x, rng: x if xp is np else out_of_band(x),
}
EXPORTS = {
    "numpy": pc.Tensor.numpy,
    "asarray": np.asarray,
    "buffer": lambda tensor: np.asarray(memoryview(tensor)),
    "dlpack": lambda tensor: np.from_dlpack(tensor, copy=False),
    "capsule": lambda tensor: pc.from_dlpack(tensor.__dlpack__(max_version=(1, 0), copy=False)),
}
if not np.from_dlpack(np.ones(1)).flags.writeable:  # early NumPy 2 makes every import read-only
    del EXPORTS["dlpack"]


class Mirror(RuleBasedStateMachine):
    """Each pair is a tensor or an export of one, and an array that has been through the same steps."""

    steps = 0

    def __init__(self):
        super().__init__()
        self.pairs = []
        self.allocated = pc.memory_stats()["allocated_bytes"]

    def keep(self, ours, theirs):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert ours.flags.writeable == theirs.flags.writeable
        if theirs.size <= MAX_SIZE and theirs.ndim <= 8:
            self.pairs = [*self.pairs[1 - MAX_LIVE :], (ours, theirs)]

    def choose(self, rng):
        ours, theirs = pick(rng, self.pairs)
        return pc.asarray(ours, copy=False), theirs

    def derive(self, function, rng):
        seed = rng.integers(2**32)
        pair = zip((pc, np), self.choose(rng), strict=True)
        return [function(xp, x, np.random.default_rng(seed)) for xp, x in pair]

    @initialize(rng=seeds)
    def start(self, rng):
        self.create(rng)

    @rule(rng=seeds)
    def create(self, rng):
        shape = [pick(rng, [1, 2, 3, 4, 5, 8, 17]) for _ in range(pick(rng, [1, 2, 2, 3, 3]))]
        values = sample(shape, pick(rng, DTYPES), rng)
        self.keep(pick(rng, [pc.array, pc.from_numpy])(values.copy()), values)

    @rule(name=st.sampled_from(list(VIEWS)), rng=seeds)
    def view(self, name, rng):
        self.keep(*self.derive(VIEWS[name], rng))

    @rule(name=st.sampled_from(list(COPIES)), rng=seeds)
    def duplicate(self, name, rng):
        ours, theirs = self.derive(COPIES[name], rng)
        copied = np.array(theirs, order="C")
        if name == "out of band" and theirs.flags.c_contiguous:  # pickle restores the buffer's own flag
            copied.flags.writeable = theirs.flags.writeable
        self.keep(ours, copied)

    @rule(rng=seeds)
    def convert(self, rng):
        (ours, theirs), dtype = self.choose(rng), pick(rng, DTYPES)
        if theirs.dtype.kind != "c" or dtype.kind == "c":
            self.keep(ours.astype(dtype), np.array(cast(theirs, dtype), order="C"))

    @rule(name=st.sampled_from(list(EXPORTS)), rng=seeds)
    def export(self, name, rng):
        ours, theirs = self.choose(rng)
        if name == "dlpack" and not theirs.size:  # DLPack sends no address, so NumPy makes a new array
            theirs = theirs.copy()
        if theirs.dtype != BFLOAT16 or name not in ("buffer", "dlpack"):
            self.keep(EXPORTS[name](ours), theirs)

    @rule(make_key=st.sampled_from([basic_key, advanced_key]), rng=seeds)
    def assign(self, make_key, rng):
        """The values come from any live pair, so they often overlap their destination."""
        (ours, theirs), (source, values) = self.choose(rng), self.choose(rng)
        key = make_key(rng, theirs.shape)
        selected = np.asarray(theirs[key])
        if values.size < selected.size or (values.dtype.kind == "c" and theirs.dtype.kind != "c"):
            source = values = sample(selected.shape, theirs.dtype, rng)
        else:
            step = pick(rng, [1, -1])
            source, values = (
                x.reshape(-1)[::step][: selected.size].reshape(selected.shape) for x in (source, values)
            )
        if theirs.flags.writeable:
            ours[key], theirs[key] = source, cast(values, theirs.dtype)
        else:
            with pytest.raises(ValueError, match="read-only"):
                ours[key] = source

    @rule(rng=seeds)
    def write_through_whatever_holds_it(self, rng):
        ours, theirs = pick(rng, self.pairs)
        if theirs.flags.writeable:
            key = basic_key(rng, theirs.shape)
            ours[key] = theirs[key] = int(rng.integers(100))

    @rule(rng=seeds)
    def multiply_in_place(self, rng):
        ours, theirs = self.choose(rng)
        if theirs.flags.writeable:
            mask = np.array(rng.random(theirs.shape) < 0.9)
            operator.imul(ours, mask)
            theirs[~mask] = 0

    @rule(rng=seeds)
    def delete(self, rng):
        if len(self.pairs) > 1:
            del self.pairs[rng.integers(len(self.pairs))]
        if rng.random() < 0.1:
            gc.collect(0)
            pc.empty_cache()

    @invariant()
    def values_agree(self):
        Mirror.steps += 1
        for ours, theirs in self.pairs:
            assert ours.tobytes() == theirs.tobytes()

    def teardown(self):
        self.pairs.clear()
        if pc.memory_stats()["allocated_bytes"] > self.allocated:
            gc.collect()
        assert pc.memory_stats()["allocated_bytes"] <= self.allocated


def test_tensors_follow_numpy_through_any_sequence():
    run_state_machine_as_test(Mirror, settings=settings(max_examples=40, stateful_step_count=60))


@pytest.mark.slow
def test_a_million_steps():
    unseeded = settings(derandomize=False, max_examples=100, stateful_step_count=200)
    while Mirror.steps < 1_000_000:
        run_state_machine_as_test(Mirror, settings=unseeded)
        print(f"{Mirror.steps:,} steps", flush=True)
