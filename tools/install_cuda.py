"""Installs the `[cuda]` extra with no CUDA toolkit, by building PyCUDA against NVIDIA's header wheels."""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
HEADER_WHEELS = ["nvidia-cuda-runtime>=13,<14", "nvidia-cuda-profiler-api>=13,<14"]


def pip(*arguments: str | Path) -> None:
    silent = {**os.environ, "PYTHONWARNINGS": "ignore"}  # PyCUDA's setup.py draws pages of them
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], env=silent, check=True)


def build_pycuda(requirement: str, work: Path, optimize: bool) -> Path:
    """A wheel that needs `libcuda.so.1` when it is imported, but not to be built."""
    pip("install", "--no-deps", "--target", work / "headers", *HEADER_WHEELS)
    pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", work, requirement)
    (archive,) = work.glob("pycuda-*.tar.gz")
    with tarfile.open(archive) as contents:
        contents.extractall(work, filter="data")
    source = work / archive.name.removesuffix(".tar.gz")

    empty_driver = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", "/dev/null"]
    subprocess.run([*empty_driver, "-o", work / "libcuda.so"], check=True)
    settings = {
        "CUDA_ROOT": str(work / "headers/nvidia/cu13"),
        "CUDADRV_LIB_DIR": [str(work)],
        "CUDA_ENABLE_CURAND": False,
        "CXXFLAGS": ["-O2" if optimize else "-O0", "-g0", "-w"],
        "LDFLAGS": ["-Wl,--no-as-needed", f"-L{work}", "-lcuda"],
    }
    (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
    pip("wheel", "--no-deps", "--wheel-dir", work, source)
    (wheel,) = work.glob("pycuda-*.whl")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="install into this folder instead of the running environment")
    parser.add_argument("--quick", action="store_true", help="build PyCUDA without optimisation")
    options = parser.parse_args()
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    pycuda, *wheels = project["optional-dependencies"]["cuda"]
    with tempfile.TemporaryDirectory() as work:
        print("Building PyCUDA, which takes a minute or two", flush=True)
        wheel = build_pycuda(pycuda, Path(work), not options.quick)
        pip("install", *(["--upgrade", "--target", options.target] if options.target else []), wheel, *wheels)


if __name__ == "__main__":
    main()
