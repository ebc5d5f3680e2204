"""Settings and fixtures for all tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import paddle_cy as pc
from paddle_cy import _cpu

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(params=_cpu.supported_isas())
def isa(request):
    """Each instruction set that this machine has, forced in turn."""
    before = _cpu.get_isa()
    _cpu.set_isa(request.param)
    yield request.param
    _cpu.set_isa(before)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = pc.get_num_threads()
    pc.set_num_threads(request.param)
    yield request.param
    pc.set_num_threads(before)


@pytest.fixture
def run_python():
    """Runs code in a fresh interpreter that imports this build, with extra environment variables."""

    def run(code, *, check=True, **variables):
        path = os.pathsep.join(filter(None, [str(Path(pc.__file__).parents[1]), os.getenv("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, **variables}
        result = subprocess.run(
            [sys.executable, "-P", "-c", code], env=environment, capture_output=True, text=True, timeout=600
        )
        assert not check or result.returncode == 0, result.stderr
        return result

    return run
