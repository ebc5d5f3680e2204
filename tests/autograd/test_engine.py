"""Backward passes, `grad`, hooks, modes and memory."""

import asyncio
import copy
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import paddle_cy as pc
from tests.autograd.differences import leaf
from tests.conftest import FREE_THREADED


def test_leaves_accumulate_and_clear():
    x, y = leaf([1.0, 2]), leaf([1.0, 2])
    seed = pc.array([1.0, 10])
    (x + y).backward(seed)
    (x * x).backward()
    assert (x.grad.tolist(), y.grad.tolist(), seed.tolist()) == ([3, 14], [1, 10], [1, 10])
    x.clear_gradient()
    y.clear_gradient(False)
    assert (x.grad.tolist(), y.grad) == ([0, 0], None)


def test_a_second_pass_needs_retain_graph():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_bad_requests_raise():
    x = leaf([1.0, 2])
    with pytest.raises(RuntimeError, match="no gradient history"):
        (x.detach() * 2).backward()
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        (x * 2).backward(pc.ones(3))
    with pytest.raises(TypeError, match="int64"):
        pc.to_tensor([1], stop_gradient=False)
    assert x.grad is None


def test_grad_leaves_grads_alone_and_knows_unused_inputs():
    x, unused = leaf(3.0), leaf(1.0)
    middle = x * 2
    y = middle * middle
    found = pc.grad([y, y], [x, middle, unused], [None, pc.array(2.0)], True, allow_unused=True)
    assert (found[0].item(), found[1].item(), found[2], x.grad) == (72, 36, None, None)
    assert found[0].stop_gradient
    for inputs in (unused, pc.ones(1)):
        with pytest.raises(ValueError, match="input 0"):
            pc.grad(y, inputs, retain_graph=True)


def test_non_leaves_keep_a_gradient_only_on_request():
    x = leaf(1.0)
    kept, dropped = x * 2, x * 3
    kept.retain_grads()
    (kept * dropped).backward()
    assert (kept.grad.item(), dropped.grad) == (3, None)


def test_stop_gradient_cuts_the_history():
    x = leaf([3.0])
    y, view = x * x, x[:]
    y.stop_gradient = view.stop_gradient = True
    (y * x + view).backward()
    assert x.grad.tolist() == [9]


def test_hooks_run_in_order_once_on_the_sum():
    x, seen = leaf(1.0), []
    y = x * 1
    y.register_hook(lambda grad: seen.append(grad.item()))
    handle = y.register_hook(lambda grad: grad * 10)
    x.register_hook(lambda grad: seen.append(grad.item()))
    z = y * 2 + y * 3
    z.backward(retain_graph=True)
    assert (handle.remove(), handle.remove()) == (True, False)
    z.backward()
    assert (seen, x.grad.item()) == ([5, 50, 5, 5], 55)


def test_a_hook_cannot_spoil_another_gradient_or_return_a_misfit():
    x, y = leaf([1.0]), leaf([1.0])
    x.register_hook(lambda grad: grad.__imul__(5))
    (x + y).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([5], [1])
    y.register_hook(lambda grad: pc.ones(2))
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        (x + y).backward()
    assert x.grad.tolist() == [5]


def test_names_and_copies():
    x = leaf([1.0])
    x.name = "x"
    assert (x.name, x.name == (x * 1).name) == ("x", False)
    twin, branch = copy.deepcopy(x), copy.copy(x * 2)
    (twin + branch).backward()
    assert (twin.grad.tolist(), x.grad.tolist()) == ([1], [2])


def test_a_long_chain_runs_and_is_freed_without_recursion():
    x = y = leaf(1.0)
    for _ in range(100_000):
        y = y + 1
    first = weakref.ref(x._grad_state)
    y.backward()
    assert x.grad.item() == 1
    del x, y
    assert first() is None


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def allocated():
    return pc.memory_stats()["allocated_bytes"]


def test_saved_tensors_go_as_backward_passes_them(no_collector):
    x, seen = leaf([0.1] * 10_000), []
    start = allocated()
    y = x * 1
    y.register_hook(lambda grad: seen.append(allocated() - start))
    for _ in range(50):
        y = pc.tanh(y)
    assert allocated() - start >= 50 * x.nbytes
    y.backward()
    assert seen[0] < 8 * x.nbytes


def test_memory_stays_flat_without_the_cycle_collector(no_collector):
    w = leaf([0.1] * 100)

    def step():
        y = pc.exp(w)[::2] * 1
        y[:3] *= w[:3]
        (slope,) = pc.grad(y.max() + y.prod(), w, create_graph=True)
        slope.sum().backward()
        w.clear_gradient()

    step()
    start = allocated()
    gc.collect()
    for _ in range(20):
        step()
    assert allocated() == start
    assert FREE_THREADED or gc.collect() == 0


def test_a_cycle_through_a_hook_is_collected():
    x = leaf(1.0)
    x.register_hook(lambda grad, view=x[...]: None)
    watcher = weakref.ref(x)
    del x
    gc.collect()
    assert watcher() is None


def test_threads_share_a_leaf_but_not_a_mode():
    x = leaf([1.0] * 100_000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(threading.Barrier(4).wait, [None] * 4))  # a thread that began later could inherit it
        with pc.no_grad():
            list(pool.map(lambda _: (x * 2).backward(), range(40)))
    assert set(x.grad.tolist()) == {80}


def test_modes_nest_and_survive_errors():
    with pytest.raises(KeyError), pc.no_grad():
        with pc.enable_grad():
            assert not (leaf(1.0) * 2).stop_gradient
        assert (leaf(1.0) * 2).stop_gradient
        raise KeyError
    assert pc.is_grad_enabled()
    assert pc.no_grad()(pc.is_grad_enabled)() is pc.no_grad(pc.is_grad_enabled)() is False


def test_a_decorated_generator_has_the_mode_only_while_it_runs():
    @pc.no_grad()
    def modes():
        try:
            sent = yield pc.is_grad_enabled()
            with pc.enable_grad():
                yield sent
                yield pc.is_grad_enabled()
        except KeyError:
            yield pc.is_grad_enabled()

    running = modes()
    assert (next(running), pc.is_grad_enabled(), running.send(5), next(running)) == (False, True, 5, True)
    assert (running.throw(KeyError()), list(running), pc.is_grad_enabled()) == (False, [], True)


def test_no_grad_across_an_await_leaves_other_tasks_recording():
    @pc.no_grad()
    async def quiet():
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return pc.is_grad_enabled()

    @pc.no_grad()
    async def stream():
        await asyncio.sleep(0)
        yield pc.is_grad_enabled()

    async def recording():
        return [(inner, pc.is_grad_enabled()) async for inner in stream()]

    async def main():
        return await asyncio.gather(quiet(), recording())

    assert asyncio.run(main()) == [False, [(False, True)]]


def test_a_leafs_own_gradient_can_seed_a_pass():
    x, y = leaf([1.0]), leaf([1.0])
    (x + y).backward()
    (x + y).backward(x.grad)
    assert (x.grad.tolist(), y.grad.tolist()) == ([2], [2])


def test_a_generator_that_leaves_its_block_out_of_order_leaves_no_mode_behind():
    def batches():
        with pc.no_grad():
            yield

    first = batches()
    next(first)
    with pc.no_grad():
        first.close()
        assert not pc.is_grad_enabled()
    assert pc.is_grad_enabled()
