"""Checks of the options that layers, their functions and optimisers take."""

from __future__ import annotations

import math
import operator
from typing import Any


def check_choice(what: str, given: Any, *choices: str) -> None:
    if given not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, got {given!r}")


def refuse(**options: Any) -> None:
    """For Paddle's arguments that are supported only when off."""
    for option, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{option}={value!r} is not supported")


def check_positive(**sizes: int) -> None:
    for name, size in sizes.items():
        if operator.index(size) < 1:
            raise ValueError(f"{name} must be positive, got {size}")


def as_number(name: str, value: Any) -> float:
    """A real number, or an array that holds one."""
    if not hasattr(value, "__float__") or getattr(value, "size", 1) != 1:
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value.item() if hasattr(value, "item") else value)


def in_range(name: str, value: Any, below: float = math.inf) -> float:
    if not 0 <= (number := as_number(name, value)) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return number
