"""What fuses: how many passes a function takes, how much memory, and that its bits are the unfused ones."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import paddle_cy as pc
from paddle_cy import _cpu
from paddle_cy._array._dtype import NAMES
from tests.conftest import SANITIZED
from tests.fusion.programs import long_strides, same_bits

ROW = np.linspace(1, 2, 24, dtype=np.float32)


def operands(dtype="float32", shape=(16, 24)):
    """Small whole numbers, whose sums are the same in any order."""
    return [each.astype(dtype) for each in np.random.default_rng(0).integers(1, 9, (2, *shape))]


def check(function, dtype="float32"):
    given, tensors = operands(dtype), list(map(pc.from_numpy, operands(dtype)))
    actual, expected = pc.fuse(function)(*given), function(*tensors)
    if not isinstance(expected, tuple):
        actual, expected = (actual,), (expected,)
    for a, b in zip((*actual, *given), (*expected, *tensors), strict=True):
        assert same_bits(np.asarray(a), b.numpy())
        assert long_strides(np.asarray(a)) == long_strides(b)


def parse(text):
    *statements, result = text.split("; ")
    names = {"np": np, "ROW": ROW, "windows": sliding_window_view}
    exec(f"def function(a, b): {'; '.join([*statements, f'return {result}'])}", names)
    return names["function"]


@pytest.mark.parametrize(
    "text",
    [
        "(a - b) / (a + b + 1)",
        "np.where(a > b, a * 2, -b).clip(-3, 9).astype('uint8')",
        "np.exp(np.sin(a) * 2) ** 1.5",
        "a[::2, ::-1] * b[1::2, :1] + ROW * np.float32(2)",
        "a.T * 2 + b.T",
        "(a.T * 2).astype('float16', order='C')",
        # In place
        "y = a * 2; y += b; y *= y; np.sqrt(y, out=y); y",
        "a += b * 2 + 1; a",
        "np.multiply(a + 1, 2, out=b)",
        "a[2:9, ::2] = b[:7, :12] * 2 + 1; a",
        "a[...] = a * 0.5 + b; a",
        # Views of pending results
        "(a * b)[3:, ::-2].T + 1",
        "(a + b).reshape(4, 4, 6, 4).transpose(0, 2, 1, 3).copy()",
        "(a[:, :12] + 1).reshape(-1) * 2",
        "y = a * 2; y[1:] - y[:-1]",
        "windows(a + b, 3, axis=1) * ROW[:3]",
        "np.concatenate([a * 2, b + 1], axis=1)",
        "np.stack([a + b, a - b], axis=-1)",
        # Reductions
        "(a * b).sum()",
        "(a * b).sum(0)",
        "(a - b).reshape(4, 4, 24).max((0, 2))",
        "(a - b).argmin(1)",
        "(a > b).any(1)",
        "np.where(a > 4, b, 0).mean(1)",
        "((a[:, None] - b) ** 2).sum(-1)",
        "a / np.sqrt((a * a).mean(-1, keepdims=True) + 1e-6) * ROW",
        "y = a - a.max(1, keepdims=True) - 1; y / y.sum(1, keepdims=True)",
        # Several results
        "y = a * b; (y + 1, y - 1)",
        "y = a * b; (y.min(1), y.max(1))",
    ],
)
def test_one_pass(text, passes):
    check(parse(text))
    assert len(passes()) == 1


@pytest.mark.parametrize(
    ("source", "method", "dtype"),
    [
        ("float32", "sum", "float64"),
        ("float32", "mean", "float64"),
        ("float16", "sum", "float64"),
        ("int16", "sum", "int16"),
        ("uint8", "sum", "uint32"),
        ("uint8", "mean", "float32"),
        ("int16", "var", None),
        ("uint8", "std", None),
    ],
)
@pytest.mark.parametrize("axis", [None, 0, 2])
def test_a_reduction_in_another_dtype_does_not_store_its_input(source, method, dtype, axis, passes):
    x = np.random.default_rng(0).uniform(0, 120, (8, 16, 300)).astype(source).T
    function = pc.fuse(lambda x: getattr(x * 2, method)(axis, dtype=dtype))
    actual = function(x)
    logged = [each.ops for each in passes()]
    assert logged
    assert all(ops.startswith("multiply, ") for ops in logged)
    assert long_strides(actual) == long_strides(function.__wrapped__(pc.from_numpy(x)))
    assert_allclose(actual, function.__wrapped__(x), rtol=1e-6 if dtype == "float32" else 1e-13, strict=True)


@pytest.mark.parametrize("dtype", NAMES)
def test_every_dtype_fuses(dtype, passes, isa):
    pc.bfloat16  # noqa: B018, since NumPy learns the name from ml_dtypes
    check(lambda a, b: np.where(a == b, a * b, a + b[::-1]).astype("complex128"), dtype)
    assert len(passes()) == 1


@pytest.mark.parametrize(
    ("text", "reasons"),
    [
        ("(a * 2) @ b.T + 1", ["its values were needed", "the function returned"]),
        ("np.sort(a * -2) + 1", ["its values were needed", "the function returned"]),
        ("(a * 2)[[3, 1]] + 1", ["its values were needed", "the function returned"]),
        ("np.median(a * 2, axis=0) + b", ["its values were needed", "the function returned"]),
        ("y = a * 2; a[0] = 0; y + 1", ["an input was about to be written", "the function returned"]),
        ("y = a * 2; np.asarray(a); y + 1", ["an input was exported", "the function returned"]),
        ("a[1:] = a[:-1] * 2; a", ["it overlaps its destination"]),
        ("a += a * b; a", ["an input was about to be written", "it was assigned"]),
        ("np.stack([a + 1, b + 1]) * 2", ["an op reads the joined pieces", "the function returned"]),
        ("a * (b[0] + 1)", ["its result is broadcast", "the function returned"]),
    ],
)
def test_what_ends_a_pass(text, reasons, passes):
    check(parse(text))
    assert [each.reason for each in passes()] == reasons


def test_the_log_has_the_ops_the_bytes_and_the_line(passes):
    @pc.fuse
    def function(a, b):
        y = np.exp(a)
        return (y * y * b).astype("float16")

    function(*operands())
    line = f"{__file__}:{sys._getframe().f_lineno - 1}"
    assert passes() == [("exp, multiply x2, cast", "3 KiB", "768 B", "the function returned", line)]


def test_a_value_that_nobody_holds_is_never_computed(passes):
    assert pc.fuse(lambda a, b: (a * b).shape)(*operands()) == (16, 24)
    assert passes() == []


def softmax(x):
    y = np.exp(x - x.max(-1, keepdims=True))
    return y / y.sum(-1, keepdims=True)


def test_softmax_visits_each_row_once(passes):
    x = operands()[0]
    assert_allclose(pc.fuse(softmax)(x), softmax(x), rtol=1e-6)
    assert [each.ops for each in passes()] == ["max, subtract, exp, sum, divide"]


def test_float_reductions_do_not_depend_on_threads_or_instruction_set(isa, threads):
    x = np.random.default_rng(0).normal(size=(300, 1001)).astype(np.float32)
    function = pc.fuse(lambda x: [(x * x).sum(), (x * 3).mean(0), (x + 1).var(1), softmax(x)])
    results = function(x)
    _cpu.set_isa("portable")
    pc.set_num_threads(1)
    for actual, portable, expected in zip(results, function(x), function.__wrapped__(x), strict=True):
        assert_array_equal(actual, portable)
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_each_op_rounds_and_none_is_contracted(isa):
    a, b = np.random.default_rng(0).normal(size=(2, 5000)).astype(np.float32)
    function = pc.fuse(lambda a, b: ((a * b + a) / 3).astype(np.float16) * a.astype(np.float16) + b)
    assert_array_equal(function(a, b), function.__wrapped__(a, b), strict=True)


PEAK = """
import numpy as np, paddle_cy as pc
pc.set_num_threads(2)
a, b = np.ones((2, 2048, 1024), np.float32)
@pc.fuse
def function(a, b):
    {}
result = function(a, b)
print(pc.memory_stats()["peak_allocated_bytes"] - (0 if result is None else result.nbytes))
"""


@pytest.mark.parametrize(
    "body",
    [
        "return np.sqrt((a - b) / (a + b + 1))",
        "return np.where(a > b, a * 2, b * 3).sum(0)",
        "return np.concatenate([a * 2, b[::-1] + 1])",
        "a[...] = a * 0.9 + b * b",
    ],
)
def test_the_peak_is_the_result_and_some_tiles(body, run_python):
    assert int(run_python(PEAK.format(body)).stdout) <= 4 << 20


def test_a_loop_over_fresh_tensors_does_not_keep_them_all(run_python):
    body = "for _ in range(60): a = a + pc.ones((2048, 1024), 'float32')\n    return a"
    assert int(run_python(PEAK.format(body)).stdout) <= 12 * (8 << 20)


LONG = """
import threading, numpy as np, paddle_cy as pc
from paddle_cy._fusion import _session
_session.set_fewest(2)
def chain(x):
    for _ in range(20_000): x = x + 1
    return x
def dropped(x):
    return chain(x).shape
def in_place(x):
    x = x * 1
    for _ in range(10_000): x += 1
    return x
def diamonds(x):
    for _ in range(3000): x = (x + x[::-1]) * 0.5
    return x
def stencil(x):
    for _ in range(60): x = x[1:] + x[:-1]
    return x
def joins(x):
    for _ in range(3000): x = np.concatenate([x[1:] + 1, x[:1]])
    return x
def folds(x):
    for _ in range(3000): x = x.max() - x
    return x
def fan(x):
    return [x + k for k in range(5000)]
def run():
    x = np.arange(64)
    for function in (chain, dropped, in_place, diamonds, stencil, joins, folds, fan):
        print(np.array_equal(pc.fuse(function)(x), function(x)))
threading.stack_size({})
threading.Thread(target=run).start()
"""


def test_long_chains_fit_on_a_small_stack(run_python):
    result = run_python(LONG.format(1 << 20 if SANITIZED else 256 << 10))
    assert result.stdout.split() == ["True"] * 8, result.stderr


def test_looking_at_each_link_of_a_chain_does_not_compute_it_all_again(passes):
    @pc.fuse
    def watched(x):
        for _ in range(200):
            x = np.negative(x)
            float(x.sum())

    watched(ROW)
    ops = [op.partition(" x")[2] or 1 for each in passes() for op in each.ops.split(", ")]
    assert 400 <= sum(map(int, ops)) < 200 * 15
