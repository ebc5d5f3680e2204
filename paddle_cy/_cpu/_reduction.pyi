from collections.abc import Callable
from typing import Self, final

from paddle_cy._cpu._kernel import Kernel
from paddle_cy._tensor import Tensor

@final
class ReductionKernel(Kernel):
    def __new__(
        cls,
        fallback: Callable[..., Tensor],
        fold: str,
        *,
        centre: str | None = ...,
        averages: bool = ...,
        takes_root: bool = ...,
        of_truth: bool = ...,
    ) -> Self: ...
