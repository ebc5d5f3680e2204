"""Fixtures for the tests that need a GPU or the stand-in."""

import contextlib
import types

import pytest

import paddle_cy as pc
from paddle_cy.cuda import _launch
from paddle_cy.cuda._driver import device_of
from paddle_cy.cuda._plans import forget_plans
from tests.cuda.stand_in import live_counters


@pytest.fixture
def counters():
    """The stand-in's counters. A real driver has none, so there the test is skipped."""
    pc.cuda.synchronize(0)
    if (found := live_counters()) is None:
        pytest.skip("only the stand-in counts")
    yield found
    found.allocations_to_fail = found.drops_launches = 0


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
def fresh_plans():
    """For a test that changes or watches how launches are planned."""
    forget_plans()
    yield
    forget_plans()


@pytest.fixture(params=["general", "specialised", "wide"])
def variant(request, monkeypatch, fresh_plans):
    """Small tensors through the kernels that are otherwise kept for large and for huge ones."""
    if request.param == "specialised":
        monkeypatch.setattr(_launch, "SPECIALIZE_FROM", 0)
    if request.param == "wide":
        monkeypatch.setattr(_launch, "COUNT_WIDE_FROM", 0)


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
