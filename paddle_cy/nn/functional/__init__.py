"""What the layers compute, as functions with Paddle's signatures. Their `name` argument has no effect."""

from paddle_cy.nn.functional._activations import (
    gelu,
    hardswish,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from paddle_cy.nn.functional._dense import dropout, embedding, linear
from paddle_cy.nn.functional._losses import binary_cross_entropy_with_logits, cross_entropy, mse_loss
from paddle_cy.nn.functional._normalization import batch_norm, group_norm, instance_norm, layer_norm
from paddle_cy.nn.functional._windows import avg_pool2d, conv2d, max_pool2d

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "group_norm",
    "hardswish",
    "instance_norm",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "max_pool2d",
    "mse_loss",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
