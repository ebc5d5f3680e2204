"""Builds the stand-in driver, and reads its counters."""

import ctypes
import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

SOURCES = Path(__file__).parent
# The sanitizers call the driver at each access and each overflow; there is no shadow memory and no runtime.
KERNEL_FLAGS = [
    *("-std=c++17", "-Og", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-asynchronous-unwind-tables", "-pipe", "-w", "-fsanitize=kernel-address"),
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0"),
    "-fsanitize=signed-integer-overflow",
]


class Counters(ctypes.Structure):
    """Totals since the process began. The last two are orders: so many allocations will be refused, and
    launches will be checked and counted but not run.

    `local_moves` are the driver's own copies and fills within a device, and `products` are calls of cuBLAS.
    """

    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            *("launches", "local_moves", "products", "modules"),
            *("bytes_to_device", "bytes_to_host", "bytes_between_devices"),
            *("device_blocks", "pinned_blocks", "allocations", "waits"),
            *("allocations_to_fail", "drops_launches"),
        )
    ]


def live_counters():
    """The loaded driver's counters, or None if it is a real one."""
    try:
        return Counters.in_dll(ctypes.CDLL("libcuda.so.1"), "stand_in_counters")
    except ValueError:
        return None


def forget_faults():
    """Brings back to life the contexts that a kernel's fault has ended."""
    ctypes.CDLL("libcuda.so.1").stand_in_forget_faults()


def _refusals(pycuda):
    """Weak definitions of every driver function that PyCUDA links, answering CUDA_ERROR_NOT_SUPPORTED."""
    symbols = subprocess.run(["nm", "-Du", pycuda], check=True, capture_output=True, text=True).stdout
    names = re.findall(r" (cu[A-Z]\w+)", symbols)
    return "".join(f'extern "C" __attribute__((weak)) int {name}() {{ return 801; }}\n' for name in names)


def build(root, packages):
    """The folder under `root` with libcuda.so.1, libnvrtc.so and libcublas.so, built if need be."""
    sources = sorted(path for path in SOURCES.iterdir() if path.is_file())
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    folder = root / f"stand-in-{digest}"
    if (folder / "built").exists():
        return folder
    folder.mkdir(exist_ok=True)
    (pycuda,) = packages.glob("pycuda/_driver*.so")
    (folder / "refusals.cpp").write_text(_refusals(pycuda))
    (folder / "prelude.h").write_text('#include "device.h"\n')
    headers = sorted(packages.glob("**/nvidia/cu13/include")) or [Path(os.environ["CUDA_HOME"], "include")]
    includes = [f"-I{path}" for path in (SOURCES, *headers, headers[0] / "cccl")]
    kernel = ["g++", *KERNEL_FLAGS, *includes]
    compile_kernel = [*kernel, "-include", f"{folder}/prelude.h", "-shared", "-nostdlib"]
    compile_kernel += ["-Wl,--no-as-needed", f"{folder}/libcuda.so.1"]
    library = ["g++", "-std=c++17", "-O2", "-shared", "-fPIC", "-Wno-deprecated-declarations", *includes]
    driver = [SOURCES / "driver.cpp", SOURCES / "threads.cpp", "refusals.cpp", "-Wl,-soname,libcuda.so.1"]
    commands = [
        [*kernel, "-x", "c++-header", "prelude.h"],
        [*library, *driver, "-o", "libcuda.so.1", "-ldl"],
        [*library, f'-DCOMPILE="{shlex.join(compile_kernel)}"', SOURCES / "nvrtc.cpp", "-o", "libnvrtc.so"],
        [*library, "-c", SOURCES / "cublas.cpp"],
    ]
    jobs = [subprocess.Popen(command, cwd=folder) for command in commands]
    if any([job.wait() for job in jobs]):  # noqa: C419, every job has to be waited for
        raise RuntimeError("the stand-in driver did not compile")
    subprocess.run([*library, "cublas.o", "libcuda.so.1", "-o", "libcublas.so"], cwd=folder, check=True)
    (folder / "built").touch()
    return folder
