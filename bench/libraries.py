"""How to hand data to each library and read its results."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.case import BARE, NO_CACHE, ONE_THREAD, OURS, Array, Case, numpy_dtype

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)
BFLOAT16 = numpy_dtype("bfloat16")


@dataclass(frozen=True)
class Library:
    """A library and its two doors. Both share memory, so that aliasing and layout can be seen."""

    name: str
    module: ModuleType
    from_numpy: Callable[[Array], Any]
    to_numpy: Callable[[Any], Array]

    def namespace(self, case: Case, data: dict[str, Array | list[Array]]) -> dict[str, Any]:
        """The names that the case's statements see. A written input is this library's own copy."""
        names: dict[str, Any] = {"xp": self.module}
        for dtype in DTYPES:
            names[dtype] = numpy_dtype(dtype) if self.module is np else getattr(self.module, dtype, None)
        for name, value in data.items():
            if isinstance(value, list):
                names[name] = [self.from_numpy(piece) for piece in value]
            else:
                written = case.effect == "write" and name == "x"
                names[name] = self.from_numpy(value.copy() if written else value)
        exec(case.setup, names)
        return names


NUMPY = Library("numpy", np, np.asarray, np.asarray)
PADDLE_CY = Library(OURS, pc, pc.from_numpy, np.asarray)

# Our settings that show where the speed comes from: (one thread, cache off).
VARIANTS = {ONE_THREAD: (True, False), NO_CACHE: (False, True), BARE: (True, True)}


@contextmanager
def variant(name: str) -> Iterator[None]:
    """Put paddle_cy in one of the `VARIANTS`; any other name changes nothing."""
    one_thread, no_cache = VARIANTS.get(name, (False, False))
    threads, limit = pc.get_num_threads(), pc.memory_stats()["cache_limit"]
    if one_thread:
        pc.set_num_threads(1)
    if no_cache:
        pc.set_cache_limit(0)
    try:
        yield
    finally:
        if one_thread:
            pc.set_num_threads(threads)
        if no_cache:
            pc.set_cache_limit(limit)


def _through_dlpack(module: ModuleType) -> Library:
    """NumPy's DLPack has no bfloat16, so that crosses as int16."""

    def from_numpy(array: Array) -> Any:
        if array.dtype == BFLOAT16:
            return module.from_dlpack(array.view(np.int16)).view(module.bfloat16)
        return module.from_dlpack(array)

    def to_numpy(tensor: Any) -> Array:
        if not isinstance(tensor, module.Tensor):
            return np.asarray(tensor)
        if tensor.dtype == module.bfloat16:
            return np.from_dlpack(tensor.view(module.int16)).view(BFLOAT16)
        return np.from_dlpack(tensor)

    return Library(module.__name__, module, from_numpy, to_numpy)


def installed_peers(names: Collection[str]) -> list[Library]:
    """Those of PyTorch and Paddle that are named and installed, on as many threads as ours."""
    # Intel's OpenMP spins for 200 ms after a call, and every turn would have to wait that out.
    os.environ.setdefault("KMP_BLOCKTIME", "2")
    peers = []
    # PyTorch goes first: importing Paddle sets OMP_NUM_THREADS to 1.
    for name in ("torch", "paddle"):
        if name in names and find_spec(name):
            with warnings.catch_warnings(action="ignore"):
                module = import_module(name)
            (module if name == "torch" else module.base.core).set_num_threads(pc.get_num_threads())
            peers.append(_through_dlpack(module))
    return peers
