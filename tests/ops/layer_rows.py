"""The op table's rows for nn.functional. The references are PyTorch's, behind Paddle's signatures."""

import numpy as np

import paddle_cy.nn  # noqa: F401
from paddle_cy._registry import OPS
from tests.ops.rows import Call, Row, T
from tests.optional import torch

X, CUBE, IMAGES = T(3, 4), T(2, 3, 4), T(2, 4, 5, 6)
UNIT, POSITIVE = {"low": 0.05, "high": 0.95}, {"low": 0.5, "high": 2}
ANY_SHAPE = [Call(X), Call(T()), Call(T(0, 2)), Call(T(9, low=-8, high=8))]
NOT_FLOATING = [(Call(T(3, dtype=np.int64)), TypeError), (Call("text"), TypeError)]


def ids(*shape, low=0, below):
    return T(*shape, low=low, high=below - 1, dtype=np.int64)


def row(name, calls, bad, reference=None, **fields):
    """`reference(torch.nn.functional, ...)` gets float64 tensors. By default, the same function there."""

    def on_arrays(*args, **kwargs):
        call = Call(*args, **kwargs)
        dtype = next((each.dtype for each in call.find(np.ndarray) if each.dtype.kind == "f"), None)
        if dtype is None:
            raise TypeError(f"{name} takes real floating values")
        call = call.map(np.ndarray, lambda a: torch.tensor(a.astype(float) if a.dtype.kind == "f" else a))
        F = torch.nn.functional
        result = reference(F, *call.args, **call.kwargs) if reference else call.on(getattr(F, name))
        return result.numpy().astype(dtype)

    return Row(f"nn.functional.{name}", calls, "f", bad, on_arrays, **fields)


def inner_row(name, calls, reference, bad=()):
    """For an op that only the layers and their derivatives call."""
    return row(name, calls, list(bad), reference, function=lambda *args, **attrs: OPS[name](*args, **attrs))


def gradient_of(function, x, grad):
    return torch.autograd.grad(function(x.requires_grad_()), x, grad)[0]


def standardize(x, epsilon):
    variance, mean = torch.var_mean(x, (0, 2), correction=0, keepdim=True)
    return (x - mean) / (variance + epsilon).sqrt()


def channels_first(reference):
    def in_any_format(F, x, *args, data_format="NCHW", **kwargs):
        if data_format == "NCHW":
            return reference(F, x, *args, **kwargs)
        return reference(F, x.movedim(-1, 1), *args, **kwargs).movedim(1, -1)

    return in_any_format


def conv2d(F, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if padding == "SAME":  # for a 3 x 3 kernel at stride 2 on 5 x 6
        padding = [1, 1, 0, 1]
    if isinstance(padding, list) and len(padding) == 4:
        sides = padding if isinstance(padding[0], int) else [*padding[2], *padding[3]]
        x, padding = F.pad(x, [*sides[2:], *sides[:2]]), 0
    return F.conv2d(x, weight, bias, stride, 0 if padding == "VALID" else padding, dilation, groups)


def conv1d(F, x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if isinstance(padding, list):
        x, padding = F.pad(x, padding if len(padding) == 2 else padding[1]), 0
    return F.conv1d(x, weight, bias, stride, "same" if padding == "SAME" else padding, dilation, groups)


def avg_pool2d(F, *args, exclusive=True, **kwargs):
    return F.avg_pool2d(*args, count_include_pad=not exclusive, **kwargs)


def embedding(F, x, weight, padding_idx=None):
    rows = F.embedding(x, weight)
    return rows if padding_idx is None else rows * (x != padding_idx % len(weight))[..., None]


def layer_norm(F, x, shape, weight=None, bias=None, epsilon=1e-5):
    affine = [None if each is None else each.reshape(shape) for each in (weight, bias)]
    return F.layer_norm(x, shape, *affine, epsilon)


def cross_entropy(F, x, label, weight=None, soft_label=False, axis=-1, use_softmax=True, **options):
    if not use_softmax:
        return F.nll_loss(x.log(), label, weight, **options)
    if soft_label and weight is not None:  # Paddle weighs each sample, and PyTorch each term
        shares = label @ weight
        return (F.cross_entropy(x, label, reduction="none") * shares).sum() / shares.sum()
    kept = label.ndim == x.ndim
    label = label.movedim(axis, 1) if soft_label else label.squeeze(axis) if kept else label
    losses = F.cross_entropy(x.movedim(axis, 1), label, weight, **options)
    return losses.unsqueeze(axis) if kept and losses.ndim else losses


POOLS = [
    Call(IMAGES, 2),
    Call(IMAGES, 3, 2, 1),
    Call(IMAGES, (2, 3), (2, 2), [1, 0], ceil_mode=True),
    Call(IMAGES, 2, data_format="NHWC"),
    Call(T(0, 2, 4, 4), 2),
]
BAD_POOLS = [
    (Call(CUBE, 2), ValueError),
    (Call(IMAGES, 7), ValueError),
    (Call(IMAGES, 0), ValueError),
    (Call(IMAGES, 2, padding=2), ValueError),
    (Call(IMAGES, 2, padding="VALID", ceil_mode=True), ValueError),
]
SOFTMAXES = [Call(X), Call(CUBE, 1), Call(T()), Call(T(0, 3)), Call(T(3, 0))]
FILTERS = T(3, 4, 3, 3, low=-0.2, high=0.2)

LAYER_ROWS = [
    *(row(name, ANY_SHAPE, NOT_FLOATING) for name in ("relu", "sigmoid", "silu", "hardswish", "relu6")),
    row("swish", ANY_SHAPE, NOT_FLOATING, lambda F, x: F.silu(x)),
    row(
        "hardsigmoid",
        [*ANY_SHAPE, Call(X, 0.4, 0.25)],
        NOT_FLOATING,
        lambda F, x, slope=0.1666667, offset=0.5: F.hardtanh(x * slope + offset, 0, 1),
    ),
    row(
        "conv1d",
        [
            Call(CUBE, T(2, 3, 2), T(2), padding=1),
            Call(CUBE, T(3, 1, 2), None, [2], [2, 1], [2], 3),
            Call(CUBE, T(2, 3, 3), padding="SAME"),
            Call(CUBE, T(2, 4, 2), padding=[[0, 0], [1, 0], [0, 0]], data_format="NLC"),
        ],
        [
            (Call(IMAGES, T(2, 4, 2)), ValueError),
            (Call(CUBE, T(2, 3, 2), stride=(1, 1)), ValueError),
            (Call(CUBE, T(2, 3, 2), padding=[[1, 0], [0, 0], [0, 0]]), ValueError),
        ],
        channels_first(conv1d),
    ),
    row(
        "adaptive_avg_pool2d",
        [
            *(Call(IMAGES, size) for size in (1, (5, 3), (3, 4), (None, 7))),
            Call(IMAGES, [3, None], data_format="NHWC"),
            Call(T(0, 2, 3, 3), 2),
        ],
        [(Call(CUBE, 1), ValueError), (Call(IMAGES, 0), ValueError), (Call(T(1, 1, 0, 2), 1), ValueError)],
        channels_first(lambda F, x, size: F.adaptive_avg_pool2d(x, size)),
    ),
    row(
        "l1_loss",
        [Call(X, T(3, 4, low=-1, high=1)), Call(X, T(3, 4, low=-1, high=1), reduction="none")],
        [(Call(X, T(3)), ValueError), (Call(X, X, "all"), ValueError)],
    ),
    row(
        "nll_loss",
        [
            Call(X, ids(3, below=4)),
            Call(CUBE, ids(2, 4, below=3), T(3, **POSITIVE), ignore_index=1),
            Call(CUBE, ids(2, 4, below=3), ignore_index=0, reduction="none"),
            Call(X, ids(3, below=4), reduction="sum"),
        ],
        [(Call(X, [0, 1, 4]), IndexError), (Call(X, [0, 1]), ValueError), (Call(T(3), 0), ValueError)],
    ),
    row("leaky_relu", [*ANY_SHAPE, Call(X, 0.3)], NOT_FLOATING),
    row("softplus", [*ANY_SHAPE, Call(X, 2, 3)], NOT_FLOATING),
    row("gelu", [*ANY_SHAPE, Call(X, approximate="tanh")], [*NOT_FLOATING, (Call(X, "erf"), ValueError)]),
    row("softmax", SOFTMAXES, [(Call(X, 2), IndexError)], lambda F, x, axis=-1: F.softmax(x, axis)),
    row("log_softmax", SOFTMAXES, [(Call(X, 2), IndexError)], lambda F, x, axis=-1: F.log_softmax(x, axis)),
    row(
        "linear",
        [
            Call(X, T(4, 2), T(2)),
            Call(CUBE, T(4, 2), T(2)),
            Call(T(4), T(4, 2)),
            Call(T(0, 4), T(4, 2), T(2)),
        ],
        [
            (Call(X, X), ValueError),
            (Call(X, T(4, 2), T(1)), ValueError),
            (Call(X, T(4, 2, dtype="f4")), ValueError),
        ],
        lambda F, x, weight, bias=None: F.linear(x, weight.T, bias),
    ),
    row(
        "embedding",
        [
            Call(ids(2, 5, below=3), X),
            Call(ids(7, below=3), X, -1),
            Call(ids(below=3), X),
            Call(ids(0, below=3), X),
        ],
        [
            (Call([3], X), IndexError),
            (Call([-1], X), IndexError),
            (Call([1.0], X), TypeError),
            (Call([1], X, 3), ValueError),
            (Call([1], X, sparse=True), NotImplementedError),
        ],
        embedding,
    ),
    row(
        "dropout",
        [Call(X), Call(CUBE, 0.25, axis=[0, 2]), Call(X, 1.0)],
        [(Call(X, 1.5), ValueError), (Call(X, mode="up"), ValueError), (Call(X, axis=2), IndexError)],
        lambda F, x, *_, **__: x,
        random=True,
        smooth=False,
    ),
    row(
        "conv2d",
        [
            Call(IMAGES, FILTERS, T(3), padding=1),
            Call(IMAGES, T(6, 2, 2, 3, low=-0.2, high=0.2), T(6), (2, 1), [2, 1], (2, 1), 2),
            Call(IMAGES, FILTERS, stride=2, padding="SAME"),
            Call(IMAGES, FILTERS, stride=3, padding=[0, 1, 2, 0]),
            Call(IMAGES, FILTERS, padding=[[0, 0], [0, 0], [1, 0], [0, 2]]),
            Call(T(1, 3, 5, 4), FILTERS, padding="VALID", data_format="NHWC"),
            Call(T(0, 4, 3, 3), FILTERS),
        ],
        [
            (Call(IMAGES, T(3, 3, 2, 2)), ValueError),
            (Call(IMAGES, T(3, 2, 2, 2), groups=2), ValueError),
            (Call(IMAGES, T(3, 4, 6, 2)), ValueError),
            (Call(IMAGES, FILTERS, T(1)), ValueError),
            (Call(IMAGES, FILTERS, padding=-1), ValueError),
            (Call(IMAGES, FILTERS, padding=[[1, 1]] * 4), ValueError),
            (Call(IMAGES, FILTERS, stride=0), ValueError),
        ],
        channels_first(conv2d),
    ),
    row(
        "max_pool2d",
        POOLS,
        [*BAD_POOLS, (Call(IMAGES, 2, return_mask=True), NotImplementedError)],
        channels_first(lambda F, *args, **kwargs: F.max_pool2d(*args, **kwargs)),
    ),
    row(
        "avg_pool2d",
        [*POOLS, Call(IMAGES, 3, 2, 1, True, exclusive=False), Call(IMAGES, 2, divisor_override=3)],
        BAD_POOLS,
        channels_first(avg_pool2d),
    ),
    row(
        "layer_norm",
        [Call(X, [4]), Call(CUBE, [3, 4], T(12), T(12), 0.1), Call(CUBE, [3, 4], None, X)],
        [(Call(X, [3]), ValueError), (Call(X, [4], T(3)), ValueError)],
        layer_norm,
    ),
    row(
        "batch_norm",
        [
            Call(X, T(4), T(4, **POSITIVE)),
            Call(IMAGES, T(4), T(4, **POSITIVE), T(4), T(4)),
            Call(CUBE, T(4), T(4, **POSITIVE), None, T(4), data_format="NLC"),
        ],
        [(Call(X, T(3), T(3)), ValueError), (Call(T(4), T(4), T(4)), ValueError)],
        channels_first(lambda F, *args: F.batch_norm(*args)),
    ),
    row(
        "group_norm",
        [Call(IMAGES, 2), Call(IMAGES, 1, 0.1, T(4), T(4)), Call(IMAGES, 3, data_format="NHWC")],
        [(Call(IMAGES, 3), ValueError), (Call(IMAGES, 2, 0.1, T(2)), ValueError)],
        channels_first(
            lambda F, x, groups, epsilon=1e-5, *affine: F.group_norm(x, groups, *affine, eps=epsilon)
        ),
    ),
    row(
        "instance_norm",
        [Call(CUBE), Call(IMAGES, weight=T(4), bias=T(4), eps=0.1)],
        [(Call(X), ValueError), (Call(IMAGES, T(4), T(4)), NotImplementedError)],
    ),
    row(
        "mse_loss",
        [Call(X, X), Call(X, X, reduction="none"), Call(T(), T(), reduction="sum")],
        [(Call(X, T(3)), ValueError), (Call(X, X, "max"), ValueError)],
    ),
    row(
        "binary_cross_entropy_with_logits",
        [
            Call(X, T(3, 4, **UNIT)),
            Call(X, T(3, 4, **UNIT), T(3, 1, **POSITIVE), reduction="none", pos_weight=T(4, **POSITIVE)),
        ],
        [(Call(X, T(4)), ValueError), (Call(X, X, CUBE), ValueError)],
    ),
    row(
        "cross_entropy",
        [
            Call(X, ids(3, below=4)),
            Call(X, ids(3, 1, below=4), reduction="none"),
            Call(T(9, 3), ids(9, low=-1, below=3), ignore_index=-1),
            Call(T(9, 3), ids(9, below=3), ignore_index=1, reduction="sum"),
            Call(T(9, 3), ids(9, below=3), T(3, **POSITIVE), ignore_index=1),
            Call(CUBE, ids(2, 4, below=3), T(3, **POSITIVE), axis=1, reduction="none"),
            Call(CUBE, ids(2, 3, below=4), label_smoothing=0.1),
            Call(CUBE, T(2, 3, 4, **UNIT), soft_label=True, axis=1, reduction="none", label_smoothing=0.2),
            Call(X, T(3, 4, **UNIT), T(4, **POSITIVE), soft_label=True),
            Call(T(3, 4, **UNIT), ids(3, below=4), use_softmax=False),
        ],
        [
            (Call(X, [0, 1, 4]), IndexError),
            (Call(X, [0, 1, -1]), IndexError),
            (Call(X, [0, 1]), ValueError),
            (Call(X, X), TypeError),
            (Call(X, [0, 1, 2], T(3)), ValueError),
            (Call(X, X, soft_label=True, ignore_index=0), ValueError),
        ],
        cross_entropy,
    ),
]

SWEEP = {"stride": (2, 1), "padding": (1, 1, 0, 0), "dilation": (1, 2), "groups": 2}
HALF_FILTERS, SUMS, GROUPS = T(6, 2, 3, 2, low=-0.2, high=0.2), T(2, 6, 3, 4, low=-0.2, high=0.2), T(2, 3, 17)


def swept(F, x, weight):
    return F.conv2d(x, weight, None, (2, 1), (1, 0), (1, 2), 2)


LAYER_ROWS += [
    inner_row("vector_exp", ANY_SHAPE, lambda F, x: x.exp()),
    inner_row("vector_tanh", ANY_SHAPE, lambda F, x: x.tanh()),
    inner_row("normal_cdf", ANY_SHAPE, lambda F, x: (-x / 2**0.5).erfc() / 2),
    inner_row("log_one_plus_exp", ANY_SHAPE, lambda F, x: F.softplus(x)),
    inner_row(
        "class_losses",
        [Call(T(9, 3), ids(9, below=3), ignore_index=1, reduction=how) for how in ("none", "mean")],
        lambda F, *args, **options: F.cross_entropy(*args, **options),
        [(Call(X, ids(2, below=3), ignore_index=1, reduction="sum"), ValueError)],
    ),
    inner_row(
        "class_losses_back",
        [Call(T(9, 3), ids(9, below=3), T(9), ignore_index=1)],
        lambda F, x, label, grad, **options: gradient_of(
            lambda x: F.cross_entropy(x, label, reduction="none", **options), x, grad
        ),
        [(Call(X, ids(3, below=3), T(4), ignore_index=1), ValueError)],
    ),
    inner_row(
        "standardize",
        [Call(GROUPS, epsilon=0.1), Call(CUBE, epsilon=0.0)],
        lambda F, x, epsilon: standardize(x, epsilon),
        [(Call(X, epsilon=0.1), ValueError)],
    ),
    inner_row(
        "standardize_back",
        [Call(GROUPS, GROUPS, epsilon=0.1), Call(CUBE, CUBE, epsilon=0.0)],
        lambda F, x, grad, epsilon: gradient_of(lambda x: standardize(x, epsilon), x, grad),
        [(Call(GROUPS, CUBE, epsilon=0.1), ValueError)],
    ),
    inner_row(
        "conv2d_back",
        [Call(SUMS, HALF_FILTERS, shape=IMAGES.shape, **SWEEP)],
        lambda F, grad, w, shape, **_: gradient_of(lambda x: swept(F, x, w), w.new_zeros(shape), grad),
        [(Call(SUMS, HALF_FILTERS, shape=(2, 4, 9, 6), **SWEEP), ValueError)],
    ),
    inner_row(
        "conv2d_weight_back",
        [Call(IMAGES, SUMS, shape=HALF_FILTERS.shape, **SWEEP)],
        lambda F, x, grad, shape, **_: gradient_of(lambda w: swept(F, x, w), x.new_zeros(shape), grad),
        [(Call(IMAGES, SUMS, shape=(6, 2, 3, 3), **SWEEP), ValueError)],
    ),
    inner_row(
        "max_pool2d_back",
        [Call(IMAGES, T(2, 4, 3, 3), kernel=(3, 3), stride=(2, 2), padding=(1, 1, 1, 1))],
        lambda F, x, grad, **_: gradient_of(lambda x: F.max_pool2d(x, 3, 2, 1), x, grad),
        [(Call(IMAGES, IMAGES, kernel=(3, 3), stride=(2, 2), padding=(1, 1, 1, 1)), ValueError)],
    ),
]
