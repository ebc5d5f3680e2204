"""Derivatives against central differences in float64, along random directions."""

import numpy as np

import paddle_cy as pc

STEP = 1e-6


def leaf(values, dtype="float64", place=None):
    return pc.to_tensor(values, dtype, place, stop_gradient=False)


def weighted(tensors, seed):
    """A scalar in which every element has a weight of its own."""
    rng = np.random.default_rng(seed)
    return sum((pc.to_tensor(rng.normal(size=each.shape), place=each.place) * each).sum() for each in tensors)


def gradients(scalar, inputs, **options):
    found = pc.grad(scalar, inputs, allow_unused=True, **options)
    return [pc.zeros_like(x) if grad is None else grad for grad, x in zip(found, inputs, strict=True)]


def check_derivatives(function, arrays, orders=2, place=None):
    """`function` maps tensors to one or more. The sine gives linear functions higher derivatives too."""

    def scalar(order, inputs):
        if order:
            return weighted(gradients(scalar(order - 1, inputs), inputs, create_graph=True), order)
        outputs = function(*inputs)
        outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
        return weighted([pc.sin(0.3 * each) for each in outputs if each.dtype.kind == "f"], 0)

    rng = np.random.default_rng(99)
    for order in range(orders):
        inputs = [leaf(array, place=place) for array in arrays]
        found = gradients(scalar(order, inputs), inputs)
        for position, grad in enumerate(found):
            assert (grad.shape, grad.dtype) == (inputs[position].shape, np.float64)
            direction, ends = rng.normal(size=grad.shape), []
            for step in (STEP, -STEP):
                moved = [*arrays[:position], arrays[position] + step * direction, *arrays[position + 1 :]]
                ends.append(scalar(order, [leaf(array, place=place) for array in moved]).item())
            np.testing.assert_allclose(
                (grad.numpy() * direction).sum(),
                (ends[0] - ends[1]) / (2 * STEP),
                rtol=2e-5,
                atol=1e-7,
                err_msg=f"derivative {order + 1} in input {position}",
            )
