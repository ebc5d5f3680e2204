"""Mixed precision in float16 or bfloat16, on every place."""

from paddle_cy.amp._casting import auto_cast, decorate
from paddle_cy.amp._scaler import GradScaler

__all__ = ["GradScaler", "auto_cast", "decorate"]
