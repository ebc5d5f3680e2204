"""Products of operands that BLAS cannot read as they lie, against NumPy in float64."""

import itertools

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._array._dtype import NAMES, compute_dtype
from paddle_cy.nn import functional as F
from paddle_cy.ops import panels

NARROW = [name for name in NAMES if compute_dtype(name).name != name]


def misaligned(x):
    copy = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), 1)
    copy[...] = x
    return copy


LAYOUTS = {
    "rows": lambda x: x,
    "columns": lambda x: x.mT.copy().mT,
    "misaligned rows": misaligned,
    "misaligned columns": lambda x: misaligned(x.mT).mT,
    "reversed": lambda x: x[..., ::-1, :].copy()[..., ::-1, :],
    "stepped": lambda x: misaligned(np.repeat(x, 2, -1))[..., ::2],
}


def sample(shape, dtype, seed=0):
    """Powers of two, which every dtype holds, and whose sums are exact in float32 in any order."""
    values = np.random.default_rng(seed).choice([-2, -1, -0.5, 0.5, 1, 2], shape)
    return (abs(values) if "e8m0" in dtype else values).astype(pc.empty(0, dtype).dtype)


def check(x, y):
    product = pc.asarray(x) @ pc.asarray(y)
    expected = np.asarray(x.astype(float) @ y.astype(float)).astype(np.multiply(x.flat[:1], y.flat[:1]).dtype)
    assert (product.dtype, product.shape) == (expected.dtype, expected.shape)
    assert product.numpy().tobytes() == expected.tobytes()


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
def test_any_number_of_rows_meets_a_weight_in_any_layout(dtype):
    for layout, (depth, columns) in itertools.product(LAYOUTS.values(), [(1, 50), (96, 48), (157, 295)]):
        weight = layout(sample((depth, columns), dtype))
        for rows in (*range(1, 10), 21, 67):
            check(sample((rows, depth), "float32", rows), weight)
        check(sample((5, depth), dtype, 1), weight)
        check(weight.T, sample((depth, 3), dtype, 2))


@pytest.mark.parametrize("dtype", ["bfloat16", NARROW[-1]])
@pytest.mark.parametrize("sides", [(2, 5000, 100), (20, 2500, 100), (8, 20, 15000), (200, 140, 900)])
def test_a_weight_of_many_tiles(dtype, sides):
    for layout in LAYOUTS.values():
        check(sample(sides[:2], "float32"), layout(sample(sides[1:], dtype, 1)))


SHAPES = [
    ((70,), (70, 90)),
    ((90, 70), (70,)),
    ((700,), (700,)),
    ((2, 3, 70), (70, 90)),
    ((4, 50, 70), (70,)),
    ((70,), (3, 70, 90)),
    ((3, 2, 70), (3, 70, 90)),
    ((2, 1, 2, 70), (3, 70, 90)),
    ((5, 1, 90, 70), (1, 2, 70, 3)),
    ((90, 70), (2, 70, 3)),
    ((60, 70), (70, 90)),
    ((7, 60, 70), (70, 90)),
    ((40, 5, 6), (40, 6, 7)),
    ((40, 5, 6), (1, 6, 7)),
    ((9, 300), (300, 8)),
    ((0, 70), (70, 90)),
    ((3, 0), (0, 90)),
]


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("panel", [None, 500])
def test_vectors_stacks_and_mixed_dtypes(shapes, panel, monkeypatch):
    if panel:
        for name, size in ("_LEAST_PANEL", panel), ("_MOST_PANEL", panel), ("_DEPTH", 32):
            monkeypatch.setattr(panels, name, size)
    pairs = [("bfloat16", "bfloat16"), ("float16", "bfloat16"), ("float32", "int8"), ("float64", "float16")]
    for dtypes in [*pairs, (NARROW[-1], "bfloat16"), ("float64", "float64")]:
        x, y = (misaligned(sample(*each)) for each in zip(shapes, dtypes, (1, 2), strict=True))
        check(x, y)
        if x.ndim == 3:
            check(x.swapaxes(0, 1).copy().swapaxes(0, 1), y)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_infinity_reaches_only_its_own_results(layout):
    x, weight = np.ones((3, 61), "float32"), np.ones((61, 53), "float16")
    x[1, 60] = weight[60, 52] = np.inf
    expected = np.full((3, 53), 61, "float32")
    expected[1] = expected[:, 52] = np.inf
    np.testing.assert_array_equal((pc.asarray(x) @ pc.asarray(layout(weight))).numpy(), expected)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", [name for name in NARROW if "float8" in name])
def test_every_float8_pattern_is_read_as_its_value(dtype):
    values = np.arange(256, dtype="uint8").view(pc.empty(0, dtype).dtype)
    weight = np.ones((96, 256), values.dtype)
    weight[5] = values
    x = np.eye(1, 96, 5, "float32")
    for each in weight, weight.T.copy().T:
        np.testing.assert_array_equal((pc.asarray(x) @ pc.asarray(each)).numpy()[0], values.astype("float32"))


@pytest.mark.parametrize("rows", [1, 12, 70])
def test_the_thread_count_changes_no_bit(rows):
    random, before = np.random.default_rng(0).standard_normal, pc.get_num_threads()
    x, weight = pc.asarray(random((rows, 1000), "float32")), pc.asarray(random((1000, 1000)), pc.bfloat16)
    for each in weight, weight.T:
        results = set()
        for threads in (1, 2, 5, before):
            pc.set_num_threads(threads)
            results.add((x @ each).tobytes())
        assert len(results) == 1


PEAK_OF_PRODUCTS = """
import numpy as np, paddle_cy as pc
weight = pc.asarray(np.ndarray((8192, 512), pc.{dtype}, np.empty(8192 * 512 * 4 + 1, np.uint8), 1))
weight[...] = 1
for rows in (1, 8, 128, 400):
    x = pc.asarray(np.ones((rows, 8192), np.float32))
    assert (x @ weight == 8192).all() and (weight.T @ x.T == 8192).all()
    assert (pc.nn.functional.linear(x, weight) == 8192).all()
    assert (pc.matmul(x, weight, pc.empty((rows, 512), "float32")) == 8192).all()
print(pc.memory_stats()["peak_allocated_bytes"])
"""


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_no_product_copies_a_whole_weight(dtype, run_python):
    assert 0 < int(run_python(PEAK_OF_PRODUCTS.format(dtype=dtype)).stdout) < 8192 * 512 * 2


def test_linear_rounds_once_and_takes_a_narrower_weight():
    x, bias = pc.ones((2, 257), "bfloat16"), pc.ones(40, "bfloat16")
    for dtype in ("bfloat16", *(name for name in NARROW if "float8" in name)):
        result = F.linear(x, pc.ones((257, 40), dtype), bias)
        assert (result.dtype, result[1, 39].item()) == (pc.bfloat16, 258)
    assert F.linear(x.astype("float64") / 3, pc.ones((257, 40), "bfloat16"))[0, 0].item() == pytest.approx(
        257 / 3, rel=1e-12
    )
    with pytest.raises(ValueError, match="float16"):
        F.linear(x, pc.ones((257, 40), "float16"))
