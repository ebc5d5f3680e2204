"""Fusion under the tracer's modes and within itself, and the library's own uses of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paddle_cy as pc
from paddle_cy import nn
from paddle_cy._program import plan
from paddle_cy.optimizer import SGD, Adam, AdamW, Momentum, _base

X = np.linspace(-1, 2, 24, dtype=np.float32).reshape(4, 6)


@pytest.fixture(autouse=True)
def small_steps_and_replays_fuse(monkeypatch):
    monkeypatch.setattr(_base, "_FUSED_SIZE", 2)
    monkeypatch.setattr(plan, "_FUSED_SIZE", 2)


def curve(x):
    y = pc.tanh(x * 2)[:, ::-1] + x
    y[1:] *= 3
    return y * y


def leaf(array=X):
    return pc.to_tensor(array, stop_gradient=False)


def test_nested_calls_share_a_pass(passes):
    inner = pc.fuse(lambda x: x * 2)
    assert_array_equal(pc.fuse(lambda x: inner(inner(x) + 1))(X), (X * 2 + 1) * 2)
    assert len(passes()) == 1


def test_an_inner_call_on_arrays_gives_arrays():
    assert pc.fuse(lambda x: type(pc.fuse(lambda y: y * 2)(np.asarray(x))))(X) is np.ndarray


def gradients(function, x):
    [first] = pc.grad(function(x).sum(), x, create_graph=True)
    return first.detach(), pc.grad(first.sum(), x)[0]


def test_gradients_of_two_orders_are_the_same_around_a_call_and_inside_one():
    expected = gradients(curve, leaf())
    assert_array_equal(gradients(pc.fuse(curve), leaf()), expected)
    assert_array_equal(pc.fuse(gradients)(curve, leaf()), expected)


def test_tangents_are_the_same():
    x, tangent = pc.array(X), pc.ones(X.shape, "float32")
    assert_array_equal(pc.autograd.jvp(pc.fuse(curve), x, tangent), pc.autograd.jvp(curve, x, tangent))


def test_a_write_to_a_saved_pending_value_is_noticed():
    @pc.fuse
    def spoil(x):
        factor = x.detach() + 1
        y = x * factor
        factor += 1
        return y

    with pytest.raises(RuntimeError, match="changed in place"):
        spoil(leaf()).sum().backward()


def test_a_gradient_has_the_values_that_an_argument_had():
    weight, array = leaf(), X.copy()
    y = pc.fuse(lambda x: weight * x + weight * (x * 2))(array)
    array[...] = 0
    assert_array_equal(pc.grad(y.sum(), weight)[0], X + X * 2)


def test_autocast_picks_the_same_dtypes():
    def function(x):
        return pc.exp((x * 2) @ x.T * 0.01), (x + 1) @ x.T * 2

    with pc.amp.auto_cast(dtype="bfloat16"):
        actual, expected = pc.fuse(function)(X), function(pc.array(X))
    assert [each.dtype for each in actual] == [pc.float32, pc.bfloat16]
    assert [each.tobytes() for each in actual] == [each.tobytes() for each in expected]


@pytest.mark.parametrize("inside", [False, True])
def test_a_trace_records_a_fused_function(inside):
    trace = pc.jit.TracedLayer.trace
    _, replay = pc.fuse(trace)(curve, [pc.array(X)]) if inside else trace(pc.fuse(curve), [pc.array(X)])
    assert_array_equal(replay([pc.array(X + 1)])[0], curve(pc.array(X + 1)))


def test_a_trace_still_refuses_a_branch_on_a_value():
    with pytest.raises(RuntimeError):
        pc.jit.TracedLayer.trace(pc.fuse(lambda x: x if (x * 2).sum() > 0 else -x), [pc.array(X)])


def test_a_static_program_records_a_fused_function():
    with pc.static.program_guard(program := pc.static.Program()):
        y = pc.fuse(curve)(pc.static.data("x", [4, 6]))
    assert_array_equal(pc.static.Executor().run(program, {"x": X}, [y])[0], curve(pc.array(X)))


def test_a_replay_on_an_array_is_one_pass(passes):
    large = np.tile(X, (4000, 1))
    _, replay = pc.jit.TracedLayer.trace(lambda x: pc.tanh(x * 2 + 1) * x, [pc.array(large)])
    assert_allclose(replay([large])[0], np.tanh(large * 2 + 1) * large, atol=1e-6)
    assert [each.ops for each in passes()] == ["multiply, add, tanh, multiply"]


def test_a_static_program_fuses_if_it_is_large(passes, monkeypatch):
    with pc.static.program_guard(program := pc.static.Program()):
        y = pc.static.data("x", [4, 6]) * 2 + 1
    for fewest, count in ((X.size + 1, 0), (X.size, 1)):
        monkeypatch.setattr(plan, "_FUSED_SIZE", fewest)
        assert_array_equal(pc.static.Executor().run(program, {"x": X}, [y])[0], X * 2 + 1)
        assert len(passes()) == count


RULES = [
    (SGD, {}, 1),
    (SGD, {"weight_decay": 0.1}, 1),
    (Momentum, {"use_nesterov": True, "weight_decay": 0.1}, 2),
    (Adam, {"weight_decay": 0.1}, 3),
    (AdamW, {}, 3),
]


def stepped(rule, options, dtype):
    weight = nn.Parameter(X, dtype)
    optimizer = rule(0.1, parameters=[weight], **options)
    for step in range(3):
        weight.grad = pc.array(np.cos(X * step), dtype)
        optimizer.step()
    return weight, optimizer


@pytest.mark.parametrize(("rule", "options", "tensors"), RULES)
def test_a_step_is_one_pass_for_each_tensor_that_it_writes(rule, options, tensors, passes):
    stepped(rule, options, "float64")
    assert [each.reason for each in passes()] == ["it was assigned"] * 3 * tensors


def test_master_weights_add_one_pass(passes):
    weight = nn.Parameter(pc.ones(4_000_000, "bfloat16"))
    weight.grad = pc.ones_like(weight)
    optimizer = Momentum(parameters=[weight])
    for _ in range(2):
        optimizer.step()
        assert len(passes()) == 3


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(("rule", "options", "_"), RULES)
def test_a_fused_step_has_the_bits_of_its_ops(rule, options, _, dtype, monkeypatch):
    def state():
        weight, optimizer = stepped(rule, options, dtype)
        return [each.tobytes() for each in (weight, *optimizer.state_dict().values())]

    fused = state()
    monkeypatch.setattr(_base, "_FUSED_SIZE", X.size + 1)
    assert fused == state()


def test_steps_and_replays_ignore_the_error_state_and_a_bad_setting(monkeypatch):
    weight = nn.Parameter([1.0, 1.0], "float64")
    weight.grad = pc.asarray([1e200, 1e-200])
    _, replay = pc.jit.TracedLayer.trace(lambda x: 1 / x, [pc.ones(2)])
    monkeypatch.setenv("PADDLE_CY_FUSE", "bad")
    with np.errstate(all="raise"):
        Adam(parameters=[weight]).step()
        assert replay([pc.zeros(2)])[0].tolist() == [np.inf] * 2


def test_a_fused_function_that_a_step_calls_obeys_the_error_state():
    weight = nn.Parameter([1.0, 1.0], "float64")
    weight.grad = pc.ones(2)
    optimizer = AdamW(parameters=[weight], apply_decay_param_fun=lambda _: pc.fuse(np.log)(np.zeros(2)).any())
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        optimizer.step()
