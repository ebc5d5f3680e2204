"""Settings from the environment, and the report of what is in use."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Callable

import numpy as np

from paddle_cy import _cpu
from paddle_cy._array import _storage
from paddle_cy._cpu import _backend

__version__ = "0.1.0"

_openmp_threads = 0

_VARIABLES: dict[str, Callable[[str], None]] = {
    "PADDLE_CY_ISA": lambda text: _cpu.set_isa(text.lower()),
    "PADDLE_CY_NUM_THREADS": lambda text: _cpu.set_num_threads(int(text)),
}


def _apply_environment() -> None:
    for name, apply in _VARIABLES.items():
        if text := os.environ.get(name, "").strip():
            try:
                apply(text)
            except ValueError as error:
                raise ValueError(f"{name}={text}: {error}") from None


def _follow_openmp() -> None:
    """Pools limit their workers' threads by OpenMP's variable. It is not ours, so a bad one is ignored."""
    global _openmp_threads
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    _openmp_threads = int(outermost) if outermost.isdecimal() else 0
    _backend.limit_default_threads(_openmp_threads)


def _source_of_threads() -> str:
    if chosen := _backend.chosen_threads():
        return "PADDLE_CY_NUM_THREADS" if chosen == _threads_at_import else "set_num_threads"
    return "OMP_NUM_THREADS" if _cpu.get_num_threads() == _openmp_threads else "the usable CPUs"


def show_config() -> None:
    """Prints the versions, the instruction set, the thread count and its source, and the cache limit."""
    python = ".".join(map(str, sys.version_info[:3]))
    print(f"paddle_cy {__version__} (Python {python}, NumPy {np.__version__}, {platform.machine()})")
    print(f"instruction set: {_cpu.get_isa()}")
    print(f"threads: {_cpu.get_num_threads()} (from {_source_of_threads()})")
    print(f"cache limit: {_storage.memory_stats()['cache_limit'] / 2**20:g} MiB")


_apply_environment()
_threads_at_import = _backend.chosen_threads()
_follow_openmp()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_follow_openmp)
