"""The base of the built-in layers, each of which calls a function of `nn.functional`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike
from paddle_cy.nn._layer import Layer


class Configured(Layer):
    """A layer that keeps the keyword arguments of its function, and shows those that aren't the default."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        super().__init_subclass__()
        if function is not None:
            cls._function = staticmethod(function)

    def __init__(self, name: str | None = None, **options: Any) -> None:
        super().__init__(name=name)
        self._options = options

    def forward(self, x: ArrayLike) -> Tensor:
        return type(self)._function(x, **self._options)

    def _sizes(self) -> dict[str, Any]:
        """The settings that the parameters' shapes tell."""
        return {}

    def extra_repr(self) -> str:
        defaults = {key: each.default for key, each in inspect.signature(self._function).parameters.items()}
        changed = {key: value for key, value in self._options.items() if value != defaults.get(key)}
        return ", ".join(f"{key}={value!r}" for key, value in (self._sizes() | changed).items())
