"""What the layers compute, as functions with Paddle's signatures. Their `name` argument has no effect."""

from paddle_cy import _public
from paddle_cy.nn.functional._activations import *
from paddle_cy.nn.functional._dense import *
from paddle_cy.nn.functional._losses import *
from paddle_cy.nn.functional._normalization import *
from paddle_cy.nn.functional._windows import *

_public.declare(globals())
