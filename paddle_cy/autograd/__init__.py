"""Gradients: `grad`, the gradient modes, Tensor's gradient members, and PyLayer."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

from paddle_cy import _public
from paddle_cy.autograd import members as _members  # noqa: F401
from paddle_cy.autograd.gradients import (
    backward as backward,
    enable_grad as enable_grad,
    grad as grad,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)

# `import paddle_cy` loads this package for Tensor's members. These names wait for their first use.
_LAZY_NAMES = {
    **dict.fromkeys(("hessian", "jacobian", "jvp", "vjp"), "functional"),
    **dict.fromkeys(("PyLayer", "PyLayerContext"), "py_layer"),
}

if _TYPE_CHECKING:
    from paddle_cy.autograd.functional import hessian as hessian, jacobian as jacobian, jvp as jvp, vjp as vjp
    from paddle_cy.autograd.py_layer import PyLayer as PyLayer, PyLayerContext as PyLayerContext
else:

    def __getattr__(name: str) -> _Any:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(_import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        _public.set_path(value, __name__)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_NAMES})


_public.declare(globals(), *_LAZY_NAMES)
