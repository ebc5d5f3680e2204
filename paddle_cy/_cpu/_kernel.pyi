from typing import Any

from typing_extensions import disjoint_base

from paddle_cy._tensor import Tensor

@disjoint_base
class Kernel:
    def __call__(self, *operands: Any, **attrs: Any) -> Tensor: ...
    def write(self, operands: tuple[Any, ...], out: object) -> Tensor | None: ...
