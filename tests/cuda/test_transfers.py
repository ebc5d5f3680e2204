"""Moves between places: their values, what crosses the bus, and when."""

import gc
import threading
import weakref

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from paddle_cy.cuda._collector import collector_for
from tests.strategies import DTYPES, arrays, assert_same, cast, dtypes, sample

pytestmark = pytest.mark.cuda

GPU, PINNED = pc.CUDAPlace(0), pc.CUDAPinnedPlace()


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@given(arrays(), st.data())
def test_any_route_keeps_the_values(array, data):
    places = ["cpu", "gpu_pinned", *(f"gpu:{number}" for number in range(pc.cuda.device_count()))]
    x = pc.from_numpy(array)
    for _ in range(4):
        place, dtype = data.draw(st.sampled_from(places)), data.draw(st.just(x.dtype) | dtypes)
        x, array = (
            x.flip().T.to(place, data.draw(st.booleans()), dtype=dtype),
            cast(np.flip(array).T[...], dtype),
        )
        assert str(x.place) == place
    assert_same(x, array)


def test_the_methods_name_their_places_and_move_only_when_they_must():
    x = pc.arange(3)
    device, pinned = x.cuda(), x.pin_memory()
    assert (device.place, pinned.place, device.cpu().place) == (GPU, PINNED, pc.CPUPlace())
    assert x.cpu() is x and device.cuda() is device and device.to("cuda:0") is device
    assert pinned.pin_memory() is pinned and device.to(dtype="int8").place is GPU
    with pytest.raises(TypeError, match="float32"):
        x.to("gpu", "float32")
    with pytest.raises(pc.PlaceUnavailableError, match=r"gpu:99.* has \d+ CUDA devices"):
        x.cuda(99)


def test_devices_do_not_mix_unasked(second_gpu):
    first, second = pc.ones(3, place=GPU), pc.arange(3.0, place=second_gpu)
    assert second.cuda() is second
    assert_same(second * second, np.arange(3.0) ** 2)
    for other in (second, pc.ones(3)):
        with pytest.raises(ValueError, match="cannot mix"):
            first + other
    first[::-1] = second
    assert first[second.astype("int64")].tolist() == [2, 1, 0]


def test_numpy_copies_from_a_device_only_when_asked():
    x = pc.arange(4, place=GPU)
    x.numpy()[0] = pc.core.tensor_to_py_array(x)[1] = 9
    assert x.tolist() == [0, 1, 2, 3]
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.asarray(x)
    with pytest.raises(ValueError, match="no host memory"):
        x.numpy(copy=False)


def test_a_pinned_tensor_is_a_host_tensor(counting):
    with counting() as used:
        x = pc.zeros(4, place=PINNED)
        np.asarray(x)[1] = 5
        assert (x + pc.ones(4))[::-1].tolist() == [1, 1, 6, 1]
        assert x[[1]].place is PINNED
    assert used.launches == used.bytes_to_device == 0


def test_slicing_never_visits_the_host(counting):
    x = pc.zeros((40, 50), "float32", place=GPU)
    with counting() as views:
        x[3:, ::-2].T[None].reshape(25, 37)
    assert views.launches == views.allocations == 0
    with counting() as used:
        x[::2, 1:].copy(), x.T.astype("float16"), x[1, 2]
        x[1:] = x[:-1]
        x[:, 3] = 7
    assert (used.bytes_to_host, used.bytes_to_device, used.waits) == (0, 0, 0)


@pytest.mark.parametrize("key", [np.arange(30), np.arange(40) % 2 == 0])
def test_an_index_array_costs_one_word_back(counting, key):
    x, key = pc.zeros((40, 50), place=GPU), pc.asarray(key, place=GPU)
    with counting() as used:
        x[key]
    assert (used.bytes_to_host, used.bytes_to_device) == (8, 0)


@pytest.mark.parametrize("count", [15, 16, 300])
def test_concat_is_one_launch(counting, count):
    arrays = [sample((3, n % 5), ["int8", "float32"][n % 2], n)[:, ::-1] for n in range(count)]
    pieces = [pc.asarray(array.T, place=GPU).T for array in arrays]
    with counting() as used:
        joined = pc.concat(pieces, 1)
    assert (used.launches, used.bytes_to_host, used.waits) == (1, 0, 0)
    assert (used.bytes_to_device == 0) == (count == 15)
    assert_same(joined, np.concatenate(arrays, 1))


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_pieces_that_move_alike_or_not_are_joined(variant, count, dtype):
    arrays = [sample((3, 8), "float32", n) for n in range(count)]
    for cut in (np.s_[:], np.s_[:, 1:]):
        pieces = [pc.asarray(array, place=GPU) for array in arrays]
        joined = pc.concat([*pieces, pieces[0][cut]], 1, dtype=dtype)
        assert_same(joined, cast(np.concatenate([*arrays, arrays[0][cut]], 1), np.dtype(dtype)))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_single_number_arrives(dtype):
    for value in (0, 2):
        expected = np.array([1, value]).astype(dtype)
        assert_same(pc.asarray(expected[1, ...], place=GPU), expected[1, ...])
        x = pc.ones(2, dtype, place=GPU)
        x[[False, True]] = value
        assert_same(x, expected)


def test_only_the_elements_cross(counting):
    x = pc.zeros((100, 100), "float32", place=GPU)
    with counting() as used:
        x.set_element(207, 1.5)
        assert x.get_element(207) == 1.5
    assert (used.bytes_to_host, used.bytes_to_device) == (4, 0)
    with counting() as used:
        x[...] = np.arange(100.0)
        assert x[::10, 7].tolist() == [7] * 10
    assert (used.bytes_to_host, used.bytes_to_device) == (40, 400)


@pytest.mark.parametrize("place", ["cpu", "gpu_pinned"])
def test_an_upload_need_not_wait_and_a_later_write_does_not_reach_it(counting, place):
    source = pc.arange(100, place=place)
    with counting() as used:
        result = source.cuda(blocking=False)
    assert used.waits == 0
    source[...] = 0
    assert_same(result, np.arange(100))


@pytest.mark.parametrize(
    "read", [np.asarray, pc.sum, pc.Tensor.copy, lambda x: x[3], lambda x: x[[3]], memoryview]
)
def test_the_host_waits_for_a_download_when_it_first_looks(counting, read):
    source = pc.full(100, 7, place=GPU)
    with counting() as used:
        result = source.pin_memory(blocking=False)
    assert used.waits == 0
    assert np.asarray(read(result)).ravel()[0] in (7, 700)


def test_the_collector_holds_a_dropped_source_until_the_stream_passes(counters):
    collector, before = collector_for(GPU), pc.cuda.memory_stats(PINNED)["allocated_bytes"]
    result = pc.arange(512, place=PINNED).cuda(blocking=False)
    other = pc.zeros(512, "int64", place=PINNED)
    assert collector.pending == 1
    assert pc.cuda.memory_stats(PINNED)["allocated_bytes"] == before + 2 * other.nbytes
    pc.cuda.synchronize()
    assert collector.pending == 0
    assert pc.cuda.memory_stats(PINNED)["allocated_bytes"] == before + other.nbytes
    assert_same(result, np.arange(512))


@pytest.mark.parametrize("place", ["cpu", "gpu_pinned", "gpu"])
def test_each_place_has_one_collector_that_lets_go(place):
    collector, held = collector_for(place), pc.ones(1)
    assert collector is collector_for(place)
    alive = weakref.ref(held)
    collector.hold(held)
    del held
    collector.wait()
    gc.collect()
    assert alive() is None


def test_pinned_memory_orders_the_streams_of_two_devices(second_gpu):
    pinned = pc.arange(50, place=GPU).pin_memory(blocking=False)
    assert_same(pinned.to(second_gpu, blocking=False), np.arange(50))


def test_a_write_waits_for_uploads_that_two_threads_queued_at_once(second_gpu, driver, monkeypatch):
    pinned, queue, copies = pc.arange(50, place=PINNED), driver.memcpy_htod_async, []

    def overtaken(*arguments):
        queue(*arguments)
        monkeypatch.undo()
        other = threading.Thread(target=lambda: copies.append(pinned.to(second_gpu, blocking=False)))
        other.start()
        other.join()

    monkeypatch.setattr(driver, "memcpy_htod_async", overtaken)
    copies.append(pinned.to(GPU, blocking=False))
    pinned[...] = -1
    assert [each.tolist() for each in copies] == [[*range(50)]] * 2


def test_a_list_of_device_tensors_stays_there(counting, second_gpu):
    x = pc.arange(4.0, place=GPU).reshape(2, 2)
    with counting() as used:
        results = [pc.asarray([x[1], x[0]]), pc.to_tensor([[x[1, 0], 3], [0, x[0, 1]]]), pc.abs([*-x[::-1]])]
    assert used.bytes_to_host == 0
    assert [(each.place, each.tolist()) for each in results] == [(GPU, [[2, 3], [0, 1]])] * 3
    assert pc.asarray([x[1], x[0]], place="cpu").place is pc.CPUPlace()
    assert pc.asarray([x[1], x[0].to(second_gpu)], place=GPU).tolist() == [[2, 3], [0, 1]]
    assert pc.arange(5)[[x[1, 1].astype(int), 0]].tolist() == [3, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: pc.dot(x, 2),
        lambda x: pc.outer([1.0, 2.0], x),
        lambda x: pc.matmul(x, [1.0, 2.0]),
        lambda x: pc.vecdot(x, (1.0, 2.0)),
        lambda x: pc.einsum("i,i", x, [1.0, 2.0]),
        lambda x: pc.concat([x, [7.0]]),
        lambda x: pc.stack([x[0], np.float64(3), 4]),
        lambda x: np.hstack([x, 5]),
        lambda x: pc.nn.functional.mse_loss(x, [1.0, 3.0]),
    ],
)
def test_numbers_and_lists_of_them_join_a_device(call):
    result = call(pc.arange(2.0, place=GPU))
    assert result.place is GPU
    assert_same(result, call(pc.arange(2.0)).numpy())


@pytest.mark.parametrize("place", [GPU, PINNED])
def test_a_lod_tensor_works_there(place):
    array, holder = sample((4, 3), "float32"), pc.core.LoDTensor()
    holder.set(array, place)
    holder.set_recursive_sequence_lengths([[1, 3]])
    holder._slice(1, 3)._set_float_element(0, -1)
    array[1, 0] = -1
    assert (holder._place(), holder._get_float_element(3)) == (place, -1)
    assert holder[::-2, 1]._place() is place
    np.testing.assert_array_equal(np.array(holder[::-2, 1]), array[::-2, 1:2])
    copied = holder._copy("cpu")._copy(place)
    assert (copied.lod(), np.array(copied).tolist()) == ([[0, 1, 4]], array.tolist())
    holder._set_dims([20])
    assert holder._mutable_data(place, "float64") == pc.asarray(holder).data_ptr()
    assert np.array(holder).tolist() == [0] * 20
    holder.set(np.array([0x3FC0], np.uint16), place)
    assert (pc.asarray(holder).tolist(), np.array(holder).tolist()) == ([1.5], [0x3FC0])
