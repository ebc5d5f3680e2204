"""Refuses keys that would take quadratic time to put in a dict or a set.

Python randomises the hashes of strings, but not of numbers. A file can therefore give many keys one hash, or
give them different hashes that lead through the same taken slots. The second shows only in the table itself,
so CPython's search for a free slot is rehearsed here, with a limit on its steps.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

# Powers of two make 35 at most.
_KEYS_PER_HASH = 64
_SPARE_STEPS = 2**18  # all the powers of two that a float holds take half of these


def _route(size: int) -> tuple[memoryview, memoryview]:
    """The round of the slots that all searches follow once their hash is used up, and each slot's turn."""
    route, turns = np.zeros(size + 1, np.int64), np.empty(size, np.int64)
    route[1] = 1
    route[2:] = (1 + np.full(size - 1, 5).cumprod().cumsum()) % size  # 5 * slot + 1, again and again
    turns[route[:-1]] = np.arange(size)
    return route.data, turns.data


class KeyChecker:
    """One file's dicts and sets share an allowance of steps."""

    def __init__(self) -> None:
        self._allowance = _SPARE_STEPS

    def _table(self, hashes: list[int], size: int, run: int) -> list[int]:
        """The hashes in the order of their slots. At each step a search tries `run` more slots in a row."""
        slots: list[int | None] = [None] * size
        mask, (route, turns) = size - 1, _route(size)
        passed = bytearray(size + 1)  # the turns that are known to be full, which are counted but not tried
        for value in hashes:
            slot, rest = value & mask, value
            while slots[slot] is not None:
                if run and slot + run <= mask and None in slots[slot : slot + run + 1]:
                    slot = slots.index(None, slot)
                    break
                if rest := rest >> 5:  # at most 12 times
                    slot = (5 * slot + 1 + rest) & mask
                else:
                    passed[turn := turns[slot]] = True
                    onward = passed.find(False, turn)
                    slot = route[onward]
                    self._allowance -= onward - turn
            if self._allowance < 0:
                raise ValueError("its pickle has keys that collide far more often than by chance")
            slots[slot] = value
        return [value for value in slots if value is not None]

    def _rehearse_dict(self, hashes: list[int]) -> None:
        """A dict doubles when two thirds full, or early, when it first gets a key that is not a string."""
        size = 128
        while size < 6 * len(hashes):
            self._table(hashes[: 2 * size // 3], size, 0)
            size *= 2

    def _rehearse_set(self, hashes: list[int]) -> list[int]:
        """A set grows when three fifths full, and moves its items in the order of their slots."""
        size = 8
        placed: list[int] = []
        while True:
            full = -(-3 * (size - 1) // 5)
            placed = self._table(placed + hashes[len(placed) : full], size, 9)
            if len(placed) < full:
                return placed
            size = 1 << (full * (2 if full > 50_000 else 4)).bit_length()

    def check(self, keys: list[Any], kind: type) -> None:
        """Raises ValueError unless a `kind`, dict or set, takes these keys quickly in this order."""
        if len(keys) <= _KEYS_PER_HASH or all(type(key) is str for key in keys):
            return
        hashes = [hash(key) % 2**64 for key in keys]
        by_hash: dict[str, tuple[Any, ...]] = {}
        for key, name in zip(keys, map(str, hashes), strict=True):
            alike = by_hash.get(name, ())
            if key in alike:  # no pickler writes this, and it would part the rehearsal from the real table
                raise ValueError("its pickle repeats a key")
            if len(alike) == _KEYS_PER_HASH:
                raise ValueError(f"its pickle has more than {_KEYS_PER_HASH} keys with the same hash")
            by_hash[name] = (*alike, key)
        # Up to a million multiples of a power of two, the worst of the honest keys, take a third of this.
        self._allowance += len(keys) * math.isqrt(len(keys)) // 2
        (self._rehearse_set if kind is set else self._rehearse_dict)(hashes)
