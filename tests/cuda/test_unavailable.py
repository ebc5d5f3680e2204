"""What a machine is told if it lacks PyCUDA, a driver or a GPU, and which of those serve."""

import ctypes.util
import os
import shutil

import pytest

ATTEMPT = """
import sys
import paddle_cy as pc
assert not [name for name in sys.modules if name.startswith(("pycuda.", "paddle_cy.cuda."))]
assert (pc.cuda.is_available(), pc.cuda.device_count()) == (False, 0)
pc.cuda.synchronize(), pc.cuda.empty_cache()
x = pc.ones(2)
for use in (x.cuda, x.pin_memory, lambda: x.cuda(blocking=False), pc.cuda.memory_stats):
    try:
        use()
    except pc.PlaceUnavailableError as error:
        print(error)
"""


def test_on_another_system(run_python):
    printed = run_python("import sys, paddle_cy; sys.platform = 'win32'" + ATTEMPT).stdout
    assert printed.count("needs Linux") == 4


@pytest.mark.linux
def test_without_pycuda(run_python):
    printed = run_python("import sys; sys.modules['pycuda'] = None" + ATTEMPT).stdout
    assert printed.count("PyCUDA is not installed") == printed.count("make install-cuda") == 4


@pytest.mark.cuda
def test_without_a_driver(run_python, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has a driver")
    assert run_python(ATTEMPT).stdout.count("no NVIDIA driver") == 4


@pytest.mark.cuda
def test_without_a_gpu(run_python):
    assert run_python(ATTEMPT, CUDA_VISIBLE_DEVICES="").stdout.count("no usable GPU") == 4


@pytest.fixture
def machine(run_python, counters, tmp_path):
    """Runs code with a driver's version, two cards, and only some major versions of NVRTC installed."""

    def run(code, driver, cards, majors):
        (tmp_path / "lib").mkdir()
        for major in majors:
            shutil.copy(os.environ["PADDLE_CY_NVRTC"], tmp_path / f"lib/libnvrtc.so.{major}")
        (tmp_path / "include").mkdir()
        (tmp_path / "include/cuda_fp16.h").touch()
        hidden = f"""if True:
            import pathlib, sys
            from paddle_cy.cuda import _compiler
            _compiler._toolkits = lambda major: [pathlib.Path({str(tmp_path)!r})]
            del sys.modules["paddle_cy.cuda._compiler"]  # as if it had not been needed yet
        """
        settings = {"STAND_IN_DRIVER": driver, "STAND_IN_CARDS": cards, "PADDLE_CY_NVRTC": ""}
        return run_python(f"{hidden}\n{code}", PADDLE_CY_KERNEL_CACHE=str(tmp_path), **settings).stdout

    return run


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("driver", "cards", "majors", "cause"),
    [
        ("11080", "80", [12, 13], "driver is for CUDA 11.8"),
        ("13000", "52", [12, 13], "compute capability 5.2 is too old"),
        ("13000", "70", [13], "capability 7.0, with a driver for CUDA 13, needs NVRTC 12"),
        ("12040", "80", [13], "pip install 'nvidia-cuda-nvrtc-cu12'"),
        ("14000", "80", [], "pip install 'nvidia-cuda-nvrtc==13.*'"),
    ],
)
def test_an_unsupported_driver_or_card_is_unavailable(machine, driver, cards, majors, cause):
    assert machine(ATTEMPT, driver, cards, majors).count(cause) == 4


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("driver", "cards", "majors", "chosen"),
    [
        ("13000", "90,70", [12, 13], "12 sm_70"),
        ("12040", "86", [12, 13], "12 sm_86"),
        ("14000", "140", [12, 13], "13 compute_121"),
        ("13000", "35,90", [13], "13 sm_90"),
    ],
)
def test_each_card_gets_code_that_it_runs(machine, driver, cards, majors, chosen):
    code = """if True:
        import paddle_cy as pc
        from paddle_cy.cuda._driver import compiler_of
        assert pc.cuda.is_available()
        assert pc.full(2, 7, place="gpu:1").pin_memory().tolist() == [7, 7]
        print(compiler_of(1)[0].version[0], compiler_of(1)[1])
    """
    assert machine(code, driver, cards, majors).strip() == chosen


@pytest.mark.cuda
def test_a_process_ends_cleanly_after_a_fault(run_python, counters):
    code = """if True:
        import paddle_cy as pc
        from paddle_cy.cuda._loops import view_of
        x = pc.ones(4, place="gpu")
        view_of(x._storage, 4096, (4,), (8,), "float64")[...] = 1
        held = x.pin_memory(blocking=False)
        for use in (x.tolist, held.numpy, lambda: x + 1, pc.cuda.empty_cache):
            try:
                use()
            except RuntimeError as error:
                print(error)
    """
    result = run_python(code)
    assert result.stdout.count("launch failure") == 4
    assert "PyCUDA" not in result.stderr and "Traceback" not in result.stderr
