"""A training step of a tiny perceptron, where the cost is overhead, and of one where it is arithmetic."""

from collections.abc import Iterator

from bench.case import Case, Suite, Target
from bench.networks import adam_case, perceptron


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes."""
    for widths, batch in (((16, 32, 32, 4), 16), ((784, 256, 10), 128)):
        name = f"MLP {'-'.join(map(str, widths))}, batch {batch}"
        yield adam_case(name, perceptron(*widths), (batch, widths[0]))


SUITE = Suite("Training", build, (Target("worst case", 1.5, "torch"),))
