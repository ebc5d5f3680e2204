"""The modes in which layers, optimisers and the loss scaler do their own arithmetic."""

from paddle_cy.tracer.autocast import autocast_policy
from paddle_cy.tracer.scope import Scope
from paddle_cy.tracer.tape import grad_enabled

# For updates of state, which get no history and keep their dtype.
bookkeeping = Scope(lambda: {grad_enabled: False, autocast_policy: None})
