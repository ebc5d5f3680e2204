"""Functions of one number that run a vector loop of ours on the CPU, wherever they compute in float32.

Elsewhere, and in primitives, each is its expression in ordinary ops. Every branch of those is smooth up to
its border, so that derivatives of any order are right there.
"""

from __future__ import annotations

import math

from paddle_cy._registry import OPS
from paddle_cy._tensor import Tensor
from paddle_cy.nn.functional._composite import Composite, Rule, Rules
from paddle_cy.ops.elementwise import exp, log1p, tanh
from paddle_cy.ops.partials import Partials
from paddle_cy.ops.selection import where


def _sigmoid(x: Tensor) -> Tensor:
    negative = x < 0
    small = exp(where(negative, x, -x))
    return where(negative, small, 1) / (1 + small)


def _log_one_plus_exp(x: Tensor) -> Tensor:
    negative = x < 0
    return where(negative, 0, x) + log1p(exp(where(negative, x, -x)))


def normal_density(x: Tensor) -> Tensor:
    return vector_exp(x * -0.5 * x) * (1 / math.sqrt(2 * math.pi))


vector_exp = Composite("vector_exp", exp, has_loop=True, derivative=Partials(lambda t, out: t * out))
vector_tanh = Composite(
    "vector_tanh", tanh, has_loop=True, derivative=Partials(lambda t, out: t * (1 - out * out))
)
normal_cdf = Composite(
    "normal_cdf",
    lambda x: OPS["erfc"](x * -math.sqrt(0.5)) * 0.5,
    has_loop=True,
    derivative=Partials(lambda t, x: t * normal_density(x)),
)
# From the result y, a slope of y * (1 - y) would lose the upper tail.
logistic: Composite = Composite(
    "sigmoid",
    _sigmoid,
    has_loop=True,
    derivative=Rules(Rule((0,), lambda t, x: t * (logistic(x) * logistic(-x)))),
)
log_one_plus_exp = Composite(
    "log_one_plus_exp",
    _log_one_plus_exp,
    has_loop=True,
    derivative=Rules(Rule((0,), lambda t, x: t * logistic(x))),
)
