"""Large float products go to cuBLAS in whatever layout they come, and the rest to our own kernel."""

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy.cuda import _cublas
from paddle_cy.nn.functional import linear
from tests.strategies import assert_same, sample

pytestmark = pytest.mark.cuda

# Views of two (4, 4, 32, 32) tensors; calls of cuBLAS; launches of ours.
LAYOUTS = [
    (lambda a, b: (a[0, 0, :20, :7], b[0, 0, :7, :24]), 1, 0),
    (lambda a, b: (a[0, 0, :7, 1:21].T, b[0, 0, :24, :7].T), 1, 0),
    (lambda a, b: (a[0, 0, 0], b[0, 0, :, :5]), 1, 0),
    (lambda a, b: (a[0, :, :5], b[0, 0, :, 3]), 1, 0),
    (lambda a, b: (a[0, 0, :, :1], b[0, 0, :1]), 1, 0),
    (lambda a, b: (a, b[0, 0].T), 1, 0),
    (lambda a, b: (a.transpose(0, 2, 1, 3)[:, :3], b[:, :1]), 4, 0),
    (lambda a, b: (a[0, 0, ::-1, ::2], b[0, 0, :16]), 1, 1),
    (lambda a, b: (a[0, 0, :2, :16], b[0, 0, ::2, ::2]), 0, 1),
]


@pytest.fixture(autouse=True)
def all_products_are_large(monkeypatch):
    monkeypatch.setattr(_cublas, "LARGE_FROM", 1)


def small_numbers(dtype, seed):
    """Their sums of products are exact in every float dtype."""
    return (sample((4, 4, 32, 32), "uint8", seed) % 3).astype(dtype)


def on_gpu(*arrays, place="gpu"):
    return [pc.asarray(array, place=place) for array in arrays]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", pc.bfloat16], ids=str)
def test_every_layout_gives_numpys_product(dtype):
    arrays = small_numbers(dtype, 0), small_numbers(dtype, 1)
    for layout, *_ in LAYOUTS:
        assert_same(pc.matmul(*layout(*on_gpu(*arrays))), np.matmul(*layout(*arrays)).astype(dtype))


@pytest.mark.parametrize(("layout", "calls", "launches"), LAYOUTS)
def test_an_operand_is_copied_only_where_that_pays(counting, layout, calls, launches):
    operands = layout(*on_gpu(small_numbers("float32", 0), small_numbers("float32", 1)))
    with counting() as used:
        pc.matmul(*operands)
    assert (used.products, used.launches) == (calls, launches)


@pytest.mark.parametrize(("rows", "calls"), [(32, 1), (1, 0)])
@pytest.mark.parametrize("dtype", ["float16", pc.bfloat16, pc.float8_e4m3fn], ids=str)
def test_a_narrow_weight_is_widened_only_for_many_rows(counting, dtype, rows, calls):
    x, weight = small_numbers("float32", 0)[0, 0, :rows] + 2**-12, small_numbers(dtype, 1)[0, 0]
    operands = on_gpu(x, weight)
    with counting() as used:
        result = pc.matmul(*operands)
    assert (used.products, used.launches) == (calls, 1)
    assert_same(result, x @ weight.astype("float32"))


MIXED = [
    *(("float32", weight) for weight in ("bfloat16", "float8_e4m3fn", "float8_e8m0fnu")),
    *(("bfloat16", weight) for weight in ("bfloat16", "float8_e5m2", "float8_e8m0fnu")),
    *(("float16", weight) for weight in ("float16", "float8_e4m3fnuz")),
    ("float64", "float16"),
    ("float8_e4m3fn", "float8_e4m3fn"),
]


@pytest.mark.parametrize("large_from", [1, 2**63], ids=["cublas", "ours"])
@pytest.mark.parametrize(("dtype", "narrow"), MIXED)
def test_mixed_dtypes_sum_widely_and_round_once(monkeypatch, dtype, narrow, large_from):
    monkeypatch.setattr(_cublas, "LARGE_FROM", large_from)
    x = (sample((2, 9, 32), "uint8") % 8 / 8).astype(dtype)
    weight, bias = (2 ** (sample((32, 20), "uint8") % 5)).astype(narrow), np.full(20, 0.375, dtype)
    exact = x.astype(float) @ weight.astype(float)
    assert_same(pc.matmul(*on_gpu(x, weight)), exact.astype(pc.result_type(x.dtype, weight.dtype)))
    assert_same(linear(*on_gpu(x, weight, bias)), (exact + 0.375).astype(dtype))
    assert_same(linear(*on_gpu(x[0, 0], weight)), exact[0, 0].astype(dtype))


@pytest.mark.parametrize(("narrow", "copies"), [("bfloat16", 0), ("float8_e4m3fn", 1)])
def test_a_linear_map_of_16_bit_floats_is_not_widened(counting, narrow, copies):
    x = pc.ones((32, 32), "bfloat16", place="gpu")
    weight = x.astype(narrow)
    with counting() as used:
        linear(x, weight, x[0])
    assert (used.products, used.launches, used.local_moves) == (1, 1 + copies, 0)


def test_each_device_has_its_handle_and_integers_stay_ours(second_gpu, counting):
    with counting() as used:
        for place, dtype in ("gpu", "float32"), (second_gpu, "float32"), ("gpu", "int32"):
            array = small_numbers(dtype, 0)[0, 0]
            assert_same(pc.matmul(*on_gpu(array, array, place=place)), array @ array)
    assert used.products == 2


@pytest.mark.parametrize(
    ("variables", "dtype", "calls"),
    [
        ({}, "bfloat16", 1),
        ({"STAND_IN_CARDS": "75"}, "bfloat16", 0),
        ({"PADDLE_CY_CUBLAS": "off"}, "float32", 0),
    ],
)
def test_our_kernel_serves_where_cublas_does_not(run_python, counters, variables, dtype, calls):
    code = f"""if True:
        import paddle_cy as pc
        from tests.cuda.stand_in import live_counters
        x = pc.ones((128, 128), "{dtype}", place="gpu")
        assert (x @ x).tolist() == [[128] * 128] * 128
        print(live_counters().products)
    """
    assert int(run_python(code, **variables).stdout) == calls
