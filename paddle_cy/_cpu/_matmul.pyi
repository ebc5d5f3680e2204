from collections.abc import Callable
from typing import Self, final

from paddle_cy._cpu._kernel import Kernel
from paddle_cy._tensor import Tensor

@final
class MatmulKernel(Kernel):
    def __new__(cls, fallback: Callable[..., Tensor]) -> Self: ...
