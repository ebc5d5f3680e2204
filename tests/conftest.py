"""Settings and fixtures for all tests."""

import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

import paddle_cy as pc
from paddle_cy import _cpu, _place

SANITIZED = "PADDLE_CY_SANITIZED" in os.environ  # set by tools/sanitized.sh
# There, what another thread may be reading is freed by the next collection, and threads inherit the modes.
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")

if SANITIZED:
    pc.set_cache_limit(0)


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


@pytest.fixture(
    params=["cpu", *(pytest.param(name, marks=pytest.mark.cuda) for name in ("gpu_pinned", "gpu"))]
)
def place(request):
    """Each kind of place. The GPU is the last one, so that nothing can get by with assuming the first."""
    if request.param == "gpu":
        return pc.CUDAPlace(max(pc.cuda.device_count() - 1, 0))
    return _place.as_place(request.param)


@pytest.fixture
def elsewhere():
    """Calls a function on a thread that began before the test, and so inherited none of its modes."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield lambda function: pool.submit(function).result()


class Passed:
    """Leaves out the tests that a file lists, and adds to it those that pass."""

    def __init__(self, path):
        self.path, self.names = path, set(path.read_text("utf-8").splitlines() if path.exists() else ())

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in self.names])
        items[:] = [item for item in items if item.nodeid not in self.names]

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.names.add(report.nodeid)

    def pytest_sessionfinish(self):
        self.path.write_text("\n".join(sorted(self.names)), "utf-8")


def pytest_addoption(parser):
    parser.addoption("--passed", type=Path, metavar="FILE", help=Passed.__doc__)


def pytest_configure(config):
    if path := config.getoption("passed"):
        config.pluginmanager.register(Passed(path))


def pytest_runtest_setup(item):
    for system, is_here in ("posix", os.name == "posix"), ("linux", sys.platform == "linux"):
        if item.get_closest_marker(system) and not is_here:
            pytest.skip(f"it needs {system}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Pinned tensors run the CPU's kernels, so repeating its random searches there is left to `test-full`."""
    for item in items:
        if "gpu_pinned" in item.name and is_hypothesis_test(getattr(item, "function", None)):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def default_place(place):
    """Each kind of place, as the one where new tensors go."""
    token = _place.expected_place.set(place)
    yield place
    _place.expected_place.reset(token)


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
