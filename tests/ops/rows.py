"""What a row of the op table is, and how its samples become arrays and tensors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, cast

HALVES = (np.dtype(np.float16), BFLOAT16)
LAYOUTS = ("packed", "transposed", "stepped")


def kind(dtype):
    return "f" if dtype == BFLOAT16 else dtype.kind


class T:
    """A tensor argument with values from `low` to `high`, in the dtype under test unless it has its own.

    Floats are distinct and well apart, so that finite differences cross no tie. `then` finishes the values.
    """

    def __init__(self, *shape, low=-3, high=3, dtype=None, then=None):
        self.shape, self.low, self.high, self.dtype, self.then = shape, low, high, dtype, then

    def __repr__(self):
        return f"T{self.shape}"

    def draw(self, dtype, rng):
        dtype, size = np.dtype(self.dtype or dtype), int(np.prod(self.shape))
        low = max(self.low, 0) if kind(dtype) in "bu" else self.low
        if kind(dtype) in "fc":
            values = low + (self.high - low) * (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(
                size, 1
            )
            values = values + 1j * rng.uniform(0.1, 1, size) if kind(dtype) == "c" else values
        else:
            first = int(np.ceil(low))
            values = rng.integers(first, max(first, 1 if kind(dtype) == "b" else int(self.high)) + 1, size)
        values = values.reshape(self.shape)
        return cast(np.asarray(self.then(values) if self.then else values), dtype)


class DType:
    """Stands for the dtype under test among a call's arguments."""


def substitute(value, kind, replace):
    """`value` with `replace` applied to each instance of `kind` in its lists, tuples and dicts."""
    if isinstance(value, kind):
        return replace(value)
    if type(value) in (list, tuple):
        return type(value)(substitute(item, kind, replace) for item in value)
    if type(value) is dict:
        return {key: substitute(item, kind, replace) for key, item in value.items()}
    return value


def leaves(value, kind):
    found = []
    substitute(value, kind, found.append)
    return found


class Call:
    """The arguments of one call."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def __repr__(self):
        return f"Call{self.args}{self.kwargs or ''}"

    def map(self, kind, replace):
        return Call(*substitute(self.args, kind, replace), **substitute(self.kwargs, kind, replace))

    def find(self, kind):
        return leaves((self.args, self.kwargs), kind)

    def arrays(self, dtype):
        """The same call on NumPy arrays, which are the same every time."""
        rng = np.random.default_rng(0)
        return self.map(T, lambda each: each.draw(dtype, rng)).map(DType, lambda _: dtype)

    def tensors(self, dtype, layout="packed", place="cpu"):
        return self.arrays(dtype).map(np.ndarray, lambda array: laid_out(array, layout, place))

    def on(self, function, **more):
        return function(*self.args, **self.kwargs, **more)


def laid_out(array, layout, place="cpu"):
    """A fresh tensor with the array's values."""
    if layout == "packed" or not array.ndim:
        return pc.to_tensor(array, place=place)
    if layout == "transposed":
        return pc.to_tensor(array.T, place=place).T
    padded = np.zeros([2 * length for length in array.shape], array.dtype)
    key = (slice(None, None, -2),) * array.ndim
    padded[key] = array
    return pc.to_tensor(padded, place=place)[key]


def lookup(namespace, name):
    return reduce(getattr, name.split("."), namespace)


@dataclass
class Row:
    """One function. `name` is its path in `paddle_cy` and in `numpy`, and ends in its record's name."""

    name: str
    calls: list[Call]  # valid for every dtype of `kinds`, and inside the function's real domain
    kinds: str = "biufc"
    bad: list[tuple[Call, type[Exception]]] = field(default_factory=list)  # tried in the last of `kinds`
    reference: Callable | None = None
    function: Callable | None = None
    out: bool = False  # takes `out=`
    exact: bool = False  # only moves or compares values, so there is no rounding to allow for
    widens: bool = True  # the reference is given 16-bit floats as float32, and its result is rounded
    view: bool | None = False  # on a packed operand, the result shares its memory; None if that varies
    random: bool = False  # the reference gives only the shape and dtype
    inferred: bool = True  # the result's shape does not depend on the values
    smooth: bool = True  # floating results are differentiable functions of the floating operands
    device: bool = True  # runs on a GPU in the real dtypes

    def __post_init__(self):
        self.function = self.function or lookup(pc, self.name)
        self.reference = self.reference or lookup(np, self.name)

    def __repr__(self):
        return self.name

    @property
    def op_name(self):
        return self.name.rpartition(".")[2]

    @property
    def dtypes(self):
        return [dtype for dtype in DTYPES if kind(dtype) in self.kinds]

    def expected(self, call, dtype):
        """NumPy's results, as a list of arrays."""
        arrays, rounds = call.arrays(dtype), self.widens and dtype in HALVES
        if rounds:
            arrays = arrays.map(np.ndarray, lambda a: a.astype(np.float32) if a.dtype == dtype else a)
            arrays = arrays.map(np.dtype, lambda each: np.dtype(np.float32) if each == dtype else each)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = [np.asarray(each) for each in results(arrays.on(self.reference))]
        return [cast(each, dtype) if rounds and each.dtype == np.float32 else each for each in found]


def results(value):
    return list(value) if isinstance(value, (tuple, list)) else [value]


def assert_close(tensor, expected, exact=False):
    """The same shape and dtype, and the same values but for a few roundings."""
    assert isinstance(tensor, pc.Tensor)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    actual = tensor.numpy()
    if actual.tobytes() == expected.tobytes():
        return
    if kind(expected.dtype) not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    error = 0 if exact else pc.finfo(expected.dtype).eps * (1 if expected.dtype in HALVES else 64)
    floor = min(error, 1e-5)
    np.testing.assert_allclose(cast(actual, np.complex128), cast(expected, np.complex128), error, floor)
