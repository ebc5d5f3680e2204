"""LoDTensor and Paddle's wire mapping."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import core
from tests.strategies import BFLOAT16, DTYPES, sample

CPU = core.CPUPlace()
VarType = core.VarDesc.VarType


def holding(array, zero_copy=False):
    holder = core.LoDTensor()
    holder.set(array, CPU, zero_copy)
    return holder


def test_a_fresh_holder_is_uninitialised():
    holder = core.LoDTensor()
    assert (holder.shape(), holder._is_initialized(), holder.lod()) == ([0], False, [])
    assert np.asarray(holder).size == 0
    for use in (lambda: holder[0], lambda: holder._get_float_element(0), lambda: pc.asarray(holder)):
        with pytest.raises(ValueError, match="not initialised"):
            use()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arrays_come_back_in_their_wire_dtype(dtype):
    array = sample((2, 3), dtype).T
    holder = holding(array)
    wire = array.view(np.uint16) if dtype == BFLOAT16 else array
    back = np.asarray(holder)
    assert (back.dtype, back.tolist()) == (wire.dtype, wire.tolist())
    assert (holder.shape(), holder._place()) == ([3, 2], CPU)
    assert holder._dtype().dtype == (BFLOAT16 if dtype == np.uint16 else dtype)
    assert np.dtype(core.dtype_to_py_dtype_str(holder._dtype())) == wire.dtype


def test_uint16_means_bfloat16_and_a_true_one_is_refused():
    assert pc.asarray(holding(np.array([16416], np.uint16))).tolist() == [2.5]
    assert core.tensor_to_py_array(pc.to_tensor([2.5], "bfloat16")).tolist() == [16416]
    for door in (pc.Tensor.get_tensor, core.tensor_to_py_array, holding):
        with pytest.raises(ValueError, match="uint16"):
            door(pc.ones(1, "uint16"))


def test_an_unsupported_dtype_lists_the_supported_and_changes_nothing():
    holder = holding([1, 2])
    with pytest.raises(ValueError, match="float32"):
        holder.set(np.array(["a"]), CPU)
    assert np.asarray(holder).tolist() == [1, 2]


def test_zero_copy_aliases_only_c_contiguous_arrays_and_never_overwrites_them():
    array = np.zeros((2, 3), "f4")
    assert not np.shares_memory(np.asarray(holding(array)), array)
    assert not np.shares_memory(np.asarray(holding(array.T, True)), array)
    holder = holding(array, True)
    holder._set_float_element(4, 1.5)
    holder.set(np.ones((2, 3), "f4"), CPU)
    assert array.tolist() == [[0, 0, 0], [0, 1.5, 0]]
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        holding(array, True)._set_float_element(0, 1)


def test_the_two_classes_cross_without_copying():
    t = pc.arange(6.0).reshape(2, 3).T
    holder = t.get_tensor()
    holder._set_double_element(1, -1)
    assert t[0, 1].item() == holder._get_double_element(1) == -1
    assert pc.asarray(holder).data_ptr() == t.data_ptr()
    for source in (t, holder):
        assert np.shares_memory(core.tensor_to_py_array(source), t.numpy())
        assert not np.shares_memory(core.tensor_to_py_array(source, need_deep_copy=True), t.numpy())
        assert core.tensor_to_py_array(source, True).flags.owndata
    assert not np.shares_memory(np.array(holder), t.numpy())


def test_element_accessors_check_offset_and_dtype():
    holder = holding(np.ones(2, "f4"))
    for use in (
        lambda: holder._get_float_element(2),
        lambda: holder._set_float_element(-1, 0),
        lambda: holder._get_double_element(0),
        lambda: holder._set_double_element(0, 0),
    ):
        with pytest.raises(ValueError, match=r"out of bounds|float64"):
            use()
    assert np.asarray(holder).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("key", "same_as"),
    [
        (1, np.s_[1:2]),
        (-1, np.s_[3:]),
        (-4, np.s_[:1]),
        (np.s_[::-2], np.s_[::-2]),
        (np.s_[1:, -2], np.s_[1:, 1:2]),
        (np.s_[3:1], np.s_[:0]),
    ],
)
def test_indexing_copies_and_keeps_axes(key, same_as):
    array = sample((4, 3), "f4")
    holder = holding(array, True)
    holder.set_lod([[0, 4]])
    part = holder[key]
    np.testing.assert_array_equal(np.asarray(part), array[same_as], strict=True)
    assert part.lod() == []
    assert not np.shares_memory(np.asarray(part), array)


@pytest.mark.parametrize("key", [4, -5, (0, 0, 0), None, ..., [0], 1.0, True], ids=repr)
def test_other_keys_raise(key):
    with pytest.raises(IndexError):
        holding(np.zeros((4, 3)))[key]


def test_rank_and_dims_have_no_low_limit():
    assert holding(np.zeros((2,) * 12))[1].shape() == [1] + [2] * 11
    holder = core.LoDTensor()
    holder._set_dims([2**33])
    assert holder.shape() == [2**33]


def test_dims_then_allocation():
    holder = core.LoDTensor()
    holder._set_dims([2, 3])
    for allocate, member in [
        (holder._alloc_float, VarType.FP32),
        (holder._alloc_double, VarType.FP64),
        (holder._alloc_int, VarType.INT32),
    ]:
        allocate(CPU)
        assert (holder._dtype(), np.asarray(holder).shape) == (member, (2, 3))
    address = holder._mutable_data(CPU, VarType.INT32)
    holder._set_dims([4])
    assert (np.asarray(holder).ctypes.data, np.asarray(holder).shape) == (address, (4,))
    holder._set_dims([7])
    with pytest.raises(ValueError, match="outgrow"):
        np.asarray(holder)


def test_sharing_slicing_copying_and_clearing():
    holder, other = holding(np.zeros((4, 1), "f4")), core.LoDTensor()
    holder.set_lod([[0, 1, 4]])
    other._share_data_with(holder)
    copy = holder._copy(CPU)
    holder._slice(1, 3)._set_float_element(1, 5)
    with pytest.raises(IndexError):
        holder._slice(2, 5)
    assert holder._slice(2, 2).shape() == [0, 1]
    holder._clear()
    assert not holder._is_initialized()
    assert np.asarray(other).ravel().tolist() == [0, 0, 5, 0]
    assert (copy._get_float_element(2), copy.lod()) == (0, [[0, 1, 4]])


def test_lengths_and_offsets_are_two_views_of_the_lod():
    holder = holding(np.zeros(5))
    holder.set_recursive_sequence_lengths([[2, 1], [1, 2, 2]])
    assert holder.lod() == [[0, 2, 3], [0, 1, 3, 5]]
    for bad in ([[1, 5]], [[0, 3, 2, 5]], [[0, 4]], [[0, 2], [0, 1, 3, 5]], [[]]):
        with pytest.raises(ValueError, match="invalid LoD"):
            holder.set_lod(bad)
    assert holder.recursive_sequence_lengths() == [[2, 1], [1, 2, 2]]
    assert holder.has_valid_recursive_sequence_lengths()
    holder.set(np.zeros(4), CPU)
    assert not holder.has_valid_recursive_sequence_lengths()
