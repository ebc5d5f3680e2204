"""The modern and the classic PyLayer."""

import gc

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import imperative, nn
from tests.autograd.differences import check_derivatives, leaf
from tests.conftest import FREE_THREADED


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


@pytest.mark.skipif(FREE_THREADED, reason="a replaced state waits for a collection")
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
        (lambda ctx, grad: 1.0, TypeError),
        (lambda ctx, grad: {}["missing"], KeyError),
    ],
)
def test_a_wrong_backward_raises(backward, error):
    x = leaf([1.0, 2])
    with pytest.raises(error):
        layer(lambda ctx, x: x * 2, backward).apply(x).backward()
    assert x.grad is None


def test_none_from_backward_is_no_gradient():
    x, w = leaf([1.0, 2]), leaf([3.0, 4])
    product = layer(lambda ctx, x, w: x * w, lambda ctx, grad: (None, grad))
    product.apply(x * 2, w).backward()
    assert (x.grad, w.grad.tolist()) == (None, [1, 1])
    assert pc.grad(product.apply(x, w) + x, x)[0].tolist() == [1, 1]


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


class Lazy(nn.Layer):
    def _build_once(self, x):
        self.weight = self.create_parameter([1], dtype="float64")

    def forward(self, x):
        return x * self.weight


def built():
    lazy = Lazy()
    return lazy, lambda: lazy.weight


def converted():
    linear = nn.Linear(1, 1, bias_attr=False)
    return lambda x: (linear.to(dtype="float64"), linear(x))[1], lambda: linear.weight


def unfrozen(derive=lambda w: w):
    w = pc.ones(1)
    held = derive(w)
    return lambda x: setattr(w, "stop_gradient", False) or x * held, lambda: w


def cached():
    cache = {}
    return lambda x: x * cache.setdefault("w", leaf([2.0])), lambda: cache["w"]


def stale_view(before=lambda view: None):
    w = leaf([2.0])
    base = w * pc.ones(2)
    view = base[:1]
    base *= 2
    return pc.enable_grad(lambda x: (before(view), x * view)[1]), lambda: w


def overwritten():
    w = leaf([2.0])
    base = w + pc.ones(2)
    return pc.enable_grad(lambda x: base.__setitem__(0, 1) or x * base[1:]), lambda: w


@pytest.mark.parametrize(
    "make",
    [
        built,
        converted,
        unfrozen,
        lambda: unfrozen(lambda w: w[:1]),
        cached,
        stale_view,
        lambda: stale_view(lambda view: view > 0),
        overwritten,
    ],
)
def test_a_tensor_that_gets_a_new_state_in_forward_keeps_its_gradient_or_raises(make):
    def gradient(call):
        function, weight = make()
        call(function, pc.full((1, 1), 3.0)).backward()
        return weight().grad.tolist()

    with pytest.raises(RuntimeError, match="gave it none"):
        gradient(lambda function, x: returning_grad(function)(x))
    expected = gradient(lambda function, x: function(x))
    assert gradient(Recompute.apply) == gradient(KeepGraph.apply) == expected


def test_views_that_forward_cuts_from_an_argument_and_constant_stale_views_are_accounted_for():
    x, base = leaf([1.0, 2]), leaf([3.0, 4]) * 1
    view = base[:1]
    base *= 2

    def forward(ctx, x):
        ctx.mark_non_differentiable(view)
        with pc.enable_grad():
            return x[:1] * view

    layer(forward, lambda ctx, grad: grad * view).apply(x[1:]).backward()
    assert x.grad.tolist() == [0, 6]


def test_a_kept_graph_may_be_differentiated_with_grad_unless_that_skips_a_weight():
    def backward(ctx, grad):
        return pc.grad(ctx.graph[1], ctx.graph[0], grad)[0]

    custom, x, w = layer(KeepGraph.forward, backward), leaf([3.0]), leaf([2.0])
    custom.apply(lambda x: x * x, x).backward()
    assert x.grad.tolist() == [6]
    for function in (lambda x: x * w), Lazy():
        with pytest.raises(RuntimeError, match="gave it none"):
            custom.apply(function, x).backward()


@pytest.mark.parametrize("mode", [pc.no_grad, pc.enable_grad])
@pytest.mark.parametrize(
    "factor", [lambda w: 2, lambda w: w * 1, pc.enable_grad(lambda w: pc.grad(w * w, w)[0])]
)
def test_an_inner_pass_does_not_excuse_what_it_leaves_out(mode, factor):
    x, w = leaf(2.0), leaf(3.0)

    def backward(ctx, grad):
        own, constant = leaf(2.0), factor(w)
        with pc.enable_grad():
            (own * constant).backward(grad)
        return own.grad

    with pytest.raises(RuntimeError, match="gave it none"):
        layer(mode(lambda ctx, x: x * w), backward).apply(x).backward()


def test_a_pass_through_part_of_a_kept_graph_does_not_excuse_the_rest():
    x, w = leaf(2.0), leaf(3.0)

    def forward(ctx, x):
        return KeepGraph.forward(ctx, pc.sin, x), pc.enable_grad(lambda: x * w)().detach()

    custom = layer(forward, lambda ctx, first, second: KeepGraph.backward(ctx, first))
    with pytest.raises(RuntimeError, match="gave it none"):
        sum(custom.apply(x)).backward()


def test_chained_recomputation_may_leave_an_inner_one_unused():
    x, w, idle = leaf(2.0), leaf(3.0), leaf(5.0)

    def function(x):
        Recompute.apply(lambda x: x * idle, x)
        return x * w

    Recompute.apply(function, Recompute.apply(function, x)).backward()
    assert (x.grad.item(), w.grad.item(), idle.grad) == (9, 12, None)


def test_filling_by_hand_must_cover_every_leaf_that_needs_it():
    x, a, b = leaf(1.0), leaf(2.0), leaf(3.0)
    product = a * b

    def backward(ctx, grad):
        a.grad = grad * x * b
        return grad * product

    custom = layer(lambda ctx, x: x * product, backward)
    with pytest.raises(RuntimeError, match="only some of the leaves"):
        custom.apply(x).backward()
    b.stop_gradient = True
    custom.apply(x).backward()
    assert (x.grad.item(), a.grad.item()) == (6, 3)


@pytest.mark.parametrize(
    "constant",
    [
        pc.no_grad(lambda w: w * 2),
        lambda w: w.T.detach(),
        lambda w: (w * 2).detach(),
        lambda w: float(w[0, 0]),
        lambda w: abs(w) > 0.5,
        lambda w: (w.sum(), 0)[1],
    ],
)
def test_a_constant_must_be_declared_before_any_op_and_the_error_says_how(constant):
    x, w = leaf([[1.0]]), leaf([[2.0]])
    with pytest.raises(RuntimeError, match=r"detach\(\) it before any other op.*no_grad\(\)"):
        returning_grad(lambda x: x + constant(w))(x).backward()
    returning_grad(lambda x: x + constant(w.detach()))(x).backward()
    marking = layer(lambda ctx, x: ctx.mark_non_differentiable(w) or x + constant(w), lambda ctx, grad: grad)
    marking.apply(x).backward()
    assert (x.grad.tolist(), w.grad) == ([[2]], None)


def test_a_container_may_repeat_but_not_contain_itself():
    items, table, shared = [], {}, [pc.ones(1)]
    items.append(items)
    table["self"] = (table,)
    identity = returning_grad(lambda x: x)
    for value in items, table:
        with pytest.raises(ValueError, match=f"{type(value).__name__} that contains itself"):
            identity(value)
    with pytest.raises(ValueError, match="contains itself"):
        returning_grad(lambda x: items)(leaf(1.0))
    assert len(identity([shared, shared])) == 2


def test_tangents_and_programs_cannot_enter_through_a_closure():
    def scaled(w):
        return returning_grad(lambda x: x * w)(pc.ones(2))

    with pytest.raises(NotImplementedError, match="PyLayer"):
        pc.autograd.jvp(scaled, pc.ones(2))
    with pytest.raises(NotImplementedError, match="PyLayer"):
        pc.jit.TracedLayer.trace(scaled, [pc.ones(2)])
    with pc.static.program_guard(pc.static.Program()), pytest.raises(NotImplementedError, match="PyLayer"):
        scaled(pc.static.data("w", [2]))
