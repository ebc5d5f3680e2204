"""Settings from the environment, and the report of what is in use."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

import numpy as np

from paddle_cy import _cpu
from paddle_cy._array import _storage

__version__ = "0.1.0"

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


def show_config() -> None:
    """Prints the versions, the instruction set, the thread count and the cache limit in use."""
    python = ".".join(map(str, sys.version_info[:3]))
    print(f"paddle_cy {__version__} (Python {python}, NumPy {np.__version__}, {os.uname().machine})")
    print(f"instruction set: {_cpu.get_isa()}")
    print(f"threads: {_cpu.get_num_threads()}")
    print(f"cache limit: {_storage.memory_stats()['cache_limit'] / 2**20:g} MiB")


_apply_environment()
