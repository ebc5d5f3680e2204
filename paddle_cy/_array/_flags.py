"""`Tensor.flags`: the layout and write flags, under NumPy's names."""

from __future__ import annotations

from typing import Any

import numpy as np

from paddle_cy._array import _views
from paddle_cy._array._strided import Strided

_NAMES = ("c_contiguous", "f_contiguous", "owndata", "writeable", "aligned", "writebackifcopy")
_NumpyFlags: Any = type(np.empty(0).flags)
_BITS = (0x1, 0x2, 0x4, 0x400, 0x100, 0x2000)  # as in NumPy's C API
_DERIVED = ("behaved", "carray", "farray", "contiguous", "fortran", "fnc", "forc")
_KEYS = {
    **{name.upper(): name for name in _NAMES + _DERIVED},
    **dict(zip(("C", "F", "O", "W", "A", "X", "B", "CA", "FA"), _NAMES + _DERIVED, strict=False)),
}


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
        return _views.transpose(getattr(self._tensor, "_twin", self._tensor), None).is_contiguous()

    fortran = f_contiguous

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
        # Our own blocks are aligned, and asking for their address would mark them as given away.
        start = tensor._offset if tensor._storage.owner is None else tensor.data_ptr()
        return not tensor.size or not any(n % tensor.dtype.alignment for n in (start, *steps))

    @aligned.setter
    def aligned(self, aligned: bool) -> None:
        if bool(aligned) != self.aligned:
            raise ValueError(
                f"cannot set `aligned` to {aligned}: it follows from the address and the strides"
            )

    @property
    def writebackifcopy(self) -> bool:
        """Always False: no tensor is a temporary stand-in for another."""
        return False

    @writebackifcopy.setter
    def writebackifcopy(self, value: bool) -> None:
        if value:
            raise ValueError("cannot set `writebackifcopy` to True")

    @property
    def behaved(self) -> bool:
        return self.aligned and self.writeable

    @property
    def carray(self) -> bool:
        return self.behaved and self.c_contiguous

    @property
    def farray(self) -> bool:
        return self.behaved and self.fnc

    @property
    def fnc(self) -> bool:
        """Fortran order, and not C order too."""
        return not self.c_contiguous and self.f_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def num(self) -> int:
        return sum(bit for name, bit in zip(_NAMES, _BITS, strict=True) if getattr(self, name))

    def __eq__(self, other: Any) -> bool:
        return self.num == other.num if isinstance(other, Flags | _NumpyFlags) else NotImplemented

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _KEYS[key]))

    def __setitem__(self, key: str, value: bool) -> None:
        if _KEYS[key] not in ("writeable", "aligned", "writebackifcopy"):
            raise KeyError(f"the flag {key!r} cannot be set")
        setattr(self, _KEYS[key], value)

    def __repr__(self) -> str:
        return "\n".join(f"  {name.upper()} : {getattr(self, name)}" for name in _NAMES)
