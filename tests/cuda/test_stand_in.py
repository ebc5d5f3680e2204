"""The stand-in notices the faults that the other tests count on it to notice."""

import signal
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.cuda import _compiler, _driver
from tests.cuda.stand_in import forget_faults

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("counters")]

SOURCE = """
struct Arguments { int *data; long long fault; };
extern "C" __global__ void faulty(const Arguments arguments) {
    __shared__ int shared[32];
    if (arguments.fault == 1 && threadIdx.x == 3)
        return;
    shared[threadIdx.x] = arguments.data[threadIdx.x];
    if (arguments.fault == 3 && threadIdx.x % 2)
        shared[threadIdx.x] = __shfl_xor_sync(~0u, shared[threadIdx.x], 1);
    if (arguments.fault != 2)
        __syncthreads();
    arguments.data[threadIdx.x] = shared[31 - threadIdx.x];
}
"""


@pytest.fixture
def reverse(driver):
    image = _driver.compiler_of(0)[0].cached(SOURCE, "sm_80")
    function = driver.module_from_buffer(image).get_function("faulty")

    def run(*words):
        function._launch_kernel((1,), (32,), np.array(words), 0, None)
        pc.cuda.synchronize()

    yield run
    forget_faults()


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
        (x.data_ptr(), 3, "same shuffle"),
        (x.data_ptr() + 2, 0, "misaligned"),
        (x[97:].data_ptr(), 0, "outside"),
        (host.ctypes.data, 0, "outside"),
        (other.data_ptr(), 0, "outside"),
    ]:
        with pytest.raises(RuntimeError, match="launch failure"):
            reverse(address, fault)
        assert message in capfd.readouterr().err
        forget_faults()
    with pytest.raises(driver.LogicError, match="invalid argument"):
        reverse(x.data_ptr())


def test_a_fault_ends_its_device_and_no_other(reverse):
    x, other = pc.ones(32, "int32", place="gpu"), pc.ones(2, place="gpu:1")
    for use in (lambda: reverse(0, 0), pc.cuda.synchronize, x.numpy, lambda: x + x, x.copy):
        with pytest.raises(RuntimeError, match="launch failure"):
            use()
    assert other.tolist() == [1, 1]


def test_a_copy_between_devices_waits_its_turn(driver):
    x, seen = pc.zeros(4, "int64", place="gpu"), driver.pagelocked_empty(4, np.int64)
    source = pc.arange(4, place="gpu:1") + 1
    pc.cuda.synchronize()
    x[...] = source
    source[...] = 9
    driver.memcpy_dtoh_async(seen, x.data_ptr(), stream := driver.Stream(1))
    stream.synchronize()
    assert (seen.tolist(), source.tolist(), x.tolist()) == ([0] * 4, [9] * 4, [1, 2, 3, 4])


def test_options_and_architectures_are_checked(driver, monkeypatch):
    compiler = _driver.compiler_of(0)[0]
    with pytest.raises(RuntimeError, match="invalid value for --gpu-architecture"):
        compiler.compile(SOURCE, "sm_70")
    with pytest.raises(driver.Error, match="no kernel image"):
        driver.module_from_buffer(compiler.cached(SOURCE, "sm_75"))
    monkeypatch.setattr(_compiler, "_OPTIONS", [*_compiler._OPTIONS, "--use_fast_math"])
    with pytest.raises(RuntimeError, match="unrecognized option --use_fast_math"):
        compiler.compile(SOURCE, "sm_80")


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
