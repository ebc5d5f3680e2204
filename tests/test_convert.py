"""The way in, and the creation functions."""

import array as std_array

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
        (-1, "uint64", OverflowError),
        (2**64, None, OverflowError),
        ([2**64], None, OverflowError),
        ([1j], "bfloat16", TypeError),
    ],
    ids=repr,
)
def test_bad_data_raises(data, dtype, error):
    with pytest.raises(error):
        pc.to_tensor(data, dtype)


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
        (None, TypeError),
    ],
    ids=repr,
)
def test_bad_shapes_raise(shape, error):
    with pytest.raises(error):
        pc.empty(shape)
