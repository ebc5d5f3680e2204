import re
from typing import NamedTuple

import pytest

from paddle_cy._fusion import _session

LINE = re.compile(r"fuse: pass of (.+); reads (.+), writes (.+); ended because (.+?)(?: at (.+:\d+))?")


class Pass(NamedTuple):
    ops: str
    reads: str
    writes: str
    reason: str
    line: str


@pytest.fixture(autouse=True)
def small_tensors_fuse(monkeypatch):
    monkeypatch.delenv("PADDLE_CY_FUSE", raising=False)
    before = _session.set_fewest(2)
    yield
    _session.set_fewest(before)


@pytest.fixture
def passes(monkeypatch, capsys):
    """Gives the passes that have been logged since it was last called."""
    monkeypatch.setenv("PADDLE_CY_FUSE", "log")
    return lambda: [Pass(*LINE.fullmatch(line).groups()) for line in capsys.readouterr().err.splitlines()]
