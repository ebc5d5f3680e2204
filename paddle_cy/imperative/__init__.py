"""Paddle's imperative mode by its own names: the tracer, Layer and the classic PyLayer."""

from paddle_cy import _public
from paddle_cy._program import capture as _capture  # noqa: F401 (gives Tracer its recorder)
from paddle_cy.imperative.py_layer import PyLayer as PyLayer, to_variable as to_variable
from paddle_cy.nn import Layer as Layer
from paddle_cy.tracer.autocast import AmpLevel as AmpLevel
from paddle_cy.tracer.names import UniqueNameGenerator as UniqueNameGenerator
from paddle_cy.tracer.slots import pass_stop_gradient as pass_stop_gradient
from paddle_cy.tracer.tracer import (
    Tracer as Tracer,
    get_current_tracer as get_current_tracer,
    guard as guard,
    set_current_tracer as set_current_tracer,
)

_public.declare(globals())
