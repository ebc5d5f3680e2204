from typing import Any

from paddle_cy._strided import Strided
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike

def get_item(x: Strided, key: Any) -> Tensor: ...
def set_item(x: Strided, value: ArrayLike, key: Any) -> None: ...
