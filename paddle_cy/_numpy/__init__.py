"""NumPy's protocols on Tensor, and shortcuts for its commonest calls."""

from paddle_cy._numpy import (
    _protocols,
    _shortcuts,
    methods as methods,
    neighbours as neighbours,
    scalars as scalars,
)
from paddle_cy._tensor import Tensor, attach

# Pickles of version 0.1 name each protocol here, in one of two ways.
__array_ufunc__ = array_ufunc = _protocols.__array_ufunc__
__array_function__ = array_function = _protocols.__array_function__
for _protocol in (__array_ufunc__, __array_function__):
    _protocol.__module__, _protocol.__qualname__ = Tensor.__module__, f"Tensor.{_protocol.__name__}"
    attach(_protocol.__name__, _protocol)
# Dask reads this to choose among chunk types: above a plain array, and below a matrix or a masked array.
attach("__array_priority__", 1.0)

for _name, _shortcut in _shortcuts.FOR_METHODS.items():
    attach(_name, _protocols.QuickMethod(getattr(Tensor, _name), _shortcut))
