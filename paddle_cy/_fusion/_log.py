"""The lines that `PADDLE_CY_FUSE=log` prints."""

import sys
from itertools import groupby
from types import FrameType


def _size(nbytes: int) -> str:
    unit = min(max(nbytes.bit_length() - 1, 0) // 10, 3)
    return f"{nbytes / 1024**unit:.4g} {('B', 'KiB', 'MiB', 'GiB')[unit]}"


def _users_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("paddle_cy", "numpy"):
        frame = frame.f_back
    return f" at {frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""


def report(names: list[str], read: int, written: int, reason: str) -> None:
    runs = [(name, len(list(run))) for name, run in groupby(names or ["copy"])]
    ops = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in runs)
    moved = f"reads {_size(read)}, writes {_size(written)}"
    print(f"fuse: pass of {ops}; {moved}; ended because {reason}{_users_line()}", file=sys.stderr)
