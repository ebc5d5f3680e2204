"""What the speed costs: memory allocated by a copy or a job, and the time to import."""

import os
import statistics
import subprocess
import sys
import tracemalloc
from collections.abc import Iterable, Iterator, Sequence

import paddle_cy as pc
from bench.case import MIB, NO_CACHE, OURS, Case
from bench.check import evaluate
from bench.libraries import ours, variant
from bench.results import Cost
from bench.runner import make_data

IMPORT = """
import numpy, time
start = time.perf_counter()
import paddle_cy
print(time.perf_counter() - start)
"""


def peak(case: Case) -> tuple[int, int]:
    """The most bytes held during a call, and those of its result."""
    names = ours(case).namespace(case, make_data(case))
    with variant(NO_CACHE):
        # The peak can't be reset, so untouched ballast lifts the current figure up to it.
        # It comes in blocks, since the system refuses any one that is larger than its memory.
        stats = pc.memory_stats()
        blocks, rest = divmod(stats["peak_allocated_bytes"] - stats["allocated_bytes"], 1 << 30)
        ballast = [pc.empty(nbytes, dtype="uint8") for nbytes in [1 << 30] * blocks + [rest]]
        before = pc.memory_stats()["allocated_bytes"]
        tracemalloc.start()  # sees a temporary that NumPy would make for us
        try:
            result = evaluate(case, case.statements(OURS)[0], ours(case), names)
            traced = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        held = pc.memory_stats()["peak_allocated_bytes"] - before + traced
        del ballast
    return held, result.nbytes


def peak_over_result(case: Case) -> float:
    """The most memory held during a call over the result's size: 1 if it makes no temporary."""
    held, nbytes = peak(case)
    return 1 + held / (case.moved or nbytes) if case.effect == "write" else held / nbytes


def memory(cases: Iterable[Case]) -> Cost:
    """The worst case. The limit lies midway between no temporary and a full-size one."""
    ratio, worst = max((peak_over_result(case), f"{case.family}, {case.label}") for case in cases)
    return Cost("Peak allocation of a copy over its result", ratio, 1.5, "x", worst)


def beyond_result(case: Case) -> float:
    """The most MiB held during a call, besides its result."""
    held, nbytes = peak(case)
    return (held - nbytes) / MIB


def job_memory(cases: Sequence[Case]) -> Iterator[Cost]:
    """The worst of the jobs that reduce, which are those with a tolerance, and the worst of the rest."""
    for kind, reduces in ("an elementwise chain", False), ("a chain with a reduction", True):
        extra, worst = max((beyond_result(c), c.family) for c in cases if bool(c.tolerance) == reduces)
        title = f"Jobs: peak allocation of {kind}, beyond its result"
        yield Cost(title, extra, 2 * pc.get_num_threads(), " MiB", worst)


def import_time(runs: int = 5) -> Cost:
    """The median over fresh interpreters that have NumPy loaded; a first run caches bytecode."""
    environment = {key: os.environ[key] for key in os.environ if key != "PYTHONDONTWRITEBYTECODE"}
    seconds = [
        float(subprocess.check_output([sys.executable, "-c", IMPORT], env=environment))
        for _ in range(runs + 1)
    ]
    return Cost("Import, on top of NumPy's", 1e3 * statistics.median(seconds[1:]), 30, " ms")
