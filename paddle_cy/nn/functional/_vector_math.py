"""Functions of one number that run a vector loop of ours on the CPU, wherever they compute in float32.

Elsewhere, and in primitives, each is its expression in ordinary ops. Every branch of those is smooth up to
its border, so that derivatives of any order are right there.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._registry import OPS, Op
from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._composite import Composite
from paddle_cy.ops.derivatives import Partials, Rule
from paddle_cy.ops.elementwise import exp, log1p, tanh
from paddle_cy.ops.selection import where


def _with_loop(name: str, body: Callable[[Tensor], Tensor], rule: Rule) -> Op:
    def with_loop(run: Callable[..., Tensor]) -> ElementwiseKernel:
        return ElementwiseKernel(name, run, lambda x: ((x.dtype,), (x.dtype,), x.dtype), None, cheap=True)

    return Composite(name, body, front=with_loop, derivative=Partials(rule))


def _logistic(x: Tensor) -> Tensor:
    negative = x < 0
    small = exp(where(negative, x, -x))
    return where(negative, small, 1) / (1 + small)


def _log_one_plus_exp(x: Tensor) -> Tensor:
    negative = x < 0
    return where(negative, 0, x) + log1p(exp(where(negative, x, -x)))


def normal_density(x: Tensor) -> Tensor:
    return vector_exp(x * -0.5 * x) * (1 / math.sqrt(2 * math.pi))


def logistic_slope(x: Tensor) -> Tensor:
    """From the result y, y * (1 - y) would lose the upper tail."""
    return logistic(x) * logistic(-x)


vector_exp = _with_loop("vector_exp", exp, lambda t, out: t * out)
vector_tanh = _with_loop("vector_tanh", tanh, lambda t, out: t * (1 - out * out))
normal_cdf: Op = _with_loop(
    "normal_cdf", lambda x: OPS["erfc"](x * -math.sqrt(0.5)) * 0.5, lambda t, x: t * normal_density(x)
)
logistic: Op = _with_loop("logistic", _logistic, lambda t, x: t * logistic_slope(x))
log_one_plus_exp = _with_loop("log_one_plus_exp", _log_one_plus_exp, lambda t, x: t * logistic(x))
