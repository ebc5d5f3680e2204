"""Layers, with Paddle's names, arguments and parameter layouts."""

from paddle_cy import _public
from paddle_cy.nn import functional as functional, initializer as initializer, loss as loss
from paddle_cy.nn._clipping import *
from paddle_cy.nn._containers import LayerDict as LayerDict, LayerList as LayerList, Sequential as Sequential
from paddle_cy.nn._layer import Layer as Layer
from paddle_cy.nn._learned import *
from paddle_cy.nn._parameter import ParamAttr as ParamAttr, Parameter as Parameter
from paddle_cy.nn._stateless import *

_public.declare(globals(), "functional", "initializer", "loss")
