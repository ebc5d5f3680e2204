"""Functions of the namespace that NumPy's own code computes. xarray looks for them there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from paddle_cy._exchange._convert import as_tensor
from paddle_cy._spellings import spelled
from paddle_cy._typing import ArrayLike

__all__ = ["cross", "gradient", "median", "quantile"]


def _namesake(name: str) -> Callable[..., Any]:
    def function(x: ArrayLike, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(np, name)(as_tensor(x), *arguments, **keywords)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`np.{name}` of a tensor, with its arguments. It runs on the host, with no gradient."
    return spelled(function)


cross, gradient, median, quantile = map(_namesake, __all__)
