"""Capturing a layer's forward pass as a program, replaying it, and keeping it in files."""

from paddle_cy import _public
from paddle_cy.jit._files import load as load, save as save
from paddle_cy.jit._traced import TracedLayer as TracedLayer

_public.declare(globals())
