"""One or several: the two forms in which tensors and names are given and returned."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def listed(given: Any) -> list[Any]:
    """The items of a list or tuple, or else the one thing."""
    return list(given) if isinstance(given, (list, tuple)) else [given]


def all_of(kind: type, given: Iterable[Any], what: str, optional: bool = False) -> list[Any]:
    """The items, once each is known to be of that kind, or None if `optional`."""
    items = list(given)
    for item in items:
        if not isinstance(item, kind) and not (optional and item is None):
            raise TypeError(f"{what} must hold {kind.__name__}s, got {type(item).__name__}")
    return items


def in_form_of(given: Any, items: list[Any]) -> Any:
    """A list if `given` was several things, and otherwise the one item."""
    return items if isinstance(given, (list, tuple)) else items[0]


def name_set(names: Iterable[str] | None) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names or ())
