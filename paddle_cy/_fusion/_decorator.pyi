from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from paddle_cy._array._strided import Strided

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

def call_fused(
    function: Callable[..., _Result], tensors: tuple[Strided, ...], *arguments: Any
) -> _Result: ...
def keep(tensors: Iterable[object]) -> None: ...
def fuse(function: _Function, /) -> _Function: ...
