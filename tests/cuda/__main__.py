"""`python -m tests.cuda MODULE [ARGUMENTS]` runs a module with PyCUDA and a GPU, or else the stand-in.

All that it installs and builds goes under build/cuda.
"""

import ctypes
import os
import subprocess
import sys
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
    subprocess.run(installer, check=True)
    # g++ needs these behind cuda_fp16.h, and NVRTC does not.
    headers = ["nvidia-cuda-crt>=13,<14", "nvidia-cuda-cccl>=13,<14"]
    pip = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps", "--upgrade"]
    subprocess.run([*pip, "--target", PACKAGES / "host-headers", *headers], check=True)
    (PACKAGES / "installed").touch()


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


install_packages()
prepend("PYTHONPATH", PACKAGES)
os.environ["PADDLE_CY_KERNEL_CACHE"] = str(ROOT / "kernels")
if not has_gpu():
    folder = stand_in.build(ROOT, PACKAGES)
    prepend("LD_LIBRARY_PATH", folder)
    os.environ["PADDLE_CY_NVRTC"] = str(folder / "libnvrtc.so")
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    print("There is no GPU, so this runs on the stand-in driver.", flush=True)
os.execv(sys.executable, [sys.executable, "-m", *sys.argv[1:]])
