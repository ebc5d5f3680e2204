"""What a fused job's first call costs over a later one, and its first on a new shape."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paddle_cy as pc
from bench.case import KIB, MIB, OURS, Case
from bench.check import evaluate
from bench.libraries import FUSED, NUMPY
from bench.results import Cost
from bench.runner import make_data
from bench.suites.jobs import build

# Small enough that a millisecond stands out of the noise, and far enough apart that every shape differs.
SIZES = {"first call": MIB, "first call on a new shape": 1536 * KIB}
LATER_CALLS = 5


def _extra_seconds(case: Case, names: dict[str, Any]) -> float:
    data = make_data(case)
    names.update(data)
    (statement,) = case.statements(OURS)
    # A touched block of the result's size waits in the cache, so that the first call has no page faults.
    pc.ones(evaluate(case, statement, NUMPY, NUMPY.namespace(case, data)).nbytes, "uint8")
    code, seconds = compile(statement, "<case>", "eval"), []
    for _ in range(1 + LATER_CALLS):
        start = time.perf_counter()
        eval(code, names)
        seconds.append(time.perf_counter() - start)
    return seconds[0] - statistics.median(seconds[1:])


def extra_seconds() -> dict[str, dict[str, float]]:
    """By kind of call and by job. One decorated function meets both shapes."""
    extra: dict[str, dict[str, float]] = {kind: {} for kind in SIZES}
    for cases in zip(*(build(nbytes, 0) for nbytes in SIZES.values()), strict=True):
        names = FUSED.namespace(cases[0], {})
        for kind, case in zip(SIZES, cases, strict=True):
            extra[kind][case.family] = _extra_seconds(case, names)
    return extra


def costs(runs: int = 3) -> Iterator[Cost]:
    """The worst job's median over fresh interpreters, in which the first job also pays for any set-up."""
    command, root = [sys.executable, "-m", __name__], Path(__file__).parent.parent
    samples = [json.loads(subprocess.check_output(command, cwd=root)) for _ in range(runs)]
    for kind, jobs in samples[0].items():
        seconds, worst = max((statistics.median(run[kind][job] for run in samples), job) for job in jobs)
        yield Cost(f"Jobs: {kind}, beyond a later call", 1e3 * seconds, 1, " ms", worst)


if __name__ == "__main__":
    print(json.dumps(extra_seconds()))
