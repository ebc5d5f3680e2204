from typing import Any

from paddle_cy._place import PlaceLike
from paddle_cy._tensor import Tensor

def from_dlpack(
    x: Any,
    /,
    *,
    device: PlaceLike | None = None,
    copy: bool | None = None,
    place: PlaceLike | None = None,
) -> Tensor: ...
