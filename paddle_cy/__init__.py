"""A small tensor library that shares memory with NumPy and slices faster than it."""

import sys as _sys
from functools import partial as _partial
from importlib import import_module as _import_module
from types import ModuleType as _Module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

try:
    from paddle_cy._tensor import Tensor
except ModuleNotFoundError as _error:
    if _error.name != "paddle_cy._tensor":
        raise
    raise ImportError(
        f"paddle_cy at {__path__[0]} has not been built. Run `make build` in its source folder, "
        "or run `pip install .` there and import it from another folder."
    ) from None

from math import e, inf, nan, pi

from paddle_cy import _numpy, _pickling, autograd, cuda
from paddle_cy._array import _dtype
from paddle_cy._array._storage import empty_cache, memory_stats, set_cache_limit
from paddle_cy._config import __version__, show_config
from paddle_cy._cpu._backend import get_num_threads, set_num_threads
from paddle_cy._exchange._convert import from_numpy
from paddle_cy._exchange._dlpack import from_dlpack
from paddle_cy._place import CPUPlace, CUDAPinnedPlace, CUDAPlace, Place, PlaceUnavailableError, XPUPlace
from paddle_cy.autograd import enable_grad, grad, is_grad_enabled, no_grad
from paddle_cy.ops import inspection as _inspection
from paddle_cy.ops import placement as _placement
from paddle_cy.ops.creation import *
from paddle_cy.ops.einsum import *
from paddle_cy.ops.elementwise import *
from paddle_cy.ops.inspection import *
from paddle_cy.ops.inspection import __array_namespace_info__
from paddle_cy.ops.matrices import *
from paddle_cy.ops.movement import *
from paddle_cy.ops.operands import broadcast_shapes
from paddle_cy.ops.products import *
from paddle_cy.ops.random import *
from paddle_cy.ops.rearrange import *
from paddle_cy.ops.reductions import *
from paddle_cy.ops.rounding import *
from paddle_cy.ops.scans import *
from paddle_cy.ops.selection import *
from paddle_cy.ops.sorting import *
from paddle_cy.ops.views import *
from paddle_cy.tracer import catalog as _catalog

bool = _dtype.as_dtype("bool")
int8, int16, int32, int64 = map(_dtype.as_dtype, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(_dtype.as_dtype, ("uint8", "uint16", "uint32", "uint64"))
float16, float32, float64 = map(_dtype.as_dtype, ("float16", "float32", "float64"))
complex64, complex128 = map(_dtype.as_dtype, ("complex64", "complex128"))

newaxis = None
__array_api_version__ = _inspection.API_VERSIONS[-1]
_inspection.namespace = _sys.modules[__name__]
_catalog.loaders += [_partial(_import_module, f"{__name__}.{name}") for name in ("nn", "linalg", "fft")]

_LAZY_MODULES = (
    "amp",
    "core",
    "fft",
    "imperative",
    "io",
    "jit",
    "linalg",
    "nn",
    "optimizer",
    "prim",
    "static",
)
_LAZY_FUNCTIONS = {"load": "io", "save": "io"}

if _TYPE_CHECKING:
    from paddle_cy import amp, core, fft, imperative, io, jit, linalg, nn, optimizer, prim, static
    from paddle_cy.io import load, save

    bfloat16 = _dtype.as_dtype("bfloat16")
else:

    def __getattr__(name: str) -> _Any:
        """Names that cost an import are made on first use."""
        if name == "bfloat16":
            return globals().setdefault(name, _dtype.as_dtype(name))
        if name in _LAZY_MODULES:
            return _import_module(f"paddle_cy.{name}")
        if name in _LAZY_FUNCTIONS:
            return globals().setdefault(name, getattr(__getattr__(_LAZY_FUNCTIONS[name]), name))
        raise AttributeError(f"module 'paddle_cy' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "Place",
    "PlaceUnavailableError",
    "Tensor",
    "XPUPlace",
    "__array_api_version__",
    "__array_namespace_info__",
    "__version__",
    "amp",
    "autograd",
    "bfloat16",
    "broadcast_shapes",
    "core",
    "cuda",
    "e",
    "empty_cache",
    "enable_grad",
    "fft",
    "from_numpy",
    "get_num_threads",
    "grad",
    "imperative",
    "inf",
    "io",
    "is_grad_enabled",
    "jit",
    "linalg",
    "load",
    "memory_stats",
    "nan",
    "newaxis",
    "nn",
    "no_grad",
    "optimizer",
    "pi",
    "prim",
    "save",
    "set_cache_limit",
    "set_num_threads",
    "show_config",
    "static",
]
# The dtypes above, and the names that each family of ops lists for itself.
__all__ += sorted(
    {name for name, value in vars().items() if name[0] != "_" and not isinstance(value, _Module)} - {*__all__}
)
