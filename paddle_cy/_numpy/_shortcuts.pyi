from collections.abc import Callable
from typing import Any

__all__ = ["FOR_METHODS"]

FOR_METHODS: dict[str, Callable[..., Any]]
