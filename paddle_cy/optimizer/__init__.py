"""Optimisers, with Paddle's names, arguments and state keys."""

from paddle_cy import _public
from paddle_cy.optimizer import lr as lr
from paddle_cy.optimizer._base import Optimizer as Optimizer
from paddle_cy.optimizer._rules import SGD as SGD, Adam as Adam, AdamW as AdamW, Momentum as Momentum

_public.declare(globals(), "lr")
