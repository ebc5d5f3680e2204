"""Seeded random functions of arrays, with views, writes, exports and reductions."""

import random

import ml_dtypes
import numpy as np

import paddle_cy as pc

DTYPES = [
    *["float32"] * 5, "float64", "float64", "float16", ml_dtypes.bfloat16, "int8", "uint8", "int16", "int32",
    "uint32", "int64", "uint64", "bool", "complex64",
]  # fmt: skip
UNARY = [
    "negative", "abs", "sqrt", "square", "exp", "tanh", "floor", "isnan", "logical_not", "sign", "reciprocal",
    "rsqrt", "expm1", "log", "erf",
]  # fmt: skip
BINARY = [
    *["add", "subtract", "multiply"] * 4, "divide", "maximum", "minimum", "less", "equal", "floor_divide",
    "remainder", "bitwise_xor", "logical_and", "pow", "hypot",
]  # fmt: skip
SIDES = [1, 2, 2, 3, 4, 4, 6, 8, 12, 33, 64, 96, 300]


def random_array(rng, shape):
    values = np.random.default_rng(rng.getrandbits(32)).integers(-40, 40, [2 * n for n in shape]) / 4
    dtype = np.dtype(rng.choice(DTYPES))
    whole = np.asarray(abs(values) if dtype.kind == "u" else values).astype(dtype)
    if rng.random() < 0.2:
        whole = np.array(whole, order="F")
    part = whole[(*(rng.choice([np.s_[:n], np.s_[:n], np.s_[::2], np.s_[::-2]]) for n in shape), ...)]
    return part.copy() if rng.random() < 0.5 else part


def random_shape(rng, most):
    while np.prod(shape := [rng.choice(SIDES) for _ in range(rng.randint(1, 4))]) > most:
        pass
    return shape


def make_arguments(seed, most):
    """Arguments, one of which may be part of another, and an array that is no argument."""
    rng = random.Random(seed)
    shape = random_shape(rng, most)
    arrays = [random_array(rng, [n if rng.random() < 0.85 else 1 for n in shape]) for _ in range(4)]
    if rng.random() < 0.3:
        arrays[2] = arrays[0][::-1]
    return arrays[:3], arrays[3]


class Program:
    """Its choices depend on the seed, shapes and dtypes alone. `trace` has the steps that it took."""

    def __init__(self, seed, outside):
        self.rng, self.outside = random.Random(seed), outside
        self.trace, self.seen, self.exports = [], [], []

    def __call__(self, *arguments):
        self.values = list(arguments)
        steps = [self.unary] * 2 + [self.binary] * 6 + [self.view] * 5 + [self.forget] * 3 + [self.reduce] * 2
        steps += [self.cast, self.choose, self.join, self.update, self.assign, self.rare, self.normalise]
        for _ in range(self.rng.randint(1, 30)):
            step = self.rng.choice(steps)
            try:
                made = step()
            except (TypeError, ValueError, IndexError, OverflowError) as error:
                made = None
                self.trace.append((step.__name__, type(error)))
            if made is not None:
                self.values.append(made)
                self.trace.append((step.__name__, made.shape, made.dtype, long_strides(made)))
            del made
        values, self.values = self.values, None
        return [each for each in values[:-1] if self.rng.random() < 0.3] + values[-1:]

    def pick(self):
        return self.values[-1] if self.rng.random() < 0.5 else self.rng.choice(self.values)

    def partner(self, x):
        """An operand that broadcasts to x."""
        roll = self.rng.random()
        if roll < 0.2:
            return self.rng.choice([2, 0.5, -1, 3, 1.25, True, np.float32(3)])
        if roll < 0.3 and x.ndim:
            return x.flip(self.rng.randrange(x.ndim))
        fits = [
            each for each in (*self.values, self.outside)
            if each.ndim <= x.ndim
            and all(n in (1, m) for n, m in zip(each.shape[::-1], x.shape[::-1], strict=False))
        ]  # fmt: skip
        chosen = self.rng.choice(fits or [2])
        return 2 if chosen is self.outside and x.place.is_gpu_place() else chosen

    def axes(self, x):
        return tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.5)

    def key(self, x):
        def item(n):
            start = self.rng.randrange(n or 1)
            return self.rng.choice(np.s_[:, :, :, start, start:, ::-1, start % 2 :: 2, :-1])

        return (*map(item, x.shape), ...)

    def unary(self):
        return getattr(pc, self.rng.choice(UNARY))(self.pick())

    def binary(self):
        operands = [x := self.pick(), self.partner(x)]
        self.rng.shuffle(operands)
        return getattr(pc, self.rng.choice(BINARY))(*operands)

    def cast(self):
        x = self.pick()
        return (
            x.copy() if self.rng.random() < 0.3 else x.astype(self.rng.choice(DTYPES), self.rng.choice("CCF"))
        )

    def choose(self):
        x = self.pick()
        if self.rng.random() < 0.3:
            return x.clip(-2, self.partner(x))
        return np.where(x > self.partner(x), x, self.partner(x))

    def view(self):
        x, kind = self.pick(), self.rng.randrange(8)
        if kind == 0:
            return x.transpose(self.rng.sample(range(x.ndim), x.ndim))
        if kind == 1:
            return x.reshape(
                self.rng.choice([(-1,), (-1, 2), (2, -1), (3, -1, 2), (-1, *x.shape[-1:]), x.shape[::-1]])
            )
        if kind == 2 and x.size < 20000:
            return np.lib.stride_tricks.sliding_window_view(x, 2, self.rng.randrange(x.ndim))
        if kind == 3 and x.size < 20000:
            return x[None].broadcast_to((3, *x.shape))
        if kind == 4 and x.dtype.kind in "iu":  # the bits of a NaN are unspecified
            return x.view(self.rng.choice(["uint8", "int16", "uint32", "int64"]))
        return x[self.key(x)]

    def exact(self, x):
        """Small whole numbers, whose sum is the same in any order."""
        return x if x.dtype.kind in "biu" else pc.floor(np.where(abs(x) < 9, x, 1))

    def reduce(self):
        x, keepdims = self.pick(), self.rng.random() < 0.6
        name = self.rng.choice(["sum", "sum", "max", "min", "any", "all", "argmax", "argmin"])
        axes = self.rng.choice([None, *range(x.ndim)]) if name.startswith("arg") else self.axes(x)
        result = getattr(self.exact(x) if name == "sum" else x, name)(axes, keepdims=keepdims)
        return result + 0 if result.dtype.kind in "fV" else result  # which zero is the larger is unspecified

    def normalise(self):
        x = self.exact(self.pick().astype("float32"))
        axes = self.axes(x)
        shifted = x - (x.max(axes, keepdims=True) + 0)
        return shifted / (shifted.sum(axes, keepdims=True) + 0.5)

    def join(self):
        x = self.pick()
        if x.size > 50000:
            return None
        pieces = [self.rng.choice([y for y in self.values if y.shape == x.shape] or [x]) for _ in range(2)]
        pieces.insert(self.rng.randrange(3), x * 2)
        axis = self.rng.randrange(x.ndim)
        if self.rng.random() < 0.3:
            pieces[1] = pieces[1][(*[slice(None)] * axis, slice(1, None))]
            return np.concatenate(pieces, axis)
        return self.rng.choice([np.concatenate, np.stack])(pieces, self.rng.choice([axis, -1]))

    def update(self):
        x = self.pick()
        left = x if self.rng.random() < 0.7 else self.partner(x)
        getattr(pc, self.rng.choice(["add", "multiply", "maximum"]))(left, self.partner(x), out=x)

    def assign(self):
        x = self.pick()
        part = x[self.key(x)] if self.rng.random() < 0.6 else x
        value = self.partner(part) if self.rng.random() < 0.5 else part * self.partner(part)
        part[...] = value
        return value if isinstance(value, pc.Tensor) else None

    def forget(self):
        if len(self.values) > 1:
            del self.values[self.rng.randrange(len(self.values) - 1)]

    def rare(self):
        x, kind = self.pick(), self.rng.randrange(9)
        if kind == 0 and not x.place.is_gpu_place():
            self.exports.append(self.rng.choice([np.asarray, pc.Tensor.numpy])(x))
        elif kind == 1 and self.exports:
            self.rng.choice(self.exports)[...] = 1
        elif kind == 2:
            self.outside[...] = self.rng.randrange(5)
        elif kind == 3:
            self.seen.append(np.array(x[(0,) * x.ndim]))
        elif kind == 4:
            x[(-1,) * x.ndim] = 1
        elif kind == 5:
            x[x > 1] = 0
        elif kind == 6:
            return x[[0, -1]]
        elif kind == 7:
            return pc.fuse(lambda a, b: a * 2 + b)(x, self.partner(x))
        else:
            self.seen.append(x.numpy(copy=True))
        return None


def long_strides(x):
    return [stride for stride, n in zip(x.strides, x.shape, strict=True) if n > 1 and x.size]


def run(seed, fused, most):
    """The steps taken, and every array that the function made, looked at or could write to."""
    arguments, outside = make_arguments(seed, most)
    program = Program(seed, outside)
    results = pc.fuse(program)(*arguments) if fused else program(*map(pc.from_numpy, arguments))
    return program.trace, [*map(np.asarray, results), *program.seen, *program.exports, *arguments, outside]


def same_bits(a, b):
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if a.dtype.kind == "c":
        return same_bits(a.real, b.real) and same_bits(a.imag, b.imag)
    bits = f"u{a.itemsize}"
    return bool(((a.view(bits) == b.view(bits)) | ((a != a) & (b != b))).all())


def check(seed, most=30000):
    (trace, expected), (fused_trace, actual) = run(seed, False, most), run(seed, True, most)
    assert fused_trace == trace, f"seed {seed}"
    for position, (a, b) in enumerate(zip(actual, expected, strict=True)):
        assert same_bits(a, b), f"seed {seed}, array {position}"
