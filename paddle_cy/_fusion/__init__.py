"""`pc.fuse`: pending expressions, and their evaluation in passes of the tile driver."""

from paddle_cy import _public
from paddle_cy._fusion._decorator import fuse as fuse

_public.set_path(fuse, "paddle_cy")
