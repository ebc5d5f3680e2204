"""A compiler that cannot do the job ends the build with one sentence."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("Cython")
pytest.importorskip("setuptools")

# Stand-ins, since few machines have a 32-bit or a big-endian compiler.
CC = os.environ.get("CC", "cc")


@pytest.mark.parametrize(
    ("compiler", "need"),
    [
        ("no-such-compiler", "GCC or Clang"),
        pytest.param(f"{CC} -Dsizeof(type)=4", "a 64-bit", marks=pytest.mark.posix, id="32-bit"),
        pytest.param(f"{CC} -D__BYTE_ORDER__=4321", "a 64-bit, little", marks=pytest.mark.posix, id="big"),
        pytest.param(f"{CC} -nostdinc", "the headers", marks=pytest.mark.posix, id="no headers"),
    ],
)
def test_an_unfit_compiler_is_named(tmp_path, compiler, need):
    run = subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", "-b", tmp_path, "-t", tmp_path],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "CC": compiler},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith(f"error: paddle_cy needs {need}")
    assert f"`{compiler.split()[0]}`" in run.stderr and "Traceback" not in run.stderr
