"""The modern and the classic PyLayer."""

import gc

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import imperative, nn
from tests.autograd.differences import check_derivatives, leaf


def layer(forward, backward):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (pc.autograd.PyLayer,), members)


class ScaledExp(pc.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor, *, weight):
        assert not pc.is_grad_enabled()
        ctx.factor, y = factor, pc.exp(factor * x)
        ctx.save_for_backward(y, weight)
        return y * weight, "label", y

    @staticmethod
    def backward(ctx, first, second):
        y, weight = ctx.saved_tensor()
        return (first * weight + second) * y * ctx.factor, first * y


def test_it_differentiates_to_any_order_through_saved_outputs():
    arrays = [np.array([0.1, -0.4]), np.array([0.5, 2])]
    check_derivatives(lambda x, w: ScaledExp.apply(x, 1.5, weight=w)[0], arrays, orders=3)
    check_derivatives(lambda x, w: ScaledExp.apply(x, 1.5, weight=w)[::2], arrays)


def test_it_makes_no_cycle():
    gc.collect()
    assert ScaledExp.apply(leaf(1.0), 2, weight=leaf(1.0))[1] == "label"
    assert gc.collect() == 0


def test_unused_and_non_differentiable_outputs():
    seen = []

    def forward(ctx, x, constant):
        outputs = x * 2, x * 3, x * 4
        ctx.mark_non_differentiable(outputs[2])
        ctx.set_materialize_grads(False)
        return outputs

    x = leaf(1.0)
    first, _, third = layer(forward, lambda ctx, *g: (seen.extend(g[1:]) or g[0] * 2, None)).apply(
        x, pc.ones(1)
    )
    first.backward()
    assert (third.stop_gradient, seen, x.grad.item()) == (True, [None, None], 2)


def test_returning_the_input_leaves_it_a_leaf():
    x = leaf([1.0])
    y = layer(lambda ctx, x: x, lambda ctx, grad: -grad).apply(x)
    y *= 2
    y.backward()
    assert (x.is_leaf, x.tolist(), x.grad.tolist()) == (True, [1], [-2])


@pytest.mark.parametrize(
    ("backward", "error"),
    [
        (lambda ctx, grad: grad.sum(), ValueError),
        (lambda ctx, grad: (grad, grad), ValueError),
        (lambda ctx, grad: None, ValueError),
        (lambda ctx, grad: 1.0, TypeError),
        (lambda ctx, grad: {}["missing"], KeyError),
    ],
)
def test_a_wrong_backward_raises(backward, error):
    x = leaf([1.0, 2])
    with pytest.raises(error):
        layer(lambda ctx, x: x * 2, backward).apply(x).backward()
    assert x.grad is None


def test_a_changed_saved_tensor_raises():
    weight = leaf(1.0) * 1
    y = ScaledExp.apply(leaf(1.0), 1, weight=weight)[0]
    weight += 1
    with pytest.raises(RuntimeError, match="changed"):
        y.backward()


def test_a_tensor_changed_after_it_was_saved_in_forward_raises():
    def forward(ctx, x):
        y = x * 2
        ctx.save_for_backward(y)
        y += 1
        return y

    with pytest.raises(RuntimeError, match="changed"):
        layer(forward, lambda ctx, grad: grad * ctx.saved_tensor()[0]).apply(leaf(1.0)).backward()


class Tanh(imperative.PyLayer):
    @staticmethod
    def forward(inputs):
        assert isinstance(inputs[0], pc.core.LoDTensor)
        return np.tanh(inputs[0])

    @staticmethod
    def backward(inputs):
        _, out, grad = map(np.asarray, inputs)
        return grad * (1 - out**2)


class Square(Tanh):
    forward = staticmethod(lambda inputs: [np.square(inputs[0])])
    backward = staticmethod(lambda inputs: [2 * np.asarray(inputs[0]) * inputs[2]])


def test_the_classic_layer_and_its_subclass_run_their_own_functions():
    for cls in (Tanh, Square):
        check_derivatives(lambda x, cls=cls: cls()(x), [np.array([0.3, -1.0])], orders=1)
    x = imperative.to_variable(np.array([3.0]))
    (y,) = Square()([x])
    assert y.tolist() == [9]
    with pytest.raises(NotImplementedError, match="cannot be differentiated"):
        pc.grad(y, x, create_graph=True)


def test_bfloat16_reaches_the_classic_layer_as_float32():
    x = leaf([2.5], "bfloat16")
    tracer = imperative.get_current_tracer()
    (y,) = tracer.py_trace(Square(), [x])
    y.backward()
    assert (y.tolist(), x.grad.tolist(), x.grad.dtype) == ([6.25], [5], pc.bfloat16)
    assert tracer.py_trace(Square, [x], stop_gradient=True)[0].stop_gradient


def test_tensors_in_dicts_are_inputs_and_outputs():
    double = layer(lambda ctx, given: {"y": given["x"] * 2, "n": 1}, lambda ctx, grad: grad * 2)
    x = leaf([1.0])
    result = double.apply({"x": x})
    assert (result["n"], pc.grad(result["y"], x)[0].tolist()) == (1, [2])


def test_an_output_kept_as_an_attribute_has_second_derivatives():
    def forward(ctx, x):
        ctx.y = pc.exp(x)
        return ctx.y

    check_derivatives(layer(forward, lambda ctx, grad: grad * ctx.y).apply, [np.array([0.5, -1])])


@pytest.mark.parametrize("read", [lambda ctx: ctx.slope, lambda ctx: ctx.saved_tensor()[0]])
def test_a_second_derivative_through_an_intermediate_raises_unless_it_is_constant(read):
    def forward(ctx, x, constant):
        ctx.slope = pc.sign(x) if constant else 2 * x
        ctx.save_for_backward(ctx.slope)
        if constant:
            ctx.mark_non_differentiable(ctx.slope)
        return abs(x) if constant else x * x

    custom, x = layer(forward, lambda ctx, grad: grad * read(ctx)), leaf([3.0])
    (slope,) = pc.grad(custom.apply(x, False) * x, x, create_graph=True)
    assert slope.tolist() == [27]
    with pytest.raises(RuntimeError, match="neither an input nor an output"):
        pc.grad(slope, x)
    check_derivatives(lambda x: custom.apply(x, True), [np.array([0.5, -1])])


def test_errors_name_the_classic_layer():
    class Short(imperative.PyLayer):
        forward = staticmethod(lambda inputs: np.array(inputs[0]))
        backward = staticmethod(lambda inputs: np.ones(1))

    with pytest.raises(ValueError, match=r"Short\.backward gave shape"):
        Short()(leaf([1.0, 2]))[0].backward()


def written(x, w):
    y = x.copy()
    y[...] = w
    return y


def returning_grad(function):
    return layer(lambda ctx, x: function(x), lambda ctx, grad: grad).apply


def returning_grad_classic(function):
    class Custom(imperative.PyLayer):
        forward = staticmethod(lambda inputs: function(pc.asarray(inputs[0])))
        backward = staticmethod(lambda inputs: inputs[2])

    return lambda x: Custom()(x)[0]


@pytest.mark.parametrize("wrap", [returning_grad, returning_grad_classic])
@pytest.mark.parametrize("needs_gradient", [True, False])
@pytest.mark.parametrize("derive", [lambda w: w, lambda w: w[::-1], lambda w: w * 2])
@pytest.mark.parametrize(
    "read",
    [
        lambda x, w: x + w,
        lambda x, w: w,
        lambda x, w: np.add(x.numpy(), w),
        lambda x, w: x + np.median(w),
        lambda x, w: x + returning_grad(abs)(w),
        lambda x, w: returning_grad(lambda x: x + w)(x),
        lambda x, w: pc.enable_grad(lambda: x + w)(),
        written,
    ],
)
def test_a_gradient_that_only_a_closure_leads_to_raises(wrap, needs_gradient, derive, read):
    x, weight = leaf([1.0, 2]), leaf([3.0, 4])
    x.stop_gradient, held = not needs_gradient, derive(weight)
    total = (wrap(lambda x: read(x, held))(x) + weight).sum()
    with pytest.raises(RuntimeError, match=r"Custom\.forward read a tensor of shape \(2,\)"):
        pc.grad(total, weight)
    if needs_gradient:
        assert pc.grad(total, x, retain_graph=True)[0].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="backward gave it none"):
        total.backward()
    assert x.grad is weight.grad is None


def test_the_parameters_of_a_replay_count_as_read():
    x, linear = leaf([[1.0]], "float32"), nn.Linear(1, 1, bias_attr=False)
    traced = pc.jit.TracedLayer.trace(linear, [x])[1]
    with pytest.raises(RuntimeError, match=linear.weight.name):
        returning_grad(lambda x: traced([x])[0])(x).backward()


def slope_of_square(x, w):
    own = pc.to_tensor(x, stop_gradient=False)
    with pc.enable_grad():
        return pc.grad(own[...] ** 2 / 2, own)[0]


@pytest.mark.parametrize(
    "read",
    [
        lambda x, w: x + w.detach(),
        lambda x, w: x + (w > 0) + w.argmax() + pc.zeros_like(w),
        lambda x, w: w.__setitem__(0, 5) or x,
        slope_of_square,
    ],
)
def test_what_no_gradient_would_pass_through_is_free_to_read(read):
    x, w = leaf([1.0, 2]), leaf([3.0, 4])
    returning_grad(lambda x: read(x, w))(x).backward()
    assert (x.grad.tolist(), w.grad) == ([1, 1], None)


def test_a_closure_may_be_an_argument_too_or_a_declared_constant():
    x, w, constant = leaf(2.0), leaf(3.0), leaf(5.0)

    def forward(ctx, *arguments):
        ctx.mark_non_differentiable(constant)
        return x * w + constant

    layer(forward, lambda ctx, grad: (grad * w, grad * x)).apply(x, w).backward()
    assert (x.grad.item(), w.grad.item(), constant.grad) == (3, 2, None)


class Recompute(pc.autograd.PyLayer):
    @staticmethod
    def forward(ctx, function, x):
        ctx.function = function
        ctx.save_for_backward(x)
        return function(x)

    @staticmethod
    def backward(ctx, grad):
        x = pc.to_tensor(ctx.saved_tensor()[0], stop_gradient=False)
        with pc.enable_grad():
            ctx.function(x).backward(grad)
        return x.grad


class KeepGraph(pc.autograd.PyLayer):
    @staticmethod
    def forward(ctx, function, x):
        own = pc.to_tensor(x, stop_gradient=False)
        ctx.graph = own, pc.enable_grad(function)(own)
        return ctx.graph[1].detach()

    @staticmethod
    def backward(ctx, grad):
        ctx.graph[1].backward(grad)
        return ctx.graph[0].grad


@pytest.mark.parametrize("needs_gradient", [True, False])
@pytest.mark.parametrize(
    "call",
    [Recompute.apply, KeepGraph.apply, lambda f, x: Recompute.apply(lambda x: Recompute.apply(f, x), x)],
)
def test_a_backward_may_accumulate_into_its_closure_itself(call, needs_gradient):
    def gradients(call):
        x, w, v, idle = leaf([1.0, 2]), leaf([0.5, -1]), leaf([2.0, 3]), leaf(1.0)
        x.stop_gradient, made = not needs_gradient, pc.exp(v)
        (call(lambda x: (idle * x, pc.sin(x * w) * made)[1], x) * w).sum().backward()
        return [None if each.grad is None else each.grad.tolist() for each in (x, w, v, idle)]

    assert gradients(call) == gradients(lambda function, x: function(x))


def test_a_backward_may_add_to_grad_by_hand():
    x, w = leaf(2.0), leaf(3.0)

    def backward(ctx, grad):
        if w.grad is None:
            w.grad = pc.zeros_like(w)
        w.grad += grad * x
        return grad * w

    for total in 2, 4:
        layer(lambda ctx, x: x * w, backward).apply(x).backward()
        assert w.grad.item() == total


def test_recomputation_that_cannot_give_a_gradient_raises():
    x, w, v = leaf(2.0), leaf(3.0), leaf(4.0)
    with pytest.raises(RuntimeError, match="cannot return its gradient"):
        pc.grad(Recompute.apply(lambda x: x * w, x) * w, w)
    with pytest.raises(RuntimeError, match="gave it none"):
        Recompute.apply(lambda x: x * w if pc.is_grad_enabled() else x * w * v, x).backward()
    shared = pc.exp(w)
    with pytest.raises(RuntimeError, match="retain_graph"):
        (Recompute.apply(lambda x: x * shared, x) * shared).backward()


def test_tangents_and_programs_cannot_enter_through_a_closure():
    def scaled(w):
        return returning_grad(lambda x: x * w)(pc.ones(2))

    with pytest.raises(NotImplementedError, match="PyLayer"):
        pc.autograd.jvp(scaled, pc.ones(2))
    with pytest.raises(NotImplementedError, match="PyLayer"):
        pc.jit.TracedLayer.trace(scaled, [pc.ones(2)])
    with pc.static.program_guard(pc.static.Program()), pytest.raises(NotImplementedError, match="PyLayer"):
        scaled(pc.static.data("w", [2]))
