"""jvp, vjp, jacobian and hessian."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.autograd import hessian, jacobian, jvp, vjp
from tests.optional import torch
from tests.static.test_static import X, writes


def slope(function):
    return lambda x: jvp(function, x)[1]


def test_jvp_follows_python_control_flow_in_one_call_with_no_tape():
    calls = []

    def function(x):
        calls.append(x.stop_gradient)
        while x < 10:
            x = x * x
        return x

    with pc.no_grad():
        assert [each.item() for each in jvp(function, pc.asarray(2.0))] == [16, 32]
    assert calls == [True]


def fills(x):
    total = pc.zeros((2, 3))
    first = total[0]
    total.T[1:] = x.T[:2] ** 2
    x *= x
    return first * x[1], total, x.detach(), x.argmax()


@pytest.mark.parametrize("function", [writes, fills])
def test_jvp_follows_writes_and_views(function):
    x, v = pc.to_tensor(X + 0.5), pc.randn([2, 3], "float64")
    ahead, behind = function(x + 1e-6 * v), function(x - 1e-6 * v)
    for position, tangent in enumerate(jvp(function, x, v)[1]):
        moves = function is writes or position < 2
        np.testing.assert_allclose(tangent, (ahead[position] - behind[position]) / 2e-6 * moves, 1e-6, 1e-7)
    np.testing.assert_array_equal(x, X + 0.5)


def test_nested_levels_keep_their_tangents_apart():
    one = pc.ones(())
    assert slope(lambda x: x * slope(lambda y: x + y)(x))(one).item() == 1
    assert slope(slope(slope(lambda x: x**4)))(2 * one).item() == 48


def test_the_modes_compose_in_either_order():
    def function(x):
        return (pc.tanh(x) * x[::-1]).mean()

    x, v = pc.to_tensor(X), pc.ones((2, 3))
    expected = torch.autograd.functional.hessian(
        lambda x: (x.tanh() * x.flip(0)).mean(), torch.tensor(X)
    ).numpy()
    np.testing.assert_allclose(hessian(function, x), expected, atol=1e-12)
    over_reverse = jvp(lambda x: vjp(function, x)[1], x, v)[1]
    over_forward = vjp(lambda x: jvp(function, x, v)[1], x)[1]
    for product in over_reverse, over_forward:
        np.testing.assert_allclose(product, expected.sum((2, 3)), atol=1e-12)


def test_several_inputs_and_outputs_give_lists():
    x, y = pc.asarray([1.0, 2.0]), pc.asarray(3.0)
    blocks = jacobian(lambda x, y: (x * y, x.sum()), [x, y])
    assert [[each.tolist() for each in row] for row in blocks] == [[[[3, 0], [0, 3]], [1, 2]], [[1, 1], 0]]
    assert hessian(lambda x, y: (x * y * y).sum(), [x, y])[0][1].tolist() == [6, 6]
    output, gradients = vjp(pc.multiply, [x, x], pc.asarray([1.0, -1.0]))
    assert [each.tolist() for each in gradients] == [[1, -2]] * 2
    assert all(each.stop_gradient for each in (x, output, *gradients))


def test_results_can_be_differentiated_in_what_the_function_holds():
    weight = pc.to_tensor(3.0, stop_gradient=False)
    for derivative in (lambda f, x: jvp(f, x)[1]), (lambda f, x: vjp(f, x)[1]), jacobian:
        assert pc.grad(derivative(lambda x: weight * x * x, pc.to_tensor(2.0)), weight)[0].item() == 4


@pytest.mark.parametrize("derivative", [jvp, vjp, jacobian, hessian])
def test_a_result_in_place_of_its_function_is_refused(derivative):
    x = pc.to_tensor([1.0], stop_gradient=False)
    with pytest.raises(TypeError, match="not its result"):
        derivative(x * x, x)


def test_jvp_refuses_to_drop_a_tangent():
    double = type("Double", (pc.autograd.PyLayer,), {"forward": staticmethod(lambda ctx, x: 2 * x)})
    base = pc.zeros(3)
    old_view = base[:2]
    weight = pc.to_tensor(1.0, "float64", stop_gradient=False)
    for function in (
        double.apply,
        np.median,
        np.zeros(2).__iadd__,
        lambda x: pc.linalg.det(x * pc.eye(2)),
        old_view.__iadd__,
        lambda x: (base[:2].__iadd__(x), old_view + 0),
        lambda x: (x * weight).backward(),
    ):
        with pytest.raises(NotImplementedError):
            jvp(function, pc.ones(2))
    with pytest.raises(ValueError, match=r"\(3,\)"):
        jvp(pc.sin, pc.ones(2), pc.ones(3))
    with pytest.raises(TypeError, match="int64"):
        jvp(pc.sin, pc.arange(2))


def test_stop_gradient_stops_a_tangent_from_then_on():
    def partly_stopped(x):
        y = x * x
        cubed = y * y * y
        y.stop_gradient = True
        return (y * x + y[::-1] + cubed).sum()

    def detached(x):
        y = (x * x).detach()
        return (y * x + y[::-1] + x**6).sum()

    x = pc.asarray([1.0, 2.0])
    assert jvp(partly_stopped, x)[1].item() == 1 + 4 + 6 + 6 * 32
    second = [jvp(lambda z, f=f: vjp(f, z)[1], x)[1].tolist() for f in (partly_stopped, detached)]
    assert second == [[30, 30 * 16]] * 2
