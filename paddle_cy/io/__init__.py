"""Saving and loading: safetensors, NumPy's formats and Paddle's."""

from paddle_cy.io._files import load, load_metadata, save

__all__ = ["load", "load_metadata", "save"]
