from collections.abc import Callable
from typing import Any, Self, final

from paddle_cy._tensor import Tensor

REDUCTION_NAMES: tuple[str, ...]

@final
class ReductionKernel:
    def __new__(cls, name: str, fallback: Callable[..., Tensor]) -> Self: ...
    def __call__(self, *operands: Any, **attrs: Any) -> Tensor: ...
