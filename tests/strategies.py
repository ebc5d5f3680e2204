"""Arrays in every dtype and layout for the tests, and the comparisons that they share."""

import ctypes
import warnings

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import ml_dtypes
import numpy as np

import paddle_cy as pc
from paddle_cy.cuda._loops import view_of

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = [*map(np.dtype, [*"?bhi", "i8", *"BHI", "u8", "e"]), BFLOAT16, *map(np.dtype, "fdFD")]
FLOAT8S = [
    np.dtype(getattr(ml_dtypes, f"float8_{kind}"))
    for kind in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")
]

dtypes = st.sampled_from(DTYPES)
shapes = hnp.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=5)


def sample(shape, dtype, seed=0):
    """Small whole numbers, which every dtype holds exactly."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 2 if dtype == np.bool_ else 100, shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.integers(0, 100, shape)
    return np.array(values).astype(dtype)


@st.composite
def arrays(draw, shape=shapes, dtype=dtypes):
    """A writable array whose axes are permuted, stepped and reversed, and which may be unaligned."""
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    dtype = draw(dtype) if isinstance(dtype, st.SearchStrategy) else np.dtype(dtype)
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -2, 3])) for _ in shape]
    padded = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    values = sample(padded, dtype, draw(st.integers(0, 1000)))
    offset = draw(st.sampled_from([0, 0, 1]))
    base = np.empty(values.nbytes + offset, np.uint8)[offset:].view(dtype).reshape(padded)
    base[...] = values
    return base[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


def placed(array, place):
    """A tensor with the array's values, strides and misalignment. On the CPU it shares the array's memory."""
    if place.is_cpu_place():
        return pc.from_numpy(array)
    low, high = np.lib.array_utils.byte_bounds(array) if array.size else (0, 0)
    low -= low % 16
    memory = pc.asarray(np.frombuffer(ctypes.string_at(low, high - low), np.uint8), place=place)
    start = memory.data_ptr() + (array.ctypes.data - low if array.size else 0)
    return view_of(memory._storage, start, array.shape, array.strides, array.dtype)


def cast(array, dtype):
    """NumPy's cast, through a dtype that ml_dtypes can reach bfloat16 from."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if BFLOAT16 in (array.dtype, dtype) and array.dtype != dtype:
            array = array.astype(np.complex128)
            array = array if np.dtype(dtype).kind in "cb" else array.real
        return array.astype(dtype)


def assert_same(tensor, expected):
    """The tensor has the array's shape, dtype and values; NaNs match each other."""
    assert isinstance(tensor, pc.Tensor)
    expected, actual = np.asarray(expected), tensor.numpy()
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    if expected.dtype in (BFLOAT16, *FLOAT8S):
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
