"""Every layer trains on a device as it does on the CPU."""

import numpy as np
import pytest

import paddle_cy as pc
from bench import launches
from paddle_cy import nn

pytestmark = pytest.mark.cuda


def convolutional():
    layers = [nn.Conv2D(2, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2)]
    layers += [nn.Conv2D(4, 4, 2, groups=2), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.Hardswish()]
    layers += [nn.AvgPool2D(2, 1), nn.Flatten(), nn.Dropout(0.25), nn.Linear(16, 3)]
    return nn.Sequential(*layers), nn.CrossEntropyLoss(), pc.randn((4, 2, 8, 8)), pc.to_tensor([0, 2, 1, 0])


def embedding():
    layers = [nn.Embedding(5, 6), nn.LayerNorm(6), nn.GELU(), nn.Flatten(), nn.BatchNorm1D(12), nn.Silu()]
    layers += [nn.Linear(12, 3), nn.LeakyReLU(), nn.Softplus(), nn.Tanh(), nn.LogSoftmax()]
    tokens = pc.to_tensor([[0, 4], [4, 4], [1, 0], [3, 1]])
    return nn.Sequential(*layers), nn.BCEWithLogitsLoss(), tokens, pc.rand((4, 3))


def dense():
    model = nn.Sequential(nn.Linear(3, 4), nn.Sigmoid(), nn.Softmax())
    return model, nn.MSELoss(), pc.randn((5, 3)), pc.rand((5, 4))


def train(build, place):
    """The losses of three steps, and then all that the model holds."""
    pc.seed(0)
    with pc.imperative.guard(place):
        model, criterion, inputs, labels = build()
    losses = []
    for _ in range(3):
        losses.append(criterion(model(inputs), labels))
        losses[-1].backward()
        with pc.no_grad():
            for parameter in model.parameters():
                if parameter.grad is not None:
                    parameter -= 0.05 * parameter.grad
        model.clear_gradients()
    return [*losses, *model.state_dict().values()]


@pytest.mark.parametrize("build", [convolutional, embedding, dense])
def test_training_matches_the_cpu(build):
    found = train(build, "gpu")
    assert found[0].item() != found[2].item()
    for ours, expected in zip(found, train(build, "cpu"), strict=True):
        assert ours.place is pc.CUDAPlace(0)
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), rtol=1e-3, atol=1e-5)


OPTIMIZERS = {
    "Adam": pc.optimizer.Adam,
    "AdamW": pc.optimizer.AdamW,
    "Momentum": lambda rate, parameters: pc.optimizer.Momentum(rate, parameters=parameters, weight_decay=0.1),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_an_optimizer_gives_the_cpus_bits(make, dtype):
    found = []
    for place in ("gpu", "cpu"):
        weight = nn.Parameter(pc.arange(-3, 4, dtype=dtype, place=place))
        optimizer, address = make(0.01, parameters=[weight]), weight.data_ptr()
        for _ in range(3):
            (weight * weight).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        assert weight.data_ptr() == address
        found.append([each.tolist() for each in (weight, *optimizer.state_dict().values())])
    assert found[0] == found[1]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_a_linear_map_reads_a_narrow_weight(dtype):
    found = []
    for place in ("gpu", "cpu"):
        x = pc.to_tensor(
            np.arange(12, dtype="float32").reshape(3, 4) + 2**-12, place=place, stop_gradient=False
        )
        weight = pc.arange(8, place=place).reshape(4, 2).astype(dtype)
        y = nn.functional.linear(x, weight)
        y.sum().backward()
        found.append((y.dtype, y.tolist(), (x @ weight).tolist(), x.grad.tolist()))
    assert found[0] == found[1]


def test_an_adam_step_takes_few_launches_and_one_wait(counters):
    used = launches.counted(launches.adam_step())
    assert used["launches"] <= 35 and used["waits"] == 1
