"""Unique names for tensors, layers and parameters."""

from __future__ import annotations

import itertools
from collections.abc import Iterator


class Numbers(itertools.count):  # type: ignore[type-arg]
    """A thread-safe counter that can be pickled and copied, as from Python 3.14 its base cannot."""

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Numbers, (int(repr(self).partition("(")[2][:-1]),)


class UniqueNameGenerator:
    """Numbers names from one thread-safe counter over all keys.

    >>> names = pc.imperative.UniqueNameGenerator("p_")
    >>> names.generate("a"), names.generate("b")
    ('p_a_0', 'p_b_1')
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._numbers = prefix, Numbers()

    def generate(self, key: str = "dygraph_tmp") -> str:
        return f"{self._prefix}{key}_{next(self._numbers)}"


class NameScope:
    """Numbers each key by itself, as in `linear_0.w_0` and `linear_1.w_0`."""

    def __init__(self) -> None:
        self._numbers: dict[str, Iterator[int]] = {}

    def generate(self, key: str) -> str:
        return f"{key}_{next(self._numbers.setdefault(key, Numbers()))}"
