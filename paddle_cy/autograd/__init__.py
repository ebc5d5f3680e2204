"""Gradients: `grad`, the gradient modes, Tensor's gradient members, and PyLayer."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from paddle_cy.autograd import members as _members  # noqa: F401
from paddle_cy.autograd.gradients import backward, enable_grad, grad, is_grad_enabled, no_grad

# `import paddle_cy` loads this package for Tensor's members. These names wait for their first use.
_LAZY_NAMES = {
    **dict.fromkeys(("hessian", "jacobian", "jvp", "vjp"), "functional"),
    **dict.fromkeys(("PyLayer", "PyLayerContext"), "py_layer"),
}

if _TYPE_CHECKING:
    from paddle_cy.autograd.functional import hessian, jacobian, jvp, vjp
    from paddle_cy.autograd.py_layer import PyLayer, PyLayerContext
else:

    def __getattr__(name: str) -> _Any:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(_import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "jvp",
    "no_grad",
    "vjp",
]
