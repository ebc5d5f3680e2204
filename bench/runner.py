"""Check one case in every library, then time the libraries in turns."""

import math
import random
import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import paddle_cy as pc
from bench import machine
from bench.case import LAYER, LONE, ONE_THREAD, OURS, PLAIN_COPY, UNFUSED, Array, Case
from bench.check import evaluate, verify
from bench.libraries import NUMPY, PADDLE_CY, VARIANTS, Library, ours, variant
from bench.results import Row
from bench.traffic import plain_bytes

# timeit's loop costs about 10 ns a pass, a fifth of a view, so quick statements are repeated in it.
UNROLL = 20
UNROLL_BELOW = 5e-6
# Longer calls than this gain nothing from warm caches and woken threads.
WARM_UP_BELOW = 0.01
LEAST_ROUNDS = 3
# Seconds of other work before a lone call.
LONE_AFTER = 0.01


@dataclass(frozen=True)
class Method:
    """How long to time for, and how the turns become one figure."""

    turn: float  # seconds that a turn lasts, or one call if that is longer
    rounds: int
    budget: float  # a contender sits out later rounds once its times a call add up to this
    statistic: Callable[[Sequence[float]], float]
    warm_up: bool
    limit: float = math.inf  # like the budget, but even before `LEAST_ROUNDS`


QUIET = Method(turn=0.002, rounds=7, budget=0.06, statistic=statistics.median, warm_up=True)
# For the default run, in which three turns of each of the longest calls would take minutes.
QUICK = replace(QUIET, limit=0.15)
# Under load a turn spans several time slices, and every call counts, so that no stall is hidden.
BUSY = Method(turn=0.02, rounds=5, budget=0.2, statistic=statistics.fmean, warm_up=False)


class Clock:
    """A statement compiled into a loop in which its names are locals, as timeit does."""

    def __init__(self, statement: str, names: dict[str, Any], first: float, turn: float) -> None:
        """Find how many calls fill a turn, given that one cold call took `first` seconds."""
        self._statement = statement
        self._names = {name: value for name, value in names.items() if name != "__builtins__"}
        self.estimate, self._passes = first, 1
        self._compile(1)
        if first < WARM_UP_BELOW:
            self.estimate = min(self.once() for _ in range(2))
        if self.estimate < turn / 10:
            self._passes = math.ceil(turn / 10 / self.estimate)
            self.estimate = min(self.turn() for _ in range(2))
        if self.estimate < UNROLL_BELOW:
            self._compile(UNROLL)
        self._passes = math.ceil(turn / (self.estimate * self._copies))

    def _compile(self, copies: int) -> None:
        self._copies, self._timer = copies, self._timer_of(copies)

    def _timer_of(self, copies: int) -> timeit.Timer:
        setup = f"{', '.join(self._names)}, = _names.values()"
        return timeit.Timer("\n".join([self._statement] * copies), setup, globals={"_names": self._names})

    def lone(self) -> float:
        """Seconds of one call that follows other work, which follows an untimed call."""
        timer = self._timer_of(1)
        timer.timeit(1)
        machine.work(LONE_AFTER)
        return timer.timeit(1)

    def once(self) -> float:
        """Seconds a call, over one pass of the loop."""
        return self._timer.timeit(1) / self._copies

    def turn(self) -> float:
        """Seconds a call, over a turn."""
        return self._timer.timeit(self._passes) / (self._passes * self._copies)


@dataclass
class Contender:
    """A column of the table, and its turns so far."""

    name: str
    clock: Clock
    samples: list[float] = field(default_factory=list)


def make_data(case: Case) -> dict[str, Array | list[Array]]:
    """The case's inputs, the same in every run."""
    rng = np.random.default_rng(0)
    return {name: spec.make(rng) for name, spec in case.inputs.items()}


def _checked_clock(
    case: Case, library: Library, data: dict[str, Array | list[Array]], expected: Array, turn: float
) -> tuple[str, Clock]:
    """The library's fastest statement that is right, and its clock. If none is, raise what went wrong."""
    clocks, failures = {}, []
    peer = library.name not in ("numpy", OURS)
    if peer:
        case = replace(case, tolerance=max(case.tolerance, case.peer_tolerance))
    for statement in case.statements(library.name):
        try:
            names = library.namespace(case, data)
            staged = library.stage(case, statement, names)
            start = time.perf_counter()
            result = evaluate(case, staged, library, names)
            first = time.perf_counter() - start
            if not (library is NUMPY and case.reference):
                verify(case, result, expected, data)
            del result
            clocks[statement] = Clock(staged, names, first, turn)
        except Exception as error:
            if not peer:
                error.add_note(f"{library.name}, {case.family}, {case.label}: {statement}")
                raise
            failures.append(error)
    if not clocks:
        raise failures[0]
    return min(clocks.items(), key=lambda item: item[1].estimate)


def _plain_copy(nbytes: int, turn: float) -> Clock:
    """Bytes into memory that exists already, by the faster of memcpy and our threaded copy."""
    arrays = {"x": np.ones(nbytes, np.uint8), "y": np.ones(nbytes, np.uint8)}
    tensors = {name: pc.from_numpy(array) for name, array in arrays.items()}
    clocks = [Clock("x[...] = y", names, 0.0, turn) for names in (arrays, tensors)]
    return min(clocks, key=lambda clock: clock.estimate)


def _take_turns(contenders: list[Contender], method: Method, flushes_cache: bool) -> None:
    # Shuffled, since always following the same library is worth up to 1.4x in a shared L3 cache.
    shuffler = random.Random(0)
    for round_ in range(method.rounds):
        for contender in shuffler.sample(contenders, len(contenders)):
            if sum(contender.samples) > (method.budget if round_ >= LEAST_ROUNDS else method.limit):
                continue
            machine.settle()
            if contender.name in LONE.values():
                contender.samples.append(contender.clock.lone())
                continue
            with variant(contender.name):
                if method.warm_up and contender.clock.estimate < WARM_UP_BELOW:
                    contender.clock.turn()
                elif flushes_cache and contender.name in (OURS, ONE_THREAD, UNFUSED):
                    contender.clock.once()  # takes back the blocks that another column pushed out
                contender.samples.append(contender.clock.turn())


def measure(
    case: Case,
    size: int,
    peers: Sequence[Library] = (),
    method: Method = QUIET,
    *,
    variants: bool = False,
    plain_copy: bool = False,
    lone_calls: bool = False,
) -> Row:
    """Time a case. Our failure raises; that of a peer leaves it absent from the row."""
    data = make_data(case)
    answer = case.reference or case.statements("numpy")[0]
    expected = evaluate(case, answer, NUMPY, NUMPY.namespace(case, data))
    statements, clocks, absent = {}, {}, {}
    for library in (NUMPY, ours(case), *peers):
        machine.settle()
        try:
            statements[library.name], clocks[library.name] = _checked_clock(
                case, library, data, expected, method.turn
            )
        except Exception as error:
            if library not in peers:
                raise
            absent[library.name] = f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"
    for name in VARIANTS if variants else ():
        with variant(name):
            _, clocks[name] = _checked_clock(case, ours(case), data, expected, method.turn)
    if case.function:
        _, clocks[UNFUSED] = _checked_clock(case, PADDLE_CY, data, expected, method.turn)
    if lone_calls:
        clocks |= {column: clocks[name] for name, column in LONE.items()}
    if case.layer:
        _, clocks[LAYER] = _checked_clock(
            replace(case, ours=case.layer), PADDLE_CY, data, expected, method.turn
        )
    if plain_copy:
        clocks[PLAIN_COPY] = _plain_copy(plain_bytes(case, data, expected), method.turn)
    del expected

    contenders = [Contender(name, clock) for name, clock in clocks.items()]
    # Turning our cache off empties it, and so do the intermediates of an unfused job.
    _take_turns(contenders, method, flushes_cache=variants or UNFUSED in clocks)
    seconds = {contender.name: method.statistic(contender.samples) for contender in contenders}
    inputs = {name: str(spec) for name, spec in case.inputs.items()}
    return Row(case.family, case.label, size, seconds, absent, statements, inputs)
