"""Pickles, copies, weak references and worker processes."""

import copy
import multiprocessing
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import paddle_cy as pc
from paddle_cy._pickling import rebuild
from tests.strategies import BFLOAT16, arrays, assert_same, sample

SAMPLES = Path(__file__).parent / "io/samples"
# Written by version 0.1.0. Every later version must open it.
STORED = (
    b"cpaddle_cy._pickling\nrebuild\n(I1\nVbfloat16\n(I1\nI2\ntc_codecs\nencode\n"
    b"(V @@\xc0\nVlatin1\ntRVcpu\nI01\ntR."
)


class Labelled(pc.Tensor):
    __slots__ = ("__dict__", "unit")

    def __new__(cls, unit, values):
        return super().__new__(cls, values)

    def __init__(self, unit, values):
        self.unit, self.notes = unit, [self]


def through_pickle(value, protocol=5):
    return pickle.loads(pickle.dumps(value, protocol))


DUPLICATORS = [copy.copy, copy.deepcopy, through_pickle, lambda value: through_pickle(value, 2)]


@given(arrays(), st.integers(0, 5), st.booleans())
def test_a_pickle_gives_the_same_values_in_writable_memory_of_its_own(values, protocol, writable):
    values.flags.writeable = writable
    result = through_pickle(pc.from_numpy(values), protocol)
    assert_same(result, values)
    assert result.flags.writeable and not np.shares_memory(result.numpy(), values)


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_view_pickles_only_its_own_elements(protocol):
    matrix = pc.zeros((1024, 1024), "float32")
    assert all(4096 < len(pickle.dumps(view, protocol)) < 4300 for view in (matrix[3], matrix[:, 3]))


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype(bool), np.dtype(complex)], ids=str)
def test_out_of_band_buffers_are_shared(dtype):
    values, buffers = sample((100, 50), dtype), []
    stream = pickle.dumps(pc.from_numpy(values), 5, buffer_callback=buffers.append)
    assert len(stream) < 200
    assert pickle.loads(stream, buffers=buffers).data_ptr() == values.ctypes.data
    assert_same(pickle.loads(stream, buffers=[bytes(buffers[0])]), values)


def test_a_stored_leaf_of_protocol_5_still_opens():
    leaf = pickle.loads((SAMPLES / "leaf-0.1.pickle").read_bytes())
    assert not leaf.stop_gradient
    assert_same(leaf.detach(), np.array([[1, 2.5, -3]], np.float32))


def test_a_stored_pickle_still_opens():
    assert_same(pickle.loads(STORED), np.array([[2.5, -3]], BFLOAT16))


@pytest.mark.parametrize(
    "fields, error, message",
    [
        ((2, "anything"), ValueError, "format 2"),
        ((1, "int8", (2**40,), b"ab", "cpu", True), ValueError, "2 bytes"),
        ((1, "int8", (-1, -2), b"ab", "cpu", True), ValueError, "2 bytes"),
        ((1, "object", (1,), b"12345678", "cpu", True), TypeError, "object"),
        ((1, "int8", (2,), b"ab", "moon", True), ValueError, "moon"),
        ((1, "int8", (2,), b"ab", "cpu", True, dict), TypeError, "dict"),
    ],
)
def test_an_inconsistent_pickle_is_refused(fields, error, message):
    with pytest.raises(error, match=message):
        rebuild(*fields)


@pytest.mark.parametrize("stop_gradient", [True, False])
@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_a_duplicate_is_independent_and_keeps_stop_gradient(duplicate, stop_gradient):
    tensor = pc.to_tensor([1.0, 2.0], stop_gradient=stop_gradient)
    result = duplicate(tensor)
    assert (result.tolist(), result.stop_gradient, result.place) == ([1, 2], stop_gradient, tensor.place)
    assert result.data_ptr() != tensor.data_ptr()


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_a_subclass_keeps_its_type_and_state(duplicate):
    tensor = Labelled("metre", [1, 2])
    result = duplicate(tensor)
    assert (type(result), result.unit, result.tolist()) == (Labelled, "metre", [1, 2])
    assert result.notes[0] is (tensor if duplicate is copy.copy else result)


def test_a_weak_reference_dies_with_its_tensor():
    tensor = pc.zeros(3)
    reference = weakref.ref(tensor)
    assert reference() is tensor
    del tensor
    assert reference() is None


def overwrite_and_transpose(tensor):
    tensor[0] = 7
    return tensor.T.copy()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
def test_a_worker_runs_threaded_ops_on_a_copy_of_its_own(start):
    values = sample((2048, 1024), BFLOAT16)
    tensor = pc.to_tensor(values.T).T.copy()  # large enough to start the parent's threads
    earlier = tensor.numpy()
    with multiprocessing.get_context(start).Pool(1) as pool:
        result = pool.apply_async(overwrite_and_transpose, (tensor,)).get(600)
    assert_same(tensor, values)
    assert_same(tensor, earlier)
    values[0] = 7
    assert_same(result, values.T)
