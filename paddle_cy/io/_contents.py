"""What a file holds, before its tensors are read: each format describes it, and `load` reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType

# The name under which a lone tensor is stored, in formats where everything has a name.
LONE = "__tensor__"


@dataclass(eq=False)
class Unread:
    """A tensor that is still in its file. A dtype that we lack is the file's name for it."""

    shape: tuple[int, ...]
    dtype: DType | str
    read: Callable[[], Tensor]


def unreadable(shape: tuple[int, ...], dtype: str, cause: str = "") -> Unread:
    """An entry that is an obstacle only to whoever asks for it."""

    def refuse() -> NoReturn:
        raise ValueError(cause or f"a tensor has dtype {dtype}, which is not supported")

    return Unread(shape, dtype, refuse)


def converted(value: Any, convert: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """A copy with `convert` applied, outside in. What a file shares is converted once, and stays shared."""
    if id(value) not in done:
        result = convert(value)
        if result is value and isinstance(value, dict):
            result = {key: converted(item, convert, done) for key, item in value.items()}
        elif result is value and isinstance(value, list | tuple):
            result = type(value)([converted(item, convert, done) for item in value])
        done[id(value)] = result
    return done[id(value)]


def read(contents: Any) -> Any:
    """Tensors in place of the entries. One that cannot be read is refused before any other is read."""
    converted(contents, lambda x: x.read() if isinstance(x, Unread) and isinstance(x.dtype, str) else x, {})
    return converted(contents, lambda x: x.read() if isinstance(x, Unread) else x, {})


def by_name(contents: Any, file_size: int) -> dict[str, Unread]:
    """Every tensor, named by the keys and positions that lead to it, joined with dots."""
    entries: dict[str, Unread] = {}
    allowance = min(2**20 + 16 * file_size, 2**28)  # shared containers multiply the routes

    def visit(prefix: str, container: Any) -> None:
        nonlocal allowance
        allowance -= len(container)
        for key, value in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(value, Unread | dict | list | tuple):
                name = f"{prefix}{key}"
                allowance -= len(name) + 8
                if not isinstance(value, Unread):
                    visit(f"{name}.", value)
                elif entries.setdefault(name, value) is not value:
                    raise ValueError(f"two of its tensors would both be named {name!r}")
            if allowance < 0:
                raise ValueError("its entries have too many names to list")

    visit("", contents if isinstance(contents, dict | list | tuple) else {LONE: contents})
    return entries


def selected(available: dict[Any, Any], keys: Iterable[Any], path: str) -> dict[Any, Any]:
    if missing := [key for key in keys if key not in available]:
        raise KeyError(f"{path!r} has no entry {', '.join(map(repr, missing[:20]))}")
    return {key: available[key] for key in keys}
