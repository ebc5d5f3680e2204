"""Tensor's entry in the libraries that keep a table of array types: einops, and PyTorch's DataLoader.

Neither has a protocol or an entry point, and we import neither. So each is told as it is imported, or now.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from typing import Any

from paddle_cy._exchange._convert import from_numpy
from paddle_cy._tensor import Tensor
from paddle_cy.ops.operands import is_inexact


def _tell_einops(backends: Any) -> None:
    class Backend(backends.NumpyBackend):  # type: ignore[misc]
        """It calls NumPy's functions, which hand tensors to our ops."""

        framework_name = "paddle_cy"
        from_numpy = staticmethod(from_numpy)
        to_numpy = staticmethod(Tensor.numpy)

        def is_appropriate_type(self, x: object) -> bool:
            return isinstance(x, Tensor)

        def is_float_type(self, x: Tensor) -> bool:
            return is_inexact(x.dtype)

    _kept.append(Backend)  # einops finds it among the subclasses, which are weak references


def _tell_torch(collating: Any) -> None:
    def collate(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        """As for ndarrays, the batch is a torch.Tensor."""
        torch = collating.torch
        theirs = [torch.from_dlpack(x) if isinstance(x, Tensor) else torch.as_tensor(x) for x in batch]
        return collating.collate(theirs, collate_fn_map=collate_fn_map)

    collating.default_collate_fn_map.setdefault(Tensor, collate)


_kept: list[type] = []
_TABLES: dict[str, Callable[[Any], None]] = {
    "einops._backends": _tell_einops,
    "torch.utils.data._utils.collate": _tell_torch,
}


def _tell(name: str, module: Any) -> None:
    with suppress(AttributeError):  # a release that has moved its table must still import
        _TABLES[name](module)


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _tell(module.__spec__.name, module)


class _Finder:
    """It finds nothing itself, and passes on what the other finders say of the modules that hold a table."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _TABLES:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if (spec := finder.find_spec(name, path, target)) is not None:
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
        return None


sys.meta_path.insert(0, _Finder())
for _name in _TABLES.keys() & sys.modules.keys():
    _tell(_name, sys.modules[_name])
