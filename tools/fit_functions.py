"""Prints the coefficients in paddle_cy/_kernels/layers/functions_body.h."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np


def fit(
    function: Callable[[Any], Any], low: float, high: float, powers: range, weight: Any = np.ones_like
) -> Any:
    """Float32 coefficients with nearly the least maximum of the weighted error, by Lawson's iteration.

    They are rounded one at a time, so that the later ones make up for the rounding of the earlier.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(600) + 0.5) / 600)
    rest, basis = function(x) * weight(x), np.stack([x**power * weight(x) for power in powers], 1)
    found = []
    while basis.size:
        shares = np.ones_like(x)
        for _ in range(200):
            best = np.linalg.lstsq(basis * shares[:, None] ** 0.5, rest * shares**0.5)[0]
            shares *= abs(basis @ best - rest) + 1e-30
            shares /= shares.sum()
        found.append(np.float32(best[0]))
        rest, basis = rest - basis[:, 0] * found[-1], basis[:, 1:]
    return found


def row(values: Any) -> str:
    return "{" + ", ".join(f"{np.float32(each)!s}f" for each in values) + "}"


@np.vectorize
def log_scaled_tail(a: float) -> float:
    return math.log(math.erfc(a / math.sqrt(2)) / 2) + a * a / 2


def tail_piece(low: float, high: float) -> list[float]:
    """Its centre, its level there to 12 binary places, and a polynomial for the rest."""
    centre = (low + high) / 2
    level = round(float(log_scaled_tail(centre)) * 2**12) / 2**12
    rest = fit(lambda d: log_scaled_tail(centre + d) - level, low - centre, high - centre, range(7))
    return [centre, level, *rest]


def main() -> None:
    print(
        "EXP", row([1, 1, *fit(lambda r: np.expm1(r) - r, -0.347, 0.347, range(2, 7), lambda r: np.exp(-r))])
    )
    print("TANH", row(fit(lambda s: np.tanh(s**0.5) / s**0.5 - 1, 0, 0.625**2, range(1, 6))))
    print(
        "LOG", row(fit(lambda f: np.log1p(f) - f, -0.25, 0.5, range(2, 10), lambda f: 1 / abs(np.log1p(f))))
    )
    pieces = [tail_piece(*ends) for ends in pairwise([0, 0.5, 1, 2, 3, 5, 7, 11, 14.5])]
    print("TAIL", *map(row, zip(*pieces, strict=True)), sep=",\n")


if __name__ == "__main__":
    main()
