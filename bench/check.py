"""Decide whether a library really did a case's job."""

from typing import Any

import numpy as np

from bench.case import Array, Case
from bench.libraries import Library


class WrongResultError(Exception):
    """A statement gave other values than NumPy, or not the kind of result that the case asks."""


def evaluate(case: Case, statement: str, library: Library, names: dict[str, Any]) -> Array:
    """Run a statement once, and give its result, or what it wrote, as a NumPy view."""
    if case.effect == "write":
        exec(statement, names)
        return library.to_numpy(names["x"])
    return library.to_numpy(eval(statement, names))


def _same_values(case: Case, result: Array, expected: Array) -> bool:
    if case.tolerance:
        wanted = expected.astype(np.float64)
        error = np.abs(result.astype(np.float64) - wanted).max()
        return bool(error <= case.tolerance * np.abs(wanted).max())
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
    if not _same_values(case, result, expected):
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
