"""The 16-bit floats compute and accumulate in float32, and round once."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.ops.rows import HALVES
from tests.strategies import assert_same

halves = pytest.mark.parametrize("dtype", HALVES, ids=str)


def test_long_sums_do_not_stall():
    ones = pc.ones(10_000, "bfloat16")
    assert [ones.sum().item(), ones.mean().item(), ones.var().item()] == [9984, 1, 0]
    assert [each.item() for each in (ones.cumsum()[-1], ones @ ones, pc.einsum("i->", ones))] == [9984] * 3
    assert [pc.linalg.vector_norm(ones).item(), pc.fft.fft(ones)[0].item()] == [100, 10_000]
    assert pc.ones((5000, 2), "float16").sum(0).tolist() == [5000, 5000]


def test_intermediates_may_exceed_float16():
    large = pc.asarray([60_000, -60_000, 60_000, -60_000], "float16")
    assert [abs(large).mean().item(), large.std().item()] == [60_000, 60_000]
    assert abs(large).mean(where=large > 0).item() == 60_000
    assert pc.linalg.vector_norm(pc.asarray([3000, 4000], "float16")).item() == 5000
    assert (large * 1e-9 == 0).tolist() == [False] * 4
    assert (pc.asarray([0.5], "float16") * 100_000).item() == 49_984


@halves
def test_a_number_stays_float32_in_arithmetic(default_place, dtype):
    values = np.linspace(1, 500, 997).astype(dtype)
    expected = (values.astype(np.float32) * np.float32(0.3)).astype(dtype)
    assert (expected != (values * dtype.type(0.3))).any()
    tensor = pc.to_tensor(values)
    assert_same(tensor * 0.3, expected)
    tensor *= 0.3
    assert_same(tensor, expected)


@halves
def test_a_number_is_rounded_first_in_comparisons(dtype):
    tenth = pc.asarray([0.1], dtype)
    assert [bool(each) for each in (tenth == 0.1, tenth <= 0.1, tenth >= 0.1, pc.isin(tenth, 0.1))] == [
        True
    ] * 4
    assert [bool(each) for each in (tenth != 0.1, tenth < 0.1, tenth > 0.1)] == [False] * 3
    assert [tenth.searchsorted(0.1, side).item() for side in ("left", "right")] == [0, 1]
    assert 0.1 in tenth


@halves
def test_nextafter_steps_in_the_dtype_itself(default_place, dtype):
    assert pc.nextafter(pc.ones((), dtype), 2).item() == 1 + pc.finfo(dtype).eps


def test_a_wider_result_is_rounded_once_on_its_way_into_out(default_place):
    tensor = pc.ones(1, "float16")
    tensor += pc.asarray([2.0**-11 + 2.0**-30])
    assert tensor.item() == 1.0009765625


def test_the_two_halves_meet_in_float32(default_place):
    a, b = pc.asarray([1 + 2**-10], "float16"), pc.asarray([2.0**20], "bfloat16")
    for product in (a * b, (a @ b)[None]):
        assert_same(product, np.float32([2**20 + 2**10]))
