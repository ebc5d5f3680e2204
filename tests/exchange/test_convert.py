"""The way in, and the creation functions."""

import array as std_array
from collections import deque
from http import HTTPStatus

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same


@given(arrays())
def test_from_numpy_shares_any_layout(array):
    for t in (pc.from_numpy(array), pc.asarray(array), pc.asarray(array, copy=False)):
        assert_same(t, array)
        assert (t.data_ptr(), t.strides) == (array.ctypes.data, array.strides)
        assert (t.ndim, t.size, t.itemsize, t.nbytes) == (
            array.ndim,
            array.size,
            array.itemsize,
            array.nbytes,
        )
        for flag in ("C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE", "ALIGNED"):
            assert t.flags[flag] == array.flags[flag]


@given(arrays())
def test_the_copying_doors_give_fresh_c_ordered_tensors(array):
    for door in (pc.to_tensor, pc.array, pc.Tensor, pc.copy):
        t = door(array)
        assert_same(t, array)
        assert t.is_contiguous()
        assert t.flags.owndata
        assert not np.shares_memory(t.numpy(), array)


def test_from_numpy_shares_or_raises():
    with pytest.raises(TypeError, match="list"):
        pc.from_numpy([1])
    with pytest.raises(ValueError, match="byte-swapped"):
        pc.from_numpy(np.ones(2, ">f4"))
    with pytest.raises(TypeError, match="not supported"):
        pc.from_numpy(np.array(["a"]))
    with pytest.raises(TypeError, match="mask"):
        pc.asarray(np.ma.array([1, 2], mask=[0, 1]))


def test_a_field_of_records_is_shared():
    records = np.zeros(3, "u1,f8")
    pc.from_numpy(records["f1"])[::2] = 1.5
    assert records.tolist() == [(0, 1.5), (0, 0.0), (0, 1.5)]


def test_big_endian_values_are_copied():
    array = np.array([1.5, -2], ">f4")
    assert_same(pc.to_tensor(array), np.array([1.5, -2], "f4"))
    assert_same(pc.asarray(array), np.array([1.5, -2], "f4"))


@pytest.mark.parametrize(
    ("data", "paddle_dtype"),
    [
        (True, "bool"),
        (3, "int64"),
        (2**63, "uint64"),
        (1.5, "float32"),
        (1j, "complex64"),
        ([], "float32"),
        ([[1, 2.5]], "float32"),
        (range(3), "int64"),
        ((1, 2), "int64"),
        (np.float64(2), "float64"),
        ([np.ones(2, "i1"), np.ones(2, "u1")], "int16"),
    ],
    ids=repr,
)
def test_default_dtypes_are_numpys_except_in_to_tensor(data, paddle_dtype):
    assert_same(pc.asarray(data), np.asarray(data))
    assert_same(pc.to_tensor(data), np.asarray(data).astype(paddle_dtype))


def test_lists_may_hold_tensors():
    t = pc.to_tensor([1.5, 2.5], "bfloat16")
    assert_same(pc.array([t, t]), np.array([[1.5, 2.5]] * 2, BFLOAT16))
    assert_same(pc.to_tensor([[t[1], t[0]]]), np.array([[2.5, 1.5]], BFLOAT16))
    assert_same(pc.array([t, [3, 4]], "float32"), np.array([[1.5, 2.5], [3, 4]], "f4"))


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1], [1, 2]], None, ValueError),
        ([np.ones(1), np.ones(2)], None, ValueError),
        ("abc", None, TypeError),
        (None, None, TypeError),
        ({1: 2}, None, TypeError),
        ([300], "uint8", OverflowError),
        (deque([300]), "uint8", OverflowError),
        ([deque([300])], "uint8", OverflowError),
        (HTTPStatus.NOT_FOUND, "uint8", OverflowError),
        (np.array([2], object), None, TypeError),
        (np.ones(1, "M8[s]"), None, TypeError),
        (-1, "uint64", OverflowError),
        (2**64, None, OverflowError),
        ([2**64], None, OverflowError),
        ([1j], "bfloat16", TypeError),
    ],
    ids=repr,
)
@pytest.mark.parametrize("door", [pc.to_tensor, pc.ascontiguousarray])
def test_bad_data_raises(door, data, dtype, error):
    with pytest.raises(error):
        door(data, dtype)


@pytest.mark.parametrize(
    "data",
    [
        deque([2**53 + 1, 0.5]),
        [2**53 + 1, 0.5],
        [range(2), deque([HTTPStatus.OK, 3])],
        np.array([1.5, 2], np.longdouble),
        np.array(["1", "2"]),
        np.array(["1", "2"], "T"),
        np.array([1.5, 2], ml_dtypes.float8_e3m4),
        np.array([1, 2], "M8[s]"),
    ],
    ids=repr,
)
def test_what_has_no_dtype_of_ours_is_read_into_the_one_given(data):
    expected = np.array(data, "int64")
    assert_same(pc.array(data, "int64"), expected)
    assert_same(pc.ascontiguousarray(data, "int64"), expected)
    t = pc.empty(expected.shape, "int64")
    t[...] = data
    assert_same(t, expected)


def test_numpys_integers_in_a_list_are_rounded_to_bfloat16_once():
    assert pc.array([np.int64(2**62 + 2**54 + 1)], "bfloat16").item() == 2**62 + 2**55


def test_a_list_of_lod_tensors_keeps_bfloat16():
    holder = pc.to_tensor([2.5], "bfloat16").get_tensor()
    assert_same(pc.array([holder, holder]), np.full((2, 1), 2.5, BFLOAT16))


def test_a_gradient_passes_through_any_sequence():
    x, t = pc.to_tensor(1.0, stop_gradient=False), pc.zeros(2)
    t[:] = deque([x, x])
    t.sum().backward()
    assert x.grad.item() == 2


def test_an_item_may_empty_the_list_that_is_being_read():
    class Emptying:
        def __array__(self, dtype=None, copy=None):
            items.clear()
            return np.ones(2)

    items = [Emptying() for _ in range(3)]
    assert_same(pc.array([items]), np.ones((1, 3, 2)))


def test_a_list_that_contains_itself_raises():
    items = []
    items += [items, items]
    with pytest.raises(ValueError, match="contains itself"):
        pc.array(items)


def test_asarray_copies_only_when_it_must():
    t = pc.ones(2)
    assert pc.asarray(t) is pc.asarray(t, "float64") is pc.asarray(t, copy=False) is t
    assert pc.asarray(t, copy=True).data_ptr() != t.data_ptr()
    assert pc.array(3, ndmin=2).shape == (1, 1)
    for data, dtype in [([1], None), (1, None), (t, "float32"), (np.ones(1, ">f8"), None)]:
        with pytest.raises(ValueError, match="without a copy"):
            pc.asarray(data, dtype, copy=False)


def test_asarray_shares_buffers():
    numbers = std_array.array("i", [1, 2])
    pc.asarray(numbers)[0] = 7
    assert numbers[0] == 7
    assert not pc.asarray(b"ab").flags.writeable


@pytest.mark.parametrize("dtype", [None, *DTYPES], ids=str)
@pytest.mark.parametrize("shape", [(), 3, (0, 2), [2, 3], np.array([300, 301])], ids=str)
def test_creation_matches_numpy(shape, dtype):
    assert_same(pc.ones(shape, dtype), np.ones(shape, dtype))
    assert_same(pc.zeros(shape, dtype), np.zeros(shape, dtype))  # reuses the block that held the ones
    assert_same(pc.full(shape, 7, dtype), np.full(shape, 7, dtype))
    t = pc.empty(shape, dtype)
    assert (t.shape, t.dtype, t.data_ptr() % 64) == (np.empty(shape).shape, np.dtype(dtype), 0)


@pytest.mark.parametrize("arguments", [(5,), (2, 9, 3), (1.0, 2.0, 0.3), (5, 0, -2), (3, 1), (0, 4, 1, "u1")])
def test_arange_matches_numpy(arguments):
    assert_same(pc.arange(*arguments), np.arange(*arguments))


def test_arange_rounds_each_16_bit_value_once():
    assert_same(pc.arange(0, 100, 0.1, "float16"), np.arange(0, 100, 0.1).astype("float16"))


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        (-1, ValueError),
        ((1,) * 65, ValueError),
        ((2**40, 2**40), ValueError),
        ((0, 2**40, 2**40), ValueError),
        (2**70, ValueError),
        (2**47, MemoryError),
        (1.5, TypeError),
        (True, TypeError),
        ({2, 3}, TypeError),
        (None, TypeError),
    ],
    ids=repr,
)
def test_bad_shapes_raise(shape, error):
    with pytest.raises(error):
        pc.empty(shape)


@pytest.mark.parametrize("order", ["C", "F", None])
def test_creation_takes_numpys_order(order):
    source = np.arange(12.0).reshape(3, 4)
    for make in (
        lambda m: m.zeros((2, 3), "f4", order),
        lambda m: m.ones((2, 3), order=order),
        lambda m: m.full((2, 3), [1, 2, 3], order=order),
        lambda m: m.array(source, order=order),
        lambda m: m.asarray(source.T, order=order),
        lambda m: m.asarray(source[:, ::2], None, order),
        lambda m: m.arange(start=1, stop=4),
    ):
        t, expected = make(pc), make(np)
        assert_same(t, expected)
        assert t.strides == expected.strides
        assert np.shares_memory(t.numpy(), source) == np.shares_memory(expected, source)


def test_an_order_that_cannot_be_met_raises():
    with pytest.raises(ValueError, match="without a copy"):
        pc.asarray(pc.ones((2, 2)), order="F", copy=False)
    with pytest.raises(ValueError, match="'K'"):
        pc.empty(2, order="K")
