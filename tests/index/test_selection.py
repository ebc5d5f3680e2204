"""take, take_along_axis, nonzero and where, against NumPy."""

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from paddle_cy._registry import OPS
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, placed, sample

filled = hnp.array_shapes(min_dims=1, max_dims=4, max_side=5)
numpy_dtypes = st.sampled_from([dtype for dtype in DTYPES if dtype != BFLOAT16])


@given(arrays(filled), st.sampled_from(["raise", "wrap", "clip"]), st.data())
def test_take_matches_numpy(place, array, mode, data):
    axis = data.draw(st.none() | st.integers(-array.ndim, array.ndim - 1))
    reach = (array.size if axis is None else array.shape[axis]) + 20 * (mode != "raise")
    shapes = hnp.array_shapes(min_dims=0, max_dims=2, min_side=0)
    indices = data.draw(hnp.arrays(np.int16, shapes, elements=st.integers(-reach, reach - 1)))
    result = placed(array, place).take(indices.tolist() if indices.ndim < 2 else indices, axis, mode=mode)
    assert_same(result, array.take(indices, axis, mode=mode))
    assert not np.shares_memory(result.numpy(), array)


def test_take_fills_out_and_reads_bools_as_integers():
    out = np.zeros(2)
    assert pc.take([5.0, 6.0], [True, False], out=out) is out
    assert out.tolist() == [6, 5]


@given(arrays(filled), st.data())
def test_take_along_axis_matches_numpy(place, array, data):
    axis = data.draw(st.integers(-array.ndim, array.ndim - 1))
    shape = [data.draw(st.sampled_from([side, 1])) for side in array.shape]
    shape[axis] = data.draw(st.integers(0, 6))
    side = array.shape[axis]
    indices = data.draw(hnp.arrays(np.int32, tuple(shape), elements=st.integers(-side, side - 1)))
    assert_same(
        pc.take_along_axis(placed(array, place), indices, axis=axis), np.take_along_axis(array, indices, axis)
    )
    flat = indices.ravel()
    assert_same(pc.take_along_axis(placed(array, place), flat, None), np.take_along_axis(array, flat, None))


@given(arrays(hnp.array_shapes(min_dims=1, max_dims=4, min_side=0, max_side=6)))
def test_nonzero_matches_numpy(place, array):
    array[sample(array.shape, np.bool_)] = 0
    for ours, theirs in zip(pc.where(placed(array, place)), np.nonzero(array), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("shape", [(300_001,), (700, 1, 433), (40_000, 3, 2)])
@pytest.mark.parametrize("density", [0.001, 0.5, 1])
def test_large_nonzero_matches_numpy(shape, density, isa, threads):
    mask = np.random.default_rng(0).random(shape) < density
    assert np.array_equal([each.numpy() for each in pc.nonzero(mask)], np.nonzero(mask))


def test_nan_is_non_zero_and_negative_zero_is_not(default_place):
    for dtype in ("bfloat16", "float16", "float32", "complex64"):
        assert pc.array([np.nan, -0.0, 1e-7], dtype).nonzero()[0].tolist() == [0, 2]


@given(hnp.mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=9, max_dims=3), st.data())
def test_where_matches_numpy(place, shapes, data):
    condition = data.draw(arrays(shapes.input_shapes[0], st.sampled_from([np.dtype(bool), np.dtype("f")])))
    numbers = st.sampled_from([True, 3, 2.5, 1j, np.float32(2)])
    x, y = (data.draw(arrays(shape, numpy_dtypes) | numbers) for shape in shapes.input_shapes[1:])
    expected = np.where(condition, x, y)
    given = [placed(each, place) if isinstance(each, np.ndarray) else each for each in (condition, x, y)]
    assert_same(pc.where(*given), expected)
    operands = [pc.asarray(each) if hasattr(each, "dtype") else each for each in (condition, x, y)]
    assert OPS["where"].infer(*operands) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_large_where_matches_numpy(dtype, isa, threads):
    mask, x, y = sample((401, 403), np.bool_), sample((401, 403), dtype, 1), sample((401, 403), dtype, 2)
    for operands in [
        (mask, x, y),
        (mask, x, 1),
        (mask, 1, y),
        (mask[:, :1], x, y[0]),
        (mask.T, x.T, y[::-1].T),
    ]:
        result, expected = pc.where(*operands), np.where(*operands)
        assert np.array_equal(result.numpy(), expected)
        assert result.strides == expected.strides


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_real_number_does_not_widen_where(dtype):
    ones = pc.ones(2, dtype)
    assert_same(pc.where([True, False], ones, -np.inf), np.array([1, -np.inf]).astype(ones.dtype))
    assert pc.where(True, 1j, ones).dtype == pc.complex64


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: pc.take(t, [6]), IndexError, "index 6"),
        (lambda t: pc.take(t[:0], [0], mode="wrap"), IndexError, "index 0"),
        (lambda t: pc.take(t, np.ones(1)), TypeError, "float64"),
        (lambda t: pc.take(t, [0], 2), np.exceptions.AxisError, "axis 2"),
        (lambda t: pc.take(t, [0], mode="fold"), ValueError, "fold"),
        (lambda t: pc.take_along_axis(t, [0]), ValueError, r"\(1,\)"),
        (lambda t: pc.take_along_axis(t, [[True]]), IndexError, "bool"),
        (lambda t: pc.nonzero(t[0, 0]), ValueError, "0-d"),
        (lambda t: pc.where(t, t), ValueError, "both"),
        (lambda t: pc.where(t, t.T, 0), ValueError, r"\(3, 2\)"),
        (lambda t: pc.where(t, t, 300), OverflowError, "300"),
    ],
)
def test_bad_arguments_are_named(default_place, call, error, message):
    with pytest.raises(error, match=message):
        call(pc.zeros((2, 3), "uint8"))
