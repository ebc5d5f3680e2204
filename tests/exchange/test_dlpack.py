"""DLPack against NumPy, PyTorch and capsules that are built by hand; and the other protocols."""

import array
import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from tests.exchange.capsules import NAME, USED, Deleter, Handmade, Versioned, dims, pointer_in, rename
from tests.optional import Image, torch
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, sample

READ_ONLY, IS_COPIED = 1, 2


def flags_of(tensor, **options):
    capsule = tensor.__dlpack__(max_version=(1, 0), **options)
    return Versioned.from_address(pointer_in(capsule, NAME)).flags


class Legacy:
    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@given(arrays())
def test_every_layout_reaches_pytorch_and_comes_back(values):
    theirs = torch.from_dlpack(pc.from_numpy(values))
    assert str(theirs.dtype) == f"torch.{values.dtype}"
    assert_same(pc.from_dlpack(theirs), values)


@given(arrays().filter(lambda values: values.dtype != BFLOAT16))
def test_every_layout_is_shared_with_numpy(values):
    tensor = pc.from_dlpack(values)
    back = np.from_dlpack(tensor, copy=False)
    assert_same(tensor, values)
    assert_same(tensor, back)
    assert values.size == 0 or back.ctypes.data == tensor.data_ptr() == values.ctypes.data


@pytest.mark.parametrize("wrap", [lambda source: source, Legacy], ids=["versioned", "legacy"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pytorch_shares_memory_both_ways(dtype, wrap):
    values = sample((4, 6), dtype)[1:, ::2].T
    theirs = torch.from_dlpack(wrap(pc.from_numpy(values)))
    back = pc.from_dlpack(wrap(theirs))
    assert theirs.data_ptr() == back.numpy().ctypes.data == values.ctypes.data
    assert back.flags.writeable
    assert_same(back, values)


def test_asarray_shares_pytorchs_bfloat16():
    theirs = torch.tensor([2.5, -1], dtype=torch.bfloat16)
    pc.asarray(theirs, copy=False)[1] = 7
    assert theirs.tolist() == [2.5, 7]


@pytest.mark.parametrize("wrap", [lambda x: torch.from_dlpack(x), pc.Tensor.get_tensor])
def test_bfloat16_arrays_within_a_list_keep_their_values(wrap):
    values = np.array([1, 2.5], BFLOAT16)
    row = wrap(pc.from_numpy(values))
    for convert in pc.asarray, pc.to_tensor:
        assert_same(convert([(row, row)]), np.array([(values, values)]))
    target = pc.zeros((3, 2))
    target[[2, 0]] = [row, row]
    assert target.tolist() == [[1, 2.5], [0, 0], [1, 2.5]]


@pytest.mark.parametrize("offset, step", [(0, -1), (1, 1)], ids=["reversed", "unaligned"])
def test_awkward_layouts_leave_as_a_flagged_copy_unless_sharing_is_demanded(offset, step):
    tensor = pc.from_numpy(np.zeros(12 + offset, np.uint8)[offset:].view(np.float32)[::step])
    assert (flags_of(tensor), flags_of(tensor, copy=False)) == (IS_COPIED, 0)
    assert pc.from_dlpack(tensor).data_ptr() == tensor.data_ptr()


def test_a_lazily_negated_pytorch_view_does_not_lose_its_sign():
    view = torch.tensor([1 + 2j]).conj().imag
    for take in pc.from_dlpack, pc.asarray:
        with pytest.raises(BufferError, match="resolve_neg"):
            take(view)
    assert pc.from_dlpack(view.resolve_neg()).tolist() == [-2]


def test_a_reversed_unit_axis_needs_no_copy():
    tensor = pc.zeros((1, 3))[::-1]
    assert torch.from_dlpack(tensor).data_ptr() == tensor.data_ptr()


def test_strides_that_are_not_whole_elements_cannot_be_shared():
    field = np.array([(1, 0), (2, 0)], "i4,i1")["f0"]
    assert np.from_dlpack(pc.from_numpy(field)).tolist() == [1, 2]
    with pytest.raises(BufferError, match=r"strides \(5,\)"):
        pc.from_numpy(field).__dlpack__(copy=False)


def test_read_only_memory_stays_read_only(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(3))
    tensor = pc.from_dlpack(np.load(tmp_path / "a.npy", mmap_mode="r"))
    assert (flags_of(tensor), flags_of(tensor, copy=True)) == (READ_ONLY, IS_COPIED)
    for again in (tensor, pc.from_dlpack(tensor), pc.from_dlpack(np.from_dlpack(tensor))):
        with pytest.raises(ValueError, match="read-only"):
            again[0] = 1
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()


@pytest.mark.parametrize(
    "wrap", [np.asarray, Legacy, lambda x: torch.from_numpy(x), pc.from_numpy, np.ndarray.__dlpack__]
)
def test_copy_true_gives_independent_memory(wrap):
    values = np.arange(3)
    tensor = pc.from_dlpack(wrap(values), copy=True, device="cpu")
    tensor[0] = 9
    assert (tensor.tolist(), values.tolist()) == ([9, 1, 2], [0, 1, 2])


@pytest.mark.parametrize("version, name", [(None, "dltensor"), ((0, 8), "dltensor"), ((2, 0), NAME.decode())])
def test_a_capsule_is_consumed_once_and_an_unused_one_is_freed(version, name):
    values = np.arange(3)
    alive = weakref.ref(values)
    used, unused = (pc.from_numpy(source).__dlpack__(max_version=version) for source in (values, values))
    assert f'"{name}"' in repr(used)
    tensor = pc.from_dlpack(used)
    with pytest.raises(ValueError, match="consumed"):
        pc.from_dlpack(used)
    del values, used, unused
    assert alive() is not None and tensor.tolist() == [0, 1, 2]
    del tensor
    assert alive() is None


def test_the_deleter_runs_on_another_thread_without_the_gil():
    tensor = pc.zeros(3)
    capsule = tensor.__dlpack__(max_version=(1, 0))
    address = pointer_in(capsule, NAME)
    rename(capsule, USED)
    assert tensor._storage.exports == 1
    thread = threading.Thread(target=Versioned.from_address(address).deleter, args=(address,))
    thread.start()
    thread.join()
    assert tensor._storage.exports == 0


@pytest.mark.posix
def test_the_deleter_runs_after_the_interpreter_has_gone(run_python):
    run_python("""
import ctypes, paddle_cy as pc
api, capsule = ctypes.pythonapi, ctypes.py_object(pc.zeros(3).__dlpack__(max_version=(1, 0)))
api.PyCapsule_GetPointer.restype = ctypes.c_void_p
address = api.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
api.PyCapsule_SetName(capsule, None)
deleter = ctypes.c_void_p.from_address(address + 16)
assert getattr(ctypes.CDLL(None), "__cxa_atexit")(deleter, ctypes.c_void_p(address), None) == 0
""")


def test_null_strides_and_a_byte_offset_are_read_and_the_deleter_runs_once():
    producer = Handmade(byte_offset=8, minor=99)
    row = pc.from_dlpack(producer)[1]
    gc.collect()
    assert (row.tolist(), producer.deleted) == ([5, 6, 7], [])
    del row
    assert producer.deleted == [ctypes.addressof(producer.managed)]


def test_pinned_memory_is_shared_as_host_memory():
    producer = Handmade(device_type=3)
    assert pc.from_dlpack(producer).data_ptr() == producer.values.ctypes.data
    assert pc.from_dlpack(producer, device="cpu", copy=False).data_ptr() == producer.values.ctypes.data


@pytest.mark.parametrize("refuses", [True, False])
def test_copy_true_copies_whatever_the_producer_makes_of_it(refuses):
    values = np.arange(3)

    class Producer:
        def __dlpack__(self, copy=None, **options):
            if copy and refuses:
                raise BufferError("no copies")
            return values.__dlpack__(**options)

    pc.from_dlpack(Producer(), copy=True)[0] = 9
    assert values.tolist() == [0, 1, 2]


def test_copy_true_takes_what_can_only_be_exported_as_a_copy():
    assert pc.from_dlpack(np.array([(1, 0), (2, 0)], "i4,i1")["f0"], copy=True).tolist() == [1, 2]


def test_an_empty_tensor_leaves_with_a_null_pointer():
    capsule = pc.zeros((2, 3))[:0].__dlpack__()
    assert ctypes.c_void_p.from_address(pointer_in(capsule, b"dltensor")).value is None
    assert np.from_dlpack(pc.zeros((0, 3))).shape == torch.from_dlpack(pc.zeros((0, 3))).shape == (0, 3)


def test_an_empty_tensor_needs_neither_data_nor_deleter():
    producer = Handmade(data=None, shape=dims(0, 3), deleter=Deleter())
    assert_same(pc.from_dlpack(producer), np.empty((0, 3), np.int32))


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"major": 2}, "DLPack 2.0"),
        ({"ndim": -1}, "ndim -1"),
        ({"ndim": 65}, "ndim 65"),
        ({"shape": None}, "needs a shape"),
        ({"shape": dims(2, -3)}, "negative"),
        ({"shape": dims(2**40, 2**40)}, "too big"),
        ({"strides": dims(2**62, 1)}, "overflow"),
        ({"strides": dims(2**60, -(2**59))}, "overflow"),
        ({"byte_offset": 2**64 - 4}, "offset"),
        ({"data": None}, "null data"),
        ({"lanes": 4}, "4 lanes"),
        ({"code": 3, "bits": 8}, "code 3"),
        ({"device_type": 8}, r"device \(8, 0\)"),
    ],
)
def test_a_malformed_capsule_is_refused(fields, message):
    producer = Handmade(**fields)
    with pytest.raises(BufferError, match=message):
        pc.from_dlpack(producer)
    assert not producer.deleted


def test_a_foreign_device_is_asked_for_host_memory():
    class OnMetal:
        def __dlpack_device__(self):
            return 8, 0

        def __dlpack__(self, *, max_version, dl_device):
            return np.array(dl_device).__dlpack__(max_version=max_version)

    assert pc.from_dlpack(OnMetal(), device="cpu").tolist() == [1, 0]


@pytest.mark.parametrize(
    "options, error",
    [
        ({"stream": 5}, ValueError),
        ({"max_version": 1}, TypeError),
        ({"dl_device": "cpu"}, TypeError),
        ({"dl_device": (8, 0)}, BufferError),
        ({"dl_device": (2, 999)}, BufferError),
        ({"dl_device": (2, 0), "copy": False}, BufferError),
    ],
)
def test_bad_export_options_are_refused(options, error):
    with pytest.raises(error):
        pc.zeros(3).__dlpack__(**options)


def test_a_tensor_that_needs_a_gradient_asks_for_detach():
    for consumer in (np.from_dlpack, pc.from_dlpack):
        with pytest.raises(BufferError, match="detach"):
            consumer(pc.to_tensor([1.0], stop_gradient=False))


def test_asarray_takes_each_protocol_alone():
    values = np.arange(3, dtype=np.int32)
    interface = type("Interface", (), {"__array_interface__": values.__array_interface__})()
    for source in (memoryview(values), interface, Legacy(values)):
        assert pc.asarray(source, copy=False).data_ptr() == values.ctypes.data
    assert_same(pc.asarray(array.array("i", [0, 1, 2])), values)
    with pytest.raises(TypeError, match="list"):
        pc.from_dlpack([1])


def test_asarray_falls_back_on_an_unsupported_type_but_not_on_a_refusal():
    class Unwilling:
        def __init__(self, error):
            self.error = error

        def __dlpack__(self, **options):
            raise self.error

        def __array__(self, dtype=None, copy=None):
            return np.array([True])

    assert pc.asarray(Unwilling(TypeError("bit-packed"))).tolist() == [True]
    with pytest.raises(BufferError, match="detach"):
        pc.asarray(Unwilling(BufferError("detach first")))


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3), (5, 7, 4)])
def test_pillow_reads_and_gives_tensors(shape):
    pixels = sample(shape, np.uint8)
    image = Image.fromarray(pc.from_numpy(pixels))
    assert_same(pc.asarray(image), pixels)
    mirrored = Image.fromarray(pc.from_numpy(pixels)[:, ::-1])
    assert mirrored.tobytes() == image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).tobytes()
