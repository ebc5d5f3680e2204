"""Autocast, `decorate` and the loss scaler."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _registry, nn
from paddle_cy.amp import GradScaler, auto_cast, decorate
from paddle_cy.nn import functional as F

X = pc.full((2, 2), 0.5, "float32")
HALVES = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
WHITE = [
    lambda x: x @ x,
    lambda x: F.linear(x, x, x[0]),
    lambda x: F.conv2d(x[None, None], x[None, None]),
    lambda x: pc.einsum("ij,jk", x, x),
]
BLACK_NAMES = """exp expm1 log log1p log2 log10 square reciprocal rsqrt tan asin acos sinh cosh atanh
sum mean prod cumsum cumprod"""
BLACK = [
    *(getattr(pc, name) for name in BLACK_NAMES.split()),
    *(F.softmax, F.log_softmax, F.softplus, pc.linalg.norm, pc.linalg.vector_norm, pc.linalg.matrix_norm),
    lambda x: x**2,
    lambda x: x.sum(),
    lambda x: F.layer_norm(x, 2),
    lambda x: F.mse_loss(x, x),
    lambda x: F.cross_entropy(x, [0, 1]),
    lambda x: F.binary_cross_entropy_with_logits(x, x),
]
OTHERS = [lambda x: x + x, pc.tanh, F.relu, F.gelu, lambda x: pc.concat([x, x])]


@HALVES
@pytest.mark.parametrize("level", ["O0", "O1", "O2"])
def test_each_class_of_op_gets_its_dtype(level, dtype):
    low, double = X.astype(dtype), X.astype("float64")
    down, up = ("float32", dtype) if level == "O0" else (dtype, "float32")
    with auto_cast(level=level, dtype=dtype):
        assert [f(X).dtype.name for f in WHITE] == [down] * len(WHITE)
        assert [f(low).dtype.name for f in BLACK] == [up] * len(BLACK)
        assert {f(low).dtype.name for f in OTHERS} == {dtype}
        assert {f(X).dtype.name for f in (*OTHERS, low.__add__)} == {dtype if level == "O2" else "float32"}
        assert {f(double).dtype.name for f in (*WHITE, *BLACK, *OTHERS)} == {"float64"}
        assert (pc.eye(2, dtype="int32") @ pc.eye(2, dtype="int32")).dtype == pc.int32


def test_custom_lists_override_and_are_checked():
    low = X.astype("float16")
    with auto_cast(custom_white_list={"power", "softmax"}, custom_black_list=["matmul", "add"]):
        assert [each.dtype.itemsize for each in (X**2, F.softmax(X), low @ low, low + low)] == [2, 2, 4, 4]
    lists = [
        {"custom_white_list": ["pow"], "custom_black_list": [name]} for name in ("pow", "power", "no_op")
    ]
    for options in (*lists, {"level": "O3"}, {"dtype": "float32"}):
        with pytest.raises(ValueError, match=r"pow|no_op|O3|float32"):
            auto_cast(**options)


def test_the_mode_nests_decorates_and_stays_in_its_thread(elsewhere):
    @auto_cast()
    def product():
        seen = [elsewhere(lambda: (X @ X).dtype)]
        with auto_cast(False):
            seen.append((X @ X).dtype)
        return [*seen, (X @ X).dtype, pc.imperative.get_current_tracer().amp_level.name]

    assert product() == [pc.float32, pc.float32, pc.float16, "O1"]
    assert not _registry.any_traced((X,))


@HALVES
def test_casts_are_traced_and_see_a_weight_that_was_updated(dtype, place):
    layer, x = nn.Linear(2, 1, nn.initializer.Constant(1)).to(place), X.to(place)
    with auto_cast(dtype=dtype):
        first = layer(x)
        first.sum().backward()
        with pc.no_grad():
            layer.weight *= 3
        assert (first.tolist(), layer(x).tolist()) == ([[1], [1]], [[3], [3]])
    assert (layer.weight.grad.dtype, layer.weight.grad.tolist()) == (pc.float32, [[1], [1]])


@HALVES
def test_decorate_keeps_normalisation_and_master_weights_in_float32(dtype, place):
    pc.seed(0)
    model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1D(4), nn.ReLU(), nn.Linear(4, 2)).to(place)
    double, weight = nn.Linear(1, 1).to(dtype="float64"), model[0].weight
    optimizer, values = pc.optimizer.Adam(0.05, parameters=model.parameters()), weight.tolist()
    assert decorate(model, dtype=dtype)[0].weight.dtype == pc.float32
    assert decorate([model, double], optimizer, "O2", dtype) == ([model, double], optimizer)
    assert [each.itemsize for each in (*model.state_dict().values(), double.bias)] == [
        2,
        2,
        4,
        4,
        4,
        4,
        2,
        2,
        8,
    ]
    assert optimizer.state_dict()[f"{weight.name}_fp32_master_0"].tolist() == values

    x, labels, scaler, losses = pc.randn((8, 2), place=place), pc.arange(8, place=place) % 2, GradScaler(), []
    for _ in range(12):
        with auto_cast(level="O2", dtype=dtype):
            losses.append(F.cross_entropy(model(x), labels))
            scaled = scaler.scale(losses[-1])
        scaled.backward()
        scaler.minimize(optimizer, scaled)
        optimizer.clear_grad()
    assert losses[-1] < 0.9 * losses[0]


def scaled_step(scaler, optimizer, weight, slope):
    scaler.scale(weight.astype("float32") * slope).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()
    return scaler.get_loss_scaling()


def test_the_scale_doubles_after_2000_good_steps_and_halves_on_a_skipped_one():
    weight, scaler = nn.Parameter([0.0]), GradScaler()
    optimizer = pc.optimizer.SGD(1, [weight])
    assert [scaled_step(scaler, optimizer, weight, slope) for slope in (1, np.inf, np.nan)] == [
        2**16,
        2**15,
        2**14,
    ]
    assert {scaled_step(scaler, optimizer, weight, 1) for _ in range(1999)} == {2**14}
    resumed = GradScaler()
    resumed.load_state_dict(scaler.state_dict())
    assert (scaled_step(resumed, optimizer, weight, 1), weight.item()) == (2**15, -2001)


def test_a_gradient_too_small_for_float16_still_updates_its_weight():
    weight = nn.Parameter([0.0], "float16")
    scaled_step(GradScaler(), pc.optimizer.SGD(2**30, [weight]), weight, 2**-30)
    assert weight.item() == -1


def test_unscaling_happens_once_and_its_gradients_can_be_clipped():
    weight, scaler = nn.Parameter([0.0]), GradScaler()
    optimizer = pc.optimizer.SGD(1, [weight])
    scaler.scale(weight * 3).backward()
    scaler.unscale_(optimizer)
    assert weight.grad.item() == 3
    with pytest.raises(RuntimeError, match="unscaled already"):
        scaler.unscale_(optimizer)
    weight.grad = weight.grad.clip(-2, 2)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="stepped already"):
        scaler.step(optimizer)
    optimizer.clear_grad()
    assert (scaled_step(GradScaler(False), optimizer, weight, 1), weight.item()) == (1, -3)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.sort(),
        lambda x: np.copyto(x, 5.0, where=np.array([True, False])),
        lambda x: np.add(x, 1, out=x, where=np.array([True, False])),
        lambda x: np.add.at(x, [0], 1.0),
        lambda x: np.nan_to_num(x, copy=False),
    ],
)
def test_a_write_does_not_round_the_elements_that_it_keeps(write):
    expected = np.array([2.0001, 1.0001], "float32")
    x = pc.to_tensor(expected)
    with pc.amp.auto_cast(level="O2"):
        write(x)
    write(expected)
    assert x.tolist() == expected.tolist()
