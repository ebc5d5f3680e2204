"""`python -m tests.cuda [MODULE ...]` runs a module with PyCUDA and a GPU, or else the stand-in.

With no module it runs all the CUDA tests. All that it installs and builds goes under build/cuda.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.cuda import stand_in

PROJECT = Path(__file__).resolve().parents[2]
ROOT = PROJECT / "build/cuda"
PACKAGES = ROOT / f"packages-{sys.implementation.cache_tag}"


def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def install_packages():
    if (PACKAGES / "installed").exists():
        return
    installer = [sys.executable, PROJECT / "tools/install_cuda.py", "--quick", "--target", PACKAGES]
    installer += [] if has_gpu() else ["--cuda=13"]
    subprocess.run(installer, check=True)
    # g++ needs these behind cuda_fp16.h, and NVRTC does not.
    headers = ["nvidia-cuda-crt>=13,<14", "nvidia-cuda-cccl>=13,<14"]
    pip = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps", "--upgrade"]
    subprocess.run([*pip, "--target", PACKAGES / "host-headers", *headers], check=True)
    (PACKAGES / "installed").touch()


def run_all_tests():
    """In two halves at once, since most of the time goes to compiling one kernel after another."""
    pytest = [sys.executable, "-m", "pytest", "-m", "cuda and not slow", "-p", "no:cacheprovider"]
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen([*pytest, "--ignore=tests/cuda"], stdout=output, cwd=PROJECT) as others:
            status = subprocess.run([*pytest, "tests/cuda"], cwd=PROJECT).returncode
        output.seek(0)
        sys.stdout.buffer.write(output.read())
    return status or others.returncode


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


install_packages()
prepend("PYTHONPATH", PACKAGES)
os.environ["PADDLE_CY_KERNEL_CACHE"] = str(ROOT / "kernels")
if not has_gpu():
    folder = stand_in.build(ROOT, PACKAGES)
    prepend("LD_LIBRARY_PATH", folder)
    os.environ["PADDLE_CY_NVRTC"] = str(folder / "libnvrtc.so")
    os.environ["PADDLE_CY_CUBLAS"] = str(folder / "libcublas.so")
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    print("There is no GPU, so this runs on the stand-in driver.", flush=True)
if not sys.argv[1:]:
    sys.exit(run_all_tests())
os.execv(sys.executable, [sys.executable, "-m", *sys.argv[1:]])
