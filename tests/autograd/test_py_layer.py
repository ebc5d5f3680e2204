"""The modern and the classic PyLayer."""

import gc

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import imperative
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
