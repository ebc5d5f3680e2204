"""How slicing scales over Python threads. With a GIL, only copies of 128 KiB or more can."""

import statistics
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.case import ONE_THREAD
from bench.libraries import variant
from bench.results import Cost

STATEMENTS = ("x[1:-1, ::2]", "x[3, 5]", "x[:16, ::-16].copy()", "x[:, ::2].copy()")
SIDE = 512
# Against one thread's time for the same calls: 1 is perfect, and taking turns gives the thread count.
AT_MOST = 1.5


def _seconds(statement: str, get_array: Callable[[], Any], threads: int, calls: int) -> float:
    start = threading.Barrier(threads)

    def work(_: int) -> tuple[float, float]:
        timer = timeit.Timer(statement, globals={"x": get_array()})
        start.wait()
        began = time.perf_counter()
        timer.timeit(calls)
        return began, time.perf_counter()

    with ThreadPoolExecutor(threads) as pool:
        starts, ends = zip(*pool.map(work, range(threads)), strict=True)
    return float(max(ends) - min(starts))


def _slowdown(
    statement: str, convert: Callable[[Any], Any], shared: bool, threads: int, span: float
) -> float:
    values = np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE)
    common = convert(values)

    def seconds(threads: int, calls: int) -> float:
        return _seconds(statement, lambda: common if shared else convert(values), threads, calls)

    calls = max(1, int(span * 100 / seconds(1, 100)))
    return statistics.median(seconds(threads, calls) / seconds(1, calls) for _ in range(5))


def costs(span: float = 0.05) -> Iterator[Cost]:
    """Each thread makes the calls that one makes in `span` seconds, with our own pool out of the way."""
    threads = max(2, pc.get_num_threads())
    gil = "with" if getattr(sys, "_is_gil_enabled", lambda: True)() else "without"
    with variant(ONE_THREAD):
        for statement in STATEMENTS:
            for shared, whose in (False, "their own"), (True, "one"):
                ours, numpy = (
                    _slowdown(statement, each, shared, threads, span) for each in (pc.array, np.array)
                )
                title = f"{statement} of {whose} x: time on {threads} threads against 1, {gil} the GIL"
                yield Cost(title, ours, AT_MOST, "x", f"NumPy {numpy:.2f}x")
