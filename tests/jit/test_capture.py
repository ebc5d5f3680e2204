"""Program tracing and TracedLayer."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import imperative, nn, prim, static
from paddle_cy.jit import TracedLayer
from tests.prim.programs import Built
from tests.static.test_static import X, writes


def model():
    pc.seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Tanh(), nn.Linear(4, 2))


def batch(rows=5):
    return pc.randn([rows, 3])


def same(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual.numpy(), wanted.numpy(), 1e-6, 1e-6, strict=True)


def test_the_tracer_records_into_its_root_block():
    program = static.Program()
    tracer = imperative.Tracer(program.global_block())
    x = pc.to_tensor([1.0, 2.0])
    with imperative.guard():
        imperative.set_current_tracer(tracer)
        tracer.enable_program_desc_tracing = True
        y = pc.exp(tracer.trace("add", {"X": [x], "Y": [pc.ones(2, "float32")]})["Out"][0])
        assert tracer.enable_program_desc_tracing
        tracer.enable_program_desc_tracing = False
        pc.sin(y)
    assert (tracer.root_block, tracer.program_desc_tracer.program) == (program.global_block(), program)
    assert [op.type for op in tracer.root_block.ops] == ["add", "exp"]
    fed = tracer.program_desc_tracer.variable_of(x).name
    np.testing.assert_array_equal(static.Executor().run(program, {fed: [-1, -1]}, [y.name]), [[1, 1]])


def test_trace_records_one_op_into_a_given_block():
    block, tracer = static.Program().global_block(), imperative.Tracer()
    (y,) = tracer.trace("tanh", {"X": [pc.zeros(2)]}, block=block)["Out"]
    tracer.trace("exp", {"X": [y]}, block=block)
    tracer.trace("sin", {"X": [y]})
    assert [op.type for op in block.ops] == ["tanh", "exp"]
    assert block.ops[1].input_arg_names == block.ops[0].output_arg_names
    with pytest.raises(TypeError, match="Block"):
        imperative.Tracer(block.program)


def test_a_replay_follows_parameters_statistics_modes_and_shapes():
    layer, calls = model(), []
    twin = copy.deepcopy(layer)
    layer[2].forward = lambda x: calls.append(x.shape[0]) or pc.tanh(x)
    layer[0].bias.trainable = False
    output, traced = TracedLayer.trace(layer, [x := batch()])
    same([output], [twin(x)])
    assert {each.name for each in layer.parameters()} <= set(traced.program.global_block().vars)
    for rows, mode in (5, "train"), (7, "train"), (5, "train"), (5, "eval"), (5, "eval"), (7, "train"):
        for each in layer, twin:
            getattr(each, mode)()
            each[0].bias.set_value(each[0].bias + rows)
        same(traced([x := batch(rows)]), [twin(x)])
        same(layer.buffers(), twin.buffers())
    assert calls == [5, 7, 5]


@pytest.mark.parametrize("mode", [pc.no_grad, pc.enable_grad])
def test_a_replay_has_the_layers_gradients(mode):
    layer = model()

    def function(x):
        with pc.no_grad():
            scale = x * x
        stopped = x + 1
        stopped.stop_gradient = True
        return layer(x * scale + x.detach() * stopped)

    with mode():
        traced = TracedLayer.trace(function, [batch()])[1]
    x = batch()
    x.stop_gradient = False
    wrt = [x, *layer.parameters()]
    same(pc.grad(traced([x])[0] ** 2, wrt), pc.grad(function(x) ** 2, wrt))


@pytest.mark.parametrize(
    "read",
    [bool, float, np.asarray, memoryview, pickle.dumps, pc.Tensor, np.from_dlpack, np.median]
    + [lambda x, name=name: getattr(x, name)() for name in ("item", "numpy", "tolist", "tobytes")]
    + [lambda x: range(x.astype(int)), lambda x: 1 if x > 0 else 2, lambda x: pc.rand([]).item()]
    + [lambda x: pc.Tensor.item(x.detach()[None]), lambda x: pc.grad(x, x, allow_unused=True)],
)
def test_a_traced_value_cannot_be_read(read):
    x = pc.ones(())
    with pytest.raises(RuntimeError, match=r"traced value|cannot capture"):
        TracedLayer.trace(lambda x: [read(x), x][1], [x])
    assert (x + 1).item() == 2


def test_parameters_cannot_be_read_during_a_trace_but_constants_can():
    layer = nn.Linear(3, 1)
    layer.forward = lambda x: x * layer.bias.item()
    with pytest.raises(RuntimeError, match="traced value"):
        TracedLayer.trace(layer, [batch()])
    assert layer.bias.item() == 0
    output = TracedLayer.trace(lambda x: x * (pc.arange(3) + 1).sum().item(), [pc.ones(1)])[0]
    assert output.tolist() == [6]


def fills(x):
    total = pc.zeros((2, 3))
    first = total[0]
    total[1] += 4
    first += x[1]
    total[x[0].argmax() % 2][0] = 9
    return total, first


@pytest.mark.parametrize("function", [writes, fills, lambda x: (x, x.T, x, pc.ones(2))])
def test_writes_and_outputs_are_replayed_afresh(function):
    traced = TracedLayer.trace(function, [pc.asarray(X)])[1]
    for x in pc.asarray(-X), pc.asarray(X * 9):
        found = traced([x])
        same(found, function(x))
        assert len({each._storage for each in (x, *found)}) == len(found) + 1
        found[-1][...] = 3


def test_a_write_to_an_input_reaches_the_callers_tensor():
    def function(x, y):
        x[0] += y[1]
        return x + y

    x = pc.ones(2)
    traced = TracedLayer.trace(function, [x, pc.ones(2)])[1]
    assert traced([x, pc.ones(2)])[0].tolist() == [4, 2]
    assert x.tolist() == [3, 1]
    with pytest.raises(ValueError, match="shares memory"):
        traced([x, x])


def test_one_tensor_given_twice_is_two_inputs():
    x = pc.ones(1)
    traced = TracedLayer.trace(lambda a, b: a - b + x, [x, x])[1]
    assert traced([5 * x, 2 * x])[0].tolist() == [4]


def test_side_effects_that_a_replay_would_lose_are_refused():
    outside, layer = pc.zeros(2), nn.Layer()
    layer.register_buffer("count", pc.zeros(2))
    layer.forward = lambda x: setattr(layer, "count", layer.count + x) or x
    double = type("Double", (pc.autograd.PyLayer,), {"forward": staticmethod(lambda ctx, x: 2 * x)})
    view = outside[:1]
    for function in layer, outside.__iadd__, lambda x: view.__iadd__(x[:1]), double.apply:
        with pytest.raises(NotImplementedError, match="capture"):
            TracedLayer.trace(function, [pc.ones(2)])


def test_a_write_of_constants_to_a_tensor_from_outside_is_refused():
    steps = pc.zeros(1)

    def function(x):
        steps[0] += 1
        return x * steps

    with pytest.raises(NotImplementedError, match="outlives"):
        TracedLayer.trace(function, [pc.ones(2)])


def test_a_layer_can_build_itself_during_the_trace():
    class Lazy(nn.Layer):
        def _build_once(self, x):
            self.inner = nn.Linear(x.shape[1], 2)

        def forward(self, x):
            return nn.functional.dropout(self.inner(x), 0.5)

    layer, x = Lazy(), batch(30)
    traced = TracedLayer.trace(layer, [x])[1]
    assert [op.type for op in traced.program.global_block().ops] == ["linear", "dropout"]
    assert (traced([x])[0] != traced([x])[0]).any()


def test_a_replay_runs_the_rewritten_program():
    layer, x = model().eval(), batch()
    traced = TracedLayer.trace(layer, [x])[1]
    prim.orig2prim(traced.program.global_block())
    prim.simplify(traced.program.global_block(), traced.outputs)
    layer[0].weight.set_value(pc.ones((3, 4), "float32"))
    same(traced([x]), [layer(x)])
    same(TracedLayer.trace(lambda x: traced([x]), [x])[1]([-x]), [layer(-x)])


def test_a_replaced_member_makes_it_trace_again():
    layer, x = model().eval(), batch()
    traced = TracedLayer.trace(layer.forward, [x])[1]
    layer[1]._mean = pc.ones(4, "float32")
    same(traced([x]), [layer(x)])
    layer[3] = nn.Linear(4, 1)
    same(traced([x]), [layer(x)])


def in_a_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_a_traced_value_cannot_leave_by_a_side_door():
    built = Built(lambda x: x * 3, np.ones(2))

    def through_an_earlier_export(x):
        buffer = pc.zeros(2)
        array = buffer.numpy()
        buffer[...] = x
        return x * array[0]

    for function, message in (
        (through_an_earlier_export, "from outside"),
        (lambda x: x + in_a_thread(pc.sin, x), "another thread"),
        (lambda x: x + static.Executor().run(built.program, {"x0": x}, built.ys)[0], "traced value"),
    ):
        with pytest.raises(RuntimeError, match=message):
            TracedLayer.trace(function, [pc.ones(2)])


def test_another_thread_may_use_the_layer_during_a_trace():
    layer, x, served = nn.Linear(3, 2), batch(), []
    output, _ = TracedLayer.trace(lambda y: (layer(y), served.append(in_a_thread(layer, x)))[0], [x])
    same(served, [output])


def test_a_new_member_makes_it_trace_again():
    layer, x = nn.Sequential(nn.Linear(3, 2, bias_attr=False)), batch()
    traced = TracedLayer.trace(layer, [x])[1]
    layer[0].bias = nn.Parameter(pc.ones(2, "float32"))
    same(traced([x]), [layer(x)])
    layer.add_sublayer("last", nn.Tanh())
    same(traced([x]), [layer(x)])


def test_the_gradient_mode_is_a_bool_inside_a_trace():
    def function(x):
        assert pc.is_grad_enabled() is imperative.get_current_tracer().has_grad is False
        return x

    pc.no_grad(TracedLayer.trace)(function, [pc.ones(1)])
