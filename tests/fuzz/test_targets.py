"""The fuzzers' targets hold on their seeds and on seeded damage to them. `make fuzz` searches further."""

import numpy as np
import pytest

from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_survives_damaged_seeds(name):
    target, make_seeds = TARGETS[name]
    seeds, rng = make_seeds(), np.random.default_rng(0)
    for turn in range(500):
        data = bytearray(seeds[turn % len(seeds)])
        for _ in range(min(turn // len(seeds), 3)):
            data[rng.integers(len(data))] = rng.integers(256)
        target(bytes(data))
