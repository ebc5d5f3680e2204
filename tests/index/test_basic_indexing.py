"""Elements, basic keys and assignment."""

import warnings

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from tests.strategies import DTYPES, arrays, assert_same, cast, dtypes, placed, sample


def keys(shape):
    return hnp.basic_indices(shape, allow_newaxis=True)


@settings(max_examples=300)
@given(arrays(), st.data())
def test_a_basic_key_gives_numpys_view(place, array, data):
    key = data.draw(keys(array.shape))
    t = placed(array, place)
    result, expected = t[key], array[key]
    assert_same(result, expected)
    if not isinstance(expected, np.ndarray):
        assert result._storage is not t._storage
    elif expected.size:
        assert result.data_ptr() - t.data_ptr() == expected.ctypes.data - array.ctypes.data
        assert result.strides == expected.strides


bounds = (
    st.none() | st.integers(-9, 9) | st.sampled_from([2**31, -(2**63), 2**63, -(2**70), np.int8(2), True])
)


@settings(max_examples=300)
@given(bounds, bounds, bounds.filter(lambda step: step != 0))
def test_slices_take_any_bounds(start, stop, step):
    assert pc.arange(7)[start:stop:step].tolist() == list(range(7))[start:stop:step]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (3, IndexError),
        ((0, -5), IndexError),
        ((0, 0, 0), IndexError),
        ((..., ...), IndexError),
        (2**70, IndexError),
        (1.0, IndexError),
        ("a", IndexError),
        (slice(None, None, 0), ValueError),
        (slice(1.5), TypeError),
    ],
    ids=repr,
)
def test_bad_keys_raise_what_numpy_raises(default_place, key, error):
    for x in (np.zeros((3, 4)), pc.zeros((3, 4))):
        with pytest.raises(error):
            x[key]
        with pytest.raises(error):
            x[key] = 1
        assert x.tolist() == [[0] * 4] * 3


def test_an_element_is_a_copy_unless_the_key_has_an_ellipsis(default_place):
    t = pc.arange(3)
    t[0], t[2] = t[2], t[0]
    assert t.tolist() == [2, 1, 0]
    t[1, ...][...] = 9
    assert t[np.uint8(1)].item() == t[t[2:][0]].item() + 7 == 9


@given(arrays(), st.data())
def test_elements_by_flat_offset(place, array, data):
    t, expected = placed(array, place), array.copy()
    assert [t.get_element(offset) for offset in range(t.size)] == expected.ravel().tolist()
    for offset in (-1, t.size, 2**80):
        with pytest.raises(IndexError):
            t.get_element(offset)
        with pytest.raises(IndexError):
            t.set_element(offset, 1)
    if t.size:
        offset = data.draw(st.integers(0, t.size - 1))
        t.set_element(offset, 101)
        expected.reshape(-1)[offset] = 101
        assert_same(t, expected)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype.kind != "V"], ids=str)
def test_python_numbers_are_stored_as_numpy_stores_them(default_place, dtype):
    edges = [
        sign * 2**power + shift
        for sign in (1, -1)
        for power in (7, 8, 16, 31, 32, 63, 64)
        for shift in (-1, 0)
    ]
    for value in [*edges, True, -1, 2**53 + 1, 2.7, -0.5, 300.0, float("nan"), float("inf"), 1 + 2j, 10**400]:
        for key in (0, slice(1)):
            array, t = np.ones(2, dtype), pc.ones(2, dtype)
            try:
                with np.errstate(over="ignore"):
                    array[key] = value
            except (OverflowError, ValueError, TypeError) as error:
                with pytest.raises(type(error)):
                    t[key] = value
            else:
                t[key] = value
            assert_same(t, array)


@settings(max_examples=300)
@given(arrays(), st.data())
def test_assignment_broadcasts_and_casts(place, array, data):
    key = data.draw(keys(array.shape))
    shape = np.shape(array[key])
    kept = shape[data.draw(st.integers(0, len(shape))) :]
    value = data.draw(arrays(tuple(data.draw(st.sampled_from([n, n, 1])) for n in kept)))
    t, expected = placed(array, place), array.copy()
    expected[key] = cast(value, array.dtype)
    forms = [value, placed(value, place)] + ([cast(value, array.dtype).tolist()] if value.size else [])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        t[key] = data.draw(st.sampled_from(forms))
    assert_same(t, expected)


@settings(max_examples=600)
@given(dtypes, hnp.array_shapes(max_dims=3, max_side=4), st.data())
def test_assignment_is_right_under_any_overlap(default_place, dtype, shape, data):
    array = sample((10,) * len(shape), dtype)

    def window():
        steps = [data.draw(st.sampled_from([1, 2, 3, -1, -2])) for _ in shape]
        starts = [data.draw(st.integers(0, 9 - (n - 1) * abs(s))) for n, s in zip(shape, steps, strict=True)]
        order = data.draw(st.permutations(range(len(shape))))
        key = tuple(slice(i if s > 0 else 9 - i, None, s) for i, s in zip(starts, steps, strict=True))
        return lambda x: x.transpose(order)[key][tuple(map(slice, shape))]

    target, source = window(), window()
    t = pc.to_tensor(array)
    target(t)[...] = source(t.numpy() if data.draw(st.booleans()) else t)
    target(array)[...] = source(array).copy()
    assert_same(t, array)


def test_overlap_across_dtypes_and_broadcasts(threads):
    t = pc.arange(1 << 20, dtype="int32")
    t[...] = t.view("int16")[: 1 << 20]
    assert_same(t, np.arange(1 << 20, dtype="i4").view("i2")[: 1 << 20].astype("i4"))
    square = pc.arange(9).reshape(3, 3)
    square[...] = square[:, 1]
    assert square.tolist() == [[1, 4, 7]] * 3


@pytest.mark.parametrize(
    ("target", "source"),
    [(np.s_[:, :50], np.s_[:, 50:]), (np.s_[::2], np.s_[1::2]), (np.s_[..., 0], np.s_[..., 2]), (..., ...)],
)
def test_interleaved_views_need_no_temporary(target, source):
    array = sample((100, 100, 3), "f4")
    t = pc.to_tensor(array)
    before = pc.memory_stats()["allocations"]
    t[target] = t[source]
    assert pc.memory_stats()["allocations"] == before
    array[target] = array[source]
    assert_same(t, array)


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        (..., [1, 2], ValueError),
        (..., [[1, 2, 3]], ValueError),
        (..., [1, 2, 300], OverflowError),
        (..., [1, 2, "x"], ValueError),
        (0, np.ones(1), ValueError),
        (0, np.int64(300), OverflowError),
        (0, None, TypeError),
    ],
    ids=repr,
)
def test_a_bad_value_leaves_the_destination_as_it_was(default_place, key, value, error):
    with pytest.raises(error):
        np.zeros(3, "int8")[key] = value
    t = pc.zeros(3, "int8")
    with pytest.raises(error):
        t[key] = value
    assert t.tolist() == [0, 0, 0]
