from collections.abc import Callable
from typing import Any, Self, final

import numpy as np
from typing_extensions import disjoint_base

from paddle_cy._tensor import Tensor

DENSE_OPS: tuple[str, ...]

@disjoint_base
class Kernel:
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
