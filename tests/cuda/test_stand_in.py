"""The stand-in notices the faults that the other tests count on it to notice."""

import signal
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.cuda import _compiler

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("counters")]

SOURCE = """
struct Arguments { int *data; long long fault; };
extern "C" __global__ void faulty(const Arguments arguments) {
    __shared__ int shared[32];
    if (arguments.fault == 1 && threadIdx.x == 3)
        return;
    shared[threadIdx.x] = arguments.data[threadIdx.x];
    if (arguments.fault != 2)
        __syncthreads();
    arguments.data[threadIdx.x] = shared[31 - threadIdx.x];
}
"""


@pytest.fixture
def reverse(driver):
    image = _compiler.compiler_for(driver.get_driver_version()).cached(SOURCE, "sm_80")
    function = driver.module_from_buffer(image).get_function("faulty")

    def run(*words):
        function._launch_kernel((1,), (32,), np.array(words), 0, None)
        pc.cuda.synchronize()

    return run


@pytest.mark.parametrize("fault", [0, 2])
def test_a_missing_barrier_gives_a_wrong_result(reverse, fault):
    x = pc.arange(32, dtype="int32", place="gpu") + 100 * fault
    expected = x.tolist()[::-1]
    reverse(x.data_ptr(), fault)
    assert (x.tolist() == expected) == (fault == 0)


def test_bad_launches_fail(reverse, driver, capfd):
    x, host, other = pc.zeros(128, "int32", place="gpu"), np.zeros(32), pc.zeros(32, place="gpu:1")
    for address, fault, message in [
        (x.data_ptr(), 1, "same barrier"),
        (x.data_ptr() + 2, 0, "misaligned"),
        (x[97:].data_ptr(), 0, "outside"),
        (host.ctypes.data, 0, "outside"),
        (other.data_ptr(), 0, "outside"),
    ]:
        with pytest.raises(RuntimeError, match="launch failure"):
            reverse(address, fault)
        assert message in capfd.readouterr().err
    with pytest.raises(driver.LogicError, match="invalid argument"):
        reverse(x.data_ptr())


def test_the_host_cannot_read_device_memory(run_python):
    code = """if True:
        import ctypes, resource, paddle_cy as pc
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        x = pc.arange(9, place="gpu")
        ctypes.string_at(x.data_ptr(), 8)
    """
    assert run_python(code, check=False).returncode == -signal.SIGSEGV


def test_the_package_knows_nothing_of_it():
    sources = [
        path
        for path in Path(pc.__file__).parent.glob("cuda/**/*")
        if path.suffix in (".py", ".pyx", ".cu", ".cuh")
    ]
    assert [
        path for path in sources if b"stand_in" in path.read_bytes() or b"stand-in" in path.read_bytes()
    ] == []
