"""The fixed rotation of element widths and side lengths that the large suites share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.case import KIB, MIB, Case, Shape, numpy_dtype

SIZES = (256 * KIB, 8 * MIB, 64 * MIB)
WIDTHS = ("uint8", "float16", "float32", "float64")


@dataclass(frozen=True)
class Point:
    """One place in the grid: a size, a dtype, and whether sides are powers of two."""

    nbytes: int
    dtype: str
    powers_of_two: bool
    turn: int

    @property
    def itemsize(self) -> int:
        """Bytes in an element."""
        return numpy_dtype(self.dtype).itemsize

    def either(self, power_of_two: int, other: int) -> int:
        """A fixed side of this point's kind."""
        return power_of_two if self.powers_of_two else other

    def sides(self, rank: int, cell: int | None = None) -> Shape:
        """Nearly equal sides that hold about `nbytes`, at `cell` bytes (one element) a position."""
        positions = max(self.nbytes / (cell or self.itemsize), 4**rank)
        if self.powers_of_two:
            bits = round(math.log2(positions))
            return tuple(1 << (bits + axis) // rank for axis in range(rank))
        side = positions ** (1 / rank)
        return tuple(round(side * 1.2 ** (axis - (rank - 1) / 2)) | 1 for axis in range(rank))


def rotate(
    families: Sequence[Callable[[Point], Case]], dtypes: Sequence[str] = WIDTHS
) -> Callable[[int, int], Iterator[Case]]:
    """A suite's `build`: each family on both kinds of side, meeting every dtype over the sizes."""

    def build(nbytes: int, turn: int) -> Iterator[Case]:
        for position, family in enumerate(families):
            for odd in (0, 1):
                dtype = dtypes[(position + turn + odd * (len(dtypes) // 2)) % len(dtypes)]
                yield family(Point(nbytes, dtype, not odd, turn))

    return build
