"""Every mode agrees with eager code about views, writes and flags, or refuses."""

import contextvars
import numbers
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _registry, jit, nn, prim, static
from paddle_cy.ops import indexing
from tests.autograd import programs
from tests.autograd.differences import leaf
from tests.prim.programs import Built


def test_random_programs_agree_with_finite_differences_and_are_rarely_refused(tmp_path):
    refused = [seed for seed in range(300) if programs.check(seed, tmp_path)]
    assert len(refused) < 15


def eager(function, x):
    x = leaf(x)
    return pc.grad(function(x), x)[0].tolist()


def forward(function, x):
    units = np.eye(np.size(x)).reshape(-1, *np.shape(x))
    slopes = [pc.autograd.jvp(function, pc.asarray(x), pc.asarray(unit))[1].sum().item() for unit in units]
    return np.reshape(slopes, np.shape(x)).tolist()


def replayed(function, x):
    traced = jit.TracedLayer.trace(function, [leaf(np.ones_like(x))])[1]
    return eager(lambda x: traced([x])[0], x)


def in_a_program(function, x):
    built = Built(function, x)
    return built.run([prim.grad(built.ys[0], built.xs[0])])[0].tolist()


def written_after_its_use(x):
    v = x * 1
    loss = (v * v.T).sum()
    v += 10
    return loss


def with_an_index_that_moves_on(x):
    b, i = x * 1, pc.asarray(0)
    row = b[i]
    i += 1
    row *= 2
    return b


def rounded_with_no_history(x):
    y = x * 1
    with pc.no_grad():
        y[...] = pc.round(y)
    return y * y


def infinity_replaced_with_no_history(x):
    y = x + pc.asarray([np.inf, 0])
    with pc.no_grad():
        y[:1][...] = 3
    return y * y


def written_through_ravel(x):
    b = x * 1
    b[0].ravel()[0] = 99
    return b * b


def written_through_a_reshape_of_a_transposed_result(x):
    b = x.T * 1
    b.reshape(-1)[0] = 0  # a copy
    b.T.reshape(-1)[1] = 0  # a view
    return b


def with_a_diagonal_that_follows(x):
    v = (x * 1).T
    d = v.diagonal()
    v *= 10
    return d


def overwritten_with_a_constant(x):
    y = x * 1
    y[::-1][...] = pc.ones(2)
    z = x * 1
    z[...] = pc.ones(2)
    y[0] = z[0] = x[1]
    return y + z


def stopped_and_started(x):
    y = x * 2
    view = y[::-1]
    y.stop_gradient = True
    y.stop_gradient = False
    return y * view * 0.25 + x


SQUARE = [[1.0, 2.0], [3.0, 4.0]]
MODES = [eager, forward, replayed, in_a_program]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (with_an_index_that_moves_on, SQUARE, [[2, 2], [1, 1]]),
        (rounded_with_no_history, [0.75, 2.25], [2, 4]),
        (infinity_replaced_with_no_history, [1.0, 2.0], [6, 4]),
        (written_through_ravel, SQUARE, [[0, 4], [6, 8]]),
        (written_through_a_reshape_of_a_transposed_result, SQUARE, [[1, 0], [1, 1]]),
        (with_a_diagonal_that_follows, SQUARE, [[10, 0], [0, 10]]),
        (overwritten_with_a_constant, [1.0, 2.0], [0, 2]),
        (stopped_and_started, [1.0, 2.0], [1, 1]),
        (lambda x: pc.hypot(x, 0 * x)[1:], [0.0, 2.0], [0, 1]),
        (lambda x: pc.atan2(x, x)[1:] + x[1:], [0.0, 2.0], [0, 1]),
        (lambda x: pc.sqrt(x).detach() + x, [0.0, 4.0], [1, 1]),
    ],
)
def test_every_mode_has_the_same_gradient(mode, function, x, expected):
    assert mode(function, x) == expected


@pytest.mark.parametrize("mode", [forward, in_a_program])
def test_a_later_write_does_not_reach_an_earlier_use(mode):
    assert mode(written_after_its_use, SQUARE) == [[2, 6], [4, 8]]


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("ask", [lambda y: y.register_hook(lambda grad: -grad), lambda y: y.retain_grads()])
def test_a_hook_that_a_mode_would_drop_is_refused(mode, ask):
    weight = leaf(1.0)
    with pytest.raises(NotImplementedError):
        mode(lambda x: [y := x * weight, ask(y)][0], [1.0])


@pytest.mark.parametrize("mode", [*MODES, lambda function, x: eager(pc.fuse(function), x)])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: x.copy("F"),
        lambda x: x.astype("float64", order="F"),
        lambda x: pc.tile(x[:1], (2, 1)),
        lambda x: x[:1].repeat(2, 0),
        lambda x: (x * 2).T[::-1],
    ],
)
@pytest.mark.parametrize("stops_again", [False, True])
def test_a_stopped_result_takes_writes_although_it_was_made_as_a_view(mode, make, stops_again):
    def function(x):
        y = make(x)
        y.stop_gradient = True
        row = y[0]
        y[0] = 3 * x[1]
        y[0] *= 2
        with pc.no_grad():
            y[0, 0] = 7
        if stops_again:
            y.stop_gradient = True
        return y + row + 0 * x

    assert mode(function, SQUARE) == [[0, 0], [0, 0] if stops_again else [18, 18]]


@pytest.mark.parametrize("mode", MODES[:3])
def test_a_stopped_copy_of_a_constant_takes_a_gradient(mode):
    def function(x):
        y = pc.ones((2, 2)).copy("F")
        y.stop_gradient = True
        y[0] = x
        return nn.functional.relu(y[0]) * 2

    assert mode(function, [1.0, 2.0]) == [2, 2]


@pytest.mark.parametrize("hold", [lambda y: y, lambda y: y[1:]])
def test_a_stopped_view_of_a_base_that_is_still_in_use_refuses_a_write(hold):
    held = hold(leaf([1.0, 2.0]) * 1)
    view = held[:1]
    view.stop_gradient = True
    with pytest.raises(RuntimeError, match="stops gradients"):
        view[0] = 5


def zeroed(array):
    array[...] = 0


@pytest.mark.parametrize("mode", [eager, forward])
@pytest.mark.parametrize(
    ("leave", "error"),
    [
        (lambda y: zeroed(np.asarray(y)), ValueError),
        (lambda y: zeroed(np.asarray(y[1:])), ValueError),
        (lambda y: zeroed(np.frombuffer(y)), ValueError),
        (np.from_dlpack, BufferError),
        (lambda y: hash(y.sum()), TypeError),
        (lambda y: y.sum().as_integer_ratio(), TypeError),
        (lambda y: np.asarray(y.flat), NotImplementedError),
    ],
)
def test_a_tangent_bars_the_same_ways_out_as_a_gradient(mode, leave, error):
    with pytest.raises(error):
        mode(lambda x: [y := x * 2, leave(y)][0], [1.0, 2.0])


def written_through_flat(x):
    y = x * 2
    y.flat[0] = x[1]
    return y


@pytest.mark.parametrize("mode", [eager, forward])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: [y := x * x, zeroed(y.numpy()), y * y][2], [4, 32]),
        (lambda x: [y := x * 2, zeroed(np.asarray(y.detach())), y][2], [2, 2]),
        (lambda x: pc.asarray(pc.fuse(lambda array: array * x)(np.full(2, 3.0))), [3, 3]),
        (lambda x: pc.arange(x[0], 4.5), [4, 0]),
        (lambda x: pc.unique_values(x), [1, 1]),
        (lambda x: x * isinstance(x.sum(), numbers.Number), [0, 0]),
        (written_through_flat, [0, 3]),
    ],
)
def test_a_tangent_passes_wherever_a_gradient_does(mode, function, expected):
    assert mode(function, [1.0, 2.0]) == expected


def test_a_replay_does_not_take_for_a_constant_what_an_outer_mode_follows():
    def function(x):
        inner = jit.TracedLayer(lambda z: z * x)
        return inner([pc.ones(2)])[0] + inner([pc.ones(2)])[0]

    assert forward(function, [1.0, 2.0]) == [2, 2]
    traced = jit.TracedLayer.trace(function, [pc.ones(2)])[1]
    assert traced([pc.full(2, 3.0)])[0].tolist() == [6, 6]


def test_a_hook_serves_a_backward_pass_within_jvp():
    def reversed_square(x):
        y = x * x
        y.register_hook(lambda grad: -grad)
        return y

    assert forward(lambda x: pc.autograd.vjp(reversed_square, x)[1], [3.0]) == [-2]


def test_a_program_refuses_a_derivative_in_what_has_a_hook_or_is_stopped():
    w = nn.Parameter(pc.ones(1))
    built = Built(lambda x: x * w, [1.0])
    w.register_hook(lambda grad: -grad)
    built.xs[0].stop_gradient = True
    with pytest.raises(NotImplementedError, match="hook"):
        prim.grad(built.ys[0], w)
    with pytest.raises(ValueError, match="stop_gradient"):
        prim.grad(built.ys[0], built.xs[0])


def test_a_replay_repeats_what_the_layer_does_to_a_parameter():
    w = nn.Parameter(pc.asarray([1.0, 4.0]))

    def function(x):
        with pc.no_grad():
            w[...] = w.clip(0, 2)
        w.trainable = False
        frozen = x * w
        w.trainable = True
        return frozen + w * w

    traced = jit.TracedLayer.trace(function, [pc.ones(2)])[1]
    w.set_value([-1.0, 9.0])
    assert pc.grad(traced([pc.ones(2)]), w)[0].tolist() == [0, 4]


@pytest.mark.parametrize("use", [lambda w: w, lambda w: w[::-1], lambda w: w * 1])
@pytest.mark.parametrize("make", [pc.ones, lambda n: pc.ones((3, n))[1], lambda n: nn.Parameter(pc.ones(n))])
def test_a_replay_gives_a_gradient_to_what_needs_one_only_since_the_trace(make, use):
    w, calls = make(2), []
    w.stop_gradient = True
    traced = jit.TracedLayer(lambda x: calls.append(1) or x * use(w))
    batches = [pc.full((rows, 2), 3.0) for rows in (1, 2)]
    for x in batches:
        traced([x])
    w.stop_gradient = False
    assert [pc.grad(traced([x]), w)[0].tolist() for x in batches[::-1] * 3] == [[6, 6], [3, 3]] * 3
    assert len(calls) <= 4


def test_a_replay_repeats_the_reset_of_a_buffer_and_of_an_input():
    class Resetting(nn.Layer):
        def forward(self, x):
            y = x + self.total
            self.total[...], x[...] = pc.zeros(2), pc.ones(2)
            return y

    layer = Resetting()
    layer.register_buffer("total", pc.ones(2))
    traced = jit.TracedLayer.trace(layer, [pc.ones(2)])[1]
    layer.total[...] = 5
    (y,) = traced([x := pc.zeros(2)])
    assert (y.tolist(), layer.total.tolist(), x.tolist()) == ([5, 5], [0, 0], [1, 1])


def test_a_write_through_a_reshape_of_unknown_layout_spoils_only_the_other_side():
    def function(x):
        picked = x[[1, 0]]
        flat = picked.reshape(-1)
        flat += 1
        with pytest.raises(NotImplementedError, match="strides"):
            picked + 1
        return flat

    assert Built(function, SQUARE).run()[0].tolist() == [4, 5, 2, 3]


def test_a_variable_is_read_in_the_order_of_its_eager_twin():
    found = Built(lambda x: [(x.T * 1).ravel(order) for order in "CFAK"], SQUARE).run()
    np.testing.assert_array_equal(found, [(np.array(SQUARE).T * 1).ravel(order) for order in "CFAK"])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_narrow_gradients_are_summed_in_float32(dtype):
    x = pc.to_tensor([1.0, 1.0], dtype, stop_gradient=False)
    for use in (lambda x: x * 1), (lambda x: x[::-1]), (lambda x: x[[0, 1]]):
        (grad,) = pc.grad(pc.stack([use(x) for _ in range(2560)]), x)
        assert (grad.dtype, grad.tolist()) == (x.dtype, [2560] * 2)
    built = Built(lambda x: pc.concat([x] * 2560), x.numpy())
    assert built.run([prim.grad(built.ys[0], built.xs[0])])[0].tolist() == [2560] * 2


def filled_by_rows(x):
    out = pc.zeros(x.shape)
    for k, row in enumerate(x):
        out[k] = row
        out[k] *= 2
    return out


@pytest.mark.parametrize("function", [lambda x: pc.stack(pc.unstack(x)) * 2, filled_by_rows])
def test_a_backward_pass_through_many_parts_makes_few_whole_tensors(function, monkeypatch):
    x, wholes = leaf(np.ones((300, 4))), []
    y, original = function(x), indexing._Reading.vjp
    for kind in indexing._Reading, indexing._Writing:
        monkeypatch.setattr(kind, "vjp", lambda *given: wholes.append(1) or original(*given))
    assert (pc.grad(y, x)[0] == 2).all()
    assert len(wholes) < 5


def test_large_rules_run_fused(monkeypatch, capfd):
    x = leaf(np.linspace(-1, 1, 1 << 16))
    y = pc.tanh(x)
    monkeypatch.setenv("PADDLE_CY_FUSE", "log")
    np.testing.assert_array_equal(pc.grad(y, x)[0], 1 - np.tanh(x.numpy()) ** 2)
    assert "subtract" in capfd.readouterr().err


@pytest.mark.parametrize("mode", [pc.amp.auto_cast, lambda: static.program_guard(static.Program())])
def test_a_mode_leaves_other_threads_on_the_fast_path(mode):
    with mode(), ThreadPoolExecutor(1) as pool:
        assert _registry.any_traced(())
        assert not pool.submit(contextvars.Context().run, _registry.any_traced, ()).result()
