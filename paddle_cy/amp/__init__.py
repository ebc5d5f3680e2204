"""Mixed precision in float16 or bfloat16, on every place."""

from paddle_cy import _public
from paddle_cy.amp._casting import auto_cast as auto_cast, decorate as decorate
from paddle_cy.amp._scaler import GradScaler as GradScaler

_public.declare(globals())
