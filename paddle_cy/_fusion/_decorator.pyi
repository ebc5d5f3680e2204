from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

def call_fused(function: Callable[..., _Result], *arguments: Any) -> _Result: ...
def fuse(function: _Function, /) -> _Function: ...
