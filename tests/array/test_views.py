"""Views have NumPy's shapes, values, sharing and errors."""

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from tests.strategies import arrays, assert_same, dtypes

axes = st.integers(-4, 4) | st.lists(st.integers(-4, 4), max_size=3).map(tuple)


def check(array, call):
    """`call(module, x)` gives the same in both libraries, or raises the same."""
    t = pc.from_numpy(array)
    try:
        expected = call(np, array)
    except (ValueError, TypeError) as error:
        with pytest.raises(ValueError if isinstance(error, ValueError) else TypeError):
            call(pc, t)
        return
    result = call(pc, t)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.tobytes() == expected.tobytes()
    if isinstance(expected, np.ndarray):
        assert np.shares_memory(result.numpy(), array) == np.shares_memory(expected, array)


@settings(max_examples=400)
@given(arrays(), st.data())
def test_reshape(array, data):
    shape, rest = [], array.size
    while data.draw(st.integers(0, 3)):
        shape.append(data.draw(st.sampled_from([n for n in range(1, 13) if rest % n == 0])))
        rest //= shape[-1]
    shape.insert(
        data.draw(st.integers(0, len(shape))), data.draw(st.sampled_from([rest, rest, -1, rest + 1]))
    )
    order, copy = data.draw(st.sampled_from("CCFA")), data.draw(st.sampled_from([None, True, False]))
    check(array, lambda m, x: m.reshape(x, shape, order=order, copy=copy))
    check(array, lambda m, x: x.reshape(*shape))


@given(arrays(), st.data())
def test_transpose(array, data):
    order = data.draw(st.permutations(range(-array.ndim, 0)) | st.lists(st.integers(-3, 3), max_size=4))
    check(array, lambda m, x: m.transpose(x, order))
    check(array, lambda m, x: x.transpose(*order))
    check(array, lambda m, x: x.T)


@pytest.mark.parametrize("name", ["squeeze", "expand_dims", "flip"])
@given(array=arrays(hnp.array_shapes(max_dims=4, min_side=0, max_side=2)), axis=axes | st.none())
def test_functions_of_axes(name, array, axis):
    check(array, lambda m, x: getattr(m, name)(x, axis))
    check(array, lambda m, x: getattr(x, name)(axis) if m is pc else getattr(np, name)(x, axis))


@given(arrays(hnp.array_shapes(min_dims=0, max_side=2)), hnp.array_shapes(min_dims=0, min_side=0, max_side=2))
def test_broadcast_to(array, shape):
    check(array, lambda m, x: m.broadcast_to(x, shape))
    assert not pc.from_numpy(array).broadcast_to(array.shape).flags.writeable


@given(arrays(), dtypes)
def test_view_as_another_dtype(array, dtype):
    check(array, lambda m, x: x.view(dtype))


@pytest.mark.parametrize("cuts", [1, 3, [], [2, 4], [4, 2, 99], np.array([-2]), pc.array([1, 5])], ids=str)
def test_split_takes_sections_or_cut_points(cuts):
    array = np.arange(12).reshape(2, 6)
    parts = pc.split(array, cuts, axis=-1)
    for part, expected in zip(parts, np.split(array, np.asarray(cuts).tolist(), -1), strict=True):
        assert_same(part, expected)
        assert not part.size or np.shares_memory(part.numpy(), array)


@pytest.mark.parametrize("sections", [0, -1, 4, 1.5])
def test_split_refuses_unequal_sections(sections):
    with pytest.raises(ValueError, match="equal sections"):
        pc.arange(6).split(sections)


def test_rank_goes_up_to_64():
    t = pc.arange(4).reshape((2,) + (1,) * 62 + (2,))
    assert t.T.copy().reshape(-1).tolist() == [0, 2, 1, 3]
    assert np.asarray(t.flip()).ndim == 64
    with pytest.raises(ValueError, match="64"):
        t.expand_dims(0)
    with pytest.raises(IndexError, match="64"):
        t[None]


def test_a_view_in_the_other_byte_order_is_refused():
    t = pc.arange(2, dtype="int32")
    for dtype in (">i4", np.dtype(">u2")):
        with pytest.raises(ValueError, match="byte-swapped"):
            t.view(dtype)
    assert_same(t.view(">u1"), t.numpy().view(">u1"))
