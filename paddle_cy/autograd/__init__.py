"""Gradients: `grad`, the gradient modes, Tensor's gradient members, and PyLayer."""

from paddle_cy.autograd import members as _members  # noqa: F401
from paddle_cy.autograd.functional import hessian, jacobian, jvp, vjp
from paddle_cy.autograd.gradients import backward, enable_grad, grad, is_grad_enabled, no_grad
from paddle_cy.autograd.py_layer import PyLayer, PyLayerContext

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
