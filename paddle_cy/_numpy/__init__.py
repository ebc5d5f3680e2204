"""NumPy's two dispatch protocols. Their tables load when NumPy first calls, and then replace these."""

from typing import Any

from paddle_cy._numpy import methods as methods
from paddle_cy._tensor import Tensor, attach, method


def _replace(name: str, function: Any) -> None:
    """Pickles find the method through Tensor, and those of version 0.1 through this module."""
    function.__module__, function.__qualname__ = Tensor.__module__, f"Tensor.{name}"
    globals()[name] = function
    attach(name, function)


@method
def __array_ufunc__(self: Tensor, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    from paddle_cy._numpy.ufuncs import array_ufunc

    _replace("__array_ufunc__", array_ufunc)
    return array_ufunc(self, ufunc, method, *inputs, **keywords)


@method
def __array_function__(self: Tensor, function: Any, types: Any, arguments: Any, keywords: Any, /) -> Any:
    from paddle_cy._numpy.functions import array_function

    _replace("__array_function__", array_function)
    return array_function(self, function, types, arguments, keywords)


# Dask reads this to choose among chunk types: above a plain array, and below a matrix or a masked array.
attach("__array_priority__", 1.0)
