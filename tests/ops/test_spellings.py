"""Paddle's spellings, members and random tensors."""

import contextvars

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.ops.members import _METHODS

A = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 4))
REDUCTIONS = ["sum", "mean", "max", "min", "prod", "any", "all", "argmax", "argmin", "var", "std"]
SPELLINGS = {
    **{f"x.{name}(1, keepdim=True)": f"a.{name}(1, keepdims=True)" for name in REDUCTIONS},
    **{f"pc.{name}(x=x, axis=1, keepdim=False, name='n')": f"a.{name}(1)" for name in REDUCTIONS},
    **{f"x.{name}(1, True)": f"a.{name}(1, keepdims=True)" for name in REDUCTIONS[1:-2]},
    "x.sum([0, 2], 'float32', True)": "a.sum((0, 2), 'float32', keepdims=True)",
    "x.max(1, None, True)": "a.max(1, None, True)",
    "x.argmax(1, dtype='int32')": "a.argmax(1).astype('int32')",
    "x.var(1, unbiased=True)": "a.var(1, ddof=1)",
    "pc.std(x, unbiased=False)": "a.std()",
    "x.std(1, True, True)": "a.std(1, ddof=1, keepdims=True)",
    "pc.count_nonzero(x, 1, keepdim=True)": "np.count_nonzero(a, 1, keepdims=True)",
    "pc.linalg.norm(x, p=1, axis=1, keepdim=True)": "np.linalg.norm(a, 1, 1, True)",
    "x.transpose(perm=[0, 2, 1])": "a.mT",
    "pc.transpose(x=x, perm=[0, 2, 1])": "a.mT",
    "x.reshape(shape=[-1, 2])": "a.reshape(-1, 2)",
    "pc.split(x, num_or_sections=2, axis=2)[1]": "a[..., 2:]",
    "x.split(num_or_sections=[1, -1, 1], axis=-1)[1]": "a[..., 1:3]",
    "pc.split(x, [1, 2], 2)[1]": "a[..., 1:2]",
    "pc.matmul(x, x, transpose_y=True)": "a @ a.mT",
    "pc.matmul(x=x, y=x, transpose_x=True)": "a.mT @ a",
    "x.matmul(x[0, 0], False, True)": "a @ a[0, 0]",
    "x.flatten(1)": "a.reshape(2, 12)",
    "x.flatten(0, 1)": "a.reshape(6, 4)",
    "x.flatten(stop_axis=-2)": "a.reshape(6, 4)",
    "x.flatten('F')": "a.flatten('F')",
    "pc.flatten(x)": "a.ravel()",
    "pc.flatten(x.sum())": "a.sum().reshape(1)",
    "pc.flatten(x[:0], 1)": "np.empty((0, 12))",
    "pc.add(x=x, y=1, name='n')": "a + 1",
    "pc.ones(shape=[2], name='n')": "np.ones(2)",
    "x.roll(shifts=1, axis=0)": "np.roll(a, 1, 0)",
    "x.tile(repeat_times=[2, 1])": "np.tile(a, [2, 1])",
    "x.tril(diagonal=1)": "np.tril(a, 1)",
    "x.count_nonzero(1, keepdim=True)": "np.count_nonzero(a, 1, keepdims=True)",
    "x.diff(axis=1)": "np.diff(a, axis=1)",
    "x.moveaxis(0, 2)": "np.moveaxis(a, 0, 2)",
    "x.unstack(axis=1)[2]": "a[:, 2]",
    "x.tensordot(x[0])": "np.tensordot(a, a[0])",
    "x.cumprod(dim=1)": "a.cumprod(1)",
    "x.argsort(1, True)": "(-a).argsort(1)",
    "pc.stack(x=[x, x], axis=1)": "np.stack([a, a], 1)",
    "pc.nonzero(x > 0.5, as_tuple=True)[2]": "np.nonzero(a > 0.5)[2]",
    "(x > 0.5).nonzero(as_tuple=False)": "np.argwhere(a > 0.5)",
    "pc.less_than(x=x, y=0.5) * 2 + x.greater_than(0.7)": "(a < 0.5) * 2 + (a > 0.7)",
    "x.floor_mod(-0.3)": "a % -0.3",
    "pc.assign([1, 2])": "np.array([1, 2])",
    "pc.nn.functional.one_hot(x.argmax(2), 5)": "np.eye(5, dtype='float32')[a.argmax(2)]",
    "pc.nn.functional.one_hot(2)": "np.float32([0, 0, 1])",
    "pc.nn.loss.MSELoss()(x, x * 2)": "(a * a).mean()",
    "pc.arange(start=1, end=4)": "np.arange(1, 4)",
}


@pytest.mark.parametrize("stop_gradient", [True, False])
@pytest.mark.parametrize(("spelling", "numpys"), SPELLINGS.items())
def test_a_spelling_means_what_it_does_in_paddle(spelling, numpys, stop_gradient):
    found = eval(spelling, {"pc": pc, "x": pc.to_tensor(A, stop_gradient=stop_gradient)})
    np.testing.assert_allclose(found.numpy(), eval(numpys, {"np": np, "a": A}), 1e-6, strict=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("x.sum(keepdim=True, keepdims=True)", TypeError, "two names"),
        ("x.transpose(0, 2, 1, perm=[0, 1, 2])", TypeError, "argument"),
        ("x.var(unbiased=True, ddof=2)", ValueError, "not both"),
        ("x.exp(x=x)", TypeError, "'x'"),
        ("x.reshape(size=[24])", TypeError, "size"),
        ("x.split(num_or_sections=[1, 2], axis=2)", ValueError, "length of 4"),
        ("x.split(num_or_sections=[-1, -1], axis=2)", ValueError, "length of 4"),
        ("x.split(num_or_sections=[5, -1], axis=2)", ValueError, "length of 4"),
        ("x.flatten(2, 1)", ValueError, "comes after"),
        ("x.flatten(3)", IndexError, "axis"),
        ("x.reshape([0, -1])", ValueError, r"write x.shape\[i\]"),
        ("pc.reshape(x, [0, 0, 2, 2])", ValueError, r"write x.shape\[i\]"),
        ("pc.nn.Linear(4, 1)(x)", ValueError, r"write x.astype\('float32'\)"),
        ("x.set_value(A[0])", ValueError, "shape"),
        ("x.astype(int).set_value(A)", TypeError, "cannot take"),
        ("pc.assign(x[0], x)", ValueError, "shape"),
        ("pc.assign(x, A)", TypeError, "must be a tensor"),
        ("pc.nn.functional.one_hot([0, 3], 3)", IndexError, "from 0 to 2, got 3"),
        ("pc.nn.functional.one_hot([-1])", IndexError, "got -1"),
        ("pc.nn.functional.one_hot(x, 3)", TypeError, "integers"),
        ("pc.nn.Layer('encoder')", TypeError, "write name_scope="),
        ("pc.nn.initializer.KaimingNormal(nonlinearity='gelu')", ValueError, "nonlinearity"),
        ("pc.nn.initializer.KaimingNormal(3, mode='fan_out')", ValueError, "cannot go with"),
        ("pc.uniform([2], min=1, max=0)", ValueError, "in order"),
        ("pc.uniform([2], 'int32')", TypeError, "floating"),
        ("pc.randint(3, 3)", ValueError, "no integer"),
        ("pc.randint(0, 257, dtype='uint8')", OverflowError, "cannot hold"),
        ("pc.randint(3, dtype='float32')", TypeError, "integer dtype"),
        ("pc.randperm(-1)", ValueError, "negative"),
    ],
)
def test_a_bad_call_says_what_is_wrong(call, error, words):
    with pytest.raises(error, match=words):
        eval(call, {"pc": pc, "x": pc.to_tensor(A), "A": A})


def test_the_math_methods_are_the_functions_and_have_gradients():
    assert all(getattr(pc.Tensor, name) is getattr(pc, name) for name in " ".join(_METHODS.values()).split())
    x = pc.to_tensor(A, stop_gradient=False)
    x.exp().square().multiply(3).flatten(1).sum(1, keepdim=True).backward()
    np.testing.assert_allclose(x.grad.numpy(), 6 * np.exp(2 * A))


def test_assign_copies_and_passes_gradients():
    x, output = pc.to_tensor([1.0, 2.0], stop_gradient=False), pc.zeros(2, "float32")
    copied = pc.assign(x)
    copied *= 3
    assert pc.assign(copied, output) is output
    output.sum().backward()
    assert (x.tolist(), output.tolist(), x.grad.tolist()) == ([1, 2], [3, 6], [3, 3])


def test_set_grad_enabled_is_a_switch_a_block_and_a_decorator():
    def check():
        x = pc.to_tensor(1.0, stop_gradient=False)
        with pc.set_grad_enabled(False):
            assert (x * 2).stop_gradient
        doubled = pc.set_grad_enabled(False)(lambda: x * 2)
        assert (doubled().stop_gradient, (x * 2).stop_gradient) == (True, False)
        pc.set_grad_enabled(False)
        with pc.set_grad_enabled(True):
            assert not (x * 2).stop_gradient
        assert (doubled().stop_gradient, (x * 2).stop_gradient) == (True, True)

    contextvars.copy_context().run(check)


@pytest.mark.parametrize("kind", ["KaimingNormal", "KaimingUniform"])
@pytest.mark.parametrize(
    ("options", "variance"),
    [
        ({"mode": "fan_out"}, 2 / 400),
        ({"negative_slope": 2}, 2 / 100),
        ({"negative_slope": 2, "nonlinearity": "leaky_relu"}, 0.4 / 100),
        ({"nonlinearity": "tanh", "fan_in": 25}, 1 / 9),
    ],
)
def test_kaiming_has_the_gain_of_its_nonlinearity(kind, options, variance):
    pc.seed(0)
    layer = pc.nn.Linear(100, 400, getattr(pc.nn.initializer, kind)(**options))
    assert layer.weight.var().item() == pytest.approx(variance, rel=0.03)


def test_set_value_writes_through_a_leaf_and_spoils_a_graph_that_saved_it():
    x = pc.to_tensor([1.0, 2.0], stop_gradient=False)
    view, loss = x[:1], (x * x).sum()
    x.set_value(np.array([5, 6]))
    assert (x.tolist(), view.tolist(), x.is_leaf, x.stop_gradient) == ([5, 6], [5], True, False)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_uniform_values_fill_their_range_and_stay_below_its_end(dtype, place):
    pc.seed(0)
    drawn = pc.uniform([20_000], dtype, -2, 6, place=place)
    values = drawn.astype(float).numpy()
    assert (drawn.dtype, drawn.place) == (np.dtype(dtype), place)
    assert -2 <= values.min() < -1.99 and 5.9 < values.max() < 6
    assert (values.mean(), values.var()) == pytest.approx((2, 64 / 12), rel=0.03)
    most = float(pc.finfo(dtype).max) * 0.49
    assert pc.uniform([100], dtype, -most, most).isfinite().all()


def test_a_seed_of_its_own_fixes_a_uniform_draw():
    assert pc.uniform([3], seed=5).tolist() == pc.uniform([3], seed=5).tolist() != pc.uniform([3]).tolist()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-3, 3, "int32"),
        (0, 256, "uint8"),
        (0, 3 << 61, "int64"),
        (-(1 << 63), 1 << 63, "int64"),
        (0, 1 << 64, "uint64"),
    ],
)
def test_random_integers_are_even_in_their_high_and_low_parts(low, high, dtype, place):
    pc.seed(0)
    drawn = pc.randint(low, high, [6000], dtype, place=place)
    offsets = [value - low for value in drawn.tolist()]
    assert drawn.dtype == dtype
    for halves in [each * 2 // (high - low) for each in offsets], [each % 2 for each in offsets]:
        assert np.bincount(halves).tolist() == pytest.approx([3000, 3000], rel=0.05)


def test_randint_without_high_starts_at_zero():
    assert (set(pc.randint(3, shape=[200]).tolist()), pc.randint(3).shape) == ({0, 1, 2}, (1,))


def test_every_permutation_is_about_as_likely(place):
    pc.seed(0)
    orders, counts = np.unique([pc.randperm(3).tolist() for _ in range(600)], axis=0, return_counts=True)
    assert (np.sort(orders).tolist(), counts.min() > 70) == ([[0, 1, 2]] * 6, True)
    drawn = pc.randperm(100, "float32", place=place)
    assert (drawn.dtype, drawn.place, sorted(drawn.tolist())) == (pc.float32, place, list(range(100)))


def test_set_device_chooses_where_new_tensors_go(place):
    def check():
        assert pc.set_device(place) == pc.zeros(1).place == pc.nn.Linear(1, 1).weight.place == place
        with pytest.raises(pc.PlaceUnavailableError):
            pc.set_device(pc.XPUPlace(0))
        pc.disable_static()
        assert pc.randperm(2).place == place
        pc.disable_static("cpu")
        assert pc.zeros(1).place == pc.CPUPlace()

    contextvars.copy_context().run(check)
