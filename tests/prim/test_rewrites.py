"""Rules, rewrites, the transforms and simplify."""

import re
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn, prim, static
from paddle_cy.nn import functional as F
from paddle_cy.prim import _rewrite
from paddle_cy.prim._primitives import PRIMITIVES
from tests.prim.programs import Built

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])


@pytest.fixture(autouse=True)
def own_rules(monkeypatch):
    for name in ("COMPOSITE", "ORIG2PRIM", "PRIM2ORIG"):
        monkeypatch.setattr(_rewrite, name, dict(getattr(_rewrite, name)))


def test_the_docs_list_every_primitive():
    page = (Path(__file__).parents[2] / "docs" / "primitives.md").read_text("utf-8")
    assert set(re.findall(r"`(\w+_p)`", page)) == set(PRIMITIVES)
    assert len(PRIMITIVES) <= 50


def test_primitives_neither_broadcast_nor_promote():
    for other in (lambda x: x[0], lambda x: x.astype("float32"), lambda x: 1):
        with pytest.raises(TypeError, match="add_p"):
            Built(lambda x, other=other: PRIMITIVES["add_p"](x, other(x)), X)


def test_a_stack_of_layers_lowers_to_primitives():
    layers = [nn.Conv2D(1, 2, 3), nn.BatchNorm2D(2), nn.ReLU(), nn.MaxPool2D(2), nn.Dropout(), nn.Flatten()]
    built = Built(nn.Sequential(*layers, nn.Linear(8, 3), nn.LayerNorm(3)), pc.randn([2, 1, 6, 6]))
    before = built.run()
    prim.orig2prim(built.block)
    assert set(built.types) <= set(PRIMITIVES)
    np.testing.assert_allclose(built.run(), before, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("options", "lowered"),
    [
        ({}, {"softmax", "mean", "gelu"}),
        ({"blacklist": ["softmax"]}, {"mean", "gelu"}),
        ({"blacklist": ["softmax"], "whitelist": ["softmax", "mean"]}, {"mean"}),
        ({"start_idx": 1}, {"gelu", "mean"}),
        ({"backward_length": 2}, {"softmax"}),
    ],
)
def test_to_prim_lowers_what_is_chosen(options, lowered):
    built = Built(lambda x: F.gelu(F.softmax(x)).mean(), X)
    before = built.run()
    assert prim.to_prim([built.block], **options) - {"clip", "normal_cdf", "vector_exp"} == lowered
    assert {"softmax", "mean", "gelu"} - set(built.types) == lowered
    np.testing.assert_allclose(built.run(), before)
    with pytest.raises(ValueError, match="not both"):
        prim.to_prim(built.block, start_idx=0, backward_length=0)


def test_users_rules_are_used():
    prim.register_composite("tanh")(lambda x: 2 * F.sigmoid(2 * x) - 1)
    prim.register_orig2prim("det")(lambda x: x[0, 0] * x[1, 1] - x[0, 1] * x[1, 0])
    prim.register_prim2orig("sub_p")(lambda x, y: x + -y)
    built = Built(lambda x: pc.linalg.det(pc.tanh(x[:, :2])), X)
    before = built.run()
    assert prim.lower_composite(built.block, lambda op: op.type != "sigmoid") == {"tanh"}
    prim.orig2prim(built.block)
    prim.prim2orig(built.block, blacklist=["mul_p"])
    assert {"det", "tanh", "subtract"}.isdisjoint(built.types)
    assert set(built.types) & set(PRIMITIVES) == {"mul_p"}
    np.testing.assert_allclose(built.run(), before)
    with pytest.raises(ValueError, match="'tahn'"):
        prim.register_composite("tahn")


@pytest.mark.parametrize(
    "rule",
    [lambda x: (x, x), lambda x: x.T, lambda x: x > pc.ones(3), lambda x: None, lambda x: -pc.tanh(-x)],
)
def test_a_bad_rule_is_named_and_changes_nothing(rule):
    prim.register_composite("tanh")(rule)
    built = Built(lambda x: pc.tanh(F.softmax(x)), X)
    listing, variables = str(built.program), list(built.block.vars)
    with pytest.raises(ValueError, match="tanh"):
        prim.lower_composite(built.block)
    assert (str(built.program), list(built.block.vars)) == (listing, variables)


def test_topo_path_keeps_what_lies_between():
    built = Built(lambda x, y, z: (pc.sin(x) * y, pc.cos(x), pc.exp(y)), X, X, X)
    (x, _, z), (first, _, third) = built.xs, built.ys
    path, unused, unreached = prim.topo_path([x, z], [first, third])
    assert [op.type for op in path] == ["sin", "multiply"]
    assert ([v.name for v in unused], [v.name for v in unreached]) == ([z.name], [third.name])
    assert list(prim.output_vars_on_path(path))[-1] == id(first)


def test_a_var_map_links_by_identity():
    a, b, c = Built(lambda *xs: xs, X, X, X).xs
    links = prim.VarMap("links", {id(v): v for v in (a, b, c)})
    links.add_rec([a, [b, c]], [b, [c, None]])
    assert links.lookup(a) is b
    assert links.lookup(c) is None
    assert (links.contain_var(b), links.contain_value(a)) == (True, False)
    links.delete_valuevars([c])
    assert not links.contain_var(b)
    links.delete_keyvars([a])
    assert not links.contain_value(b)


@pytest.mark.parametrize("retain", [False, True])
def test_linearize_then_transpose(retain):
    built = Built(lambda x, y: pc.sin(x) * x + y, X, X[0])
    prim.orig2prim(built.block)
    transform = prim.Transform(built.block)
    xs_dot, ys_dot = transform.linearize(built.xs, built.ys)
    assert transform.var2dot_rec([built.ys])[0][0] is ys_dot[0]
    slope = np.cos(X) * X + np.sin(X)
    np.testing.assert_allclose(built.run(ys_dot), [slope + 1])
    _, xs_bar = transform.transpose(ys_dot, xs_dot, retain_fwd=retain)
    assert [dot.name in built.block.vars for dot in (*xs_dot, *ys_dot)] == [retain] * 3
    assert (transform.dot2bar.lookup(xs_dot[0]) is xs_bar[0]) == retain
    assert set(built.types) <= set(PRIMITIVES)
    assert built.has_no_orphans()
    np.testing.assert_allclose(built.run(xs_bar[:1]), [slope])
    np.testing.assert_array_equal(built.run(xs_bar[1:]), [[2, 2, 2]])
    with pytest.raises(ValueError, match="mul_p is not linear"):
        transform.transpose(built.ys, built.xs)


def test_grad_counts_every_path():
    def function(x, unused):
        h = 2 * x
        y = pc.concat([F.relu(h), pc.ones(1)]) * 3
        return *prim.grad([y, y], [x, h, unused]), prim.grad(x, x), prim.forward_grad(y, x, -x)

    expected = [[12, 0], [6, 0], 0, [1, 1], [-6, 0, 0]]
    assert [each.tolist() for each in Built(function, [1.0, -1.0], 5.0).run()] == expected


def test_an_op_with_no_derivative_is_named_and_changes_nothing():
    built = Built(lambda x: pc.linalg.det(x[:, :2] * 2), X)
    with pytest.raises(NotImplementedError, match="det"):
        prim.grad(built.ys, built.xs)
    assert built.types == ["getitem", "multiply", "det"]


def test_simplify_keeps_high_derivatives_small():
    built = Built(lambda x: x**4, 2.0)
    (x,), (y,) = built.xs, built.ys
    for expected in 32, 48, 48, 24, 0:
        y = prim.grad(y, x)
        prim.simplify(built.block, [y])
        assert built.run([y]) == [expected]
        assert len(built.types) <= 5


def test_simplify_merges_only_what_is_equal():
    def function(x):
        pc.exp(x)
        return pc.sin(x) + pc.sin(x), x * 0.0, x * -0.0, pc.rand([3]) - pc.rand([3]), x * 1, x * 0.0

    built = Built(function, X)
    before = built.run()
    prim.simplify(built.block, built.ys)
    assert [built.types.count(name) for name in ("exp", "sin", "rand")] == [0, 1, 2]
    assert [each.tobytes() for each in built.run()] == [each.tobytes() for each in before]
    assert built.has_no_orphans()


def test_no_step_recurses_along_a_program():
    def chain(x):
        for _ in range(1500):
            x = (x + 1.0)[...]
        return x

    built = Built(chain, [0.0])
    slope = prim.grad(built.ys[0], built.xs[0])
    prim.prim2orig(built.block)
    prim.simplify(built.block, [*built.ys, slope])
    assert static.Executor().run(built.program.clone(), built.feed, [*built.ys, slope]) == [1500, 1]


def test_a_write_to_one_derivative_changes_no_other():
    built = Built(lambda x, y: x + y, X, X)
    first, second = prim.grad(built.ys[0], built.xs)
    first *= 5
    np.testing.assert_array_equal(built.run([first, second]), [np.full(X.shape, 5), np.ones(X.shape)])


def test_simplify_tells_the_signs_of_nans_apart():
    built = Built(lambda x: pc.copysign(x, np.nan) - pc.copysign(x, -np.nan), X)
    prim.simplify(built.block, built.ys)
    np.testing.assert_array_equal(built.run()[0], 2 * abs(X))


def test_a_rule_cannot_read_a_later_result():
    built = Built(lambda x: pc.tanh(x) * 2, X)
    before = str(built.program)
    prim.register_composite("tanh")(lambda x: built.ys[0] + x)
    with pytest.raises(ValueError, match="the rule for tanh read"):
        prim.lower_composite(built.block)
    assert str(built.program) == before


def constant_like(x):
    """A Variable that depends on nothing, and holds ones."""
    return prim.grad(x.sum(), x)


@pytest.mark.parametrize("is_output", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (h := x * 1, h**2),
        lambda x: (h := x.copy(), h * x),
        lambda x: (h := pc.sin(x), h * pc.sin(x)),
        lambda x: (pc.sin(x), h := pc.sin(x), h + 2 * pc.sin(x))[1:],
        lambda x: (h := pc.sin(x), h + pc.sin(x).copy()),
        lambda x: (h := constant_like(x), h * x + h),
        lambda x: (h := constant_like(x), pc.exp(h) * x + h),
        lambda x: (h := constant_like(x), (x + h) * (x - constant_like(x))),
    ],
)
def test_a_derivative_in_what_simplify_has_rewired_raises(function, is_output):
    built = Built(function, X)
    (x,), (h, y) = built.xs, built.ys
    (expected,) = built.run([prim.grad(y, x)])
    prim.simplify(built.block, [h, y] if is_output else [y])
    for transform in prim.grad, prim.forward_grad:
        with pytest.raises(ValueError, match=r"before simplify|has been removed"):
            transform(y, h)
    np.testing.assert_allclose(built.run([prim.grad(y, x)])[0], expected)


def test_a_derivative_in_what_simplify_has_left_alone_is_right():
    built = Built(lambda x: (h := pc.sin(x), pc.exp(h * 1) * pc.exp(h) + x), X)
    h, y = built.ys
    prim.simplify(built.block, [y])
    np.testing.assert_allclose(built.run([prim.grad(y, h)])[0], 2 * np.exp(2 * np.sin(X)))


def test_a_clone_refuses_to_transpose_tangents_that_simplify_has_folded():
    built = Built(pc.sin, X)
    xs_dot, ys_dot = prim.Transform(built.block).linearize(built.xs, built.ys)
    prim.simplify(built.block, xs_dot + ys_dot)
    block = built.program.clone().global_block()
    with pytest.raises(ValueError, match="before simplify"):
        prim.Transform(block).transpose([block.vars[ys_dot[0].name]], [block.vars[xs_dot[0].name]])
