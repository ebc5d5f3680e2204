"""Eight threads on the same tensors, caches and graphs, with calls too short for a GIL to hide anything.

`tools/test_platforms.sh races` runs this file under ThreadSanitizer on free-threaded Python.
"""

import gc
import os
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._fusion import _session

THREADS, TURNS = 8, 150
VALUES = np.arange(48.0).reshape(6, 8)


@pytest.fixture(autouse=True)
def switch_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def fuse_everything():
    before = _session.set_fewest(1)
    yield
    _session.set_fewest(before)


def together(step, turns=TURNS):
    """Calls `step(thread, turn)` on all threads, which start at once."""
    start = threading.Barrier(THREADS)

    def take_part(me):
        start.wait()
        for turn in range(turns):
            step(me, turn)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(take_part, range(THREADS)))


def same(tensor, array):
    return tensor.tolist() == array.tolist()


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_no_module_turns_the_gil_on(run_python):
    code = """
import importlib, pkgutil, sys, paddle_cy as pc
for module in pkgutil.walk_packages(pc.__path__, "paddle_cy."):
    importlib.import_module(module.name)
pc.ones(1, "bfloat16").numpy()
print(sys._is_gil_enabled())
"""
    assert "PYTHON_GIL" not in os.environ
    assert run_python(code).stdout == "False\n"


def test_views_elements_and_small_ops_of_one_tensor():
    x, dtypes = pc.array(VALUES), ["f2", "f4", "f8", "i2", "i4", "i8", "u1", "u4"]

    def step(me, turn):
        row = (me + turn) % 6
        assert same(x[row:, ::-2].T.copy(), VALUES[row:, ::-2].T)
        assert x[row, me].item() == VALUES[row, me]
        assert same(x[[row, 0]], VALUES[[row, 0]])
        y = x.astype(dtypes[me])
        assert same(y + y, 2 * VALUES)
        assert (y + y).dtype == dtypes[me]
        assert x.sum().item() == VALUES.sum()

    together(step)


def test_a_lookup_table_is_that_of_the_callers_own_number():
    x = pc.full(1 << 18, 2, "float16")

    def step(me, turn):
        assert (x ** (me + 3))[turn].item() == 2 ** (me + 3)

    together(step, 4)


def test_no_write_export_or_save_goes_uncounted():
    board = pc.zeros((THREADS, 4))
    storage, weight = board._storage, pc.to_tensor(np.ones(4), stop_gradient=False)
    constant = pc.ones(4)

    def step(me, turn):
        board[me, 0] = turn
        board[me, 1:] = turn
        exports = board.numpy(), memoryview(board), np.from_dlpack(board)
        assert exports[0][me, 3] == turn
        weight * constant

    together(step)
    gc.collect()
    assert (storage.version, storage.exports, constant._storage.saves) == (2 * THREADS * TURNS, 0, 0)


def test_the_block_cache_hands_each_block_to_one_thread():
    gc.collect()
    before = pc.memory_stats()["allocated_bytes"]

    def step(me, turn):
        blocks = [pc.full(size, me, "uint8") for size in (1, 100, 5000, 5000)]
        if turn % 50 == me:
            pc.empty_cache()
        assert (
            [block.max().item() for block in blocks] == [block.min().item() for block in blocks] == [me] * 4
        )

    together(step)
    gc.collect()
    assert pc.memory_stats()["allocated_bytes"] == before


def test_long_chains_of_owners_are_freed_side_by_side():
    source = np.ones(1)
    before = sys.getrefcount(source)

    def step(me, turn):
        t = pc.from_numpy(source)
        for _ in range(200):
            t = pc.from_numpy(t.numpy())

    together(step, 5)
    gc.collect()
    assert sys.getrefcount(source) == before


@pytest.mark.parametrize("wrap", [np.array, pc.array])
def test_fused_calls_share_an_argument(fuse_everything, wrap):
    def plain(x, k):
        y = x * k + 1
        y += x[::-1]
        return y - y.sum(1, keepdims=True)

    x, fused = wrap(VALUES), pc.fuse(plain)

    def step(me, turn):
        assert same(fused(x, me), plain(VALUES, me))

    together(step)


def test_a_fused_result_is_first_read_by_all_at_once(fuse_everything):
    results = [pc.fuse(lambda x: x * 2)(pc.array(VALUES)) for _ in range(TURNS)]

    def step(me, turn):
        assert same(results[turn].numpy() if me % 2 else results[turn].T.copy().T, VALUES * 2)

    together(step)


def test_pending_results_are_read_and_dropped_by_other_threads(fuse_everything):
    x, posted, lock = pc.array(VALUES), [pc.array(VALUES + k) for k in range(THREADS)], threading.Lock()

    @pc.fuse
    def step(me, turn):
        own = x.copy()
        mine = own + me
        with lock:
            posted[me], theirs = mine, posted[me - 1]
        del mine
        if turn % 3:
            assert same(theirs * 2, (VALUES + (me - 1) % THREADS) * 2)
        own[0] = -1

    together(step)


def test_gradients_of_all_threads_reach_shared_leaves():
    weight = pc.to_tensor(VALUES, stop_gradient=False)
    view, shared = weight[:, ::-1], weight * 2

    def step(me, turn):
        (weight[1:] * me).sum().backward()
        assert same(pc.grad((view * view).sum(), weight)[0], 2 * VALUES)
        assert same(pc.grad((shared * me).sum(), weight, retain_graph=True)[0], np.full((6, 8), 2 * me))
        with pc.no_grad():
            assert (weight * 2).stop_gradient

    together(step, 40)
    assert same(weight.grad[1:], np.full((5, 8), 40 * sum(range(THREADS))))
