"""Capturing a layer's forward pass as a program, replaying it, and keeping it in files."""

from paddle_cy.jit._files import load, save
from paddle_cy.jit._traced import TracedLayer

__all__ = ["TracedLayer", "load", "save"]
