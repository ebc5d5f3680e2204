"""The optimisers against PyTorch, their state, and whole training steps."""

import gc

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn
from paddle_cy.optimizer import SGD, Adam, AdamW, Momentum
from tests.optional import torch

SHARED = nn.Parameter([1.0])
RULES = [
    (SGD, {"weight_decay": 0.1}, "SGD", {"weight_decay": 0.1}),
    (Momentum, {}, "SGD", {"momentum": 0.9}),
    (Momentum, {"momentum": 0.5, "use_nesterov": True}, "SGD", {"momentum": 0.5, "nesterov": True}),
    (Adam, {}, "Adam", {}),
    (
        Adam,
        {"beta1": 0.5, "epsilon": 0.1, "weight_decay": 0.2},
        "Adam",
        {"betas": (0.5, 0.999), "eps": 0.1, "weight_decay": 0.2},
    ),
    (Adam, {"amsgrad": True, "beta2": 0.5}, "Adam", {"amsgrad": True, "betas": (0.9, 0.5)}),
    (SGD, {"weight_decay": pc.regularizer.L2Decay(0.1)}, "SGD", {"weight_decay": 0.1}),
    (AdamW, {}, "AdamW", {}),
    (AdamW, {"apply_decay_param_fun": lambda name: name != "w"}, "Adam", {}),
]


@pytest.mark.parametrize(("rule", "options", "reference", "its_options"), RULES)
def test_steps_match_pytorch_even_under_autocast(rule, options, reference, its_options, place):
    start = np.linspace(-1, 2, 6, dtype=np.float32)
    ours, theirs = nn.Parameter(start, place=place, name="w"), torch.tensor(start, requires_grad=True)
    optimizer, other = (
        rule(0.1, parameters=[ours, ours], **options),
        getattr(torch.optim, reference)([theirs], 0.1, **its_options),
    )
    for step in range(6):
        pc.sin(ours * (step + 1)).sum().backward()
        torch.sin(theirs * (step + 1)).sum().backward()
        grad = ours.grad.tolist()
        with pc.amp.auto_cast(level="O2"):
            optimizer.step()
        assert ours.grad.tolist() == grad
        other.step()
        optimizer.clear_grad()
        other.zero_grad()
        optimizer.set_lr(optimizer.get_lr() / 2)
        other.param_groups[0]["lr"] /= 2
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), atol=2e-6)


@pytest.mark.parametrize("size", [37, 300_001])
def test_adam_gives_a_packed_parameter_the_same_bits_as_a_strided_one(size):
    values = pc.randn(size)
    packed, strided = nn.Parameter(values), pc.repeat(values, 2)[::2]
    strided.stop_gradient = False
    optimizer = Adam(0.1, parameters=[packed, strided])
    for _ in range(3):
        packed.grad = strided.grad = pc.randn(size)
        optimizer.step()
    assert packed.tobytes() == strided.tobytes() != values.tobytes()


def network(dtype="float32"):
    layers = nn.Conv2D(1, 2, 2), nn.BatchNorm2D(2), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten(), nn.Linear(8, 3)
    return nn.Sequential(*layers).to(dtype=dtype)


def train(model, optimizer, steps):
    weight = model[0].weight
    x = pc.to_tensor(np.random.default_rng(0).normal(size=(6, 1, 5, 5)), weight.dtype, weight.place)
    for _ in range(steps):
        # The loss is computed on the CPU, so its gradient has to move back.
        loss = nn.functional.cross_entropy(model(x).cpu(), [0, 1, 2, 0, 1, 2])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    return loss.item()


@pytest.mark.parametrize("rule", [SGD, Momentum, Adam, AdamW])
@pytest.mark.parametrize(
    ("dtype", "suffix"), [("float32", ".pdopt"), ("bfloat16", ".pdopt"), ("float16", ".safetensors")]
)
def test_training_resumes_bit_for_bit_in_a_model_with_other_names(tmp_path, rule, dtype, suffix):
    model, fresh = network(dtype), network(dtype)
    optimizer, resumed = rule(0.02, parameters=model.parameters()), rule(parameters=fresh.parameters())
    train(model, optimizer, 3)
    pc.save(model.state_dict(), tmp_path / "model.pdparams")
    pc.save(optimizer.state_dict(), tmp_path / f"optimizer{suffix}")
    resumed.set_state_dict(pc.load(tmp_path / f"optimizer{suffix}"))
    fresh.set_state_dict(pc.load(tmp_path / "model.pdparams"))
    assert train(model, optimizer, 3) == train(fresh, resumed, 3)
    assert [each.tobytes() for each in fresh.parameters()] == [each.tobytes() for each in model.parameters()]


def test_the_state_of_another_model_or_rule_is_refused_and_changes_nothing():
    layer = nn.Linear(2, 2)
    optimizer = Adam(0.5, parameters=layer.parameters())
    layer(pc.ones(2, "float32")).backward()
    optimizer.step()
    before = {key: value.tolist() for key, value in optimizer.state_dict().items()}
    assert before[f"{layer.bias.name}_moment1_0"] == pytest.approx([0.1, 0.1])
    others = [
        Adam(parameters=each.parameters()) for each in (nn.Linear(2, 3), nn.Linear(2, 2, bias_attr=False))
    ]
    for other in (*others, Momentum(parameters=layer.parameters())):
        with pytest.raises(ValueError, match=r"shape|match|no part"):
            optimizer.set_state_dict(other.state_dict())
    assert {key: value.tolist() for key, value in optimizer.state_dict().items()} == before


@pytest.mark.parametrize(("multi_precision", "expected"), [(True, 0.8984375), (False, 1)])
def test_master_weights_keep_small_updates_and_follow_writes(multi_precision, expected):
    weight = nn.Parameter([1.0], "bfloat16")
    optimizer = SGD(0.001, [weight], multi_precision=multi_precision)
    weight.grad = pc.ones(1)
    for _ in range(100):
        optimizer.step()
    assert weight.item() == expected
    weight.set_value([8])
    optimizer.step()
    assert weight.item() == 8


def test_a_step_skips_frozen_parameters_and_spoils_an_old_graph():
    used, frozen, unused = (nn.Parameter([1.0]) for _ in range(3))
    loss = used * frozen
    loss.backward(retain_graph=True)
    frozen.stop_gradient = True
    AdamW(0.5, parameters=[used, frozen, unused]).step()
    assert (used.item() < 1, frozen.item(), unused.item()) == (True, 1, 1)
    frozen.stop_gradient = False
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_training_goes_on_after_the_model_has_moved(place):
    pc.seed(0)
    staying, moving = network(), network()
    moving.set_state_dict(staying.state_dict())
    optimizers = [Momentum(0.05, parameters=model.parameters()) for model in (staying, moving)]
    first = train(moving, optimizers[1], 1)
    moving.to(place)
    last = train(moving, optimizers[1], 3)
    assert {each.place for each in moving.state_dict().values()} == {moving[0].bias.grad.place} == {place}
    assert last == pytest.approx(train(staying, optimizers[0], 4), rel=1e-4)
    assert last < first


def test_memory_stays_flat_with_the_cycle_collector_off():
    model = network()
    optimizer = Adam(parameters=model.parameters())
    train(model, optimizer, 2)
    gc.collect()
    gc.disable()
    try:
        before = pc.memory_stats()["allocated_bytes"]
        train(model, optimizer, 10)
        assert pc.memory_stats()["allocated_bytes"] == before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"parameters": None}, TypeError),
        ({"parameters": []}, ValueError),
        ({"parameters": [{"params": []}]}, ValueError),
        ({"parameters": [{"weight_decay": 0}]}, ValueError),
        ({"parameters": [{"params": [SHARED]}, {"params": [SHARED]}]}, ValueError),
        ({"parameters": [{"params": [SHARED], "lr": 0.1}]}, ValueError),
        ({"parameters": [{"params": [SHARED], "beta1": 1}]}, ValueError),
        ({"parameters": [{"params": [SHARED]}, SHARED]}, TypeError),
        ({"parameters": [nn.Parameter([1.0]) * 2]}, ValueError),
        ({"learning_rate": -1}, ValueError),
        ({"beta2": 1}, ValueError),
        ({"grad_clip": 1.0}, TypeError),
    ],
)
def test_bad_settings_are_refused(options, error):
    with pytest.raises(error):
        Adam(**{"parameters": [nn.Parameter([1.0])], **options})
