"""NumPy's protocols on Tensor, and shortcuts for its commonest calls."""

from paddle_cy._numpy import _protocols, _shortcuts, methods as methods
from paddle_cy._tensor import Tensor, attach

attach("__array_ufunc__", _protocols.__array_ufunc__)
attach("__array_function__", _protocols.__array_function__)
# Dask reads this to choose among chunk types: above a plain array, and below a matrix or a masked array.
attach("__array_priority__", 1.0)

for _name, _shortcut in _shortcuts.FOR_METHODS.items():
    attach(_name, _protocols.QuickMethod(getattr(Tensor, _name), _shortcut))
