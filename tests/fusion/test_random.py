"""Random functions give the same results, layouts and errors fused and unfused."""

import zlib

import pytest

from paddle_cy._fusion import _session
from tests.fusion import programs

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")


@pytest.mark.parametrize(
    ("count", "most", "fewest"),
    [
        (80, 30_000, 2),
        (30, 30_000, 100),
        (6, 400_000, 2),
        pytest.param(3000, 30_000, 2, marks=pytest.mark.slow),
        pytest.param(1000, 30_000, 100, marks=pytest.mark.slow),
        pytest.param(300, 400_000, 1 << 15, marks=pytest.mark.slow),
    ],
)
def test_fusing_changes_nothing(count, most, fewest, isa, threads):
    _session.set_fewest(fewest)
    first = zlib.crc32(f"{count} {isa} {threads}".encode())
    for seed in range(first, first + count):
        programs.check(seed, most)
