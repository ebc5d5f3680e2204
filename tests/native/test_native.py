"""Build the C checker and run each of its checks; see check.h for how to add one."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [pytest.mark.posix, pytest.mark.skipif(not shutil.which("make"), reason="it needs make")]

HERE = Path(__file__).parent
CHECKS = [
    name
    for source in sorted(HERE.glob("check_*.c"))
    for name in re.findall(r"^CHECK\((\w+),", source.read_text(), re.MULTILINE)
]


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    out = tmp_path_factory.mktemp("native")
    subprocess.run(["make", "-s", "-j2", "-C", HERE, f"OUT={out}"], check=True)
    return out / "check"


@pytest.mark.parametrize("name", CHECKS)
def test_native_check(checker, name):
    run = subprocess.run([checker, "2000", "0", name], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
