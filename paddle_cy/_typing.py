"""Names for the kinds of argument that the public functions take."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Number: TypeAlias = bool | int | float | complex
ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = ShapeLike

# Both are open-ended: any object with an array protocol, and any object with a `dtype`.
ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
