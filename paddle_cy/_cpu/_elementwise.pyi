from collections.abc import Callable
from typing import Any, Self, final

import numpy as np

from paddle_cy._cpu._kernel import Kernel
from paddle_cy._tensor import Tensor

@final
class ElementwiseKernel(Kernel):
    def __new__(
        cls,
        name: str,
        fallback: Callable[..., Tensor],
        signature: Callable[..., Any],
        ufunc: np.ufunc | None,
        *,
        cheap: bool = ...,
        dense: bool = ...,
        differs: str = ...,
        shortcuts: dict[float, str] | None = ...,
    ) -> Self: ...
