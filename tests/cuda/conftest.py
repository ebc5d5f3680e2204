"""Fixtures for the tests that need a GPU or the stand-in."""

import contextlib
import types

import pytest

import paddle_cy as pc
from paddle_cy.cuda._driver import device_of
from tests.cuda.stand_in import live_counters


@pytest.fixture
def counters():
    """The stand-in's counters. A real driver has none, so there the test is skipped."""
    pc.cuda.synchronize(0)
    if (found := live_counters()) is None:
        pytest.skip("only the stand-in counts")
    yield found
    found.allocations_to_fail = 0


@pytest.fixture
def counting(counters):
    """`with counting() as used:` leaves in `used` how far each counter has moved."""

    @contextlib.contextmanager
    def count():
        used, before = (
            types.SimpleNamespace(),
            {name: getattr(counters, name) for name, _ in counters._fields_},
        )
        yield used
        vars(used).update({name: getattr(counters, name) - value for name, value in before.items()})

    return count


@pytest.fixture
def second_gpu():
    if pc.cuda.device_count() < 2:
        pytest.skip("needs two devices")
    return pc.CUDAPlace(1)


@pytest.fixture
def driver():
    """PyCUDA's driver module, with the first device's primary context current."""
    device = device_of(pc.CUDAPlace(0))
    with device.context:
        yield device.driver
