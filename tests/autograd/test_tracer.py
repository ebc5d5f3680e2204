"""The Tracer's own interface."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import paddle_cy as pc
from paddle_cy import imperative
from paddle_cy.imperative import AmpLevel, Tracer
from tests.autograd.differences import leaf


@pytest.fixture
def tracer():
    with imperative.guard():
        yield imperative.get_current_tracer()


def test_trace_runs_ops_by_their_public_names(tracer):
    a, b = leaf([[1.0, 2]]), pc.array([[3.0, 5]])
    calls = [
        ("subtract", {"Y": [b], "X": [a]}, None, [[-2, -3]]),
        ("sum", {"X": [a]}, None, 3),
        ("sum", {"X": [a]}, {"axis": -1}, [3]),
        ("concat", {"X": [a, b]}, {"axis": 1}, [[1, 2, 3, 5]]),
        ("astype", {"X": [a]}, {"dtype": "float32"}, [[1, 2]]),
        ("where", {"X": [a], "Y": [b], "Condition": [b > 4]}, None, [[3, 2]]),
    ]
    for name, inputs, attrs, expected in calls:
        (out,) = tracer.trace(name, inputs, attrs=attrs)["Out"]
        assert (out.tolist(), out.stop_gradient) == (expected, False)
    assert tracer.trace("exp", {"X": [a]}, stop_gradient=True)["Out"][0].stop_gradient


def test_trace_writes_in_place_and_keeps_the_gradient(tracer):
    w = leaf([3.0])
    x = w * 1
    assert (
        tracer.trace("multiply", {"X": [x], "Y": [w]}, {"Out": [x]}, inplace_map={"X": "Out"})["Out"][0] is x
    )
    x.backward()
    assert (x.tolist(), w.grad.tolist()) == ([9], [6])


def test_errors_name_the_op(tracer):
    with pytest.raises(ValueError, match="no op named 'nonsense'"):
        tracer.trace("nonsense", {})
    with pytest.raises(ValueError, match=r"^add"):
        tracer.trace("add", {"X": [pc.ones(2)], "Y": [pc.ones(3)]})
    with pytest.raises(ValueError, match="cannot hold"):
        tracer.trace("exp", {"X": [pc.ones(2)]}, {"Out": [pc.ones(3)]})
    with pytest.raises(pc.PlaceUnavailableError):
        tracer.trace("exp", {"X": [pc.ones(2)]}, place=pc.XPUPlace(0))


def test_every_traced_op_goes_through_the_current_tracer(tracer):
    class Watching(Tracer):
        def trace(self, type, *arguments, **keywords):
            seen.append(type)
            return super().trace(type, *arguments, **keywords)

    seen, x = [], leaf([1.0, 2])
    imperative.set_current_tracer(Watching())
    y = pc.concat([x[::-1] * 2, x]).mean(0)
    pc.ones(2) + 1
    assert seen == ["getitem", "multiply", "concat", "mean"]
    assert pc.grad(y, x)[0].tolist() == [0.75, 0.75]


def test_the_flag_is_passed_on_unless_the_user_set_it(tracer):
    free, fixed = pc.ones(1), pc.ones(1)
    fixed.stop_gradient = True
    outputs, wanting = {"Out": [free, fixed]}, {"X": [leaf(1.0)]}
    assert tracer.compute_required_grad({"X": [pc.ones(1)]}, outputs, True) is False
    assert tracer.compute_required_grad(wanting, outputs, False) is False
    assert free.stop_gradient
    assert tracer.compute_required_grad(wanting, outputs, True) is True
    assert (free.stop_gradient, fixed.stop_gradient) == (False, True)
    imperative.pass_stop_gradient(outputs | wanting, True)
    assert (free.stop_gradient, wanting["X"][0].stop_gradient) == (True, False)


def test_the_properties_are_the_context_managers_state(tracer):
    with pc.no_grad():
        assert not tracer.has_grad
        tracer.has_grad = True
        assert pc.is_grad_enabled()
    x = pc.ones((2, 2), "float32")
    tracer.amp_level = AmpLevel.O1
    try:
        assert ((x @ x).dtype, tracer.amp_level) == (pc.float16, AmpLevel.O1)
    finally:
        tracer.amp_level = "O0"
    assert (x @ x).dtype == pc.float32
    assert tracer.expected_place == pc.CPUPlace()
    assert tracer.garbage_collector("cpu") is tracer.garbage_collector(pc.CPUPlace())


def test_names_share_one_counter_and_guard_restarts_it(tracer):
    assert [tracer.generate_unique_name(key) for key in ("dygraph_tmp", "k")] == ["dygraph_tmp_0", "k_1"]
    with imperative.guard():
        assert pc.ones(1).name == "dygraph_tmp_0"
    assert imperative.get_current_tracer() is tracer
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(tracer.generate_unique_name, ["k"] * 1000))) == 1000


def test_an_output_that_a_stopped_op_overwrites_loses_its_history(tracer):
    x = pc.to_tensor([1.0, 2], stop_gradient=False)
    whole, part = x * 3, x * 3
    for operand, output in ((x, whole), (x[:1], part[:1]), (x, x)):
        tracer.trace("negative", {"X": [operand]}, {"Out": [output]}, stop_gradient=True)
    assert (whole.stop_gradient, x.stop_gradient, x.tolist()) == (True, False, [-1, -2])
    assert pc.grad(part, x)[0].tolist() == [0, 3]


def test_an_eager_gradient_loads_nothing_that_only_programs_or_other_derivatives_need(run_python):
    code = """
import sys, paddle_cy as pc
(pc.to_tensor([1.0], stop_gradient=False)[::2] ** 2).sum().backward()
print(*sys.modules)
"""
    loaded = {name.removeprefix("paddle_cy.") for name in run_python(code).stdout.split()}
    assert "tracer.engine" in loaded
    assert not loaded & {"tracer.tangents", "tracer.slots", "autograd.functional", "autograd.py_layer"}
