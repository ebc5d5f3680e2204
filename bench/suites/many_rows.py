"""Many rows times a narrow weight, and any number times an unaligned one, beside NumPy on aligned float32."""

from collections.abc import Iterator

from bench.case import Case, Suite, Target
from bench.suites.few_rows import NARROW, product_cases


def _build(nbytes: int, turn: int) -> Iterator[Case]:
    yield from product_cases((128, 512), NARROW, nbytes, turn)
    yield from product_cases((1, 1, 8, 128, 512), ("unaligned",), nbytes, turn)


SUITE = Suite("Many rows, and unaligned weights", _build, (Target("geometric mean", 0.85),), peers=())
