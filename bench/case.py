"""What a suite is made of: inputs, cases and targets."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

KIB = 1 << 10
MIB = 1 << 20
FLOAT8S = tuple(f"float8_{kind}" for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"))

OURS = "paddle_cy"
ONE_THREAD = "1 thread"
NO_CACHE = "no cache"
BARE = "1 thread, no cache"
PLAIN_COPY = "plain copy"
LAYER = "layer"
UNFUSED = "unfused"
# The columns of lone calls, by the library that makes them.
LONE = {OURS: "lone", "numpy": "lone numpy"}
COMPILED = "torch.compile"
PEERS = ("numpy", "jax", "torch", "paddle")
ALL_PEERS = (*PEERS, COMPILED, "cupy")  # CuPy runs only on a GPU
FASTEST = "fastest peer"

Array: TypeAlias = NDArray[Any]
Function: TypeAlias = Callable[..., Any]
Shape: TypeAlias = tuple[int, ...]
Spellings: TypeAlias = str | tuple[str, ...]

# Repeating a random block is far quicker than drawing 256 MiB. Its length is prime, so no row or
# tile lines up with it and a misplaced element still shows.
PERIOD = 65_537


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype of that name, ml_dtypes' included."""
    return np.dtype(getattr(ml_dtypes, name, name))


@dataclass(frozen=True)
class Input:
    """A C-ordered array of random values, or a list of `count` such arrays."""

    shape: Shape
    dtype: str
    _: KW_ONLY
    below: int | None = None  # uniform in [0, below): indices, or values that any dtype holds
    distinct: bool = False  # with `below`: no value twice
    density: float = 0.5  # the share of True in a bool array
    count: int | None = None

    def make(self, rng: np.random.Generator) -> Array | list[Array]:
        """Draw the values."""
        size = math.prod(self.shape) * (self.count or 1)
        dtype = numpy_dtype(self.dtype)
        values: Array
        # Masks and indices never repeat: branch predictors and caches would learn them.
        if dtype.kind == "b":
            values = rng.random(size, np.float32) < self.density
        elif dtype.kind in "iu" and self.below is not None:
            if self.distinct:
                values = rng.permutation(self.below)[:size].astype(dtype)
            else:
                values = rng.integers(self.below, size=size, dtype=dtype)
        else:
            block = self._block(rng, min(size, PERIOD), dtype)
            values = np.tile(block, -(-size // block.size))[:size]
        if self.count is None:
            return values.reshape(self.shape)
        return [piece.copy() for piece in values.reshape(self.count, *self.shape)]

    def _block(self, rng: np.random.Generator, size: int, dtype: np.dtype[Any]) -> Array:
        if dtype.kind in "iu":
            return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
        if self.below is None:
            return rng.standard_normal(size, np.float32).astype(dtype)
        return (rng.random(size, np.float32) * self.below).astype(dtype)

    def __str__(self) -> str:
        text = f"{self.dtype}[{','.join(map(str, self.shape))}]"
        return text if self.count is None else f"{self.count}*{text}"


@dataclass(frozen=True)
class Case:
    """One job, as a statement in each library's own words.

    A statement sees the inputs by name, its library as `xp`, and the dtypes by name. A library
    with no statement of its own runs NumPy's; one with several is timed on its fastest. JAX's is
    an expression that gets jitted, and for a write it gives the new `x`.

    The `effect` is checked: "copy" is a fresh C-ordered array, "view" shares an input's memory,
    "value" is any number or array, and "write" changes the input `x`.
    """

    family: str
    inputs: Mapping[str, Input]
    numpy: Spellings
    _: KW_ONLY
    ours: Spellings = ()
    torch: Spellings = ()
    paddle: Spellings = ()
    jax: Spellings = ()
    function: Function | None = None  # NumPy code that the statement calls by name; ours is fused
    layer: str = ""  # our eager statement, where `ours` replays its capture
    effect: Literal["copy", "view", "value", "write"] = "copy"
    name: str = ""  # what tells it from its family's other cases, where the first input doesn't
    setup: str = ""  # runs once, untimed, in each library
    moved: int | None = None  # the mean of the bytes read and written, if that is not the result's size
    part: str = ""  # NumPy's view of the elements of `x` that are touched, if not all are
    tolerance: float = 0.0  # as a share of the largest expected value; 0 asks for the same bits
    peer_tolerance: float = 0.0  # for peers, where they need more than we do
    reference: str = ""  # a NumPy statement for the right answer, where the timed one is inexact

    @property
    def label(self) -> str:
        """The name, or else the first input's dtype and shape."""
        return self.name or str(next(iter(self.inputs.values())))

    def statements(self, library: str) -> tuple[str, ...]:
        """The ways in which `library` can do this job."""
        own = {OURS: self.ours, "torch": self.torch, "paddle": self.paddle, "jax": self.jax}
        spellings = own.get(library) or self.numpy
        return (spellings,) if isinstance(spellings, str) else spellings


@dataclass(frozen=True)
class Target:
    """The least that a statistic of the speed-ups of `subject` over `baseline` should be."""

    statistic: Literal["geometric mean", "worst case"]
    at_least: float
    baseline: str = "numpy"
    subject: str = OURS
    size: int = 0  # only the cases of this nominal size count
    least_size: int = 0  # or only those of at least this one


@dataclass(frozen=True)
class Suite:
    """Cases with their targets.

    `build(nbytes, turn)` gives the cases of one size; `turn` is that size's position in `sizes`,
    by which a suite rotates its dtypes. A suite of fixed shapes has the one size 0.
    """

    title: str
    build: Callable[[int, int], Iterable[Case]]
    targets: tuple[Target, ...]
    sizes: tuple[int, ...] = (0,)
    peers: tuple[str, ...] = ("torch", "paddle")  # those that take part, besides NumPy
    lone_calls: bool = False  # whether the full mode times them

    def cases(self) -> list[tuple[int, Case]]:
        """Every case with its nominal size, family by family."""
        families: dict[str, list[tuple[int, Case]]] = {}
        for turn, nbytes in enumerate(self.sizes):
            for case in self.build(nbytes, turn):
                families.setdefault(case.family, []).append((nbytes, case))
        return [sized for family in families.values() for sized in family]
