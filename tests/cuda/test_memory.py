"""Caches, exhaustion, threads, forks and exit."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc

pytestmark = pytest.mark.cuda

both_places = pytest.mark.parametrize("place", ["gpu", "gpu_pinned"])


@both_places
def test_a_freed_block_is_reused_and_zeros_are_zeros(place):
    address = pc.ones(1000, place=place).data_ptr()
    hits = pc.cuda.memory_stats(place)["cache_hits"]
    again = pc.zeros(1000, place=place)
    assert (again.data_ptr(), pc.cuda.memory_stats(place)["cache_hits"]) == (address, hits + 1)
    assert not again.numpy().any()
    assert pc.cuda.memory_stats(place).keys() == pc.memory_stats().keys()


def test_the_caches_are_bounded(run_python):
    code = """if True:
        import paddle_cy as pc
        for place in ("gpu", "gpu_pinned"):
            tensors = [pc.empty(size, "uint8", place=place) for size in range(0, 200_000, 3000)]
            del tensors
            stats = pc.cuda.memory_stats(place)
            assert stats["allocated_bytes"] == 0 < stats["cached_bytes"] <= stats["cache_limit"] == 100_000
    """
    run_python(code, PADDLE_CY_CUDA_CACHE_BYTES="100000")


def test_nothing_leaks(counters, second_gpu):
    def blocks():
        pc.cuda.empty_cache()
        return counters.device_blocks, counters.pinned_blocks, pc.cuda.memory_stats()["allocated_bytes"]

    before = blocks()
    x = pc.arange(600.0).reshape(20, 30).cuda(blocking=False)
    results = [
        x[x > 5],
        x[[1, 2]],
        (x @ x.T).var(0),
        pc.concat([x, x]),
        x.T.to(second_gpu),
        x.pin_memory(False),
    ]
    results += [pc.from_dlpack(x), x.__dlpack__(), x.pin_memory().numpy()]
    with pytest.raises(IndexError):
        x[[99]]
    assert all(now > then for now, then in zip(blocks(), before, strict=True))
    del x, results
    assert blocks() == before


@both_places
def test_a_failed_allocation_frees_what_it_can_and_tries_again(counters, place):
    pc.cuda.empty_cache()
    cycle = [pc.empty(1000, place=place)]
    cycle.append(cycle)
    pc.empty(5000, place=place)
    del cycle
    # PyCUDA tries twice by itself for device memory.
    counters.allocations_to_fail = 2 if place == "gpu" else 1
    gc.disable()
    try:
        x = pc.empty(77_777, place=place)
    finally:
        gc.enable()
    assert (x.size, counters.allocations_to_fail) == (77_777, 0)
    assert pc.cuda.memory_stats(place)["cached_bytes"] == 0


@both_places
@pytest.mark.parametrize("nbytes", [2**50, 2**63 - 1])
def test_exhaustion_is_a_memory_error_and_the_place_still_works(place, nbytes):
    with pytest.raises(MemoryError, match=f"{nbytes:,} bytes on Place.{place}"):
        pc.empty(nbytes, "uint8", place=place)
    assert pc.ones(3, place=place).tolist() == [1, 1, 1]


def test_an_op_that_runs_out_leaves_its_destination_alone(counters):
    x = pc.arange(1000, place="gpu")
    pc.cuda.empty_cache()
    counters.allocations_to_fail = 100
    with pytest.raises(MemoryError):
        x[...] = x[::-1]
    counters.allocations_to_fail = 0
    assert x.tolist() == [*range(1000)]


def test_threads_use_and_release_each_others_tensors(capfd):
    places = [f"gpu:{number}" for number in range(pc.cuda.device_count())]

    def work(number):
        x = made.pop().to(places[number % len(places)], blocking=False)
        if number % 20 == 0:
            pc.cuda.empty_cache()
        return (x[::-1] + x).pin_memory(blocking=False)

    made = [pc.arange(200.0, place=place) for place in ["gpu_pinned", *places] * 20]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(len(made))))
    assert all(np.all(result.numpy() == 199) for result in results)
    assert capfd.readouterr().err == ""


def test_exit_is_clean_with_live_tensors_copies_and_daemon_threads(run_python):
    code = """if True:
        import threading
        import paddle_cy as pc
        kept = [pc.ones(9, place="gpu"), pc.ones(9, place="gpu").pin_memory(blocking=False)]
        kept.append(kept)
        started = threading.Barrier(4)
        def work():
            x = pc.zeros(100_000, place="gpu")
            started.wait()
            while True:
                x.cpu()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    assert run_python(code).stderr == ""


def test_a_forked_child_is_refused_clearly_and_keeps_the_cpu(run_python):
    code = """if True:
        import os, sys, warnings
        import paddle_cy as pc
        warnings.simplefilter("ignore", DeprecationWarning)
        x, pinned = pc.ones(3, place="gpu"), pc.ones(3, place="gpu_pinned")
        if os.fork() == 0:
            for use in (x.tolist, x.copy, pinned.tolist, pinned.numpy, pc.ones(1).cuda, pc.cuda.synchronize):
                try:
                    use()
                except pc.PlaceUnavailableError as error:
                    print("forked" in str(error) and "spawn" in str(error))
            del x, pinned, use
            print(not pc.cuda.is_available(), pc.ones(2).sum().item() == 2)
            sys.exit()
        assert os.wait()[1] == 0 and x.tolist() == pinned.tolist() == [1, 1, 1]
    """
    result = run_python(code)
    assert (result.stdout.split(), result.stderr) == (["True"] * 8, "")


def test_a_child_forked_before_cuda_starts_can_use_it(run_python):
    code = """if True:
        import os
        import paddle_cy as pc
        pc.cuda.synchronize(), pc.cuda.empty_cache()
        if os.fork() == 0:
            print(pc.ones(2, place="gpu").tolist())
        else:
            os.wait()
    """
    assert run_python(code).stdout == "[1.0, 1.0]\n"
