"""Gathers the source and all that `make gpu-report` installs into one folder, for a machine with no network.

That machine has x86-64 Linux, Python, a CUDA toolkit, NumPy, Cython, pytest and Hypothesis.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tools.install_cuda import PROJECT, pip

LIMIT = 50_000_000  # bytes
# To build, to run PyCUDA, to print the benchmark, and to test on every core.
TOOLS = ["pip", "setuptools>=77.0.1", "wheel", "pytools", "platformdirs", "mako", "rich", "pytest-xdist"]
GIVEN = ("numpy", "pytest", "pluggy", "iniconfig")  # the machine's own must stay in use
PLATFORMS = ["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64"]


def gather(kit: Path, python: str) -> None:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=PROJECT, text=True)
    for name in filter(None, tracked.split("\0")):
        (kit / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(PROJECT / name, kit / name)
    project, wheels = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"], kit / "wheels"
    target = [
        "--only-binary=:all:",
        f"--python-version={python}",
        *(f"--platform={each}" for each in PLATFORMS),
    ]
    pip("download", *target, "--dest", wheels, *project["dependencies"], *TOOLS)
    pycuda = project["optional-dependencies"]["cuda"][0]
    pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", wheels, pycuda)
    for wheel in list(wheels.iterdir()):
        if wheel.name.partition("-")[0] in GIVEN:
            wheel.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--into", type=Path, default=PROJECT / "build/gpu-kit", help="a folder that is not there"
    )
    parser.add_argument("--python", default="3.12", help="the version on the other machine")
    options = parser.parse_args()
    if options.into.exists():
        sys.exit(f"{options.into} is there already. Remove it, or name another folder with --into.")
    options.into.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.into.parent) as folder:
        draft = Path(folder, "kit")
        gather(draft, options.python)
        size = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
        if size > LIMIT:
            sys.exit(f"The kit would take {size / 1e6:.0f} MB, which is more than {LIMIT / 1e6:.0f}.")
        draft.rename(options.into)
    print(f"{options.into} has {size / 1e6:.1f} MB. Run `make gpu-report` in it on the GPU machine.")


if __name__ == "__main__":
    main()
