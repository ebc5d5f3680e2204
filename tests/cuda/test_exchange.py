"""Device and pinned memory through the CUDA array interface and DLPack."""

import ctypes
import gc
import types
import weakref

import numpy as np
import pytest

import paddle_cy as pc
from tests.exchange.capsules import Handmade
from tests.optional import torch
from tests.strategies import assert_same

pytestmark = pytest.mark.cuda


class Described:
    def __init__(self, tensor, **changes):
        self.tensor, self.__cuda_array_interface__ = tensor, {**tensor.__cuda_array_interface__, **changes}


def read_on(stream, driver, address, count):
    """Reads int64s on another stream, waiting for nothing else."""
    array = driver.pagelocked_empty(count, np.int64)
    driver.memcpy_dtoh_async(array, address, stream)
    stream.synchronize()
    return array.tolist()


def test_the_interface_describes_a_view():
    x = pc.zeros((4, 6), "float32", place="gpu")
    assert x[1:, ::-2].__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 3),
        "strides": (24, -8),
        "typestr": "<f4",
        "descr": [("", "<f4")],
        "data": (x.data_ptr() + 44, False),
        "stream": 1,
    }
    assert x.__cuda_array_interface__["strides"] is None
    assert x[:0].__cuda_array_interface__["data"] == (0, False)
    assert x.broadcast_to((2, 4, 6)).__cuda_array_interface__["data"][1]
    for other in (x.cpu(), x.pin_memory(), x.astype("bfloat16")):
        assert not hasattr(other, "__cuda_array_interface__")


def test_a_gpuarray_comes_in_without_a_copy_and_stays_alive(driver):
    from pycuda import gpuarray

    array = gpuarray.to_gpu(np.arange(16).reshape(4, 4))
    x = pc.asarray(array, copy=False)
    assert (x.data_ptr(), x.place) == (array.ptr, pc.CUDAPlace(0))
    x[:, ::2] *= -1
    assert_same(x, array.get())
    assert_same(pc.asarray(array[1:, ::2]), array.get()[1:, ::2])
    alive = weakref.ref(array)
    del array
    assert x[1, 2].item() == -6 and alive() is not None
    del x
    pc.cuda.synchronize()
    gc.collect()
    assert alive() is None


def test_memory_of_another_context_is_refused(driver):
    from pycuda import gpuarray

    context = driver.Device(0).make_context()
    try:
        with pytest.raises(ValueError, match="autoprimaryctx"):
            pc.asarray(gpuarray.empty(4, np.float32))
    finally:
        gc.collect()
        context.detach()


def test_an_import_finds_its_device_and_keeps_the_flag(second_gpu):
    x = pc.arange(6, place=second_gpu)[::-2]
    shared = pc.asarray(Described(x, data=(x.data_ptr(), True)))
    assert (shared.place, shared.tolist(), shared.flags.writeable) == (second_gpu, [5, 3, 1], False)
    assert pc.asarray(Described(x[:0])).shape == (0,)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"stream": 0}, ValueError),
        ({"mask": object()}, TypeError),
        ({"typestr": "<U1"}, TypeError),
        ({"typestr": ">f8"}, ValueError),
        ({"shape": (-1,)}, ValueError),
        ({"strides": (8, 8)}, ValueError),
        ({"data": (np.zeros(3).ctypes.data, False)}, ValueError),
    ],
)
def test_a_bad_interface_is_refused(changes, error):
    with pytest.raises(error):
        pc.asarray(Described(pc.zeros(3, place="gpu"), **changes))


def test_an_import_waits_for_the_producers_stream(driver):
    x, values = pc.zeros(4, "int64", place="gpu"), driver.pagelocked_empty(4, np.int64)
    pc.cuda.synchronize()
    values[:], stream = 7, driver.Stream(1)
    driver.memcpy_htod_async(x.data_ptr(), values, stream)
    assert pc.asarray(Described(x, stream=stream.handle)).tolist() == [7] * 4


def test_a_running_kernel_keeps_borrowed_memory_alive(counters):
    owner = Described(pc.arange(4, place="gpu"))
    result, alive = pc.asarray(owner) + 1, weakref.ref(owner)
    del owner
    assert alive() is not None
    assert result.tolist() == [1, 2, 3, 4] and alive() is None


def test_a_dlpack_consumers_stream_waits_for_our_work(driver, counting):
    stream, x = driver.Stream(1), pc.full(4, 7, place="gpu")
    with counting() as used:
        x.__dlpack__(stream=-1)
        assert read_on(stream, driver, x.data_ptr(), 4) != [7] * 4
        x.__dlpack__(stream=stream.handle)
    assert used.waits == 1
    assert read_on(stream, driver, x.data_ptr(), 4) == [7] * 4
    with pytest.raises(ValueError, match="got 0"):
        x.__dlpack__(stream=0)


@pytest.mark.parametrize(("place", "device", "stream"), [("gpu", (2, 0), 1), ("gpu_pinned", (3, 0), None)])
def test_dlpack_shares_and_tells_the_producer_our_stream(place, device, stream):
    x, asked = pc.arange(6, dtype="bfloat16", place=place)[::2], {}

    def export(**options):
        asked.update(options)
        return x.__dlpack__(**options)

    shared = pc.from_dlpack(types.SimpleNamespace(__dlpack__=export, __dlpack_device__=x.__dlpack_device__))
    assert (x.__dlpack_device__(), asked.get("stream")) == (device, stream)
    assert (shared.place, shared.data_ptr(), shared.tolist()) == (x.place, x.data_ptr(), [0, 2, 4])


def test_numpy_takes_a_pending_pinned_tensor_and_a_copy_of_a_devices():
    x = pc.arange(5, place="gpu") + 1
    assert np.from_dlpack(x.pin_memory(blocking=False)).tolist() == [1, 2, 3, 4, 5]
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2, 3, 4, 5]


def test_pytorch_shares_a_pinned_tensor():
    x = (pc.arange(5, place="gpu") + 1).pin_memory(blocking=False)
    theirs = torch.from_dlpack(x)
    assert (theirs.tolist(), theirs.data_ptr()) == ([1, 2, 3, 4, 5], x.data_ptr())
    assert pc.from_dlpack(x.__dlpack__()).place is x.place


class Particular:
    """Exports as PyTorch does, only from the current device, and as CuPy does, never a copy."""

    def __init__(self, tensor):
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, copy=None, **options):
        current = ctypes.c_int(0)
        ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(current))
        if copy or current.value != self.tensor.place.get_device_id():
            raise BufferError("refused")
        return self.tensor.__dlpack__(**options)


@pytest.mark.parametrize("copy", [None, True])
def test_a_particular_producer_is_read_from_any_device(second_gpu, copy):
    x = pc.arange(4, place=second_gpu)
    taken = pc.from_dlpack(Particular(x), copy=copy)
    x[0] = 7
    assert (taken.place, taken.tolist()) == (second_gpu, [0 if copy else 7, 1, 2, 3])


def test_managed_memory_comes_in_as_a_devices(driver):
    producer, asked = Handmade(device_type=13), {}
    values = driver.managed_empty_like(producer.values, mem_flags=driver.mem_attach_flags.GLOBAL)
    values[...] = producer.values
    producer = Handmade(device_type=13, data=values.ctypes.data)

    def export(**options):
        asked.update(options)
        return producer.__dlpack__(**options)

    x = pc.from_dlpack(types.SimpleNamespace(__dlpack__=export, __dlpack_device__=lambda: (13, 0)))
    x += x
    pc.cuda.synchronize()
    assert (x.place, asked["stream"]) == (pc.CUDAPlace(0), 1)
    assert values[: x.size].tolist() == (2 * producer.values[: x.size]).tolist()
    del x
    values.base.free()
