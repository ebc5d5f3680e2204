"""Installs the `[cuda]` or `[cuda12]` extra with no CUDA toolkit, building PyCUDA on NVIDIA's wheels."""

import argparse
import ctypes
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
EXTRAS = {12: "cuda12", 13: "cuda"}
# PyCUDA links the newest functions that its headers name, so those are the first of each major version.
HEADERS = {
    12: ("nvidia-cuda-runtime-cu12==12.0.*", "cuda_runtime"),
    13: ("nvidia-cuda-runtime==13.0.*", "cu13"),
}
PROFILER_HEADER = "nvidia-cuda-profiler-api==13.0.*"  # the same in both, and on PyPI only for 13


def pip(*arguments: str | Path) -> None:
    silent = {**os.environ, "PYTHONWARNINGS": "ignore"}  # PyCUDA's setup.py draws pages of them
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], env=silent, check=True)


def driver_major() -> int:
    """The newest CUDA that both we and this machine's driver know. With no driver, ours."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return max(EXTRAS)
    if version.value // 1000 < min(EXTRAS):
        sys.exit(
            f"This NVIDIA driver is for CUDA {version.value // 1000}; update it to {min(EXTRAS)} or later."
        )
    return min(version.value // 1000, max(EXTRAS))


def build_pycuda(archive: Path, toolkits: list[Path], work: Path, optimize: bool, *options: str) -> Path:
    """A wheel that needs `libcuda.so.1` when it is imported, but not to be built. `options` are pip's."""
    with tarfile.open(archive) as contents:
        contents.extractall(work, filter="data")
    source = work / archive.name.removesuffix(".tar.gz")

    empty_driver = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", "/dev/null"]
    subprocess.run([*empty_driver, "-o", work / "libcuda.so"], check=True)
    settings = {
        "CUDA_ROOT": str(toolkits[0]),
        "CUDA_INC_DIR": [str(each / "include") for each in toolkits],
        "CUDADRV_LIB_DIR": [str(work)],
        "CUDA_ENABLE_CURAND": False,
        "CXXFLAGS": ["-O2" if optimize else "-O0", "-g0", "-w"],
        "LDFLAGS": ["-Wl,--no-as-needed", f"-L{work}", "-lcuda"],
    }
    (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
    pip("wheel", "--no-deps", *options, "--wheel-dir", work, source)
    (wheel,) = work.glob("pycuda-*.whl")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="install into this folder instead of the running environment")
    parser.add_argument("--quick", action="store_true", help="build PyCUDA without optimisation")
    parser.add_argument("--cuda", type=int, choices=EXTRAS, help="the major version; by default the driver's")
    options = parser.parse_args()
    major = options.cuda or driver_major()
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    pycuda, *wheels = project["optional-dependencies"][EXTRAS[major]]
    with tempfile.TemporaryDirectory() as folder:
        print(f"Building PyCUDA for CUDA {major}, which takes a minute or two", flush=True)
        work, (headers, home) = Path(folder), HEADERS[major]
        pip("install", "--no-deps", "--target", work, headers, PROFILER_HEADER)
        pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", work, pycuda)
        (archive,) = work.glob("pycuda-*.tar.gz")
        wheel = build_pycuda(archive, [work / "nvidia" / home, work / "nvidia/cu13"], work, not options.quick)
        pip("install", *(["--upgrade", "--target", options.target] if options.target else []), wheel, *wheels)


if __name__ == "__main__":
    main()
