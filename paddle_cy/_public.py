"""Which names a module offers, and the public paths by which they pickle.

`declare` and the lists take a module's `globals()` and set its `__all__`. Type checkers read only a literal
`__all__`. Where there is none they offer what is defined, and what is imported by `*` or as `name as name`.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from inspect import unwrap
from types import FunctionType, MethodType, ModuleType
from typing import Any, Concatenate, ForwardRef, ParamSpec, TypeVar, cast

from paddle_cy._registry import FUNCTIONS, Op, register
from paddle_cy._spellings import spelled

_P = ParamSpec("_P")
_First = TypeVar("_First")
_Result = TypeVar("_Result")
_packages = {"paddle_cy"}  # those that have declared their names
# What the original bindings have in `core` and we have on a higher floor. The package says how to get each.
lent_to_core: dict[str, Callable[[], Any]] = {}


def list_registered(namespace: dict[str, Any], *more: str, but: Container[str] = ()) -> None:
    """Offers the registered functions that the module has defined, or has had a table make."""
    names = [
        name
        for name, function in FUNCTIONS.items()
        if namespace.get(name) is function
        and ((body := unwrap(function)).__globals__ is namespace or "<locals>" in body.__code__.co_qualname)
    ]
    namespace["__all__"] = sorted(name for name in {*names, *more} if name not in but)


def variant(
    body: Callable[Concatenate[_First, _P], _Result], first: _First, doc: str, name: str = ""
) -> Callable[_P, _Result]:
    """Registers `body` with its first argument given: one of several functions that differ only in that.

    It is named `name`, or else after the op that `first` is.
    """
    name = name or cast("Op", first).name
    own = FunctionType(body.__code__, body.__globals__, name, body.__defaults__)
    own.__qualname__, own.__kwdefaults__, own.__doc__ = name, body.__kwdefaults__, doc
    leading = body.__code__.co_varnames[0]
    own.__annotations__ = {key: hint for key, hint in body.__annotations__.items() if key != leading}
    bound = MethodType(own, first)  # it has the signature, and its errors have the name
    return register(spelled(bound))


def list_classes(namespace: dict[str, Any], but: Container[str] = ()) -> None:
    """Offers the classes that the module has defined."""
    own = (each for each in namespace.values() if isinstance(each, type))
    names = (each.__name__ for each in own if each.__module__ == namespace["__name__"])
    namespace["__all__"] = sorted(name for name in names if name[0] != "_" and name not in but)


def declare(namespace: dict[str, Any], *more: str) -> None:
    """Offers all but modules and private names, and makes the package their path unless they have one."""
    names = {name for name, value in namespace.items() if name[0] != "_" and type(value) is not ModuleType}
    namespace["__all__"] = sorted(names.union(more))
    # Classes come last, so that a function which is also a method keeps its own name.
    values = [namespace[name] for name in namespace["__all__"] if callable(namespace.get(name))]
    for value in sorted(values, key=lambda value: isinstance(value, type)):
        set_path(value, namespace["__name__"])


def set_path(value: Any, package: str) -> None:
    """Pickle stores `__module__` and `__qualname__`. Were they the source file's, it could never move."""
    _packages.add(package)
    if _lacks_path(value):
        # `typing` reads a class's annotations in its `__module__`, unless they name their own.
        hints = vars(value).get("__annotations__", {}) if isinstance(value, type) else {}
        for name, hint in hints.items():
            if isinstance(text := getattr(hint, "__forward_arg__", hint), str):
                hints[name] = ForwardRef(text, module=value.__module__, is_class=True)
        value.__module__ = package
    for name, member in vars(value).items() if isinstance(value, type) else ():
        function = member.__func__ if isinstance(member, staticmethod) else member
        if hasattr(function, "__code__") and _lacks_path(function):
            function.__module__, function.__qualname__ = value.__module__, f"{value.__qualname__}.{name}"


def _lacks_path(value: Any) -> bool:
    return value.__module__.startswith("paddle_cy") and value.__module__ not in _packages
