"""Very many inputs, and more elements than 32 bits can count. The slow tests need 9 GiB of memory."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import assert_same

PERIOD = 65_521  # a prime, so an offset that wraps at a power of two finds another value
ROWS = 2**32 // PERIOD + 100
ROW = np.random.default_rng(0).integers(1, 200, PERIOD, np.uint8)
SHIFTS = (np.arange(ROWS) % 53).astype(np.uint8)


@pytest.mark.parametrize("join", ["concat", "stack"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_hundred_thousand_inputs_are_joined_in_one_allocation(join, axis):
    values = np.arange(600_000, dtype="f4").reshape(-1, 2, 3)
    pieces, before = list(pc.from_numpy(values)), pc.memory_stats()["allocations"]
    joined = getattr(pc, join)(pieces, axis)
    assert pc.memory_stats()["allocations"] == before + 1
    assert_same(joined, np.moveaxis(values, 0, axis).reshape(joined.shape))


@pytest.fixture(scope="module")
def vast():
    array = SHIFTS[:, None] + ROW
    assert array.size > 2**32
    return array


def assert_same_rows(tensor, expected):
    assert tensor.shape == expected.shape
    actual, step = tensor.numpy(), max(1, len(expected) // 1000)
    for start in range(0, len(expected), step):
        assert np.array_equal(actual[start : start + step], expected[start : start + step]), start


@pytest.mark.slow
@pytest.mark.parametrize("view", ["x", "x[::-1]", "x.reshape(-1)[::-1]"])
def test_a_copy_past_32_bits(vast, view):
    assert_same_rows(eval(view, {"x": pc.from_numpy(vast)}).copy(), eval(view, {"x": vast}))


@pytest.mark.slow
def test_a_transpose_past_32_bits(vast):
    for row, value in zip(pc.from_numpy(vast).T.copy().numpy(), ROW, strict=True):
        assert np.array_equal(row, SHIFTS + value)


@pytest.mark.slow
@pytest.mark.parametrize("shape, axis", [(-1, 0), ((ROWS, PERIOD), 0), ((ROWS, PERIOD), 1)], ids=str)
def test_a_concat_past_32_bits(vast, shape, axis):
    pieces = pc.split(pc.from_numpy(vast).reshape(shape), [7, -9], axis)
    assert_same_rows(pc.concat(pieces, axis), vast.reshape(shape))


@pytest.mark.slow
def test_a_gather_past_32_bits(vast):
    x, flat = pc.from_numpy(vast), vast.reshape(-1)
    points = np.random.default_rng(1).integers(2**32 - 10**6, flat.size, 10**6)
    assert_same(x.reshape(-1)[points], flat[points])
    assert_same(x[points // PERIOD, points % PERIOD], flat[points])
    assert_same_rows(x[np.arange(ROWS)[::-1]], vast[::-1])
    mask = np.zeros(flat.size, bool)
    mask[points] = True
    assert_same(x.reshape(-1)[mask], flat[np.unique(points)])
    assert_same(pc.nonzero(mask)[0], np.unique(points))


@pytest.mark.slow
def test_a_reduction_past_32_bits(vast):
    x, sums = pc.from_numpy(vast), ROW.sum() + PERIOD * SHIFTS.astype(np.uint64)
    assert_same(x.sum(1), sums)
    assert_same(x.sum(), sums.sum())
    assert_same(x.max(0), ROW + SHIFTS.max())
    # The float kernels are ours alone. These zeros take no memory until they are written.
    halves = pc.zeros(2**32 + 1000, "float16")
    halves[5], halves[-5] = 1, 2
    assert (halves.sum().item(), halves.max().item(), pc.argmax(halves).item()) == (3, 2, 2**32 + 995)
