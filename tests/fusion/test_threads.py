"""Fused calls beside other threads, and across a fork."""

import contextvars
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle_cy as pc
from tests.fusion import programs

X = np.arange(100_000.0)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_threads_run_random_functions_at_once(pool):
    list(pool.map(programs.check, range(90)))


def test_threads_share_an_argument(pool):
    function = pc.fuse(lambda x, k: (x * k + x).sum())
    for x in (X, pc.from_numpy(X), pc.array(X)):
        assert list(pool.map(function, [x] * 20, range(20))) == [X.sum() * (k + 1) for k in range(20)]


def test_other_threads_do_not_defer_and_can_read_a_pending_result(elsewhere, passes):
    @pc.fuse
    def function(x):
        y = x * 2
        return elsewhere(lambda: [(y + k).numpy() for k in range(3)])

    assert_array_equal(function(X), [X * 2 + k for k in range(3)])
    assert {each.ops for each in passes()} == {"multiply"}


@pytest.mark.parametrize("make", [lambda x: x.copy(), lambda x: np.sqrt(x * x)], ids=["copy", "pass"])
def test_a_write_races_with_a_reader_of_an_earlier_result(pool, make):
    @pc.fuse
    def function(x):
        y = make(x)
        reading = pool.submit(y.numpy)
        pool.submit(x.fill, -1).result()
        return reading.result()

    for _ in range(30):
        assert_array_equal(function(X.copy()), X)


def test_a_caller_may_write_while_another_thread_still_stores_from_its_argument(pool):
    """The other thread's pass fills no node, so only waiting for it keeps the old values."""
    target, storing = pc.zeros(X.shape), []

    @pc.fuse
    def assign(y, started):
        started.set()
        target[...] = slow(y)

    @pc.fuse
    def function(x):
        storing.append(pool.submit(assign, x + 0, started := threading.Event()))
        started.wait()

    def slow(x):
        for _ in range(8):
            x = np.sin(x)
        return x

    expected = slow(X)
    for _ in range(5):
        function(x := X.copy())
        x[...] = -1
        storing.pop().result()
        assert_array_equal(target, expected)


def test_a_copy_of_the_context_defers_nothing_once_the_call_has_ended():
    context, x = pc.fuse(contextvars.copy_context)(), pc.array(X)
    y = pc.fuse(lambda: context.run(lambda: x * 2))()
    assert_array_equal(y, X * 2)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_a_child_finishes_the_call_that_forked_it():
    @pc.fuse
    def function(x):
        y = x * 2
        return y + 1, os.fork()

    parent, status = os.getpid(), 1
    try:
        result, child = function(X)
        status = not np.array_equal(result, X * 2 + 1)
    finally:
        if os.getpid() != parent:
            os._exit(status)
    assert (status, os.waitpid(child, 0)[1]) == (0, 0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix
def test_a_child_does_not_wait_for_the_passes_of_threads_that_it_lacks(pool):
    x, stop, function = pc.array(X), threading.Event(), pc.fuse(lambda x: np.sin(np.sin(x)))

    def spin():
        while not stop.is_set():
            function(x)

    pool.submit(spin)
    try:
        for _ in range(5):
            if not (child := os.fork()):
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)
                    x[...] = 0
                    os._exit(int(function(x).any()))
                finally:
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
