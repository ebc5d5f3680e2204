"""Saving and loading: safetensors, NumPy's formats and Paddle's; and loading PyTorch's."""

from paddle_cy import _public
from paddle_cy.io._files import inspect as inspect, load as load, load_metadata as load_metadata, save as save

_public.declare(globals())
