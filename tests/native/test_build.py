"""A compiler that cannot do the job ends the build with one sentence."""

import os
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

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


@pytest.mark.parametrize(
    ("named", "used"),
    [("", "zig"), ("cl.exe", "zig"), (r'"C:\Visual Studio\CL.EXE" /nologo', "zig"), ("gcc -m64", "gcc")],
)
def test_windows_takes_zig_unless_cc_names_another_than_msvc(monkeypatch, named, used):
    choose = runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))["windows_compiler"]
    monkeypatch.setenv("CC", named)
    monkeypatch.setattr(sysconfig, "get_platform", lambda: "win-amd64")
    assert Path(choose(SimpleNamespace(include_dirs=[], library_dirs=[])).compiler_so[0]).stem == used
