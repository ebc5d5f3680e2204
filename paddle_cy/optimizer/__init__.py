"""Optimisers, with Paddle's names, arguments and state keys."""

from paddle_cy.optimizer._base import Optimizer
from paddle_cy.optimizer._rules import SGD, Adam, AdamW, Momentum

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer"]
