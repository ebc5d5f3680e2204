from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from typing_extensions import disjoint_base

from paddle_cy._tensor import Tensor

REDUCTION_NAMES: tuple[str, ...]

@disjoint_base
class Kernel:
    @property
    def name(self) -> str: ...
    @property
    def fallback(self) -> Callable[..., Tensor]: ...
    def __call__(self, *operands: Any, **attrs: Any) -> Tensor: ...
    def write(self, operands: tuple[Any, ...], out: object) -> Tensor | None: ...

@final
class ElementwiseKernel(Kernel):
    def __new__(
        cls, name: str, fallback: Callable[..., Tensor], signature: Callable[..., Any], ufunc: np.ufunc | None
    ) -> Self: ...

@final
class MatmulKernel(Kernel):
    def __new__(cls, name: str, fallback: Callable[..., Tensor]) -> Self: ...

@final
class ReductionKernel(Kernel):
    def __new__(cls, name: str, fallback: Callable[..., Tensor]) -> Self: ...
