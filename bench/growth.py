"""Whether time and memory grow in proportion: at ten times the largest size, and with many inputs."""

import statistics
import time
from collections.abc import Iterator

from bench import footprint
from bench.case import NO_CACHE, OURS, Case, Input
from bench.check import evaluate
from bench.libraries import ours, variant
from bench.results import Cost
from bench.runner import make_data
from bench.suites import SUITES

FACTOR = 10
# Between growth in proportion, and the 32 times of a cost that goes with the size to the power 1.5.
AT_MOST = 2 * FACTOR
# Ten thousand tensors still fit in the cache, so only the second step compares like with like.
INPUTS = (10_000, 100_000)


def _seconds(case: Case) -> float:
    """The block cache is off, since only the smaller result would fit in it."""
    names, samples = ours(case).namespace(case, make_data(case)), list[float]()
    with variant(NO_CACHE):
        while len(samples) < 3 or sum(samples) < 0.1:
            start = time.perf_counter()
            evaluate(case, case.statements(OURS)[0], ours(case), names)
            samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def _worst_and_mean(title: str, ratios: dict[str, float], at_most: float) -> Cost:
    worst, mean = max(ratios, key=ratios.__getitem__), statistics.geometric_mean(ratios.values())
    return Cost(title, ratios[worst], at_most, "x", f"{worst}; the mean is {mean:.1f}x")


def of_suite(name: str, nbytes: int = 0) -> Iterator[Cost]:
    """Each family's last case at `nbytes`, by default the suite's largest size, and at ten times that."""
    suite = SUITES[name]
    nbytes = nbytes or max(suite.sizes)
    small, large = ({case.family: case for case in suite.build(n, 0)} for n in (nbytes, FACTOR * nbytes))
    seconds = {family: _seconds(large[family]) / _seconds(case) for family, case in small.items()}
    yield _worst_and_mean(f"{suite.title}: time at {FACTOR} times the size", seconds, AT_MOST)
    # A case that writes in place or reduces may hold next to nothing, and a ratio of that says nothing.
    least = nbytes // 100
    peaks = {
        family: max(footprint.peak(large[family])[0], least) / max(footprint.peak(case)[0], least)
        for family, case in small.items()
    }
    yield _worst_and_mean(f"{suite.title}: memory at {FACTOR} times the size", peaks, 1.2 * FACTOR)


def of_joins(inputs: int) -> Iterator[Cost]:
    """`concat` and `stack` of many small pieces, and of ten times as many."""
    seconds, peaks = {}, {}
    for statement in ("xp.concat(x)", "xp.concat(x, 1)", "xp.stack(x)", "xp.stack(x, -1)"):
        few, many = (
            Case(statement, {"x": Input((2, 3), "float32", count=count)}, statement)
            for count in (inputs, FACTOR * inputs)
        )
        seconds[statement] = _seconds(many) / _seconds(few)
        peaks[statement] = footprint.peak(many)[0] / footprint.peak(few)[0]
    title = f"Joins of {FACTOR * inputs:,} inputs over {inputs:,}"
    yield _worst_and_mean(f"{title}: time", seconds, AT_MOST)
    yield _worst_and_mean(f"{title}: memory", peaks, 1.2 * FACTOR)


def costs() -> Iterator[Cost]:
    """All of it, which takes minutes and several GiB."""
    for name, suite in SUITES.items():
        if max(suite.sizes):
            yield from of_suite(name)
    for inputs in INPUTS:
        yield from of_joins(inputs)
