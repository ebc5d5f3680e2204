"""`Tensor.flags`: the layout and write flags, under NumPy's names."""

from __future__ import annotations

from paddle_cy._array import _views
from paddle_cy._array._strided import Strided

_NAMES = ("c_contiguous", "f_contiguous", "owndata", "writeable", "aligned")
_KEYS = {key: name for name in _NAMES for key in (name.upper(), name[0].upper())}


class Flags:
    """Read as attributes or by key, as `flags.c_contiguous` or `flags["C_CONTIGUOUS"]`."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Strided) -> None:
        self._tensor = tensor

    @property
    def c_contiguous(self) -> bool:
        return self._tensor.is_contiguous()

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return _views.transpose(self._tensor, None).is_contiguous()

    @property
    def owndata(self) -> bool:
        return self._tensor._root is None and not self._tensor._storage.borrowed

    @property
    def writeable(self) -> bool:
        """Can be cleared, which binds later views and exports too."""
        return not self._tensor._readonly

    @writeable.setter
    def writeable(self, writeable: bool) -> None:
        self._tensor._readonly = not writeable

    @property
    def aligned(self) -> bool:
        tensor = self._tensor
        steps = [stride for length, stride in zip(tensor.shape, tensor.strides, strict=True) if length > 1]
        return not tensor.size or not any(n % tensor.dtype.alignment for n in (tensor.data_ptr(), *steps))

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _KEYS[key]))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _KEYS[key], value)

    def __repr__(self) -> str:
        return "\n".join(f"  {name.upper()} : {getattr(self, name)}" for name in _NAMES)
