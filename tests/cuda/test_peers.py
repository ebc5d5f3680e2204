"""Exchange with CuPy and PyTorch on a real device. Our own library takes their part everywhere."""

import numpy as np
import pytest

import paddle_cy as pc

pytestmark = pytest.mark.cuda


@pytest.fixture(params=["paddle_cy", "cupy", "torch"])
def peer(request):
    module = pytest.importorskip(request.param)
    if not module.cuda.is_available():
        pytest.skip(f"{request.param} has no CUDA here")
    return module


def arange_on(peer, ordinal):
    if peer.__name__ != "cupy":
        return peer.arange(6, device=f"cuda:{ordinal}")
    with peer.cuda.Device(ordinal):
        return peer.arange(6)


def test_a_peer_shares_our_tensor_and_sees_queued_work(peer):
    x = pc.arange(6, place="gpu") * 2
    theirs = peer.from_dlpack(x[::2])
    theirs += 1
    assert (theirs.tolist(), x.tolist()) == ([1, 5, 9], [1, 2, 5, 6, 9, 10])


@pytest.mark.parametrize("copy", [None, True])
def test_we_take_a_peers_tensor_from_every_device(peer, copy):
    for ordinal in range(pc.cuda.device_count()):
        theirs = arange_on(peer, ordinal)
        x = pc.from_dlpack(theirs.reshape(2, 3), copy=copy)
        x += 1
        assert (x.place, x.ravel().tolist()) == (pc.CUDAPlace(ordinal), [1, 2, 3, 4, 5, 6])
        assert theirs.tolist()[0] == (0 if copy else 1)


def test_the_array_interface_serves_both_ways(peer):
    x = pc.arange(6, place="gpu") + 1
    theirs = peer.as_tensor(x, device="cuda") if peer.__name__ == "torch" else peer.asarray(x)
    assert pc.asarray(theirs).data_ptr() == x.data_ptr()
    assert theirs.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("peer", ["cupy"], indirect=True)
def test_cupys_managed_memory_comes_in(peer):
    with peer.cuda.using_allocator(peer.cuda.malloc_managed):
        theirs = peer.arange(6)
    assert (pc.from_dlpack(theirs) * 2).tolist() == (2 * np.arange(6)).tolist()
