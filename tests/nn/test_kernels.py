"""The layers' float32 kernels and fused passes, against their expressions in float64 and against PyTorch."""

import math
from functools import partial

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import jit, nn, prim
from paddle_cy._registry import OPS
from paddle_cy.nn import functional as F
from tests.autograd.differences import leaf
from tests.optional import torch
from tests.prim.programs import Built

TRUTHS = {
    "vector_exp": np.exp,
    "vector_tanh": np.tanh,
    "normal_cdf": np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_our_exp_tanh_and_erf_are_within_two_ulp(name, isa):
    """tests/native tries many more."""
    sizes = np.geomspace(1e-45, 88, 5000)
    x = np.concatenate([sizes, -sizes, np.linspace(-104, 16, 20_000)]).astype(np.float32)
    truth = TRUTHS[name](x.astype(float))
    found = OPS[name](pc.to_tensor(x))
    assert (abs(found.numpy() - truth) <= 2 * np.spacing(abs(truth).astype(np.float32)).astype(float)).all()
    assert OPS[name](pc.to_tensor(x)[::-3]).tolist() == found[::-3].tolist()


def both_ways(function, arrays, dtype, xp=pc):
    """The result and each operand's gradient, as arrays."""
    if xp is pc:
        inputs, differentiate = [leaf(array, dtype) for array in arrays], pc.grad
    else:
        inputs = [xp.tensor(array.astype(dtype), requires_grad=True) for array in arrays]
        differentiate = xp.autograd.grad
    result = function(*inputs)
    seed = np.random.default_rng(1).integers(-2, 3, result.shape).astype(dtype)
    return [x.detach().numpy() for x in (result, *differentiate([result], inputs, [xp.asarray(seed)]))]


@pytest.mark.parametrize("seed", range(60))
def test_random_convolutions_and_pools_match_pytorch(seed, threads):
    """On small whole numbers, whose sums are exact in any order."""
    rng = np.random.default_rng(seed)
    (batch, groups, channels), filters = rng.integers(1, 4, 3).tolist(), int(rng.choice([1, 2, 7, 30]))
    size, stride, dilation, padding = (rng.integers(low, low + 4, 2).tolist() for low in (1, 1, 1, 0))
    sides = [(n - 1) * gap + int(rng.integers(1, 40)) for n, gap in zip(size, dilation, strict=True)]
    shapes = (batch, groups * channels, *sides), (groups * filters, channels, *size), groups * filters
    arrays = [rng.integers(-3, 4, shape) for shape in shapes]
    pool = {"stride": stride, "padding": [n // 2 * (seed % 2) for n in size], "ceil_mode": seed % 3 == 0}
    for name, count, settings in (
        ("conv2d", 3, {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}),
        ("max_pool2d", 1, {"kernel_size": size, **pool}),
        ("avg_pool2d", 1, {"kernel_size": size, "divisor_override": 4, **pool}),
    ):
        ours, theirs = (
            both_ways(partial(getattr(xp.nn.functional, name), **settings), arrays[:count], "float32", xp)
            for xp in (pc, torch)
        )
        for found, expected in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(found, expected, name, strict=True)


def batch_norm(x, weight, bias):
    statistics = pc.zeros(x.shape[1], x.dtype), pc.ones(x.shape[1], x.dtype)
    return F.batch_norm(x, *statistics, weight, bias, training=True)


ROWS, IMAGES, LABELS = (300, 257), (6, 12, 31, 33), np.arange(300) % 250 - 1
LARGE = {
    **{
        name: (getattr(F, name), [ROWS])
        for name in "relu leaky_relu gelu sigmoid silu hardswish tanh softplus softmax log_softmax".split()  # noqa: SIM905
    },
    "tanh gelu": (partial(F.gelu, approximate=True), [ROWS]),
    "softmax down": (partial(F.softmax, axis=0), [ROWS]),
    "cross_entropy": (partial(F.cross_entropy, label=LABELS, ignore_index=-1, reduction="sum"), [ROWS]),
    "binary": (partial(F.binary_cross_entropy_with_logits, reduction="none"), [ROWS, ROWS]),
    "layer_norm": (lambda x, weight, bias: F.layer_norm(x, 257, weight, bias), [ROWS, 257, 257]),
    "transposed layer_norm": (lambda x: F.layer_norm(x.T, 300), [ROWS]),
    "batch_norm of rows": (batch_norm, [ROWS, 257, 257]),
    "batch_norm": (batch_norm, [IMAGES, 12, 12]),
    "group_norm": (lambda x, weight: F.group_norm(x, 3, weight=weight), [IMAGES, 12]),
    "conv2d": (partial(F.conv2d, stride=2, padding=1), [IMAGES, (7, 12, 3, 3), 7]),
    "conv2d, channels last": (partial(F.conv2d, data_format="NHWC", groups=11), [IMAGES, (11, 3, 2, 2)]),
    "conv2d of few windows": (F.conv2d, [(2, 200, 2, 2), (50, 200, 2, 2)]),
    "max_pool2d": (partial(F.max_pool2d, kernel_size=3), [IMAGES]),
    "avg_pool2d": (partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1), [IMAGES]),
}


def drawn(shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def assert_near(found, expected):
    for ours, truth in zip(found, expected, strict=True):
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, truth, 1e-5, 1e-5 * abs(truth).max())


@pytest.mark.parametrize("name", LARGE)
def test_large_layers_and_their_gradients_are_right_with_any_thread_count(name, isa):
    function, arrays, before = LARGE[name][0], drawn(LARGE[name][1]), pc.get_num_threads()
    found = []
    try:
        for count in (1, 3):
            pc.set_num_threads(count)
            found.append(both_ways(function, arrays, "float32"))
    finally:
        pc.set_num_threads(before)
    assert [each.tobytes() for each in found[0]] == [each.tobytes() for each in found[1]]
    assert_near(found[0], both_ways(function, arrays, "float64"))


@pytest.mark.parametrize("name", LARGE)
def test_large_layers_have_tangents_and_second_derivatives(name):
    function, arrays = LARGE[name][0], drawn(LARGE[name][1])

    def derivatives(dtype):
        inputs, directions = (
            [leaf(a, dtype) for a in arrays],
            [pc.to_tensor(np.cos(a), dtype) for a in arrays],
        )
        tangent = pc.autograd.jvp(function, [x.detach() for x in inputs], directions)[1]
        phases = pc.arange(tangent.size).reshape(tangent.shape).astype(dtype) % 7
        (slope,) = pc.grad(pc.sin(function(*inputs) / 8 + phases).sum(), inputs[0], create_graph=True)
        return [each.numpy() for each in (tangent, *pc.grad((slope * directions[0]).sum(), inputs))]

    assert_near(derivatives("float32"), derivatives("float64"))


@pytest.mark.parametrize("name", [name for name in LARGE if "batch_norm" not in name])
def test_replay_and_fuse_give_the_bits_of_a_plain_call(name):
    function, inputs = LARGE[name][0], list(map(pc.to_tensor, drawn(LARGE[name][1])))
    expected = function(*inputs).tobytes()
    assert jit.TracedLayer.trace(function, inputs)[1](inputs)[0].tobytes() == expected
    assert pc.fuse(lambda x, *others: function(x * 1, *others))(*inputs).tobytes() == expected


def test_a_program_of_layers_is_saved_and_differentiated(tmp_path):
    layers = nn.Conv2D(2, 4, 3, 2), nn.BatchNorm2D(4), nn.GELU(), nn.MaxPool2D(2), nn.Tanh(), nn.Flatten()
    model, x = nn.Sequential(*layers, nn.LayerNorm(16)), pc.randn([3, 2, 11, 11])

    def loss(x):
        return F.cross_entropy(model(x), [0, 1, 2])

    jit.save(jit.TracedLayer.trace(model, [x])[1], tmp_path / "model")
    assert jit.load(tmp_path / "model")([x])[0].tobytes() == model(x).tobytes()
    built = Built(loss, x)
    assert_near(built.run(prim.grad(built.ys, built.xs)), [pc.autograd.vjp(loss, x)[1].numpy()])


@pytest.mark.parametrize("name", LARGE)
def test_a_layers_input_may_be_written_before_the_backward_pass(name):
    function, arrays = LARGE[name][0], drawn(LARGE[name][1])

    def then_written(x, *others):
        x = x * 1
        result = function(x, *others)
        x += 1
        if name == "softmax":
            result += 0
        return result

    found, expected = (both_ways(each, arrays, "float32") for each in (then_written, function))
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]


def test_an_infinite_pixel_spoils_only_the_taps_that_meet_it():
    x = np.ones((1, 1, 4, 4), np.float32)
    x[0, 0, 1, 3] = np.inf
    weight = leaf(np.ones((1, 1, 2, 2)), "float32")
    assert pc.grad(F.conv2d(x, weight).sum(), weight)[0].tolist() == [[[[9, np.inf], [9, np.inf]]]]


def test_autocasts_lists_know_tanh_by_its_name():
    with pc.amp.auto_cast(level="O2", custom_black_list=["tanh"]):
        assert F.tanh(pc.ones(2, "float32")).dtype == pc.float32
