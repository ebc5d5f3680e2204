"""Eight threads on the same tensors, caches and graphs, with calls too short for a GIL to hide anything.

`tools/test_platforms.sh races` runs this file under ThreadSanitizer on free-threaded Python.
"""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._fusion import _session
from tests.conftest import FREE_THREADED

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


@pytest.mark.skipif(not FREE_THREADED, reason="this Python has a GIL")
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


def test_views_are_cut_again_and_gradients_cleared_by_all_at_once():
    weight = pc.array(VALUES)
    views = [weight[turn % 6] for turn in range(40)]  # from before it has a history
    weight.stop_gradient = False
    weight.register_hook(lambda grad: grad * 2)

    def step(me, turn):
        (grad,) = pc.grad((views[turn] * me).sum(), weight)
        assert grad[turn % 6].sum().item() == grad.sum().item() == 16 * me
        views[turn].sum().backward()
        if turn % THREADS == me:
            weight.grad = None

    together(step, 40)


def small_model():
    nn = pc.nn
    layers = nn.Conv2D(2, 4, 3), nn.GroupNorm(2, 4), nn.GELU(), nn.MaxPool2D(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, 5), nn.LayerNorm(5))


def test_one_model_gives_each_thread_its_own_gradients():
    model, images, labels = small_model(), pc.randn([THREADS, 3, 2, 6, 6]), pc.array([0, 4, 2])

    def gradients(me):
        with pc.amp.auto_cast(bool(me % 2), dtype="bfloat16"):
            loss = pc.nn.functional.cross_entropy(model(images[me]), labels)
        return [each.tolist() for each in pc.grad(loss, model.parameters())]

    found = [[] for _ in range(THREADS)]
    together(lambda me, turn: found[me].append(gradients(me)), 5)
    assert found == [[gradients(me)] * 5 for me in range(THREADS)]


def test_each_thread_trains_a_model_of_its_own_on_shared_images():
    images, models = pc.randn([3, 2, 6, 6]), [small_model() for _ in range(THREADS + 1)]
    optimizers = [pc.optimizer.Adam(0.01, parameters=model.parameters()) for model in models]
    for model in models[1:]:
        model.set_state_dict(models[0].state_dict())

    def step(me, turn):
        (models[me](images) ** 3).mean().backward()
        optimizers[me].step()
        optimizers[me].clear_grad()

    together(step, 3)
    for turn in range(3):
        step(THREADS, turn)
    assert all(same(model(images), models[THREADS](images)) for model in models)


@pytest.mark.parametrize("warm", [True, False])
def test_a_layer_is_traced_replayed_and_called_at_once(warm):
    if not warm and "ANNOTATIONS" in os.environ:
        pytest.skip("ThreadSanitizer does not see Python hand a new program to other threads")
    layer, x = pc.nn.Linear(8, 8), pc.array(VALUES, "float32")
    layer.set_state_dict({"weight": np.eye(8, dtype="f4") * 2, "bias": np.ones(8, "f4")})
    shared = pc.jit.TracedLayer(layer)
    with pc.no_grad():
        for rows in [*range(1, 7)] * 2 * warm:
            shared([x[:rows]])

    def step(me, turn):
        rows = 1 + (me + turn) % 6
        with pc.no_grad():
            results = layer(x[:rows]), *shared([x[:rows]]), pc.jit.TracedLayer.trace(layer, [x[:rows]])[0]
        assert all(same(each, VALUES[:rows] * 2 + 1) for each in results)

    together(step, 20)
    assert layer.weight._storage.seal is None


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_products_share_a_narrow_weight(dtype):
    values = np.random.default_rng(0).integers(-4, 5, (64, 300))
    weight = pc.array(values).astype(dtype)

    def step(me, turn):
        assert same(pc.full(64, me, "float32") @ weight, me * values.sum(0))
        assert same(weight @ pc.full(300, me, "float32"), me * values.sum(1))

    together(step, 10)


def test_numpy_functions_and_random_draws_on_all_threads():
    x, drawn = pc.array(VALUES), []

    def step(me, turn):
        assert np.linalg.norm(x[me % 6]).item() == np.linalg.norm(VALUES[me % 6])
        assert same(np.add.accumulate(np.clip(x, me, 40)), np.add.accumulate(np.clip(VALUES, me, 40)))
        assert same(np.roll(x, me), np.roll(VALUES, me))
        drawn.extend(pc.rand([4], "float64").tolist())

    together(step, 20)
    assert len(set(drawn)) == len(drawn)
