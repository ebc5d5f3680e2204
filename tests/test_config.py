"""Importing, places, the environment variables and the thread pool as a process sees them."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc


def test_importing_loads_no_heavy_package(run_python):
    loaded = run_python("import sys, paddle_cy; print(*sys.modules)").stdout.split()
    assert "paddle_cy._tensor" in loaded
    assert not {"ml_dtypes", "safetensors", "pycuda", "torch", "paddle_cy.core"} & set(loaded)


def test_an_unbuilt_source_folder_says_how_to_build(run_python, tmp_path):
    shutil.copytree(
        Path(pc.__file__).parent, tmp_path / "paddle_cy", ignore=shutil.ignore_patterns("*.so", "*.pyd")
    )
    # The finder of an editable install would supply the missing extensions from the real folder.
    code = "import sys; sys.meta_path = [f for f in sys.meta_path if 'editable' not in repr(f)]"
    assert (
        "make build" in run_python(code + "; import paddle_cy", check=False, PYTHONPATH=str(tmp_path)).stderr
    )


def test_the_environment_chooses_isa_and_threads(run_python):
    code = "import paddle_cy; paddle_cy.show_config()"
    shown = run_python(code, PADDLE_CY_ISA="portable", PADDLE_CY_NUM_THREADS="5").stdout
    assert "instruction set: portable" in shown
    assert "threads: 5" in shown


@pytest.mark.parametrize(
    ("name", "value"),
    [("PADDLE_CY_ISA", "mmx"), ("PADDLE_CY_NUM_THREADS", "0"), ("PADDLE_CY_NUM_THREADS", "x")],
)
def test_a_bad_setting_is_named(run_python, name, value):
    assert f"{name}={value}" in run_python("import paddle_cy", check=False, **{name: value}).stderr


@pytest.mark.linux
def test_the_default_thread_count_follows_affinity(run_python):
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import paddle_cy
print(paddle_cy.get_num_threads())
"""
    assert run_python(code, PADDLE_CY_NUM_THREADS="").stdout == "1\n"


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (10**30, ValueError), (1.5, TypeError)])
def test_a_bad_thread_count_changes_nothing(count, error, threads):
    with pytest.raises(error):
        pc.set_num_threads(count)
    assert pc.get_num_threads() == threads


@pytest.mark.posix
def test_a_forked_child_can_use_the_pool(run_python):
    code = """
import os, paddle_cy as pc
t = pc.arange(1 << 22).reshape(2048, 2048)
t.T.copy()
if os.fork() == 0:
    os._exit(t.T.copy()[5, 0].item())
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code, PADDLE_CY_NUM_THREADS="3").stdout == "5\n"


def test_any_thread_may_call_in(threads):
    array = np.arange(1 << 20, dtype="i4").reshape(1024, 1024)
    t = pc.from_numpy(array)
    with ThreadPoolExecutor(8) as pool:
        copies = pool.map(lambda row: t[row:].T.copy(), range(32))
        assert all(np.array_equal(copy.numpy(), array[row:].T) for row, copy in enumerate(copies))


def test_places_compare_by_value():
    assert pc.zeros(1).place == pc.zeros(1, place="cpu").place == pc.CPUPlace() != pc.CUDAPinnedPlace()
    assert pickle.loads(pickle.dumps(pc.CUDAPlace(1))) == pc.CUDAPlace(1) != pc.CUDAPlace(0)
    for place, error in [("tpu", ValueError), ("gpu:-1", ValueError), (0, TypeError)]:
        with pytest.raises(error):
            pc.zeros(1, place=place)


@pytest.mark.parametrize("place", [pc.XPUPlace(0), pc.CUDAPlace(99), "cuda:99", "gpu_pinned"], ids=str)
def test_a_missing_place_is_refused(place):
    if place == "gpu_pinned" and pc.cuda.is_available():
        pytest.skip("this machine has pinned memory")
    with pytest.raises(pc.PlaceUnavailableError):
        pc.to_tensor([1.0], place=place)
