"""Refuses keys that would take quadratic time to put in a dict or a set.

Python randomises the hashes of strings, but not of numbers. A file can therefore give many keys one hash, or
give them different hashes that lead through the same taken slots. The second shows only in the table itself,
so CPython's search for a free slot is rehearsed here, with a limit on its steps.
"""

from __future__ import annotations

from typing import Any

# Powers of two make 35 at most.
_KEYS_PER_HASH = 64
# On average. Random keys take under 1, and those that differ only in their highest bits about 14.
_STEPS_PER_KEY = 32


def _table(hashes: list[int], size: int, run: int) -> list[int]:
    """The hashes in the order of their slots. At each step a search tries `run` further slots in a row."""
    slots: list[int | None] = [None] * size
    mask, allowance = size - 1, _STEPS_PER_KEY * len(hashes)
    for value in hashes:
        slot, rest = value & mask, value
        while slots[slot] is not None:
            if run and slot + run <= mask and None in slots[slot : slot + run + 1]:
                slot = slots.index(None, slot)
                break
            rest >>= 5
            slot = (5 * slot + 1 + rest) & mask
            if (allowance := allowance - 1) < 0:
                raise ValueError("its pickle has keys that collide far more often than by chance")
        slots[slot] = value
    return [value for value in slots if value is not None]


def _rehearse_dict(hashes: list[int]) -> None:
    """A dict doubles when two thirds full, or early, when it first gets a key that is not a string."""
    size = 128
    while size < 6 * len(hashes):
        _table(hashes[: 2 * size // 3], size, 0)
        size *= 2


def _rehearse_set(hashes: list[int]) -> list[int]:
    """A set grows when three fifths full, and moves its items in the order of their slots."""
    size = 8
    placed: list[int] = []
    while True:
        full = -(-3 * (size - 1) // 5)
        placed = _table(placed + hashes[len(placed) : full], size, 9)
        if len(placed) < full:
            return placed
        size = 1 << (full * (2 if full > 50_000 else 4)).bit_length()


def check_keys(keys: list[Any], kind: type) -> None:
    """Raises ValueError unless a dict or a set, as `kind` says, takes these keys quickly in this order."""
    if len(keys) <= _KEYS_PER_HASH or all(type(key) is str for key in keys):
        return
    hashes = [hash(key) % 2**64 for key in keys]
    by_hash: dict[str, list[Any]] = {}
    for key, value in zip(keys, hashes, strict=True):
        alike = by_hash.setdefault(str(value), [])
        if key in alike:  # no pickler writes this, and it would part the rehearsal from the real table
            raise ValueError("its pickle repeats a key")
        alike.append(key)
        if len(alike) > _KEYS_PER_HASH:
            raise ValueError(f"its pickle has more than {_KEYS_PER_HASH} keys with the same hash")
    (_rehearse_set if kind is set else _rehearse_dict)(hashes)
