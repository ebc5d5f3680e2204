from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from typing_extensions import disjoint_base

from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Hook: TypeAlias = Callable[[Op, tuple[Any, ...], dict[str, Any]], Any]
_FallbackCheck: TypeAlias = Callable[[str, tuple[Tensor, ...], tuple[Tensor, ...], bool | None], object]

class Spec(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType

autocast_policy: ContextVar[Any]
observers: ContextVar[tuple[Any, ...]]
OPERAND: str
OPS: dict[str, Op]
FUNCTIONS: dict[str, Callable[..., Any]]

@disjoint_base
class Op:
    name: str
    infer: Callable[..., Any]
    cpu: Callable[..., Any]
    cuda: Callable[..., Any] | None
    decompose: Callable[..., Any] | None
    autocast: str | None
    derivative: Any
    views: bool
    writes: bool
    random: bool
    reshapes: bool
    invertible: bool
    transparent: bool
    detaches: bool
    order: str | None
    def __init__(
        self,
        name: str,
        *,
        infer: Callable[..., Any],
        cpu: Callable[..., Any],
        cuda: Callable[..., Any] | None = None,
        decompose: Callable[..., Any] | None = None,
        autocast: str | None = None,
        derivative: Any = None,
        views: bool = False,
        writes: bool = False,
        random: bool = False,
        reshapes: bool = False,
        invertible: bool = False,
        transparent: bool = False,
        detaches: bool = False,
        order: str | None = None,
    ) -> None: ...
    def __call__(self, *inputs: Any, **attrs: Any) -> Tensor: ...
    def apply(self, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Tensor: ...
    def run(self, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Tensor: ...

@disjoint_base
class Mode:
    def __new__(cls, everywhere: bool = True) -> Self: ...

def any_traced(operands: tuple[Any, ...]) -> bool: ...
def has_tangent(operand: object) -> bool: ...
def set_hook(function: _Hook | None) -> _Hook | None: ...
def register(function: _Function) -> _Function: ...
def set_fallback_check(function: _FallbackCheck | None) -> _FallbackCheck | None: ...
def check_fallback(
    name: str, tensors: tuple[Tensor, ...], written: tuple[Tensor, ...], floating: bool | None
) -> None: ...
