"""Paddle's imperative mode by its own names: the tracer, Layer and the classic PyLayer."""

from paddle_cy._program import capture as _capture  # noqa: F401 (gives Tracer its recorder)
from paddle_cy.imperative.py_layer import PyLayer, to_variable
from paddle_cy.nn import Layer
from paddle_cy.tracer.autocast import AmpLevel
from paddle_cy.tracer.names import UniqueNameGenerator
from paddle_cy.tracer.slots import pass_stop_gradient
from paddle_cy.tracer.tracer import Tracer, get_current_tracer, guard, set_current_tracer

__all__ = [
    "AmpLevel",
    "Layer",
    "PyLayer",
    "Tracer",
    "UniqueNameGenerator",
    "get_current_tracer",
    "guard",
    "pass_stop_gradient",
    "set_current_tracer",
    "to_variable",
]
