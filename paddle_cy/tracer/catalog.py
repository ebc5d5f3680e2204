"""Finding ops by name, including those of the modules that are imported on first use."""

from __future__ import annotations

from collections.abc import Callable

from paddle_cy._registry import FUNCTIONS, OPS, Op

# Each imports a family of ops from a higher floor, which fills the registry. The package lists them.
loaders: list[Callable[[], object]] = []


def is_registered(name: str) -> bool:
    """Whether there is an op or a function of this name, importing families until there is."""
    for load in loaders:
        if name not in OPS and name not in FUNCTIONS:
            load()
    return name in OPS or name in FUNCTIONS


def op_named(name: str) -> Op:
    if not is_registered(name) or name not in OPS:
        raise ValueError(f"there is no op named {name!r}")
    return OPS[name]
