"""Turning a function of tensors into a program, and running that."""

import numpy as np

import paddle_cy as pc
from paddle_cy import static
from tests.ops.rows import results


class Built:
    """`function` applied to a data variable for each of the arrays."""

    def __init__(self, function, *arrays):
        self.program = static.Program()
        self.block = self.program.global_block()
        self.feed = {f"x{position}": np.asarray(array) for position, array in enumerate(arrays)}
        with static.program_guard(self.program):
            self.xs = [static.data(name, array.shape, array.dtype) for name, array in self.feed.items()]
            self.ys = results(function(*self.xs))

    @property
    def types(self):
        return [op.type for op in self.block.ops]

    def run(self, fetches=None):
        """Eager tensors among the fetches, which a function may return as constants, stand for themselves."""
        fetches = self.ys if fetches is None else fetches
        pc.seed(0)
        found = iter(static.Executor().run(self.program, self.feed, list(filter(is_variable, fetches))))
        return [next(found) if is_variable(each) else each.numpy() for each in fetches]

    def has_no_orphans(self):
        used = {name for op in self.block.ops for name in op.input_arg_names + op.output_arg_names}
        return set(self.block.vars) == used | set(self.feed)


def is_variable(value):
    return isinstance(value, static.Variable)


def inner(firsts, seconds):
    return sum(float(np.sum(np.asarray(a) * np.asarray(b))) for a, b in zip(firsts, seconds, strict=True))
