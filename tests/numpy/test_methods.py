"""ndarray's methods under NumPy's own parameter names, and `flat`."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import assert_same

KEYS = [0, -1, np.int8(5), slice(None), slice(9, 1, -3), slice(0), ..., [3, -2], np.arange(12) % 5 == 0]


def pair():
    array = np.random.default_rng(0).permutation(12).reshape(3, 4).astype(float)
    return array.T, pc.array(array).T


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.argpartition(1, axis=0),
        lambda x: x.partition(kth=[0, 1, 2]),
        lambda x: (x > 4).choose([x, -x]),
        lambda x: x.compress([True, False, True], axis=1),
        lambda x: x.put([1, 20], [7], mode="wrap"),
        lambda x: x.dot(b=x.T),
        lambda x: x[0, :1].searchsorted(v=x, side="right"),
        lambda x: x.var(0, mean=x[:1]),
        lambda x: x.std(1, ddof=1, mean=x[:, :1]),
        lambda x: setattr(x, "flat", [1, 2, 3, 4, 5]),
    ],
)
def test_a_method_gives_and_leaves_what_numpys_does(call):
    array, tensor = pair()
    expected, actual = call(array), call(tensor)
    assert_same(tensor, array)
    if expected is None:
        assert actual is None
    else:
        assert_same(actual, expected)


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_flat_reads_and_writes_in_c_order(key):
    array, tensor = pair()
    assert_same(tensor.flat[key], array.flat[key])
    tensor.flat[key] = array.flat[key] = -1
    assert_same(tensor, array)


def test_flat_is_a_sequence():
    array, tensor = pair()
    assert list(map(float, tensor.flat)) == np.asarray(tensor.flat).tolist() == list(array.flat)
    assert [len(each.flat) for each in (tensor, tensor[0, 0], tensor[:0])] == [12, 1, 0]
    assert tensor[:0].flat[:].shape == (0,)
    for key in (12, [0, -13]):
        with pytest.raises(IndexError, match="out of bounds"):
            tensor.flat[key] = 0
    assert_same(tensor, array)
