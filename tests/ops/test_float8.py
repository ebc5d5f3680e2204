"""float8 arithmetic is float32's, rounded once."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import FLOAT8S, assert_same

pytestmark = [
    pytest.mark.parametrize("dtype", FLOAT8S, ids=str),
    pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning"),
]
BYTES = np.arange(256, dtype=np.uint8)


def rounded(values, dtype):
    values = np.asarray(values)
    return values.astype(dtype) if values.dtype.kind == "f" else values


def powers_of_two(shape, dtype):
    """Values that every format holds, and whose sums float32 holds."""
    return (2.0 ** np.random.default_rng(0).integers(-5, 1, shape)).astype(dtype)


def test_every_pair_of_patterns(dtype, place):
    x = BYTES.view(dtype)
    t, wide = pc.asarray(x, place=place), x.astype("f")
    for op in np.add, np.subtract, np.multiply, np.divide, np.maximum, np.less, np.equal:
        assert_same(op(t[:, None], t).cpu(), rounded(op(wide[:, None], wide), dtype))
    for op in np.negative, np.abs, np.sqrt, np.square, np.floor, np.isnan, np.isinf, np.logical_not:
        assert_same(op(t).cpu(), rounded(op(wide), dtype))
    assert_same(pc.nextafter(t[:, None], t).cpu(), np.nextafter(x[:, None], x))


@pytest.mark.parametrize("copies", [1, 1100])
def test_a_function_of_one_tensor_is_the_same_from_a_table(dtype, copies):
    x = np.tile(BYTES, copies).view(dtype)
    for function in np.tanh, lambda x: x**3, lambda x: 1.5 ** x[::-1]:
        assert_same(function(pc.from_numpy(x)), function(x.astype("f")).astype(dtype))


def test_a_number_stays_float32_except_in_a_comparison(dtype, place):
    x = BYTES.view(dtype)
    t, wide = pc.asarray(x, place=place).copy(), x.astype("f")
    assert_same((t == 0.3).cpu(), wide == np.float32(0.3).astype(dtype).astype("f"))
    assert_same((t / 1000).cpu(), (wide / 1000).astype(dtype))
    t *= 0.7
    assert_same(t.cpu(), (wide * 0.7).astype(dtype))


@pytest.mark.parametrize("shape", [(3, 5), (300, 70)])
def test_reductions_round_once(dtype, shape, place):
    x = powers_of_two(shape, dtype)
    t, wide = pc.asarray(x, place=place), x.astype("d")
    for name in "sum", "mean", "max", "min", "std", "argmax", "argmin", "any":
        for axis in None, 0, 1:
            assert_same(getattr(t, name)(axis).cpu(), rounded(getattr(wide, name)(axis), dtype))
    assert_same(t.cpu().cumsum(0), wide.cumsum(0).astype(dtype))
    assert t.sum(dtype="float32").item() == wide.sum()
    assert_same((t @ t.T).cpu(), (wide @ wide.T).astype(dtype))


def test_a_product_may_leave_the_range_on_its_way(dtype, place):
    column = pc.array([128] * 3 + [1] * 70 + [1 / 32] * 4, dtype).to(place)
    assert pc.stack([column] * 40).prod(1).tolist() == pc.stack([column] * 40, 1).prod(0).tolist() == [2] * 40
    assert column.prod().item() == 2


def test_fusing_changes_no_bit(dtype, isa):
    def function(x, scale):
        y = np.where(x > 0.1, x * 3 + x[::-1], abs(x - 0.01)) / 1.7
        wide = y.astype(np.float32) * scale
        return y, wide, (wide + 1).astype(x.dtype), np.exp(y).max(axis=1), (x * x).sum(axis=0)

    x, scale = powers_of_two((600, 515), dtype), np.linspace(1, 2, 515, dtype="f")
    for fused, plain in zip(pc.fuse(function)(x, scale), function(pc.asarray(x), scale), strict=True):
        assert_same(plain, fused)
