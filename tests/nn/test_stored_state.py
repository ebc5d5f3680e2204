"""What version 0.1 wrote of a training run still opens. The samples are never to be written again.

The model is a Linear with weight [[1, 2], [3, 4]] and bias [0.5, -0.5], and then a BatchNorm1D.
Each optimiser took one step, at a rate of 0.25, on a float16 parameter [1, 2] with the gradient [0.1, -0.3].
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import nn
from paddle_cy.optimizer import SGD, Adam, AdamW, Momentum

SAMPLES = Path(__file__).with_name("samples")
GRAD = np.array([0.1, -0.3], np.float16).astype(np.float64)


def check_model(model):
    """Its BatchNorm1D has seen the batch `eye(2)` once, whose results have mean [2.5, 2.5] and variance 1."""
    expected = (np.array([[1.5, 1.5], [3.5, 3.5]]) - 0.25) / np.sqrt(1 + 1e-5)
    np.testing.assert_allclose(model.eval()(pc.eye(2, dtype="float32")).numpy(), expected, 1e-6)


def test_a_layers_state():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1D(2))
    assert model.set_state_dict(pc.load(SAMPLES / "model-0.1.pdparams")) == ([], [])
    check_model(model)


def test_a_pickled_layer():
    model = pickle.loads((SAMPLES / "model-0.1.pickle").read_bytes())
    check_model(model)
    assert (model[0].weight.name, model[0].weight.trainable, len(model.buffers())) == (
        "linear_0.w_0",
        True,
        2,
    )


@pytest.mark.parametrize(
    ("rule", "after_two_steps"),
    [
        (SGD, [1, 2] - 0.5 * GRAD),
        (Momentum, [1, 2] - 0.25 * (1 + 1.9) * GRAD),
        (Adam, [1, 2] - 0.5 * np.sign(GRAD)),
        (AdamW, np.multiply([1, 2], 0.9975**2) - 0.25 * (1 + 0.9975) * np.sign(GRAD)),
    ],
)
def test_an_optimisers_state(rule, after_two_steps):
    state = pc.load(SAMPLES / f"{rule.__name__.lower()}-0.1.pdopt")
    parameter = nn.Parameter(state["w_fp32_master_0"], "float16", name="renamed")
    optimizer = rule(parameters=[parameter])
    optimizer.set_state_dict(state)
    parameter.grad = pc.asarray(GRAD)
    optimizer.step()
    np.testing.assert_allclose(optimizer.state_dict()["renamed_fp32_master_0"], after_two_steps, 1e-5)


def test_a_scalers_state():
    """It was saved at a scale of 8, after one good step."""
    scaler, parameter = pc.amp.GradScaler(incr_every_n_steps=2), nn.Parameter([1.0])
    scaler.load_state_dict(pc.load(SAMPLES / "scaler-0.1.pdopt"))
    scaler.scale(parameter * 1).backward()
    scaler.minimize(SGD(parameters=[parameter]))
    assert scaler.get_loss_scaling() == 16
