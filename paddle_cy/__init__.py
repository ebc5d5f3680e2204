"""A small tensor library that shares memory with NumPy and slices faster than it."""

import sys as _sys
from functools import partial as _partial
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

try:
    from paddle_cy._tensor import Tensor as Tensor
except ModuleNotFoundError as _error:
    if _error.name != "paddle_cy._tensor":
        raise
    raise ImportError(
        f"paddle_cy at {__path__[0]} has not been built. Run `make build` in its source folder, "
        "or run `pip install .` there and import it from another folder."
    ) from None

from math import e as e, inf as inf, nan as nan, pi as pi

from paddle_cy import _numpy, _pickling, _public, autograd as autograd, cuda as cuda
from paddle_cy._array import _dtype
from paddle_cy._array._storage import (
    empty_cache as empty_cache,
    memory_stats as memory_stats,
    set_cache_limit as set_cache_limit,
)
from paddle_cy._config import __version__ as __version__, show_config as show_config
from paddle_cy._cpu._backend import get_num_threads as get_num_threads, set_num_threads as set_num_threads
from paddle_cy._exchange._convert import from_numpy as from_numpy
from paddle_cy._exchange._dlpack import from_dlpack as from_dlpack
from paddle_cy._numpy.namesakes import *
from paddle_cy._place import (
    CPUPlace as CPUPlace,
    CUDAPinnedPlace as CUDAPinnedPlace,
    CUDAPlace as CUDAPlace,
    Place as Place,
    PlaceUnavailableError as PlaceUnavailableError,
    XPUPlace as XPUPlace,
)
from paddle_cy.autograd import (
    enable_grad as enable_grad,
    grad as grad,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from paddle_cy.ops import inspection as _inspection, members as _members
from paddle_cy.ops.creation import *
from paddle_cy.ops.einsum import *
from paddle_cy.ops.elementwise import *
from paddle_cy.ops.inspection import *
from paddle_cy.ops.inspection import __array_namespace_info__ as __array_namespace_info__
from paddle_cy.ops.matrices import *
from paddle_cy.ops.movement import *
from paddle_cy.ops.operands import broadcast_shapes as broadcast_shapes
from paddle_cy.ops.paddle_names import *
from paddle_cy.ops.placement import set_device as set_device
from paddle_cy.ops.products import *
from paddle_cy.ops.random import *
from paddle_cy.ops.rearrange import *
from paddle_cy.ops.reductions import *
from paddle_cy.ops.rounding import *
from paddle_cy.ops.scans import *
from paddle_cy.ops.selection import *
from paddle_cy.ops.sorting import *
from paddle_cy.ops.views import *  # type: ignore[assignment]  # `flatten` is not the method of that name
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
_public.lent_to_core["Tracer"] = lambda: _import_module(f"{__name__}.imperative").Tracer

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
    "regularizer",
    "static",
)
_LAZY_FUNCTIONS = {"ParamAttr": "nn", "fuse": "_fusion", "load": "io", "save": "io"}
_PUBLIC_DUNDERS = ("__array_api_version__", "__array_namespace_info__", "__version__")

if _TYPE_CHECKING:
    from paddle_cy import (
        amp as amp,
        core as core,
        fft as fft,
        imperative as imperative,
        io as io,
        jit as jit,
        linalg as linalg,
        nn as nn,
        optimizer as optimizer,
        prim as prim,
        regularizer as regularizer,
        static as static,
    )
    from paddle_cy._fusion import fuse as fuse
    from paddle_cy.io import load as load, save as save
    from paddle_cy.nn import ParamAttr as ParamAttr

    bfloat16 = _dtype.as_dtype("bfloat16")
    float8_e4m3fn = _dtype.as_dtype("float8_e4m3fn")
    float8_e5m2 = _dtype.as_dtype("float8_e5m2")
    float8_e4m3fnuz = _dtype.as_dtype("float8_e4m3fnuz")
    float8_e5m2fnuz = _dtype.as_dtype("float8_e5m2fnuz")
    float8_e8m0fnu = _dtype.as_dtype("float8_e8m0fnu")
else:

    def __getattr__(name: str) -> _Any:
        """Names that cost an import are made on first use."""
        if name in _dtype.ADD_ON_NAMES:
            return globals().setdefault(name, _dtype.as_dtype(name))
        if name in _LAZY_MODULES:
            return _import_module(f"paddle_cy.{name}")
        if name in _LAZY_FUNCTIONS:
            home = _import_module(f"paddle_cy.{_LAZY_FUNCTIONS[name]}")
            return globals().setdefault(name, getattr(home, name))
        raise AttributeError(f"module 'paddle_cy' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *globals()["__all__"]})


_public.declare(
    globals(), *_LAZY_MODULES, *_LAZY_FUNCTIONS, *_dtype.ADD_ON_NAMES, "autograd", "cuda", *_PUBLIC_DUNDERS
)
