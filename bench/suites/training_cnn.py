"""A training step of the network in examples/train_digits.py."""

from collections.abc import Iterator

from bench.case import Case, Suite, Target
from bench.networks import adam_case

DIGITS = [
    ("conv", 1, 16),
    ("relu",),
    ("conv", 16, 32),
    ("relu",),
    ("pool",),
    ("flatten",),
    ("linear", 512, 10),
]


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The case, which has fixed shapes."""
    yield adam_case("digits CNN, batch 32", DIGITS, (32, 1, 8, 8))


SUITE = Suite("Training a CNN", build, (Target("worst case", 1.0, "torch"),))
