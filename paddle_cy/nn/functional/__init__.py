"""What the layers compute, as functions with Paddle's signatures. Their `name` argument has no effect."""

from paddle_cy import _public
from paddle_cy.nn.functional._activations import (
    gelu as gelu,
    hardswish as hardswish,
    leaky_relu as leaky_relu,
    log_softmax as log_softmax,
    relu as relu,
    sigmoid as sigmoid,
    silu as silu,
    softmax as softmax,
    softplus as softplus,
    tanh as tanh,
)
from paddle_cy.nn.functional._dense import dropout as dropout, embedding as embedding, linear as linear
from paddle_cy.nn.functional._losses import (
    binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    cross_entropy as cross_entropy,
    mse_loss as mse_loss,
)
from paddle_cy.nn.functional._normalization import (
    batch_norm as batch_norm,
    group_norm as group_norm,
    instance_norm as instance_norm,
    layer_norm as layer_norm,
)
from paddle_cy.nn.functional._windows import (
    avg_pool2d as avg_pool2d,
    conv2d as conv2d,
    max_pool2d as max_pool2d,
)

_public.declare(globals())
