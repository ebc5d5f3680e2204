"""The functions of `bench.jobs` on about 100 elements, where the cost is overhead."""

from bench.case import UNFUSED, Suite, Target
from bench.suites.jobs import build

SUITE = Suite(
    "Small jobs",
    build,
    (Target("geometric mean", 1.0), Target("worst case", 1.0, UNFUSED)),
    peers=("jax", "torch"),
)
