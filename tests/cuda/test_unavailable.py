"""What a machine without PyCUDA, a driver or a GPU is told."""

import ctypes.util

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
