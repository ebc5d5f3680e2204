"""Every op's derivatives against finite differences, and their corner cases against PyTorch."""

import re

import numpy as np
import pytest

import paddle_cy as pc
from tests.autograd.differences import check_derivatives, leaf
from tests.ops.rows import results
from tests.ops.table import ROWS
from tests.ops.test_table import noting, over
from tests.optional import torch

FLOAT64 = np.dtype(np.float64)
WITHOUT_RULE = re.compile(
    r"fft\.|view$|linalg\.(cholesky|det|eig|inv|pinv|qr|slogdet|solve|svd|matrix_(rank|power|norm))"
)


def as_function(row, call):
    """The call as a function of its floating tensors, and their values."""
    arrays = call.arrays(FLOAT64)

    def function(*inputs):
        rest = iter(inputs)
        given = arrays.map(np.ndarray, lambda a: next(rest) * 1 if a.dtype == FLOAT64 else pc.to_tensor(a))
        return given.on(row.function)

    return function, [array for array in arrays.find(np.ndarray) if array.dtype == FLOAT64]


@over(row for row in ROWS if "f" in row.kinds and row.smooth)
def test_first_and_second_derivatives(row):
    for call in row.calls:
        with noting(call):
            function, arrays = as_function(row, call)
            if not arrays:
                continue
            plain = results(function(*map(pc.to_tensor, arrays)))
            try:
                traced = results(function(*map(leaf, arrays)))
            except NotImplementedError:
                complex_result = any(each.dtype.kind == "c" for each in plain)
                assert complex_result or WITHOUT_RULE.match(row.name)
                continue
            constant = row.name == "imag" or not arrays[0].size or call.kwargs.get("ord") == 0
            for ours, expected in zip(traced, plain, strict=True):
                assert ours.stop_gradient == (ours.dtype.kind != "f") or constant
                np.testing.assert_allclose(ours.numpy(), expected.numpy(), rtol=1e-12, strict=True)
            if not all(each.stop_gradient for each in traced) and all(pc.isfinite(x).all() for x in plain):
                check_derivatives(function, arrays)


CORNERS = [
    ("abs", [[0.0, -2]]),
    ("maximum", [[1.0, 2, 3], [2.0, 2, 2]]),
    ("minimum", [[1.0, 2, 3], [2.0, 2, 2]]),
    ("pow", [[0.0, 0, 0, 2, -2], [0.0, 1, 2, 0, 2]]),
    ("prod", [[0.0, 2, 3]]),
    ("prod", [[0.0, 0, 3]]),
    ("max", [[3.0, 1, 3]]),
    ("logaddexp", [[-1000.0, 1000, -np.inf], [1000.0, -1000, 0]]),
    ("tanh", [[-1000.0, 1000]]),
    ("expm1", [[-100.0]]),
    ("remainder", [[-5.5, 5.5], [2.0, -2]]),
]


@pytest.mark.parametrize(("name", "values"), CORNERS, ids=str)
def test_corner_cases_match_pytorch(name, values):
    ours = [leaf(each) for each in values]
    theirs = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in values]
    getattr(pc, name)(*ours).sum().backward()
    getattr(torch, name)(*theirs).sum().backward()
    for x, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(x.grad.numpy(), expected.grad.numpy(), rtol=1e-12, atol=1e-40)


def test_running_products_through_zeros():
    check_derivatives(pc.cumprod, [np.array([2.0, 0, 3, 0, 5])], orders=3)


def test_the_third_derivative_of_a_fourth_power():
    x = leaf(2.0)
    y = x**4
    for _ in range(3):
        (y,) = pc.grad(y, x, create_graph=True)
    assert y.item() == 48


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_gradient_has_its_tensors_dtype(dtype):
    x, y = leaf([1.0, 2], dtype), leaf([[3.0], [4]])
    (x * y + x.astype("float64") + pc.concat([x, y[0]]).sum()).sum().backward()
    assert (x.grad.dtype, x.grad.tolist(), y.grad.tolist()) == (x.dtype, [13, 13], [[7], [3]])


def test_tensors_inside_lists_keep_their_gradients():
    def function(x, y):
        target = pc.zeros(2)
        target[:] = [x[0], y[1]]
        return pc.asarray([x, y]), pc.sum([[x[0], 1.0], y]), target, pc.full(3, x[1]), x + [y[0], 2]  # noqa: RUF005

    check_derivatives(function, [np.array([1.0, 2]), np.array([3.0, 4])])
    assert pc.to_tensor([leaf(1.0)]).stop_gradient


def test_what_has_no_rule_raises():
    x = leaf(np.eye(2))
    for call in (
        lambda: pc.linalg.svd(x),
        lambda: pc.fft.fft(x),
        lambda: x * 1j,
        lambda: abs(leaf(1j, "complex64")),
        lambda: x.view("float32"),
        lambda: pc.zeros(2, "complex128").__setitem__(..., x[0]),
    ):
        with pytest.raises(NotImplementedError, match="gradient"):
            call()
    with pc.no_grad():
        assert pc.linalg.det(x).item() == 1
    assert (x > 0).stop_gradient
    assert x.astype("int32").stop_gradient


def test_numpy_functions_differentiate_through_our_ops_or_raise():
    def function(x):
        return np.sum(np.sin(x) * np.concatenate([x[1:], x[:1]])), np.where(x > 0, x, 0), np.ones(3) @ x

    check_derivatives(function, [np.array([1.0, -2, 3])])
    x, target = leaf([1.0, 2]), pc.zeros(2)
    for call in (lambda: np.cbrt(x), lambda: np.putmask(target, [True, True], x)):
        with pytest.raises(NotImplementedError, match="no gradient"):
            call()
    assert target.tolist() == [0, 0]
    assert np.allclose(x, x)


def test_arange_and_the_set_functions_pass_gradients_on():
    check_derivatives(lambda start, step: pc.arange(start, 2, step), [np.array(0.3), np.array(0.4)])
    assert pc.arange(leaf(0.3), 2, leaf(0.4)).tolist() == np.arange(0.3, 2, 0.4).tolist()
    x = leaf([[3.0, 1], [3, 2]])
    for values in (pc.unique_values(x), pc.unique_all(x)[0], np.unique_counts(x)[0], pc.unique_inverse(x)[0]):
        assert pc.grad(values * values, x)[0].tolist() == [[6, 2], [0, 4]]


@pytest.mark.parametrize(
    ("function", "setting"),
    [
        (pc.nn.functional.leaky_relu, "negative_slope"),
        (pc.nn.functional.softplus, "beta"),
        (pc.nn.functional.dropout, "p"),
        (pc.linalg.vector_norm, "ord"),
        (pc.var, "ddof"),
    ],
)
def test_a_setting_that_needs_a_gradient_is_refused(function, setting):
    value = leaf(0.5)
    with pytest.raises(NotImplementedError, match=f"`{setting}`"):
        function(pc.ones(2), **{setting: value})
    assert function(pc.ones(2), **{setting: value.detach()}).stop_gradient
    with pytest.raises(NotImplementedError, match=f"`{setting}`"):
        pc.autograd.jvp(lambda given: function(pc.ones(2), **{setting: given}), value.detach())
