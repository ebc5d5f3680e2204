"""Checks of the options that layers, their functions and optimisers take."""

from __future__ import annotations

from typing import Any


def check_choice(what: str, given: Any, *choices: str) -> None:
    if given not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, got {given!r}")


def refuse(**options: Any) -> None:
    """For Paddle's arguments that are supported only when off."""
    for option, value in options.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"{option}={value!r} is not supported")
