"""The native reductions, against NumPy in float64."""

import itertools
import math

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _cpu
from tests.cpu.test_arithmetic import HALVES, LAYOUTS, assert_same_bits, each_half, patterns, quiet, sample

FLOATS = [*HALVES, np.dtype(np.float32), np.dtype(np.float64)]
SHAPES = [(1,), (31,), (33,), (8200,), (4, 4), (700, 3), (2, 2050), (270, 67), (5, 33, 6), (3, 2, 40, 2)]
VIEWS = [*list(LAYOUTS.values())[:6], lambda a: np.broadcast_to(a[:1], a.shape)]
# What rounding the result costs, or else a few steps of the accumulator.
TOLERANCE = {"float16": 2**-10.9, "bfloat16": 2**-7.9, "float32": 2**-21, "float64": 2**-46}

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def all_axes(ndim):
    return [axes for count in range(ndim + 1) for axes in itertools.combinations(range(ndim), count)]


@each_float
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_axes_of_any_layout(dtype, shape, isa):
    for view, axes in itertools.product(VIEWS, all_axes(len(shape))):
        x = view(abs(sample(shape, dtype)) / dtype.type(4))
        t, wide = pc.asarray(x), x.astype(np.float64)
        for name in ("max", "min"):
            assert_same_bits(getattr(t, name)(axes), getattr(wide, name)(axes).astype(dtype))
        for name in ("sum", "mean", "var", "std"):
            result = getattr(t, name)(axes, keepdims=True)
            expected = getattr(wide, name)(axes, keepdims=True)
            assert (result.dtype, result.shape) == (dtype, expected.shape)
            slack = 1e-13 if dtype == np.float64 else 3e-7  # the mean's own rounding, in a spread near 0
            np.testing.assert_allclose(result.numpy().astype(float), expected, TOLERANCE[dtype.name], slack)


@each_half
@pytest.mark.parametrize("shape", [*SHAPES, (70_001,), (9000, 40)], ids=str)
@pytest.mark.parametrize("nans", [0, 3])
def test_positions_are_the_first_extreme_or_nan(half, shape, nans, isa):
    values = sample(shape, half)
    values.flat[np.random.default_rng(1).integers(values.size, size=nans)] = np.nan
    for view, axis in itertools.product(VIEWS, [None, *range(len(shape))]):
        x = view(values)
        assert_same_bits(pc.asarray(x).argmax(axis), x.astype(np.float32).argmax(axis))
        assert_same_bits(pc.asarray(x).argmin(axis), x.astype(np.float32).argmin(axis))


@each_half
def test_products_accumulate_in_float32(half, isa):
    x = (1 + sample((300, 70), "float64") / 200).astype(half)
    for axis in (0, 1):
        ours = pc.asarray(x).prod(axis).numpy().astype(float)
        np.testing.assert_allclose(ours, x.astype(float).prod(axis), TOLERANCE[half.name])


@each_half
def test_every_pattern_survives_a_reduction(half, isa):
    x = patterns(half)
    for name, neutral in (("sum", 0), ("prod", 1), ("max", -np.inf), ("min", np.inf)):
        table = np.full((65536, 35), neutral, half)
        table[np.arange(65536), np.arange(65536) % 35] = x
        for result in (getattr(pc, name)(table, 1), getattr(pc, name)(table.T.copy(), 0)):
            np.testing.assert_array_equal(result.numpy().astype(np.float32), quiet(x.astype, np.float32))


@each_float
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_one_special_value_anywhere_decides_the_result(dtype, special, isa):
    for length in (5, 32, 75):
        x = np.where(np.eye(length), special, 1).astype(dtype)
        for name, axis in itertools.product(("sum", "max", "min"), (0, 1)):
            assert_same_bits(
                getattr(pc, name)(x, axis), getattr(np, name)(x.astype(float), axis).astype(dtype)
            )


@each_float
@pytest.mark.parametrize(
    "shape", [(1_000_003,), (3001, 333), (40, 50, 501), (300_000, 3), (3, 20_000)], ids=str
)
def test_the_bits_depend_on_neither_isa_nor_threads(dtype, shape, threads):
    x = sample(shape, dtype)
    t, current = pc.asarray(x), _cpu.get_isa()
    wide = np.float64 if dtype == np.float64 else np.float32

    def answers():
        return [(t.sum(axes, wide).tobytes(), t.var(axes).tobytes()) for axes in (None, 0, -1)]

    np.testing.assert_allclose(t.sum(0, wide).numpy(), x.astype(float).sum(0), 1e-6, 1e-2)
    expected = answers()
    try:
        pc.set_num_threads(2)
        for name in _cpu.supported_isas():
            _cpu.set_isa(name)
            assert answers() == expected
    finally:
        _cpu.set_isa(current)


@each_half
@pytest.mark.parametrize("count", [10**7, pytest.param(10**8, marks=pytest.mark.slow)])
def test_long_sums_do_not_drift_and_widen_nothing(half, count):
    block = abs(sample(1000, half))
    t, exact = pc.asarray(np.tile(block, count // 1000)), block.astype(float)
    before = pc.memory_stats()["allocations"]
    total = t.sum(dtype="float32")
    assert pc.memory_stats()["allocations"] == before + 1
    assert total.item() == pytest.approx(exact.sum() * count / 1000, rel=2e-7)
    for width in (2, 40):
        means = t.reshape(-1, width).mean(0, "float32").numpy()
        np.testing.assert_allclose(means, exact.reshape(-1, width).mean(0), 5e-7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [3, 16, 31, 100, 1000, 4000])
def test_small_sums_are_as_accurate_as_numpys(dtype, length):
    x = abs(sample((300, length), dtype))

    def error(sums):
        return sum(
            abs(math.fsum([*row, -total])) for row, total in zip(x.tolist(), sums.tolist(), strict=True)
        )

    assert error(pc.asarray(x).sum(1)) <= error(x.sum(1))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("shape", [(4, 4), (700, 3), (300, 671)], ids=str)
def test_integer_sums_wrap_as_numpys_do(dtype, shape, isa):
    size = np.dtype(dtype).itemsize * math.prod(shape)
    values = np.frombuffer(np.random.default_rng(0).bytes(size), "uint8" if dtype == "bool" else dtype)
    values = values.reshape(shape) > 99 if dtype == "bool" else values.reshape(shape)
    for view, axis in itertools.product(VIEWS, (None, 0, 1)):
        x = view(values)
        assert_same_bits(pc.asarray(x).sum(axis), x.sum(axis))
        scale = float(values.max())
        np.testing.assert_allclose(pc.asarray(x).mean(axis).numpy(), x.mean(axis), 0, 1e-13 * scale)


@pytest.mark.parametrize(
    ("axis", "error"),
    [(2, np.exceptions.AxisError), ((0, -2), ValueError), (0.0, TypeError), (2**70, OverflowError)],
)
def test_bad_axes_raise(axis, error):
    with pytest.raises(error):
        pc.ones((2, 2)).sum(axis)


def test_rank_0_and_rank_64():
    assert pc.asarray(2.5).sum().item() == 2.5
    assert pc.ones((1,) * 62 + (2, 3)).sum(-1).reshape(-1).tolist() == [3, 3]


@each_float
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_euclidean_norm_over_any_axes_of_any_layout(dtype, shape):
    for view, axes in itertools.product(VIEWS, all_axes(len(shape))):
        x = view(sample(shape, dtype))
        actual = pc.linalg.vector_norm(pc.asarray(x), axis=axes)
        expected = np.sqrt(np.square(x.astype(float)).sum(axes))
        assert (actual.dtype, actual.shape) == (dtype, expected.shape)
        np.testing.assert_allclose(actual.numpy().astype(float), expected, TOLERANCE[dtype.name])


@pytest.mark.parametrize("size", [1023, 1024, 1120, 70_001])
def test_a_mask_is_counted_whatever_bytes_stand_for_true(size):
    for values in (sample(size, "uint8"), np.full(size, 255, np.uint8)):
        mask = pc.asarray(values).view("bool")
        assert mask.sum().item() == pc.count_nonzero(mask[None].T).item() == np.count_nonzero(values)
