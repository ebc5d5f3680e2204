from paddle_cy._array._strided import Strided
from paddle_cy._tensor import Tensor

def nonzero(x: Strided) -> tuple[Tensor, ...]: ...
