"""The way out: arrays, buffers, Python values and text."""

import hashlib
import io
import math
import operator

import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from tests.strategies import BFLOAT16, arrays


class Described:
    def __init__(self, tensor):
        self.tensor, self.__array_interface__ = tensor, tensor.__array_interface__


@given(arrays())
def test_every_export_shares_memory_or_has_the_values(array):
    t = pc.from_numpy(array)
    views = [t.numpy(), t.numpy(copy=False), np.asarray(t), np.asarray(t, copy=False)]
    if array.dtype != BFLOAT16:
        views += [np.asarray(memoryview(t)), np.asarray(Described(t))]
        assert memoryview(t).tobytes() == array.tobytes()
    for view in views:
        assert (view.dtype, view.shape, view.tobytes()) == (array.dtype, array.shape, array.tobytes())
        assert view.flags.writeable
        assert not array.size or view.ctypes.data == array.ctypes.data
    for copy in (t.numpy(copy=True), np.array(t)):
        assert (copy.dtype, copy.tobytes()) == (array.dtype, array.tobytes())
        assert not np.shares_memory(copy, array)
    assert t.tolist() == array.tolist()
    assert bytes(t) == array.tobytes()
    for order in "CFA":
        assert t.tobytes(order) == array.tobytes(order)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_byte_consumers_work_as_for_an_ndarray(dtype):
    t = pc.arange(6, dtype=dtype).reshape(2, 3)
    assert hashlib.md5(t).digest() == hashlib.md5(t.tobytes()).digest()
    file = io.BytesIO()
    assert file.write(t) == t.nbytes
    file.seek(0)
    target = pc.zeros((2, 3), dtype)
    file.readinto(target)
    assert target.tolist() == t.tolist()
    with pytest.raises(ValueError, match="not contiguous"):
        hashlib.md5(t.T)


def test_bfloat16_names_no_format():
    t = pc.ones(2, "bfloat16")
    assert not hasattr(t, "__array_interface__")
    with pytest.raises(BufferError, match="bfloat16"):
        memoryview(t)


def test_numpy_of_a_view_allocates_nothing():
    t = pc.empty(2**24, "float32")
    before = pc.memory_stats()["allocations"]
    assert t[:4].numpy().ctypes.data == t.data_ptr()
    assert pc.memory_stats()["allocations"] == before


def test_read_only_memory_stays_read_only(tmp_path):
    np.arange(6.0).tofile(tmp_path / "data")
    frozen = np.arange(6.0)
    frozen.flags.writeable = False
    for source in (frozen, np.memmap(tmp_path / "data", np.float64, "r")):
        t = pc.from_numpy(source)
        for view in (t, t[::-1], t.reshape(6), t.T, t.view("int64"), pc.asarray(t.get_tensor())):
            assert not view.flags.writeable
            assert not view.numpy().flags.writeable
            assert memoryview(view).readonly
            assert view.__array_interface__["data"][1]
            writes = [
                lambda v: v.__setitem__(0, 1),
                lambda v: v.__setitem__(..., v),
                lambda v: v.set_element(0, 1),
                lambda v: pc.concat([pc.zeros(6, v.dtype)], out=v),
                lambda v: setattr(v.flags, "writeable", True),
            ]
            for write in writes:
                with pytest.raises(ValueError, match="read-only"):
                    write(view)
        with pytest.raises(ValueError, match="WRITEABLE"):
            t.numpy().flags.writeable = True
        assert t.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_0d_tensor_acts_like_a_number():
    t = pc.array([2.567, -1])[0]
    assert (int(t), float(t), complex(t), bool(t)) == (2, 2.567, 2.567, True)
    assert (round(t), round(t, 1), math.floor(t), math.ceil(t), math.trunc(t)) == (3, 2.6, 2, 3, 2)
    assert (f"{t:.2f}", f"{t}", str(pc.to_tensor(0.1))) == ("2.57", "2.567", "0.1")
    assert "abc"[pc.array(1)] == "b"
    for refused in (len, iter, operator.index):
        with pytest.raises(TypeError):
            refused(t)


def test_larger_tensors_are_not_numbers():
    for convert in (int, float, complex, operator.index, round):
        with pytest.raises(TypeError, match=r"shape \(2,\)"):
            convert(pc.arange(2))
    for t in (pc.ones(2), pc.ones(0)):
        with pytest.raises(ValueError, match="ambiguous"):
            bool(t)
        with pytest.raises(ValueError, match="one element"):
            t.item()


def test_item_and_iteration():
    array = np.arange(6).reshape(2, 3).T
    t = pc.from_numpy(array)
    for index in [(1,), (-1,), (2, 0), ((-1, 1),)]:
        assert t.item(*index) == array.item(*index)
    with pytest.raises(IndexError):
        t.item(-7)
    assert len(t) == 3
    assert [row.tolist() for row in t] == array.tolist()
    assert [row.tolist() for row in reversed(t)] == array[::-1].tolist()


@pytest.mark.parametrize("shape", [(2, 3), (2000,), (7, 200), (8, 2, 100), (0,)])
def test_text_is_numpys(shape):
    array = np.arange(math.prod(shape)).reshape(shape)
    assert str(pc.from_numpy(array)) == str(array)


def test_repr_summarises_without_reading_everything():
    t = pc.broadcast_to(pc.to_tensor(0.1, "bfloat16"), (2**50,))
    assert repr(t) == (
        f"Tensor([0.100098, 0.100098, 0.100098, ..., 0.100098, 0.100098, 0.100098], shape=({2**50},), "
        "dtype=bfloat16)"
    )
    assert repr(pc.zeros((0, 3))) == "Tensor([], shape=(0, 3), dtype=float64)"


def test_an_exported_array_can_be_made_writeable_again_only_if_it_was():
    t = pc.zeros(2)
    array = t.numpy()
    array.flags.writeable = False
    array.flags.writeable = True
    array[0] = 7
    assert t.tolist() == [7, 0]
    with pytest.raises(ValueError, match="WRITEABLE"):
        t.broadcast_to((2, 2)).numpy().flags.writeable = True
