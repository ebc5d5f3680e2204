"""One or several: the two forms in which tensors and names are given and returned."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def listed(given: Any) -> list[Any]:
    """The items of a list or tuple, or else the one thing."""
    return list(given) if isinstance(given, (list, tuple)) else [given]


def in_form_of(given: Any, items: list[Any]) -> Any:
    """A list if `given` was several things, and otherwise the one item."""
    return items if isinstance(given, (list, tuple)) else items[0]


def name_set(names: Iterable[str] | None) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names or ())
