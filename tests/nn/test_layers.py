"""The layers against PyTorch and Paddle, and where their arithmetic is delicate."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _registry, nn
from paddle_cy.nn import functional as F
from tests.autograd.differences import check_derivatives, leaf
from tests.nn import paddle_sample
from tests.optional import torch

IMAGES, ROWS = (3, 4, 6, 5), (5, 4)
PAIRS = [
    (lambda: nn.Linear(5, 2), lambda: torch.nn.Linear(5, 2), IMAGES),
    (lambda: nn.Linear(4, 2, bias_attr=False), lambda: torch.nn.Linear(4, 2, bias=False), ROWS),
    (lambda: nn.Conv2D(4, 6, 3, 2, 2, 2, 2), lambda: torch.nn.Conv2d(4, 6, 3, 2, 2, 2, 2), IMAGES),
    (
        lambda: nn.MaxPool2D(3, 2, 1, ceil_mode=True),
        lambda: torch.nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        IMAGES,
    ),
    (lambda: nn.AvgPool2D(3, 2, 1), lambda: torch.nn.AvgPool2d(3, 2, 1, count_include_pad=False), IMAGES),
    (lambda: nn.LayerNorm([6, 5]), lambda: torch.nn.LayerNorm([6, 5]), IMAGES),
    (lambda: nn.BatchNorm1D(4), lambda: torch.nn.BatchNorm1d(4), ROWS),
    (lambda: nn.BatchNorm2D(4), lambda: torch.nn.BatchNorm2d(4), IMAGES),
    (lambda: nn.BatchNorm2D(4).eval(), lambda: torch.nn.BatchNorm2d(4).eval(), IMAGES),
    (lambda: nn.GroupNorm(2, 4), lambda: torch.nn.GroupNorm(2, 4), IMAGES),
    (lambda: nn.InstanceNorm2D(4), lambda: torch.nn.InstanceNorm2d(4, affine=True), IMAGES),
    (lambda: nn.Flatten(1, 2), lambda: torch.nn.Flatten(1, 2), IMAGES),
    (lambda: nn.LeakyReLU(0.2), lambda: torch.nn.LeakyReLU(0.2), ROWS),
    (lambda: nn.GELU(True), lambda: torch.nn.GELU("tanh"), ROWS),
    (lambda: nn.Softmax(0), lambda: torch.nn.Softmax(0), ROWS),
    (nn.LogSoftmax, lambda: torch.nn.LogSoftmax(-1), ROWS),
    (lambda: nn.Conv1D(4, 6, 3, 2, 2, 2, 2), lambda: torch.nn.Conv1d(4, 6, 3, 2, 2, 2, 2), (3, 4, 7)),
    (lambda: nn.AdaptiveAvgPool2D([4, 3]), lambda: torch.nn.AdaptiveAvgPool2d([4, 3]), IMAGES),
    (
        lambda: nn.BatchNorm(4, "relu"),
        lambda: torch.nn.Sequential(torch.nn.BatchNorm3d(4), torch.nn.ReLU()),
        (2, 4, 2, 3, 2),
    ),
    (lambda: nn.BatchNorm(4, is_test=True), lambda: torch.nn.BatchNorm1d(4).eval(), ROWS),
    (lambda: nn.BatchNorm(4, use_global_stats=True), lambda: torch.nn.BatchNorm1d(4).eval(), ROWS),
    (lambda: nn.Identity(4, act=None), lambda: torch.nn.Identity(), ROWS),
    (nn.Swish, lambda: torch.nn.SiLU(), ROWS),
    (nn.Silu, lambda: torch.nn.SiLU(), ROWS),
    *(
        (getattr(nn, n), lambda n=n: getattr(torch.nn, n)(), ROWS)
        for n in ("ReLU", "ReLU6", "GELU", "Sigmoid", "Hardswish", "Tanh", "Softplus")
    ),
]


def close(ours, theirs):
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-9, atol=1e-11, strict=True)


@pytest.mark.parametrize(("make", "make_theirs", "shape"), PAIRS, ids=[repr(pair[0]()) for pair in PAIRS])
def test_values_and_gradients_match_pytorch(make, make_theirs, shape, place):
    rng, ours, theirs = np.random.default_rng(0), make().to(place, "float64"), make_theirs().double()
    values = rng.normal(size=shape).round(1)  # with ties, and zeros
    x, y = leaf(values, place=place), torch.tensor(values, requires_grad=True)
    pairs = list(zip(ours.parameters(), theirs.parameters(), strict=True))

    def in_our_layout(tensor, parameter):
        return (
            tensor.T if isinstance(ours, nn.Linear) and tensor.ndim == 2 else tensor.reshape(parameter.shape)
        )

    for parameter, other in pairs:
        other.data = torch.tensor(rng.normal(size=other.shape))
        parameter.set_value(in_our_layout(other.data, parameter).numpy())
    result, expected = ours(x), theirs(y)
    close(result, expected)
    seed = rng.normal(size=result.shape)
    result.backward(seed)
    expected.backward(torch.tensor(seed))
    close(x.grad, y.grad)
    for parameter, other in pairs:
        close(parameter.grad, in_our_layout(other.grad, parameter))


@pytest.mark.parametrize("name", ["ReLU6", "Hardsigmoid"])
def test_a_ramp_matches_pytorch_at_its_corners_and_far_out(name):
    values = [-np.inf, -4, -3, 0, 1, 3, 6, 7, np.inf]
    x, y = leaf(values), torch.tensor(values, dtype=torch.float64, requires_grad=True)
    result, expected = getattr(nn, name)()(x), getattr(torch.nn, name)()(y)
    result.backward()
    expected.sum().backward()
    np.testing.assert_allclose([result.tolist(), x.grad.tolist()], [expected.tolist(), y.grad.tolist()], 1e-6)


def test_an_infinity_stays_in_its_adaptive_window_and_out_of_an_ignored_loss():
    row = pc.to_tensor([[[[1, 2, 3, 4, np.inf]]]])
    assert F.adaptive_avg_pool2d(row, (1, 3)).tolist() == [[[[1.5, 3, np.inf]]]]
    logs = leaf([[-np.inf, -1], [-2, -np.inf]])
    loss = F.nll_loss(logs, [-100, 0])
    loss.backward()
    assert (loss.item(), logs.grad.tolist()) == (2, [[0, 0], [-1, 0]])


def test_embedding_and_loss_layers_match_pytorch(place):
    ours, theirs = nn.Embedding(5, 3, padding_idx=1).to(place, "float64"), torch.nn.Embedding(5, 3, 1)
    theirs.weight.data = torch.tensor(ours.weight.numpy())
    ids, labels, shares = (
        np.array([0, 1, 4, 0]),
        np.array([2, 0, -100, 1]),
        np.linspace(0, 1, 12).reshape(4, 3),
    )
    weight = np.array([1.0, 2, 3])

    def total(xp, table, tensor):
        rows = table(tensor(ids))
        loss = xp.nn.CrossEntropyLoss(tensor(weight))(rows, tensor(labels))
        loss = loss + xp.nn.CrossEntropyLoss()(rows, tensor(labels)) + xp.nn.MSELoss()(rows, tensor(shares))
        loss = loss + xp.nn.BCEWithLogitsLoss(pos_weight=tensor(weight))(rows, tensor(shares))
        loss = loss + xp.nn.L1Loss(reduction="sum")(rows, tensor(shares))
        loss = loss + xp.nn.NLLLoss(tensor(weight))(rows, tensor(labels))
        loss.backward()
        return loss

    close(total(pc, ours, lambda a: pc.to_tensor(a, place=place)), total(torch, theirs, torch.tensor))
    close(ours.weight.grad, theirs.weight.grad)


@pytest.mark.parametrize("source", ["stored", pytest.param("fresh", marks=pytest.mark.slow)])
def test_paddles_checkpoint_gives_paddles_outputs_and_next_step(source, tmp_path, run_python):
    folder = paddle_sample.SAMPLES
    if source == "fresh":
        if run_python("import paddle", check=False).returncode:
            pytest.skip("Paddle is not installed")
        folder = tmp_path
        run_python(f"import pathlib, tests.nn.paddle_sample as s; s.write(pathlib.Path({str(folder)!r}))")
    with pc.imperative.guard():
        named = paddle_sample.build(nn)
        model = paddle_sample.build(nn)
    optimizer, expected = (
        paddle_sample.make_optimizer(pc, model),
        pc.load(paddle_sample.SAMPLES / "network.pdparams"),
    )
    assert list(model.state_dict()) == list(expected)
    assert model.set_state_dict(pc.load(folder / "network.pdparams")) == ([], [])
    optimizer.set_state_dict(pc.load(folder / "network.pdopt"))
    with np.load(folder / "expected.npz") as expected:
        assert [each.name for each in named.state_dict().values()] == list(expected["names"])
        outputs = model.eval()(paddle_sample.IMAGES, paddle_sample.IDS)
        np.testing.assert_allclose(outputs.numpy(), expected["outputs"], atol=1e-5)
        paddle_sample.train_step(pc, model.train(), optimizer)
        for key, value in model.state_dict().items():
            np.testing.assert_allclose(value.numpy(), expected[key], atol=3e-5, err_msg=key)


def test_first_values_have_paddles_spread():
    pc.seed(0)
    linear, conv = nn.Linear(200, 300), nn.Conv2D(40, 60, 3, groups=2)
    assert float(abs(linear.weight).max()) == pytest.approx((6 / 500) ** 0.5, rel=1e-3)
    assert float(conv.weight.std()) == pytest.approx((2 / 360) ** 0.5, rel=0.03)
    assert not linear.bias.any()
    spreads = {
        "XavierNormal": 2 / 500,
        "XavierUniform": 2 / 500,
        "KaimingNormal": 0.01,
        "KaimingUniform": 0.01,
    }
    for name, variance in spreads.items():
        weight = nn.Linear(200, 300, getattr(nn.initializer, name)()).weight
        assert float(weight.var()) == pytest.approx(variance, rel=0.03)
    attr = nn.ParamAttr("mine", nn.initializer.Assign([[1, 2]]), trainable=False)
    weight = nn.Linear(1, 2, attr).weight
    assert (weight.tolist(), weight.name, weight.stop_gradient) == ([[1, 2]], "mine", True)


def test_batch_norm_in_training_has_second_derivatives():
    def normalise(x, weight, bias):
        return F.batch_norm(x, pc.zeros(3), pc.ones(3), weight, bias, training=True)

    rng = np.random.default_rng(0)
    check_derivatives(normalise, [rng.normal(size=shape) for shape in ((4, 3, 2), 3, 3)])


def test_batch_norm_updates_its_statistics_only_when_it_uses_the_batch():
    x, layer = leaf([[1, 10], [3, 30]], "float32"), nn.BatchNorm1D(2, momentum=0.75)
    with pc.amp.auto_cast(level="O2"):
        layer(x)
    layer.eval()(x)
    assert (layer._mean.tolist(), layer._variance.tolist()) == ([0.5, 5], [1, 25.75])
    assert layer._mean.stop_gradient
    frozen = nn.BatchNorm1D(2, epsilon=0, use_global_stats=True)
    assert (frozen(x).tolist(), frozen._mean.tolist()) == (x.tolist(), [0, 0])


def test_dropout_keeps_the_mean_and_masks_the_gradient_alike(place):
    pc.seed(0)
    x, layer = leaf(np.ones((100, 40)), place=place), nn.Dropout(0.75)
    dropped = layer(x)
    dropped.backward()
    assert set(dropped.numpy().flat) == {0, 4}
    assert float(dropped.mean()) == pytest.approx(1, abs=0.1)
    assert x.grad.tolist() == dropped.tolist()
    assert layer.eval()(x).tolist() == x.tolist()
    rows = F.dropout(x, axis=0, mode="downscale_in_infer")
    assert set(rows.sum(1).tolist()) == {0, 40}
    assert F.dropout(x, 0.25, training=False, mode="downscale_in_infer").max() == 0.75
    assert not F.dropout(x, 1).any()


SMOOTH = {
    **{name: getattr(F, name) for name in ("sigmoid", "silu", "gelu", "softplus", "softmax", "log_softmax")},
    "tanh gelu": lambda x: F.gelu(x, True),
    "hardswish": F.hardswish,
    "cross_entropy": lambda x: F.cross_entropy(x, 0),
    "binary": lambda x: F.binary_cross_entropy_with_logits(x, pc.full_like(x.detach(), 0.25)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_extreme_inputs_have_finite_derivatives_and_zero_is_smooth(name):
    x = leaf([-1e30, -1e4, -90, 0, 90, 1e4, 1e30], "float32")
    y = SMOOTH[name](x)
    for _ in range(2):
        assert pc.isfinite(y).all()
        (y,) = pc.grad(y, x, create_graph=True)
    assert pc.isfinite(y).all()
    check_derivatives(SMOOTH[name], [np.zeros(3)])


def test_masked_classes_and_ignored_labels_give_no_nan():
    x = leaf([[0, -np.inf], [1, 2]])
    loss = F.cross_entropy(x, [0, -100]) + F.cross_entropy(x, [-100, -100])
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (0, [[0, 0], [0, 0]])
    with pytest.raises(IndexError, match="from 0 to 1, got -3"):
        F.cross_entropy(x, [0, -3])


@pytest.mark.parametrize(
    ("name", "shapes", "attrs"),
    [("linear", [(2, 3, 4), (4, 5), (5,)], {}), ("relu", [(6,)], {}), ("log_softmax", [(3, 4)], {"axis": 0})],
)
def test_fused_rules_have_the_forward_mode_of_their_values(name, shapes, attrs):
    op, rng = _registry.OPS[name], np.random.default_rng(0)
    inputs, tangents = ([pc.to_tensor(rng.normal(size=shape)) for shape in shapes] for _ in range(2))
    ends = [op(*(x + h * t for x, t in zip(inputs, tangents, strict=True)), **attrs) for h in (1e-6, -1e-6)]
    found = op.derivative.jvp(op, tangents, inputs, op(*inputs, **attrs), attrs)
    np.testing.assert_allclose(found.numpy(), ((ends[0] - ends[1]) / 2e-6).numpy(), atol=1e-7)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: nn.Linear(2, 2)(pc.ones(2)), ValueError),
        (lambda: nn.Conv2D(1, 1, 1)(pc.ones((1, 1, 2, 2), "float16")), ValueError),
        (lambda: nn.LayerNorm(2)(pc.ones(2)), ValueError),
        (lambda: nn.BatchNorm2D(2)(pc.ones((2, 2), "float32")), ValueError),
        (lambda: nn.Conv2D(3, 4, 1, groups=2), ValueError),
        (lambda: nn.Conv2D(1, 1, 1, padding_mode="reflect"), NotImplementedError),
        (lambda: nn.Embedding(2, 2, max_norm=1.0), NotImplementedError),
        (lambda: nn.Linear(2, 2, weight_attr=False), TypeError),
        (lambda: nn.Dropout(2), ValueError),
        (lambda: nn.MSELoss("max"), ValueError),
        (lambda: nn.Flatten(1, 0)(pc.ones((2, 2))), ValueError),
    ],
)
def test_what_cannot_be_done_is_refused(make, error):
    with pytest.raises(error):
        make()


def test_the_tracer_finds_a_function_before_its_module_is_imported(run_python):
    code = """
import sys, paddle_cy as pc
from paddle_cy.tracer.tracer import Tracer
assert "paddle_cy.nn" not in sys.modules
print(Tracer().trace("softmax", {"X": [pc.zeros(2)]})["Out"][0].tolist())
"""
    assert run_python(code).stdout == "[0.5, 0.5]\n"
