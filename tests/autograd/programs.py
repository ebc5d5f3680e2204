"""Random programs of views, writes and flags, run in every mode against finite differences in NumPy.

`python -m tests.autograd.programs COUNT [FIRST_SEED]` runs many, and counts the refusals.
"""

import collections
import contextlib
import functools
import random
import re
import sys
import tempfile
from typing import NamedTuple

import numpy as np

import paddle_cy as pc
from paddle_cy import jit, nn, prim, static
from paddle_cy._fusion import _session

STEP = 1e-6
VIEWS = [
    *("a.T", "a[::-1]", "a[1:]", "a[..., ::2]", "a[0]", "a[..., -1]", "a[None]", "a[...]", "a.squeeze()"),
    *("a.reshape(-1)", "a.ravel()", "a.reshape(a.shape[::-1])", "a.swapaxes(0, -1)", "a.diagonal()"),
    *("xp.broadcast_to(a, (2, *a.shape))", "a[i]", "a[i, ...]", "a[:, i]", "a[i][::-1]"),
]
CONSTANTS = ["xp.ones(a.shape)"]
RESULTS = [
    *("a * 1", "a + b", "a - 2 * b", "xp.sin(a + 0)", "(a + 0) * (b + 0)", "a.copy()", "a[None].sum(-1)"),
    *("a[j]", "xp.concatenate([a, a]).copy()", "xp.where(a > 0.123, a, b)", *CONSTANTS),
]
WRITES = [
    *("a += b", "a *= 0.5", "a *= xp.cos(b + 0)", "a[...] = b", "a[0] = 0.25", "a[i] = b", "a[j] = b"),
    *("a[1:] = a[:-1]", "a[i] *= -2", "a[a > 0.123] = 0.5", "a.T[0] += b", "a[0].ravel()[0] = b.sum()"),
]
COUNTS = ["i[...] = 1 - i", "j[...] = 1 - j", "i += 1; i %= 2"]


class Step(NamedTuple):
    kind: str
    code: str
    a: int
    b: int
    i: int
    quiet: bool  # under no_grad


class Value:
    """An array at the point itself and at its four neighbours, with what the manual says of its history."""

    def __init__(self, arrays, parent=None, history=False, symbolic=False, quiet=False):
        self.arrays, self.base, self.stopped = arrays, parent.base if parent else self, False
        self.history, self.symbolic, self.quiet = history, symbolic, quiet

    def read(self):
        return [self.arrays[0]] * 5 if self.stopped else self.arrays

    def has_history(self):
        return self.base.history and not self.stopped

    def scale_differences(self, factor):
        for each in self.arrays[1:]:
            each[...] = self.arrays[0] + factor * (each - self.arrays[0])


class Oracle:
    """Runs steps in NumPy. `no_grad` stops the ops under it only if `strict`: not in jvp, nor in a guard."""

    def __init__(self, point, strict):
        x, w, k, dx, dw = point
        self.strict, self.counters, self.j = strict, [np.array(k), np.array(0)], np.array([0, 1, k])
        self.values = [
            Value([x + h * dx for h in (0, STEP, -STEP, 0, 0)], None, True, True),
            Value([w + h * dw for h in (0, 0, 0, STEP, -STEP)], None, True),
        ]

    def run(self, step):
        a, b = self.values[step.a], self.values[step.b]
        uses_b = "b" in compiled(step.code).co_names
        symbolic = (uses_b and b.base.symbolic) or takes_data_index(step)
        names = {"xp": np, "i": self.counters[step.i], "j": self.j}
        if step.kind == "count":
            exec(compiled(step.code), names)
        elif step.kind == "stop" and a.base is a:
            a.history = False
            a.scale_differences(0)
        elif step.kind == "stop":
            a.stopped = True
        elif step.kind == "write":
            self.write(step, a, b, names, uses_b and b.has_history())
        else:
            names["i"] = int(names["i"])
            given = zip(a.arrays if step.kind == "view" else a.read(), b.read(), strict=True)
            arrays = [np.asarray(eval(compiled(step.code), names, {"a": p, "b": q})) for p, q in given]
            stops = step.quiet and self.strict
            if np.may_share_memory(arrays[0], a.arrays[0]):
                made = Value(arrays, a)
                made.stopped = (stops or a.stopped) and a.base.history
            else:
                history = (a.has_history() or (uses_b and b.has_history())) and not step.quiet
                made = Value(arrays, None, history, symbolic or a.base.symbolic, step.quiet)
                if step.code in CONSTANTS:
                    made.history = made.symbolic = False
                if stops or (step.kind == "view" and a.stopped):
                    made.scale_differences(0)
                if step.kind == "hook":
                    made.scale_differences(-1)
            self.values.append(made)

    def write(self, step, a, b, names, has_history):
        base = a.base
        differences = [each - base.arrays[0] for each in base.arrays]
        names["i"] = int(names["i"])
        for target, value in zip(a.arrays, [each.copy() for each in b.read()], strict=True):
            exec(compiled(step.code), names, {"a": target, "b": value})
        if not step.quiet:
            base.history, base.quiet = base.history or has_history, False
        elif self.strict or not base.quiet:
            for each, difference in zip(base.arrays[1:], differences[1:], strict=True):
                each[...] = base.arrays[0] + difference

    def answers(self, weights):
        """The weighted sum of some values, and its derivatives in the two directions."""
        at = [sum((self.values[k].read()[n] * c).sum() for k, c in weights.items()) for n in range(5)]
        return at[0], (at[1] - at[2]) / (2 * STEP), (at[3] - at[4]) / (2 * STEP)


@functools.cache
def compiled(code):
    return compile(code, "<step>", "exec" if "=" in code else "eval")


def takes_data_index(step):
    names = compiled(step.code).co_names
    return "j" in names or ("i" in names and step.i == 0)


def is_defined(step, oracle):
    """Whether the manual gives the step a meaning in every mode."""
    a, b, names = oracle.values[step.a], oracle.values[step.b], compiled(step.code).co_names
    if (takes_data_index(step) and not a.base.symbolic) or (a.stopped and not a.base.history):
        return False
    if step.kind == "write":
        if step.quiet and not a.base.history:
            return False
        return (step.quiet or not a.stopped) and (a.base.symbolic or not ("b" in names and b.base.symbolic))
    if step.kind in ("stop", "hook"):
        return a.has_history() and not step.quiet
    return True


def is_valid(step, oracle):
    """Whether NumPy takes the step, and its result has elements."""
    a, b = (oracle.values[position].arrays[0] for position in (step.a, step.b))
    if step.kind == "write" and not a.flags.writeable:
        return False
    try:
        names = {"xp": np, "a": a.copy(), "b": b, "i": np.array(1), "j": np.array([0, 1, 1])}
        return 0 < np.size(eval(compiled(step.code), names)) < 100
    except (IndexError, ValueError, TypeError):
        return False


class Program:
    def __init__(self, seed):
        choices, rng = random.Random(seed), np.random.default_rng(seed)
        shape = choices.choice([(2, 2), (2, 3), (3, 2), (2, 2, 2), (3,)])
        x, w, dx, dw, self.other = rng.uniform(-1, 1, (5, *shape))
        self.point, self.steps, self.fused = (x, w, choices.randrange(2), dx, dw), [], choices.random() < 0.2
        oracle, length = Oracle(self.point, True), choices.randint(3, 9)
        codes = {
            "view": VIEWS,
            "result": RESULTS,
            "write": WRITES,
            "count": COUNTS,
            "stop": ["a"],
            "hook": ["a*1"],
        }
        while len(self.steps) < length:
            (kind,) = choices.choices(list(codes), [30, 20, 50, 8, 4, 0.3])
            a, b = (choices.randrange(len(oracle.values)) for _ in range(2))
            step = Step(
                kind, choices.choice(codes[kind]), a, b, choices.randrange(2), choices.random() < 0.12
            )
            if is_defined(step, oracle) and is_valid(step, oracle):
                oracle.run(step)
                self.steps.append(step)
        results = choices.sample(range(len(oracle.values)), min(3, len(oracle.values)))
        self.weights = {k: rng.uniform(-1, 1, oracle.values[k].arrays[0].shape) for k in results}
        self.expected = {True: oracle.answers(self.weights)}
        oracle = Oracle(self.point, False)
        for step in self.steps:
            oracle.run(step)
        self.expected[False] = oracle.answers(self.weights)

    def __str__(self):
        return "\n".join([f"shape {self.other.shape}, fused {self.fused}", *map(str, self.steps)])

    def __call__(self, x, w, k):
        return (pc.fuse(self.results) if self.fused else self.results)(x, w, k)

    def weighted(self, results):
        return sum(
            float((np.asarray(x) * c).sum()) for x, c in zip(results, self.weights.values(), strict=True)
        )

    def results(self, x, w, k):
        used = {name for step in self.steps for name in compiled(step.code).co_names}
        values, counters = [x * 1, w * 1], [k + 0 if "i" in used else None, pc.asarray(0)]
        j = pc.asarray([0, 1, 0]) + pc.asarray([0, 0, 1]) * k if "j" in used else None
        for step in self.steps:
            a = values[step.a]
            with pc.no_grad() if step.quiet else contextlib.nullcontext():
                b = values[step.b] * 1 if step.kind == "write" and "b" in step.code else values[step.b]
                made = eval(compiled(step.code), {"xp": pc, "a": a, "b": b, "i": counters[step.i], "j": j})
            if step.kind == "stop":
                a.stop_gradient = True
            elif step.kind == "hook":
                made.register_hook(lambda grad: -grad)
            if step.kind in ("view", "result", "hook"):
                values.append(made)
        return [values[position] for position in self.weights]


class Modes:
    """Each gives the weighted sum and its derivatives. The later ones use what the earlier have made."""

    def __init__(self, program, folder):
        x, w, k, *self.directions = program.point
        self.program, self.path, self.seeds = program, f"{folder}/program", list(program.weights.values())
        self.x, self.w, self.k = nn.Parameter(x), nn.Parameter(w), pc.asarray(k)
        self.traced = self.built = None

    def along(self, grads):
        return [
            0 if g is None else np.sum(np.asarray(g) * d)
            for g, d in zip(grads, self.directions, strict=False)
        ]

    def pulled_back(self, results, *inputs):
        grads = pc.grad(results, inputs, self.seeds, allow_unused=True)
        return self.program.weighted(results), *self.along(grads)

    def eager(self):
        return self.pulled_back(self.program(self.x, self.w, self.k), self.x, self.w)

    def forward(self):
        both = pc.autograd.jvp(lambda x, w: self.program(x, w, self.k), [self.x, self.w], self.directions)
        return tuple(map(self.program.weighted, both))

    def replay(self):
        w, other = nn.Parameter(-self.program.other), nn.Parameter(self.program.other)
        self.traced = jit.TracedLayer.trace(lambda x, k: self.program(x, w, k), [other, 1 - self.k])[1]
        w.set_value(self.w.detach())
        with pc.no_grad():
            plain = self.program.weighted(self.traced([self.x, self.k]))
        return plain, *self.pulled_back(self.traced([self.x, self.k]), self.x, w)[1:]

    def saved(self):
        jit.save(self.traced, self.path)
        return self.pulled_back(jit.load(self.path)([self.x, self.k]), self.x)

    def fetch(self, variables):
        feed = {"x": self.x.detach(), "k": self.k}
        return static.Executor().run(variables[0].block.program, feed, variables)

    def static(self):
        w = nn.Parameter(self.program.other)
        with static.program_guard(static.Program()):
            x = static.data("x", w.shape, "float64")
            results = self.program(x, w, k := static.data("k", [], "int64"))
            one = k >= 0  # it makes Variables of the results that come from w alone
            self.built = [y if isinstance(y, static.Variable) else y * one for y in results], x, w
            x + w  # so that w is in the program, even if no result needs it
        w.set_value(self.w.detach())
        return (self.program.weighted(self.fetch(self.built[0])),)

    def primitives(self):
        results, *inputs = self.built
        *values, in_x, in_w = self.fetch([*results, *prim.grad(results, inputs, self.seeds)])
        return self.program.weighted(values), *self.along([in_x, in_w])


def check(seed, folder):
    """The refusals by mode. Raises if a mode gives a wrong answer, or fails in any other way."""
    program, refusals = Program(seed), {}
    modes, fewest = Modes(program, folder), _session.set_fewest(1)
    try:
        for mode in "eager", "forward", "replay", "saved", "static", "primitives":
            earlier = {"saved": "replay", "primitives": "static"}.get(mode)
            if earlier in refusals:
                refusals[mode] = refusals[earlier]
                continue
            try:
                found = getattr(modes, mode)()
            except NotImplementedError as error:
                refusals[mode] = str(error)
                continue
            loss, *slopes = program.expected[mode in ("eager", "replay", "saved")]
            expected = (loss, sum(slopes)) if mode == "forward" else (loss, *slopes)[: len(found)]
            assert np.allclose(found, expected, 1e-5, 1e-6), f"got {found}, not {expected}"
    except Exception as error:
        error.add_note(f"in {mode} mode, seed {seed}:\n{program}")
        raise
    finally:
        _session.set_fewest(fewest)
    return refusals


def main(count, first=0):
    reasons, refused, failures = collections.Counter(), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        for done, seed in enumerate(range(first, first + count), 1):
            try:
                refusals = check(seed, folder)
            except Exception as error:
                failures += 1
                print(repr(error), *error.__notes__, sep="\n", flush=True)
            else:
                refused += bool(refusals)
                reasons.update((mode, re.sub(r"\(.*?\)|\[.*?]", "", why)) for mode, why in refusals.items())
            if done % 5000 == 0 or done == count:
                print(f"{done} programs, {failures} failures, {refused} refused by some mode", flush=True)
                for (mode, why), times in reasons.most_common():
                    print(f"{times:8} {mode}: {why[:80]}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
