from typing import Any, SupportsIndex

from paddle_cy._place import Place
from paddle_cy._strided import Strided
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DTypeLike, ShapeLike

def empty(shape: ShapeLike, dtype: DTypeLike, place: Place, zeroed: bool = False) -> Tensor: ...
def copy(source: Strided, dtype: DTypeLike = None, place: Place | None = None) -> Tensor: ...
def assign(target: Strided, source: Strided) -> None: ...
def common_place(operands: tuple[Any, ...]) -> Place: ...
def concat(
    *pieces: Strided,
    axis: SupportsIndex,
    out: Strided | None = None,
    dtype: DTypeLike = None,
    casting: str = "same_kind",
) -> Tensor: ...
