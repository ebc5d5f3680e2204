"""How to hand data to each library and read its results."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.case import BARE, COMPILED, FLOAT8S, NO_CACHE, ONE_THREAD, OURS, Array, Case, Function, numpy_dtype
from bench.dialects import translate

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *FLOAT8S,
)
# NumPy's DLPack lacks these, so they cross as integers.
CARRIERS = {"bfloat16": "int16", **dict.fromkeys(FLOAT8S, "uint8")}
# Compiling a join takes JAX 0.2 s for 256 arrays, 4 s for 2,048, and minutes for 16,384.
MOST_JITTED_ARRAYS = 1000


@dataclass(frozen=True)
class Library:
    """A library and its two doors. They share memory where they can, so that aliasing and layout show.

    `adapt` makes a case's function the library's own. `stage` does any compiling that a statement
    needs in a namespace, and gives the statement that runs the outcome.
    """

    name: str
    module: ModuleType
    from_numpy: Callable[[Array], Any]
    to_numpy: Callable[[Any], Array]
    adapt: Callable[[Function], Function] = lambda function: function
    stage: Callable[[Case, str, dict[str, Any]], str] = lambda case, statement, names: statement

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
        if case.function:
            names[case.function.__name__] = self.adapt(case.function)
        exec(case.setup, names)
        return names


NUMPY = Library("numpy", np, np.asarray, np.asarray)
PADDLE_CY = Library(OURS, pc, pc.from_numpy, np.asarray)
FUSED = replace(NUMPY, name=OURS, adapt=pc.fuse)


def ours(case: Case) -> Library:
    """How we do a case: a function is fused and takes ndarrays, and any other statement takes tensors."""
    return FUSED if case.function else PADDLE_CY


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
    def from_numpy(array: Array) -> Any:
        if carrier := CARRIERS.get(array.dtype.name):
            return module.from_dlpack(array.view(carrier)).view(getattr(module, array.dtype.name))
        return module.from_dlpack(array)

    def to_numpy(tensor: Any) -> Array:
        if not isinstance(tensor, module.Tensor):
            return np.asarray(tensor)
        for name, carrier in CARRIERS.items():
            if hasattr(module, name) and tensor.dtype == getattr(module, name):
                return np.from_dlpack(tensor.view(getattr(module, carrier))).view(numpy_dtype(name))
        return np.from_dlpack(tensor)

    return Library(module.__name__, module, from_numpy, to_numpy, partial(translate, module))


def _compiled(torch: Library) -> Library:
    """PyTorch with each function compiled for its shapes."""
    # Otherwise a pool of compiling processes starts beside the timings.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def adapt(function: Function) -> Any:
        return torch.module.compile(torch.adapt(function), fullgraph=True, dynamic=False)

    def stage(case: Case, statement: str, names: dict[str, Any]) -> str:
        exec(statement, names)
        return statement

    return replace(torch, name=COMPILED, adapt=adapt, stage=stage)


def _jax() -> Library:
    """JAX on the CPU, on arrays of its own, with each statement under `jit`."""
    jax = import_module("jax")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)  # or 8-byte elements would silently be halved

    def stage(case: Case, statement: str, names: dict[str, Any]) -> str:
        if (arrays := sum(spec.count or 1 for spec in case.inputs.values())) > MOST_JITTED_ARRAYS:
            raise NotImplementedError(f"{arrays} arrays take too long to compile")
        inputs, writes = ", ".join(case.inputs), case.effect == "write"
        # Donating `x` lets a write happen in place, and uses `x` up, so the result takes its name.
        function = eval(f"lambda {inputs}: {statement}", names)
        names["jitted"] = jax.jit(function, donate_argnames="x" if writes else None)
        call = f"jitted({inputs}).block_until_ready()"
        if writes:
            exec(f"def write():\n global x\n x = {call}", names)
            call = "write()"
        exec(call, names)
        return call

    return Library("jax", jax.numpy, jax.numpy.array, np.asarray, partial(translate, jax.numpy), stage)


def installed_peers(names: Collection[str]) -> list[Library]:
    """The peers that are named and installed, on as many threads as ours; JAX always takes every core."""
    # Intel's OpenMP spins for 200 ms after a call, and every turn would have to wait that out.
    os.environ.setdefault("KMP_BLOCKTIME", "2")
    peers = [_jax()] if "jax" in names and find_spec("jax") else []
    # PyTorch goes first: importing Paddle sets OMP_NUM_THREADS to 1.
    for name in ("torch", "paddle"):
        if name in names and find_spec(name):
            with warnings.catch_warnings(action="ignore"):
                module = import_module(name)
            (module if name == "torch" else module.base.core).set_num_threads(pc.get_num_threads())
            peers.append(_through_dlpack(module))
            if name == "torch" and COMPILED in names:
                peers.append(_compiled(peers[-1]))
    return peers
