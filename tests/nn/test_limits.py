"""Masked logits, far tails and a norm's statistics: where the plain formula of a layer gives NaN or noise."""

import math
from functools import partial

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn, prim
from paddle_cy.nn import functional as F
from tests.autograd.differences import leaf
from tests.prim.programs import Built

INF, NAN = math.inf, math.nan
ONE_OF_TWO = math.log(1 + math.e)  # the cross entropy of the first of the logits 0 and 1
SHARE = math.e / (1 + math.e)


@pytest.fixture(params=["float32", "float64"])
def check(request, place):
    """Compares a function's values, and the gradient of their sum, eagerly and in primitives."""

    def compare(function, x, values, gradient=None, error=1e-6):
        x = leaf(x, request.param, place)
        tensor = partial(pc.asarray, device=place)
        found = function(x, tensor)
        np.testing.assert_allclose(found.numpy(), values, error, 1e-44)
        if gradient is not None:
            np.testing.assert_allclose(pc.grad(found.sum(), x)[0].numpy(), gradient, error, 1e-44)
        if place.is_cpu_place():
            np.testing.assert_allclose(function(x.detach(), tensor).numpy(), values, error, 1e-44)
            built = Built(lambda x: function(x, tensor), x.numpy())
            prim.orig2prim(built.block)
            np.testing.assert_allclose(built.run()[0], values, max(error, 2e-5), 1e-44)

    return compare


@pytest.mark.parametrize("options", [{}, {"reduction": "sum"}])
def test_a_masked_class_without_a_share_costs_nothing(check, options):
    check(
        lambda x, t: F.cross_entropy(x, t([[0.0, 1, 0]]), soft_label=True, **options),
        [[-INF, 0, 1]],
        ONE_OF_TWO,
        [[0, -SHARE, SHARE]],
    )
    check(
        lambda x, t: F.cross_entropy(x, t([[0.0, 1]]), soft_label=True, use_softmax=False, **options),
        [[0, 0.5]],
        math.log(2),
        [[0, -2]],
    )


def test_a_masked_class_with_a_share_costs_infinitely_much(check):
    check(lambda x, t: F.cross_entropy(x, t([[0.5, 0.5]]), soft_label=True), [[-INF, 0]], INF)
    check(lambda x, t: F.cross_entropy(x, t([0])), [[-INF, 0]], INF, [[-1, 1]])
    check(lambda x, t: F.cross_entropy(x, t([1]), label_smoothing=0.1), [[-INF, 0]], INF)


@pytest.mark.parametrize("row", [[-INF, -INF], [INF, 0], [NAN, NAN]], ids=str)
def test_an_ignored_row_may_hold_anything(check, row):
    x, gradient = [[0, 1], row], [[-SHARE, SHARE], [0, 0]]
    check(lambda x, t: F.cross_entropy(x, t([0, -100])), x, ONE_OF_TWO, gradient)
    check(lambda x, t: F.cross_entropy(x, t([0, -100]), t([3.0, 1])), x, ONE_OF_TWO, gradient)
    check(
        lambda x, t: F.cross_entropy(x, t([0, 7]), ignore_index=7, reduction="none"),
        x,
        [ONE_OF_TWO, 0],
        gradient,
    )
    check(
        lambda x, t: F.cross_entropy(x, t([0, -100]), label_smoothing=0.5),
        x,
        ONE_OF_TWO - 0.25,
        [[0.25 - SHARE, SHARE - 0.25], [0, 0]],
    )


@pytest.mark.parametrize("label", [-1, 2, 2**40])
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_label_out_of_range_is_refused(label, dtype):
    with pytest.raises(IndexError, match="from 0 to 1"):
        F.cross_entropy(pc.zeros((2, 2), "float32"), np.array([0, label]).astype(dtype))


@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_the_mean_loss_of_an_empty_batch_is_nan(loss):
    assert pc.isnan(loss(pc.zeros((0, 2), "float32"), pc.zeros(0, "int64")))


def test_a_masked_row_without_weight_counts_for_nothing(check):
    x, gradient = [[0, 1], [-INF, -INF]], [[-SHARE, SHARE], [0, 0]]
    check(lambda x, t: F.cross_entropy(x, t([0, 1]), t([2.0, 0])), x, ONE_OF_TWO, gradient)
    soft = partial(F.cross_entropy, soft_label=True, reduction="sum")
    check(lambda x, t: soft(x, t([[1.0, 0], [0, 0]])), x, ONE_OF_TWO, gradient)
    check(lambda x, t: soft(x, t([[1.0, 0], [0, 1]]), t([1.0, 0])), x, ONE_OF_TWO, gradient)


def test_a_masked_row_of_a_softmax_passes_no_nan_back_if_it_is_left_out(check):
    x, slope = [[0, 1], [-INF, -INF]], SHARE * (1 - SHARE)
    check(lambda x, t: F.log_softmax(x)[0, 0], x, -ONE_OF_TWO, [[SHARE, -SHARE], [0, 0]])
    check(lambda x, t: F.softmax(x)[0, 1], x, SHARE, [[-slope, slope], [0, 0]])
    check(lambda x, t: F.softmax(x)[1], x, [NAN, NAN], [[0, 0], [NAN, NAN]])


def test_certain_logits_have_a_binary_loss(check):
    loss = partial(F.binary_cross_entropy_with_logits, reduction="none")
    x = [-INF, INF, -INF, INF, NAN]
    check(lambda x, t: loss(x, t([0.0, 1, 1, 0, 0])), x, [0, 0, INF, INF, NAN], [0, 0, -1, 1, NAN])
    check(lambda x, t: loss(x, t([1.0, 0]), t([0.0, 0])), [-INF, INF], [0, 0], [0, 0])
    check(lambda x, t: loss(x, t([1.0, 1]), pos_weight=t([0.0, 2])), [-INF, INF], [0, 0], [0, 0])
    tail = math.exp(-30)
    check(lambda x, t: loss(x, t([0.0, 1])), [-30, 30], [tail, tail], [tail, -tail])


RAMPS = {
    **{name: getattr(F, name) for name in ("relu", "silu", "gelu", "hardswish", "softplus")},
    "tanh gelu": partial(F.gelu, approximate=True),
    "flat leaky_relu": partial(F.leaky_relu, negative_slope=0),
}


@pytest.mark.parametrize("name", RAMPS)
def test_a_ramp_has_its_limits(check, name):
    x = [-INF, -(2.0**127), 2.0**127, INF]
    check(lambda x, t: RAMPS[name](x), x, [0, 0, *x[2:]], [0, 0, 1, 1])
    check(lambda x, t: RAMPS[name](x), [NAN], [NAN])


def test_tails_keep_their_digits(check):
    x = np.array([-5.5, -6, -12])
    gate = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in x])
    density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    check(lambda x, t: F.gelu(x), x, x * gate, gate + x * density, 2e-5)
    x = np.array([-70.0, -30])
    small = np.exp(x)
    check(lambda x, t: F.silu(x), x, x * small, (1 + x) * small)
    check(lambda x, t: F.softplus(x), x, small, small)
    check(lambda x, t: F.sigmoid(x), x, small, small)
    check(lambda x, t: F.sigmoid(x), -x, [1, 1], small)


def in_training(x):
    statistics = (make(1, x.dtype, place=x.place) for make in (pc.zeros, pc.ones))
    return F.batch_norm(x, *statistics, training=True)


NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape),
    "affine layer": lambda x: nn.LayerNorm(x.shape).to(x.place, x.dtype)(x),
    "group": lambda x: F.group_norm(x[None], 1)[0],
    "instance": lambda x: F.instance_norm(x[None, None])[0, 0],
    "batch of rows": lambda x: in_training(x[:, None])[:, 0],
    "batch": lambda x: in_training(x[None, None])[0, 0],
}


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_loses_nothing_to_a_large_mean_or_spread(check, name):
    def norm(x, t):
        return NORMS[name](x)

    check(norm, [12345.678] * 3, [0] * 3, [0] * 3)
    check(norm, [3e38] * 37, [0] * 37, [0] * 37)
    check(norm, [1e30, -1e30], [1, -1])
    check(norm, [3e38, -3e38] * 20, [1, -1] * 20)
    x = np.array([0.0, 1, 1, 0, 3] * 7 + [0])
    check(norm, x + 2**23, (x - x.mean()) / np.sqrt(x.var() + 1e-5), error=1e-5)
    check(norm, [1, INF], [NAN, NAN])


def test_a_norm_of_doubles_does_not_overflow():
    assert F.layer_norm(pc.asarray([1e300, -1e300]), 2).tolist() == pytest.approx([1, -1])


def test_running_statistics_lose_nothing_to_a_large_mean():
    layer = nn.BatchNorm1D(1, momentum=0)
    layer(pc.full((3, 1), 12345.678, "float32"))
    assert (layer._mean.item(), layer._variance.item()) == (np.float32(12345.678), 0)
