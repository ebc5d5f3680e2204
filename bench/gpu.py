"""`--place gpu`: the same cases on the first device, timed with CUDA events beside CuPy and PyTorch."""

import math
import random
import statistics
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.case import FASTEST, MIB, OURS, PLAIN_COPY, Array, Case, Function, Target
from bench.check import WrongResultError, evaluate, verify
from bench.dialects import translate
from bench.libraries import NUMPY, Library
from bench.results import Row, Section
from bench.runner import QUIET, make_data
from paddle_cy.cuda._driver import device_of

PEERS = ("cupy", "torch")
SUITES = ("copy", "indexing", "large_math", "half_math", "jobs")
AHEAD = Target("geometric mean", 1, FASTEST)
BANDWIDTH = Target("geometric mean", 0.9, PLAIN_COPY)
LARGE = 64 * MIB

Runs = dict[tuple[str, str], Callable[[], object]]  # by library and statement


def _library(module: ModuleType) -> Library:
    """Data goes to each library, and comes back, as a zero-copy view of a tensor of ours."""

    def from_numpy(array: Array) -> Any:
        tensor = pc.asarray(array, place="gpu")
        return tensor if module is pc else module.from_dlpack(tensor)

    def adapt(function: Function) -> Function:
        """CuPy answers NumPy's own functions."""
        if module.__name__ == "torch":
            return translate(module, function)
        return pc.fuse(function) if module is pc else function

    return Library(module.__name__, module, from_numpy, lambda result: pc.asarray(result).numpy(), adapt)


def installed_peers(names: Collection[str]) -> list[Library]:
    """Those of CuPy and PyTorch that are named, installed and built for CUDA."""
    modules = [import_module(name) for name in PEERS if name in names and find_spec(name)]
    return [_library(module) for module in modules if module.cuda.is_available()]


def sections(title: str, cases: list[tuple[int, Case]]) -> list[tuple[Section, list[tuple[int, Case]]]]:
    """A suite's cases, with its large copies apart: only they are held to the device's bandwidth."""
    large = [(size, case) for size, case in cases if size >= LARGE and case.effect == "copy"]
    rest = [sized for sized in cases if sized not in large]
    parts = [(title, [AHEAD], rest), (f"{title}, {LARGE // MIB} MiB", [AHEAD, BANDWIDTH], large)]
    return [(Section(f"GPU: {name}", targets, []), part) for name, targets, part in parts if part]


@contextmanager
def _driver() -> Iterator[Any]:
    device = device_of(pc.CUDAPlace(0))
    with device.context:
        yield device.driver


def describe() -> str:
    """The device's name."""
    with _driver() as driver:
        return str(driver.Device(0).name())


def _turn(driver: Any, run: Callable[[], object], calls: int) -> float:
    """Seconds a call, between two events on the default stream, which all three libraries use."""
    start, end = driver.Event(), driver.Event()
    start.record().synchronize()
    for _ in range(calls):
        run()
    return max(float(end.record().synchronize().time_since(start)), 1e-6) / 1000 / calls


def _checked(
    case: Case, statement: str, library: Library, data: Any, expected: Array
) -> Callable[[], object]:
    names = library.namespace(case, data)
    values = evaluate(case, statement, library, names)
    if library.name != OURS:
        case = replace(case, tolerance=max(case.tolerance, case.peer_tolerance))
    # The host's copy cannot show what the result shares or how it lies, so that is read off the device's.
    verify(replace(case, effect="write") if case.effect in ("copy", "view") else case, values, expected, {})
    if case.effect in ("copy", "view"):
        result = pc.asarray(eval(statement, names))
        inputs = [pc.asarray(names[name]) for name in data if not isinstance(data[name], list)]
        shares = any(0 <= result.data_ptr() - each.data_ptr() < each.nbytes for each in inputs)
        if shares != (case.effect == "view") or not (shares or result.is_contiguous()):
            raise WrongResultError("not a view" if case.effect == "view" else "not a fresh C-ordered copy")
    code = compile(statement, "<case>", "exec")
    return lambda: exec(code, names)


def prepare(case: Case, peers: list[Library]) -> tuple[Runs, dict[str, str], int]:
    """The statements that are right, why a library has none, and the bytes of an equal plain copy.

    A wrong result of ours raises.
    """
    data = make_data(case)
    expected = evaluate(
        case, case.reference or case.statements("numpy")[0], NUMPY, NUMPY.namespace(case, data)
    )
    runs: Runs = {}
    absent = {}
    for library in (_library(pc), *peers):
        for statement in case.statements(library.name):
            try:
                runs[library.name, statement] = _checked(case, statement, library, data, expected)
            except Exception as error:
                if library.name == OURS and not isinstance(error, NotImplementedError):
                    error.add_note(f"{case.family}, {case.label}: {statement}")
                    raise
                absent[library.name] = f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"

    nbytes = max(case.moved or expected.nbytes, 1)
    if case.function:  # the mean of what a job reads and writes
        nbytes = (nbytes + sum(np.asarray(each).nbytes for each in data.values())) // 2
    return runs, absent, nbytes


def measure(case: Case, size: int, peers: list[Library]) -> Row:
    """Time a case. The times are also printed at once, in case the run is cut short."""
    runs, absent, nbytes = prepare(case, peers)
    buffers = [pc.zeros(nbytes, np.uint8, place="gpu") for _ in range(2)]
    samples: dict[tuple[str, str], list[float]] = {}
    with _driver() as driver:
        if case.effect in ("copy", "write"):
            ends = [each.data_ptr() for each in buffers]
            runs[PLAIN_COPY, ""] = lambda: driver.memcpy_dtod_async(*ends, nbytes)
        calls = {key: math.ceil(QUIET.turn / _turn(driver, run, 2)) for key, run in runs.items()}
        shuffler = random.Random(0)
        for _ in range(QUIET.rounds):
            for key in shuffler.sample([*runs], len(runs)):
                samples.setdefault(key, []).append(_turn(driver, runs[key], calls[key]))

    seconds, statements = {}, {}
    for name, statement in sorted(samples, key=lambda key: -statistics.median(samples[key])):
        seconds[name], statements[name] = statistics.median(samples[name, statement]), statement
        absent.pop(name, None)
    times = ", ".join(f"{name} {1e6 * time:.1f} µs" for name, time in seconds.items())
    print(f"{case.family}, {case.label}: {times}", file=sys.stderr)
    inputs = {name: str(spec) for name, spec in case.inputs.items()}
    return Row(case.family, case.label, size, seconds, absent, statements, inputs)
