"""Finding ops by name, including those of the modules that are imported on first use."""

from __future__ import annotations

from importlib import import_module

from paddle_cy._registry import FUNCTIONS, OPS, Op

# Importing one only fills the registry, as every higher floor does; nothing here uses its names.
_LAZY_FAMILIES = ("paddle_cy.nn.functional", "paddle_cy.linalg", "paddle_cy.fft")


def is_registered(name: str) -> bool:
    """Whether there is an op or a function of this name, importing families until there is."""
    for family in _LAZY_FAMILIES:
        if name not in OPS and name not in FUNCTIONS:
            import_module(family)
    return name in OPS or name in FUNCTIONS


def op_named(name: str) -> Op:
    if not is_registered(name) or name not in OPS:
        raise ValueError(f"there is no op named {name!r}")
    return OPS[name]
