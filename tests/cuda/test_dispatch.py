"""NumPy's functions leave a device tensor where it is."""

import numpy as np
import pytest

import paddle_cy as pc

pytestmark = pytest.mark.cuda


def test_results_stay_on_the_device():
    x = pc.ones((2, 3), "float32", place="gpu:0")
    for result in (np.vstack([x, x]), np.fliplr(x), np.zeros_like(x), np.eye(2, like=x), np.ones(2, like=x)):
        assert result.place == x.place
    assert (np.shape(x), np.result_type(x, np.int8)) == ((2, 3), np.float32)


@pytest.mark.parametrize("function", [np.median, np.cbrt, np.array_repr])
def test_what_only_numpy_can_run_is_refused(function):
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        function(pc.ones(2, place="gpu:0"))


def test_copyto_does_not_download():
    with pytest.raises(ValueError, match="cannot mix"):
        np.copyto(np.zeros(2), pc.ones(2, place="gpu:0"))
