"""Gradients on a device, against the CPU's, which finite differences check."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.autograd.differences import gradients, leaf, weighted
from tests.ops.rows import results
from tests.ops.table import ROWS
from tests.ops.test_table import noting, over

pytestmark = pytest.mark.cuda


def derivatives(row, call, place):
    inputs = []

    def operand(array):
        if array.dtype != np.float64:
            return pc.to_tensor(array, place=place)
        inputs.append(leaf(array, place=place))
        return inputs[-1] * 1

    arguments = call.arrays(np.dtype(np.float64)).map(np.ndarray, operand)
    outputs = (
        [each for each in results(arguments.on(row.function)) if not each.stop_gradient] if inputs else []
    )
    return gradients(weighted(outputs, 0), inputs) if outputs else []


@over(row for row in ROWS if "f" in row.kinds and row.smooth and row.device)
def test_every_rule_runs_there(row):
    for call in row.calls:
        with noting(call):
            try:
                expected = derivatives(row, call, "cpu")
            except NotImplementedError:
                continue
            for ours, theirs in zip(derivatives(row, call, "gpu"), expected, strict=True):
                assert ours.place is pc.CUDAPlace(0)
                np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("blocking", [True, False])
def test_a_gradient_follows_its_tensor_back_through_every_move(second_gpu, blocking):
    x = leaf([1.0, 2, 3], "float32")
    y = x.pin_memory().cuda(blocking=blocking) ** 2
    y[0] = x[2]
    (y.to(second_gpu, blocking, dtype="float64") * 3).pin_memory(blocking).cpu().sum().backward()
    assert (x.grad.place, x.grad.dtype, x.grad.tolist()) == (x.place, x.dtype, [0, 12, 21])


def test_another_library_cannot_change_what_a_gradient_needs():
    x, factor = leaf([1.0, 2], place="gpu"), pc.full(2, 3.0, place="gpu")
    y = (x * factor).sum()
    assert x.__cuda_array_interface__["data"][1] and factor.__cuda_array_interface__["data"][1]
    y.backward()
    assert x.grad.tolist() == [3, 3]


def test_a_gradient_passes_through_a_list_operand():
    x = pc.to_tensor([2.0, 3.0], place="gpu", stop_gradient=False)
    (x * [x[1], 5.0]).sum().backward()
    assert x.grad.tolist() == [3, 7]
    with pytest.raises(ValueError, match="cannot mix"):
        x * [x[1].cpu(), 5.0]
