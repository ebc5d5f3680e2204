"""The autocast policy: which dtype an op's floating operands are cast to."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Any

from paddle_cy._array import _dtype
from paddle_cy._registry import OPS, Mode, Op, autocast_policy as autocast_policy
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DTypeLike
from paddle_cy.tracer.lists import name_set
from paddle_cy.tracer.scope import Scope

_FLOAT32 = _dtype.as_dtype("float32")
_CASTABLE = frozenset(map(_dtype.NAMES.index, ("float16", "bfloat16", "float32")))


class AmpLevel(enum.Enum):
    """O0 casts nothing, O1 casts the white ops down, and O2 casts all but the black ops down."""

    O0 = 0
    O1 = 1
    O2 = 2


class Policy:
    """One setting of autocast. The custom lists hold op names, and override the records' own classes."""

    def __init__(
        self,
        level: AmpLevel | str,
        dtype: DTypeLike = "float16",
        white: Iterable[str] | None = None,
        black: Iterable[str] | None = None,
    ) -> None:
        known = AmpLevel.__members__.get(level.upper()) if isinstance(level, str) else level
        if not isinstance(known, AmpLevel):
            raise ValueError(f"level must be 'O0', 'O1' or 'O2', got {level!r}")
        self.level, self.dtype = known, _dtype.as_dtype(dtype)
        self.white, self.black = name_set(white), name_set(black)
        if _dtype.compute_dtype(self.dtype) == self.dtype:
            raise ValueError(f"autocast's dtype must be float16 or bfloat16, got {self.dtype}")
        if both := self.white & self.black:
            raise ValueError(f"the custom white and black lists overlap in {sorted(both)}")
        self._mode = Mode(everywhere=False)

    def cast(self, op: Op, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """The operands as the op should get them. Promotion takes the other ops to their widest input."""
        if op.views or op.writes or op.autocast == "exempt":
            return inputs
        kind = "white" if op.name in self.white else "black" if op.name in self.black else op.autocast
        if kind is None and self.level is not AmpLevel.O2:
            return inputs
        dtype = _FLOAT32 if kind == "black" else self.dtype
        return tuple(
            OPS["astype"](each, dtype=dtype)
            if isinstance(each, Tensor) and each.dtype != dtype and _dtype.code_of(each.dtype) in _CASTABLE
            else each
            for each in inputs
        )


# For arithmetic of our own, such as a write that must not round the elements that it only keeps or moves.
uncast = Scope(lambda: {autocast_policy: None})
