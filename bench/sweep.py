"""Seeded random layouts, to find the kinds that the fixed cases miss."""

import math
import random

from bench.case import FLOAT8S, KIB, MIB, Case, Input, Target, numpy_dtype
from bench.libraries import DTYPES as ALL_DTYPES

TARGETS: tuple[Target, ...] = (Target("worst case", 0.95),)
# float8 has a suite of its own. Here its slow casts in ml_dtypes would hide losses, and e8m0 holds no zero.
DTYPES = [name for name in ALL_DTYPES if name not in FLOAT8S]
LARGEST_SOURCE = 512 * MIB
STEPS = (1, 1, 1, 1, 1, 1, -1, -1, 2, 2, -2, 3, 4, 7)


def _sides(rng: random.Random, elements: float, rank: int) -> list[int]:
    """Sides of very unequal length, most of them odd, with about this product."""
    sides = []
    for left in range(rank, 0, -1):
        side = max(round(elements ** (rng.betavariate(1.5, 1.5 * left - 1.5) if left > 1 else 1)), 1)
        if side > 4:
            side = side | 1 if rng.random() < 0.75 else 1 << round(math.log2(side))
        sides.append(side)
        elements /= side
    rng.shuffle(sides)
    return sides


def _slice(rng: random.Random, count: int) -> tuple[int, str]:
    """An axis length, and a slice that takes `count` positions of it."""
    step, margin = rng.choice(STEPS), rng.choice((0, 0, 1, 3))
    start = margin if step > 0 and margin else -1 - margin if margin else ""
    return margin + count * abs(step), f"{start}:" + ("" if step == 1 else f":{step}")


def layout(seed: int, index: int, largest: int = 128 * MIB) -> tuple[int, Case]:
    """One layout, with its size in bytes. It doesn't depend on how many others are drawn."""
    rng = random.Random(f"{seed}/{index}")
    source = result = rng.choice(DTYPES)
    if rng.random() < 0.35:
        # NumPy warns when a cast drops an imaginary part.
        result = rng.choice([name for name in DTYPES if "complex" in name or "complex" not in source])
    widths = numpy_dtype(source).itemsize, numpy_dtype(result).itemsize
    nbytes = KIB * (largest / KIB) ** rng.random()
    rank = rng.randint(1, 6)
    while True:
        sides = _sides(rng, nbytes / max(widths), rank)
        shape, keys = zip(*(_slice(rng, side) for side in sides), strict=True)
        size = math.prod(sides) * max(widths)
        if KIB <= size <= largest and math.prod(shape) * widths[0] <= LARGEST_SOURCE:
            break
    view = f"x[{', '.join(keys)}]"
    if rank > 1 and rng.random() < 0.7:
        view += f".transpose{tuple(rng.sample(range(rank), rank))}"
    cast = source != result
    return size, Case(
        f"rank {rank}",
        # Values that every dtype holds, since NumPy leaves a cast out of range undefined.
        {"x": Input(shape, source, below=100 if cast else None)},
        f"{view}.astype({result}, order='C')" if cast else f"{view}.copy()",
        ours=f"{view}.astype({result})" if cast else (),
        name=f"layout {seed}/{index}",
        moved=math.prod(sides) * sum(widths) // 2,
        part=view,
    )
