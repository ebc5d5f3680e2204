"""Every row of the op table, and random programs: all ways to run them and to differentiate them agree."""

import random

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import jit, prim
from paddle_cy._registry import OPS
from paddle_cy.prim._primitives import PRIMITIVES
from tests.ops.rows import assert_close, kind, results
from tests.ops.table import ROWS
from tests.ops.test_table import noting, over
from tests.prim.programs import Built, inner, is_variable
from tests.strategies import BFLOAT16, cast

FLOAT64 = np.dtype(np.float64)
SOME_DTYPES = [
    pytest.param((np.dtype(np.int32), BFLOAT16, FLOAT64), id="usual"),
    pytest.param(tuple(map(np.dtype, ("bool", "uint8", "complex64"))), id="others", marks=pytest.mark.slow),
]
# They have no derivative, and no primitives that could stand for them.
UNLOWERED = {"view", "searchsorted", "isin", "reciprocal"} | {
    name for name in OPS if name.startswith("bitwise")
}
# These read the values of an argument to find the result's shape.
SHAPED_BY_VALUES = {"repeat", "getitem", "scatter_add", "scatter", "setitem", "where"}


def as_function(row, call, dtype):
    """The row as a function of its arrays. Masks and counts that decide a shape stay constants."""
    given = call.arrays(dtype)
    arrays = given.find(np.ndarray)
    fixed = [row.op_name in SHAPED_BY_VALUES and k and kind(a.dtype) in "biu" for k, a in enumerate(arrays)]
    fixed = [
        each and (a.dtype == bool or row.op_name == "repeat") for each, a in zip(fixed, arrays, strict=True)
    ]

    def function(*tensors):
        free, constant = iter(tensors), iter(fixed)
        return given.map(np.ndarray, lambda a: pc.to_tensor(a) if next(constant) else next(free)).on(
            row.function
        )

    return function, [array for array, each in zip(arrays, fixed, strict=True) if not each]


def eagerly(function, arrays):
    pc.seed(0)
    return [each.numpy() for each in results(function(*map(pc.to_tensor, arrays)))]


def agree(found, expected, exact=False):
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(pc.asarray(actual), wanted, exact)


def check_values(function, arrays, lowers=True):
    expected = eagerly(function, arrays)
    traced = jit.TracedLayer.trace(function, [pc.to_tensor(each) for each in arrays])[1]
    agree(eagerly(lambda *tensors: traced(tensors), arrays), expected, exact=True)
    built = Built(function, *arrays)
    agree(built.run(), expected)
    prim.orig2prim(built.block)
    agree(built.run(), expected)
    assert not lowers or set(built.types) - UNLOWERED <= set(PRIMITIVES)
    prim.prim2orig(built.block)
    agree(built.run(), expected)
    assert not set(built.types) & set(PRIMITIVES)
    assert built.has_no_orphans()
    prim.orig2prim(built.block)
    prim.simplify(built.block, list(filter(is_variable, built.ys)))
    agree(built.run(), expected)


def check_derivatives(function, arrays):
    """⟨Jv, u⟩ = ⟨v, Jᵀu⟩, with both sides made eagerly and by the transforms."""
    rng = np.random.default_rng(1)
    floating = [position for position, array in enumerate(arrays) if array.dtype == FLOAT64]

    def of_floats(*xs):
        pc.seed(0)
        given = dict(zip(floating, xs, strict=True))
        found = results(function(*(given.get(k, pc.to_tensor(array)) for k, array in enumerate(arrays))))
        return [each for each in found if each.dtype == FLOAT64]

    xs = [pc.to_tensor(arrays[position]) for position in floating]
    built = Built(of_floats, *xs)
    if not xs or not built.ys or not all(map(is_variable, built.ys)):
        return
    v, u = ([pc.to_tensor(rng.normal(size=each.shape)) for each in side] for side in (xs, built.ys))
    forward, backward = pc.autograd.jvp(of_floats, xs, v)[1], pc.autograd.vjp(of_floats, xs, u)[1]
    if not any(np.isnan(each).any() for each in built.run()):  # as the mean of nothing is
        assert inner(forward, u) == pytest.approx(inner(v, backward), 1e-9, 1e-9)
    made = built.run([*prim.forward_grad(built.ys, built.xs, v), *prim.grad(built.ys, built.xs, u)])
    for actual, expected in zip(made, (*forward, *backward), strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), 1e-9, 1e-9, strict=True)


@over(row for row in ROWS if row.inferred and not row.name.startswith("empty"))
@pytest.mark.parametrize("dtypes", SOME_DTYPES)
def test_eager_captured_lowered_and_raised_results_agree(row, dtypes):
    for dtype in (each for each in dtypes if each in row.dtypes):
        for call in row.calls:
            with noting(call, dtype):
                lowers = kind(dtype) != "c" and (row.smooth or not row.name.startswith(("linalg", "fft")))
                check_values(*as_function(row, call, dtype), lowers)


@over(row for row in ROWS if not row.inferred)
def test_a_shape_that_depends_on_the_data_is_refused(row):
    function, arrays = as_function(row, row.calls[0], FLOAT64)
    with pytest.raises(ValueError, match="depends on the data"):
        Built(function, *arrays)
    with pytest.raises(ValueError, match="depends on the data"):
        jit.TracedLayer.trace(function, arrays)


@over(row for row in ROWS if row.smooth and row.inferred and FLOAT64 in row.dtypes)
def test_forward_and_reverse_derivatives_are_transposes(row):
    for call in row.calls:
        with noting(call):
            check_derivatives(*as_function(row, call, FLOAT64))


def edge_values(dtype):
    limits = pc.finfo(dtype)
    sizes = [
        0,
        limits.smallest_normal * limits.eps,
        limits.smallest_normal,
        1e-20,
        1e-9,
        1e-3,
        0.5,
        1 - limits.epsneg,
    ]
    sizes += [1, 1 + limits.eps, 1.5, 2.5, 8, 11.5, 89, 1000, 710.3, 1e9, 1e15, 1e20, limits.max, np.inf]
    values = np.array([float(each) for each in sizes])
    return cast(np.concatenate([values, -values, [np.nan]]), dtype)


ELEMENTWISE = [op for op in OPS.values() if hasattr(op, "ufunc") and not op.name.startswith("bitwise")]


@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), FLOAT64], ids=str)
def test_lowering_keeps_nans_infinities_signed_zeros_and_accuracy(op, dtype):
    values = edge_values(dtype)
    cases = [(op, [values])]
    if op.ufunc.nin == 2:
        cases = [(op, [values[:, None], values])]
        cases += [(lambda x, n=n: (op(x, n), op(n, x)), [values]) for n in (0.999, 0.5, 2, -1, -0.0)]
    for function, arrays in cases:
        built = Built(function, *arrays)
        prim.orig2prim(built.block)
        for actual, expected in zip(built.run(), eagerly(function, arrays), strict=True):
            assert actual.dtype == expected.dtype
            actual, expected = cast(actual, FLOAT64), cast(expected, FLOAT64)
            np.testing.assert_allclose(
                actual, expected, pc.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 4)
            )
            if op.name not in ("maximum", "minimum"):  # which zero wins a tie is left to the platform
                assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def test_lowered_logarithms_of_whole_powers_are_whole():
    powers = np.arange(-20.0, 21)
    built = Built(lambda x, y: (pc.log2(x), pc.log10(y)), 2**powers, 10**powers)
    prim.orig2prim(built.block)
    np.testing.assert_array_equal(built.run(), [powers, powers])


def test_lowered_comparisons_of_integers_are_exact():
    signed, unsigned = np.array([-1, 2**63 - 1, 5]), np.array([2**64 - 1, 2**63, 5], np.uint64)
    check_values(lambda x, y: (x < y, y <= x, x == y, y > -1, x.astype("uint8") < 300), [signed, unsigned])


@pytest.mark.parametrize("name", ["sinh", "cosh", "asinh", "atanh", "asin", "acos", "atan", "tan", "square"])
def test_a_lowered_formula_has_the_higher_derivatives_at_zero(name):
    eager, built = getattr(pc, name), Built(getattr(pc, name), [0.0, -0.5])
    (y,) = built.ys
    for _ in range(3):
        y, eager = prim.grad(y, built.xs[0]), lambda x, f=eager: pc.autograd.jvp(f, x)[1]
        prim.simplify(built.block, y)
        np.testing.assert_allclose(built.run([y])[0], eager(pc.asarray([0.0, -0.5])), atol=1e-12)


def written(x, y):
    z = x.copy()
    row = z[1]
    z.T[::2] += y[:2]
    row *= y[0]
    return z


STEPS = [
    lambda x, y: x + y[0],
    lambda x, y: pc.sin(x * y),
    lambda x, y: pc.tanh(x @ y.T),
    lambda x, y: x / (2 + pc.cos(y)),
    lambda x, y: pc.where(x > 0.1, x, pc.asinh(y)),
    lambda x, y: x - y.mean(0),
    lambda x, y: pc.concat([x[1:], y[:1]]),
    lambda x, y: x[[2, 0, 0]] * y.max(1, keepdims=True),
    lambda x, y: pc.nn.functional.softmax(x) + pc.cumsum(y, 1) / 3,
    lambda x, y: pc.flip(x.reshape(9), 0).reshape(3, 3) * pc.rand([3], "float64"),
    written,
]


@pytest.mark.parametrize("seed", range(25))
def test_a_random_program(seed):
    def function(*values):
        choose, values = random.Random(seed).choice, list(values)
        for _ in range(12):
            values.append(choose(STEPS)(choose(values[-3:]), choose(values)))
        # A program draws only for the results that are fetched, so fetch them all.
        return values[2:]

    arrays = list(np.random.default_rng(seed).normal(size=(2, 3, 3)))
    check_values(function, arrays)
    check_derivatives(function, arrays)
