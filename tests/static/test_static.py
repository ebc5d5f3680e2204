"""Building programs from Variables, and running them."""

import copy
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn, prim, static
from tests.prim.programs import Built

X = np.arange(6.0).reshape(2, 3)


def run(program, feed, *fetches):
    return static.Executor().run(program, feed=feed, fetch_list=fetches)


def test_ops_on_variables_are_appended_and_others_run():
    program = static.Program()
    with static.program_guard(program):
        assert static.default_main_program() is program
        x = static.data("x", [2, 3])
        assert (pc.ones(2) + 1).tolist() == [2, 2]
        assert not program.current_block().ops
        y = np.sum(np.tanh(x) @ np.ones((3, 4), np.float32), axis=0)
    assert static.default_main_program() is not program
    z = y[1:] > 0
    block = program.global_block()
    assert [op.type for op in block.ops] == ["tanh", "matmul", "sum", "getitem", "greater"]
    assert (z.shape, z.dtype, z.block) == ((3,), np.dtype(bool), block)
    assert block.vars[z.name] is z
    assert (block.ops[2].attrs["axis"], block.ops[2].output_arg_names) == ((0,), [y.name])
    assert block.ops[0].input_arg_names == ["x"]


@pytest.mark.parametrize(
    "read",
    [bool, float, np.asarray, memoryview, bytes, pickle.dumps, copy.deepcopy, pc.Tensor]
    + [lambda x, name=name: getattr(x, name)() for name in ("item", "numpy", "tolist", "tobytes")]
    + [np.median, lambda x: np.from_dlpack(x > 0), lambda x: range(x.astype(int)), lambda x: f"{x:.1f}"],
)
def test_a_variable_has_no_values(read):
    with pytest.raises(RuntimeError, match="Variable"):
        Built(read, 1.0)


def test_bad_data_and_mixed_programs_are_named():
    first, second = Built(pc.exp, X), Built(pc.exp, X)
    with static.program_guard(first.program):
        for name, shape in ("x0", [1]), ("y", [-1, 2]), ("y", [None]):
            with pytest.raises(ValueError, match=repr(name)):
                static.data(name, shape)
    with pytest.raises(ValueError, match="another program"):
        first.ys[0] + second.ys[0]
    with pytest.raises(ValueError, match="another program"):
        first.run(second.ys)
    with pytest.raises(ValueError, match="broadcast"):
        first.ys[0] + first.ys[0].T


def test_only_what_the_fetches_need_is_fed_and_run():
    built = Built(lambda x, i: (x + 1, x[i]), X, [7])
    np.testing.assert_array_equal(run(built.program, {"x0": X}, built.ys[0].name), [X + 1])
    np.testing.assert_array_equal(built.run(built.ys[:1]), [X + 1])
    with pytest.raises(IndexError):
        built.run()
    for feed, error in [
        ({"x0": X}, ValueError),
        ({"x0": X, "x1": [0, 0]}, ValueError),
        ({"x0": X, "x1": [0.5]}, TypeError),
        ({"x0": X, "x1": np.array([2**63], np.uint64)}, OverflowError),
    ]:
        with pytest.raises(error, match="'x1'"):
            run(built.program, feed, built.ys[1])


def test_intermediates_are_freed_after_their_last_use():
    def chain(x):
        for _ in range(30):
            x = x + 1
        return x

    built = Built(chain, np.zeros(1 << 17))
    stats = pc.memory_stats()
    ballast = pc.empty(stats["peak_allocated_bytes"] - stats["allocated_bytes"], "uint8")
    before = pc.memory_stats()["allocated_bytes"]
    assert built.run()[0][0] == 30
    assert pc.memory_stats()["peak_allocated_bytes"] - before < 4 << 20
    del ballast


def test_results_share_no_memory_and_constants_are_copied():
    constant = pc.ones(3)
    built = Built(lambda x: (x, x.T, *[x + constant] * 2), X)
    constant[...] = 5
    found = built.run()
    np.testing.assert_array_equal(found[2], X + 1)
    assert all(each.flags.writeable for each in found)
    assert not any(np.shares_memory(a, b) for k, a in enumerate(found) for b in (X, *found[:k]))


def writes(x):
    y = x * 1
    row, column, flat = y[0], y.T[1], y.reshape(6)
    before = row + 0
    y[:, 1:] += 10
    column[::-1] *= flat[:2]
    row[[0, 0]] = -1
    y[y > 100] = 7
    y[np.array([False, True])] -= 1
    return y, row, column, flat, before


def test_writes_reach_bases_and_views():
    built, expected = Built(writes, X), writes(pc.to_tensor(X))
    for _ in range(2):
        for actual, wanted in zip(built.run(), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
        prim.orig2prim(built.block)


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda x: pc.zeros(3).__setitem__(..., x[0]), TypeError),
        (lambda x: [(y := x[[1, 0]]).reshape(6).__setitem__(0, 1), y + 1], NotImplementedError),
        (lambda x: x.detach().__setitem__(0, 1), NotImplementedError),
        (lambda x: x.broadcast_to((2, 2, 3)).__setitem__(0, 1), ValueError),
        (lambda x: x.__setitem__(0, x), ValueError),
        (lambda x: x[np.ones(1, bool)], IndexError),
    ],
)
def test_what_cannot_be_followed_is_refused(write, error):
    with pytest.raises(error):
        Built(write, X)


def test_parameters_are_live_even_through_eager_ops():
    program = static.Program()
    with static.program_guard(program):
        layer = nn.Linear(3, 2).to(dtype="float64")
        x = static.data("x", [2, 3], "float64")
        y = layer(x) + x @ (2 * layer.weight.T).T
        slope = prim.grad(y, layer.weight)
    assert layer.weight.name in program.global_block().vars
    layer.weight.set_value(np.ones((3, 2)))
    found = run(program, {"x": X}, y, slope)
    np.testing.assert_array_equal(found[0], 3 * X @ np.ones((3, 2)))
    np.testing.assert_array_equal(found[1], 3 * X.T @ np.ones((2, 2)))


def added_to(w):
    v = w * 2
    v += 1
    return v


def assembled(w):
    v = pc.zeros((2, 3))
    row = v[1]
    row[...] = w
    v[0, np.array([True, False, True])] = w[0]
    return v.sum(0) * row


def with_a_constant_that_changes_later(w):
    factor = pc.ones(3)
    v = w * factor
    factor += 1
    return v


def written_through_a_view(w):
    v = w * 2
    whole, tail = v[::-1], v[1:]
    tail *= 3
    return whole


@pytest.mark.parametrize(
    "make",
    [
        added_to,
        assembled,
        with_a_constant_that_changes_later,
        written_through_a_view,
        lambda w: w[np.array([True, False, True])].sum(),
        lambda w: pc.linalg.slogdet(pc.eye(3) * w.detach())[1] * w,
    ],
)
def test_what_is_made_of_a_parameter_follows_it_through_writes(make):
    w = nn.Parameter(pc.asarray([1.0, 2.0, 3.0]))
    built = Built(lambda x: x * make(w), np.ones(3))
    slope = prim.grad(built.ys[0], w)
    w.set_value([5.0, 7.0, -1.0])
    expected = pc.ones(3) * make(w)
    np.testing.assert_allclose(built.run()[0], expected.numpy())
    slopes = [pc.autograd.jvp(lambda v: (pc.ones(3) * make(v)).sum(), w, unit)[1] for unit in pc.eye(3)]
    np.testing.assert_allclose(built.run([slope])[0], [each.item() for each in slopes])


def test_a_write_that_hides_a_parameter_is_refused():
    w, table = nn.Parameter(pc.ones(3)), pc.zeros((2, 3))
    row = table[0]
    with static.program_guard(static.Program()):
        x = static.data("x", [3])
        row[...] = w
        for hidden in row, table:
            with pytest.raises(NotImplementedError, match="hidden"):
                x * hidden


def test_copies_made_under_the_guard_keep_their_own_values():
    w, layer = nn.Parameter(pc.ones(2)), nn.Layer()

    def function(x):
        layer.register_buffer("average", w.detach().copy())
        before = w * 2
        w.set_value([5.0, 5.0])
        return x * layer.average, x * before

    np.testing.assert_array_equal(Built(function, np.ones(2)).run(), [[1, 1], [2, 2]])


def test_each_run_updates_batch_norms_statistics():
    layer, batch = nn.BatchNorm1D(3), X.astype(np.float32)
    twin = copy.deepcopy(layer)
    built = Built(lambda x: layer(layer(x)), batch)
    assert layer._mean.tolist() == [0, 0, 0]
    for _ in range(2):
        np.testing.assert_allclose(built.run()[0], twin(twin(pc.asarray(batch))).numpy(), 1e-6)
        np.testing.assert_allclose(layer._variance, twin._variance, 1e-6)
        np.testing.assert_allclose(layer._mean, twin._mean, 1e-6)


def test_random_ops_draw_in_each_run():
    built = Built(lambda x: (pc.rand([40]), nn.functional.dropout(x)), np.ones(40))
    first, second = (run(built.program, built.feed, *built.ys) for _ in range(2))
    assert all((a != b).any() for a, b in zip(first, second, strict=True))


def test_a_clone_changes_alone_and_knows_the_same_variables():
    built = Built(pc.sinh, X)
    twin = built.program.clone()
    prim.orig2prim(twin.global_block())
    assert built.types == ["sinh"]
    np.testing.assert_allclose(run(twin, built.feed, *built.ys), [np.sinh(X)])


def test_a_guard_belongs_to_its_thread(elsewhere):
    with static.program_guard(static.Program()):
        assert type(elsewhere(lambda: pc.rand([1]))) is pc.Tensor


def test_a_variable_indexes_a_tensor_outside_the_guard():
    built = Built(lambda index: index, [2, 0])
    np.testing.assert_array_equal(built.run([pc.take(pc.arange(5, 8), built.xs[0])]), [[7, 5]])


def test_a_gradient_that_would_miss_a_path_is_refused():
    layer = nn.Linear(3, 3).to(dtype="float64")
    built = Built(layer, X)
    with pytest.raises(ValueError, match="outside program_guard"):
        prim.grad(built.ys[0] @ layer.weight.T, layer.weight)
    with pytest.raises(TypeError, match=r"prim\.grad"):
        pc.autograd.vjp(pc.sin, built.xs[0])


def test_a_path_from_a_result_or_from_a_frozen_parameter_is_not_missed_either():
    (x,) = Built(lambda x: x, [1.0, 2.0]).xs
    result, frozen = nn.Parameter([1.0, 2.0]) * 2, nn.Parameter([1.0, 2.0], trainable=False)
    for tensor, derived in (result, result * 2), (frozen, frozen[::-1]):
        with pytest.raises(ValueError, match="outside program_guard"):
            prim.grad(x * tensor + x * derived, tensor)


@pytest.mark.parametrize("trainable", [True, False])
def test_what_a_py_layer_makes_of_a_parameter_cannot_enter_a_program(trainable):
    class Reverse(pc.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: -grad)

    weight = nn.Parameter([1.0, 2.0], trainable=trainable)
    with pytest.raises(NotImplementedError, match="PyLayer"):
        Built(lambda x: x * Reverse.apply(weight), [1.0, 1.0])
    assert Built(lambda x: x * Reverse.apply(pc.ones(2)), [1.0, 3.0]).run()[0].tolist() == [2, 6]


def test_the_names_of_the_original_bindings():
    built = Built(lambda x, y: pc.where(x > 1, x, y).sum(0), X, X)
    greater, where, total = built.block.ops
    assert (greater.input_names, greater.input("X"), greater.input("Y")) == (["X", "Y"], ["x0"], [])
    assert [where.input(slot) for slot in where.input_names] == [greater.output("Out"), ["x0"], ["x1"]]
    assert (where.input_names[0], total.output_names, total.attr("axis")) == ("Condition", ["Out"], (0,))
    assert built.block.var(*total.output("Out")) is built.ys[0]
    for look_up in built.block.var, total.input, total.output, total.attr:
        with pytest.raises(ValueError, match="'missing'"):
            look_up("missing")
    listed = prim.Transform(built.block).init_vars(built.block)
    assert (len(listed), listed[id(built.ys[0])] is built.ys[0]) == (5, True)
    assert pc.core.Tracer is pc.imperative.Tracer
