"""Schedules, clipping, penalties and groups, against what Paddle 3.3 made of `paddle_runs.py`."""

import copy
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn
from paddle_cy.optimizer import SGD, Adam, lr
from tests.nn.paddle_runs import METRICS, RUNS, SAMPLE, SCHEDULES, STEPS, Run, advance, rates
from tests.optional import torch

PADDLE = pc.load(SAMPLE)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_gives_paddles_rates_and_resumes_at_any_epoch(name):
    assert rates(lr, name) == pytest.approx(PADDLE["rates"][name], rel=1e-12)
    schedule = SCHEDULES[name](lr)
    for epoch in range(len(METRICS)):
        state, schedule = schedule.state_dict(), SCHEDULES[name](lr)
        schedule.set_state_dict(state)
        assert schedule() == pytest.approx(PADDLE["rates"][name][epoch], rel=1e-12)
        advance(schedule, epoch)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_ends_where_paddles_does_from_the_start_and_from_its_checkpoint(name):
    whole = Run(pc, name)
    whole.train(0)
    for end in whole.train(STEPS), Run(pc, name).resume(PADDLE[name]):
        np.testing.assert_allclose(end, PADDLE[name]["end"], atol=2e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_has_what_paddle_asks_for_and_resumes_bit_for_bit(tmp_path, name):
    with pc.imperative.guard():
        run = Run(pc, name)
    run.train(0)
    pc.save(run.checkpoint(), tmp_path / "run.pdparams")
    saved = pc.load(tmp_path / "run.pdparams")
    assert Run(pc, name).resume(saved) == run.train(STEPS)
    for key, theirs in PADDLE[name]["optimizer"].items():
        ours = saved["optimizer"][key]
        if isinstance(theirs, dict):
            assert ours.keys() == theirs.keys()
        else:
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=2e-5, strict=True)


def test_master_weights_are_stored_where_paddle_looks_and_load_from_its_keys(tmp_path):
    weight = nn.Parameter([1.0], "bfloat16", name="w")
    optimizer, weight.grad = Adam(parameters=[weight]), pc.ones(1)
    optimizer.step()
    state = optimizer.state_dict()
    pc.save({"nested": state}, tmp_path / "run.pdopt")
    raw = pickle.loads((tmp_path / "run.pdopt").read_bytes())["nested"]
    assert raw["master_weights"]["w"] == ("w", pytest.approx([0.999]))
    loaded = pc.load(tmp_path / "run.pdopt")["nested"]
    assert {key: x.tolist() for key, x in loaded.items()} == {key: x.tolist() for key, x in state.items()}

    slots = "moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"
    theirs = {f"w_fp32_master_0_{slot}_0": np.float32([0.25]) for slot in slots}
    pc.save(theirs | {"master_weights": {"w": np.float32([1.001])}}, tmp_path / "theirs.pdopt")
    optimizer.set_state_dict(pc.load(tmp_path / "theirs.pdopt"))
    state = optimizer.state_dict()
    assert [state[f"w_{slot}_0"].item() for slot in slots] == [0.25] * 4
    assert state["w_fp32_master_0"].item() == np.float32(1.001)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("limit", [0.5, 1e6])
def test_clipping_by_the_global_norm_matches_pytorch_and_leaves_the_gradients(dtype, limit, place):
    grads = [np.array([300.0, -200]), np.array([[400.0]]), np.array(7.0)]
    ours = [nn.Parameter(grad * 0, dtype, place) for grad in grads]
    theirs = [torch.tensor(grad * 0, requires_grad=True) for grad in grads]
    for mine, other, grad in zip(ours, theirs, grads, strict=True):
        mine.grad, other.grad = pc.asarray(grad), torch.tensor(grad)
    SGD(1, ours, grad_clip=nn.ClipGradByGlobalNorm(limit)).step()
    torch.nn.utils.clip_grad_norm_(theirs, limit)
    for mine, other, grad in zip(ours, theirs, grads, strict=True):
        np.testing.assert_allclose(mine.numpy(), -other.grad.numpy(), 1e-3)
        assert mine.grad.tolist() == grad.tolist()


def test_a_norm_whose_square_overflows_is_still_clipped():
    ((_, clipped),) = nn.ClipGradByNorm(1)([(nn.Parameter([0.0, 0.0]), pc.to_tensor([3e30, 4e30]))])
    assert clipped.tolist() == pytest.approx([0.6, 0.8])


def test_a_bad_state_leaves_the_schedule_and_the_moments():
    run = Run(pc, "adam")
    run.train(0)
    state, rate = run.optimizer.state_dict(), run.optimizer.get_lr()
    for schedule in {}, {"last_epoch": 0, "last_lr": 9.0}, {"last_epoch": "0", "last_lr": 9.0}:
        with pytest.raises((ValueError, TypeError), match=r"lacks|number"):
            run.optimizer.set_state_dict({"LR_Scheduler": schedule})
    with pytest.raises(ValueError, match="set_lr_scheduler"):
        run.optimizer.set_state_dict({})
    with pytest.raises(RuntimeError, match="set_lr_scheduler"):
        run.optimizer.set_lr(0.1)
    assert run.optimizer.get_lr() == rate
    assert repr(run.optimizer.state_dict()) == repr(state)


@pytest.mark.parametrize(
    "expression",
    [
        "lr.StepDecay(0.1, 0)",
        "lr.StepDecay(-0.1, 1)",
        "lr.MultiStepDecay(0.1, [3, 2])",
        "lr.PiecewiseDecay([1, 2], [0.1, 0.2])",
        "lr.ExponentialDecay(0.1, 1.5)",
        "lr.CosineAnnealingDecay(0.1, 0)",
        "lr.NoamDecay(0, 1)",
        "lr.LinearWarmup(0.1, 2, 0.2, 0.1)",
        "lr.ReduceOnPlateau(0.1, 'best')",
        "nn.ClipGradByNorm(0)",
        "nn.ClipGradByValue(1, 2)",
        "pc.regularizer.L2Decay(-1)",
    ],
)
def test_bad_settings_are_refused(expression):
    with pytest.raises(ValueError, match=r"must|expected|between"):
        eval(expression)


def test_a_deep_copy_has_its_own_names_and_keeps_its_attributes():
    layer = nn.Linear(1, 1, pc.ParamAttr(learning_rate=0.5, need_clip=False))
    twins = copy.deepcopy(layer), copy.deepcopy(layer)
    assert len({each.weight.name for each in (layer, *twins)}) == 3
    assert (twins[0].weight.optimize_attr, twins[0].weight.need_clip) == ({"learning_rate": 0.5}, False)
