"""Lifetimes, the allocator and the block cache."""

import gc
import sys
import weakref

import numpy as np
import pytest

import paddle_cy as pc
from tests.conftest import SANITIZED


def allocated():
    return pc.memory_stats()["allocated_bytes"]


@pytest.fixture
def cache():
    limit = pc.memory_stats()["cache_limit"]
    gc.collect()
    pc.empty_cache()
    yield
    pc.set_cache_limit(limit)


@pytest.mark.parametrize(
    "hold", [lambda t: t[::1][...], pc.Tensor.numpy, np.asarray, memoryview, pc.Tensor.get_tensor]
)
def test_a_view_or_an_export_keeps_the_buffer_alive(hold, cache):
    before = allocated()
    held = hold(pc.full(1000, 7))
    assert allocated() >= before + 8000
    pc.zeros(1000, "int64")
    assert np.asarray(held).tolist() == [7] * 1000
    del held
    assert allocated() == before


def test_a_borrowed_array_lives_as_long_as_its_tensors():
    array = np.arange(4)
    watcher, view = weakref.ref(array), pc.from_numpy(array)[1:]
    del array
    assert watcher() is not None
    del view
    assert watcher() is None


def test_writes_and_exports_are_counted():
    t = pc.zeros(4)
    storage = t._storage
    for write in (
        lambda: t[1:].set_element(0, 1),
        lambda: t.__setitem__(..., 2),
        lambda: pc.concat([t], out=t),
    ):
        version = storage.version
        write()
        assert storage.version > version
    exports = [t.numpy(), memoryview(t), np.asarray(t[1:]), t.broadcast_to(4).numpy()]
    assert storage.exports == 3
    exports.clear()
    assert storage.exports == 0


def test_reused_instances_start_clean():
    frozen = pc.zeros((1,) * 8).broadcast_to((2,) * 8)
    watchers = [weakref.ref(frozen[0]), weakref.ref(pc.zeros(1))]
    views = [frozen[(0,) * 5] for _ in range(1000)]
    del views
    fresh = [pc.zeros(2) for _ in range(1000)]
    assert all(t.flags.writeable and t.flags.owndata and not gc.is_tracked(t) for t in fresh)
    assert [watcher() for watcher in watchers] == [None, None]


def test_calls_leave_reference_counts_alone():
    t = pc.zeros((4, 4))
    watched = (t, t._storage, t.dtype, pc.Tensor, t.place)
    counts = []
    for rounds in (1, 1000):  # the first fills what is made on first use
        for _ in range(rounds):
            t[1][::2].numpy(), t[0, 0], t.T.copy(), pc.stack([t, t]), memoryview(t), t.tolist(), t.tobytes()
        gc.collect()
        counts.append([sys.getrefcount(value) for value in watched])
    assert counts[0] == counts[1]


def test_subclasses_work_and_are_collected():
    class Named(pc.Tensor):
        pass

    t = Named([1, 2])
    t.cycle = t
    assert (type(t[:1]), t.tolist()) == (pc.Tensor, [1, 2])
    watcher = weakref.ref(t)
    del t
    gc.collect()
    assert watcher() is None
    with pytest.raises(TypeError):
        pc.Tensor.__new__(pc.Tensor)


@pytest.mark.skipif(SANITIZED, reason="the cache is off")
def test_freed_blocks_are_reused_within_the_limit(cache):
    assert 0 < pc.memory_stats()["cache_limit"] <= 256 * 2**20
    address = pc.empty(2**20).data_ptr()
    assert pc.empty(2**20).data_ptr() == address
    pc.set_cache_limit(20 * 2**20)
    blocks = [pc.empty(2**20) for _ in range(5)]
    del blocks
    assert 0 < pc.memory_stats()["cached_bytes"] <= 20 * 2**20
    pc.empty_cache()
    assert pc.memory_stats()["cached_bytes"] == 0


def test_a_limit_of_zero_turns_the_cache_off(cache):
    pc.empty(1000)
    pc.set_cache_limit(0)
    pc.empty(1000)
    assert pc.memory_stats()["cached_bytes"] == 0
    with pytest.raises(ValueError, match="-1"):
        pc.set_cache_limit(-1)


def test_a_copy_allocates_only_its_result():
    t = pc.zeros((300, 400, 3), "uint8")
    for copy in (lambda: t.transpose(2, 0, 1).astype("float16"), lambda: pc.stack([t, t[::-1]], -1)):
        before = pc.memory_stats()["allocations"]
        copy()
        assert pc.memory_stats()["allocations"] == before + 1


def test_a_long_chain_of_round_trips_is_freed(run_python):
    code = """
import threading, numpy as np, paddle_cy as pc

def free_chains():
    for trip in (lambda t: pc.from_numpy(t.numpy()), lambda t: pc.asarray(np.asarray(t)), pc.from_dlpack):
        t = pc.empty(1000)
        for _ in range(20_000):
            t = trip(t)
        held = pc.memory_stats()["allocated_bytes"]
        del t
        print(held - pc.memory_stats()["allocated_bytes"])

threading.stack_size(256 * 1024)
threading.Thread(target=free_chains).start()
"""
    assert run_python(code).stdout.split() == ["8000"] * 3
