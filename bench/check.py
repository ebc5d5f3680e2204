"""Decide whether a library really did a case's job."""

from typing import Any

import numpy as np

from bench.case import Array, Case
from bench.libraries import Library

PIECE = 1 << 15


class WrongResultError(Exception):
    """A statement gave other values than NumPy, or not the kind of result that the case asks."""


def evaluate(case: Case, statement: str, library: Library, names: dict[str, Any]) -> Array:
    """Run a statement once, and give its result, or what it wrote, as a NumPy view."""
    if case.effect == "write":
        exec(statement, names)
        return library.to_numpy(names["x"])
    return library.to_numpy(eval(statement, names))


def _close(result: Array, expected: Array, tolerance: float) -> bool:
    """In pieces that fit the cache: whole float64 copies would take longer than the timing."""
    errors, sizes = [], []
    pieces = -(-expected.size // PIECE)
    for got, wanted in zip(*(np.array_split(a.reshape(-1), pieces) for a in (result, expected)), strict=True):
        wide = wanted.astype(np.float64)
        errors.append(np.abs(got.astype(np.float64) - wide).max())
        sizes.append(np.abs(wide).max())
    return bool(np.max(errors) <= tolerance * np.max(sizes))


def _equal(case: Case, result: Array, expected: Array) -> bool:
    if case.effect == "value" or expected.itemsize > 8:
        return np.array_equal(result, expected)
    bits = f"u{expected.itemsize}"
    return np.array_equal(result.view(bits), expected.view(bits))


def verify(case: Case, result: Array, expected: Array, data: dict[str, Array | list[Array]]) -> None:
    """Raise WrongResultError unless `result` equals `expected` and has the case's effect."""
    if result.shape != expected.shape:
        raise WrongResultError(f"shape {result.shape}, not {expected.shape}")
    if case.effect != "value" and result.dtype != expected.dtype:
        raise WrongResultError(f"dtype {result.dtype}, not {expected.dtype}")
    if not (_equal(case, result, expected) or (case.tolerance and _close(result, expected, case.tolerance))):
        raise WrongResultError("values differ from NumPy's")
    shares = any(
        np.may_share_memory(result, array)
        for value in data.values()
        for array in (value if isinstance(value, list) else [value])
    )
    if case.effect == "view" and not shares:
        raise WrongResultError("a copy, not a view")
    if case.effect == "copy" and shares:
        raise WrongResultError("shares memory with an input")
    if case.effect == "copy" and not result.flags.c_contiguous:
        raise WrongResultError("not C-ordered")
