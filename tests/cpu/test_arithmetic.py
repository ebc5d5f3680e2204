"""The native elementwise kernels and small matrix products, against NumPy."""

import itertools
import operator
import threading

import ml_dtypes
import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._array._dtype import NAMES
from paddle_cy._cpu._elementwise import ElementwiseKernel
from paddle_cy._registry import OPS
from tests.conftest import SANITIZED

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
PLAIN = [np.dtype(name) for name in NAMES if "float16" not in name and "float8" not in name]
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
NATIVE = [op for op in OPS.values() if isinstance(op.cpu, ElementwiseKernel) and hasattr(op, "ufunc")]
NUMPY_ROWS = [op for op in NATIVE if op.kernel is op.ufunc or op.name == "pow"]

each_half = pytest.mark.parametrize("half", HALVES, ids=str)


def quiet(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*arguments)


def in_float32(function, half, *operands):
    """The rule for 16-bit floats: compute in float32, and round once."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(np.asarray(each).astype(np.float32) for each in operands)))
        return result.astype(half) if result.dtype == np.float32 else result


def assert_same_bits(tensor, expected):
    """NaN payloads aside."""
    actual, expected = np.asarray(tensor), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.kind in "biuc":
        np.testing.assert_array_equal(actual, expected)
        return
    bits = f"u{actual.itemsize}"
    same = (actual.view(bits) == expected.view(bits)) | (quiet(np.isnan, actual) & quiet(np.isnan, expected))
    assert same.all(), (actual[~same][:5], expected[~same][:5])


def patterns(half):
    return np.arange(65536, dtype=np.uint16).view(half)


def sample(shape, dtype, seed=0):
    values = np.random.default_rng(seed).uniform(-9, 9, shape)
    dtype = np.dtype(dtype)
    values = values > 0 if dtype.kind == "b" else abs(values) if dtype.kind == "u" else values
    return np.asarray(values * (1 + 0.5j) if dtype.kind == "c" else values).astype(dtype)


def misaligned(array):
    shifted = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


LAYOUTS = {
    "packed": lambda a: a,
    "fortran": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "stepped": lambda a: np.repeat(a, 3, -1)[..., ::3],
    "cropped": lambda a: np.concatenate([a, a], -1)[..., : a.shape[-1]],
    "misaligned": misaligned,
    "row": lambda a: a[(0,) * (a.ndim - 1)],
    "column": lambda a: a[..., :1],
    "single": lambda a: a[(0,) * a.ndim + (...,)],
}


@each_half
def test_every_pattern_meets_others_as_in_float32(half, isa):
    x = patterns(half)
    specials = np.array([0.0, -0.0, 1, -3, np.inf, -np.inf, np.nan], half)
    others = [x, x[::-1].copy(), np.roll(x, 1), np.random.default_rng(0).permutation(x), specials[:, None]]
    for y in others:
        for op in ARITHMETIC + COMPARISONS:
            assert_same_bits(op(pc.asarray(x), pc.asarray(y)), in_float32(op, half, x, y))
            assert_same_bits(op(pc.asarray(y), pc.asarray(x)), in_float32(op, half, y, x))
        for name in ("maximum", "minimum"):  # which of two zeros wins depends on NumPy's platform
            ours = getattr(pc, name)(pc.asarray(x), pc.asarray(y)).numpy()
            expected = in_float32(getattr(np, name), half, x, y)
            np.testing.assert_array_equal(ours.astype(np.float32), quiet(expected.astype, np.float32))


@each_half
@pytest.mark.parametrize("number", [0.999, -0.0, 3, True, 1e-7, 70000, 1e300, float("nan")])
def test_a_number_stays_float32_in_arithmetic_and_is_rounded_in_comparisons(half, number, isa):
    x = patterns(half)
    t, rounded = pc.asarray(x), quiet(np.float64(number).astype, half)
    for ops, seen in ((ARITHMETIC, number), (COMPARISONS, rounded)):
        for op in ops:
            assert_same_bits(op(t, number), in_float32(op, half, x, seen))
            assert_same_bits(op(number, t), in_float32(op, half, seen, x))


def test_a_nan_number_with_a_full_payload_gives_nan():
    nan = np.array(0x7FFF_FFFF_FFFF_FFFF).view(np.float64).item()
    assert np.isnan((pc.ones(40, "bfloat16") + nan).numpy()).all()


@each_half
@pytest.mark.parametrize("op", [op for op in NUMPY_ROWS if op.ufunc.nin == 1], ids=lambda op: op.name)
def test_unary_ops_on_every_pattern_with_and_without_a_table(half, op):
    if op.name == "bitwise_invert":
        with pytest.raises(TypeError):
            op(pc.ones(3, half))
        return
    x = patterns(half)
    expected = in_float32(op.ufunc, half, x)
    assert_same_bits(op(pc.asarray(x)), expected)
    assert_same_bits(op(pc.asarray(x)[::-1]), expected[::-1])
    assert_same_bits(op(pc.asarray(x)[1:]), expected[1:])


@each_half
def test_a_tabulated_op_widens_nothing_and_can_write_in_place(half):
    x = np.tile(patterns(half), 8)
    t = pc.array(x)
    pc.rsqrt(t)
    before = pc.memory_stats()["allocations"]
    assert pc.rsqrt(t, t) is t
    assert pc.memory_stats()["allocations"] == before
    assert_same_bits(t, in_float32(lambda a: 1 / np.sqrt(a), half, x))


@each_half
def test_a_table_serves_only_the_number_that_it_was_made_with(half):
    x = np.tile(patterns(half), 4).reshape(512, 512).T
    x[quiet(np.isnan, x)] = np.nan  # NumPy's versions differ on a signalling NaN to the power of 0
    t = pc.asarray(x)
    for number in (3, 3, 1.7, 0.0, -0.0):
        assert_same_bits(t**number, in_float32(np.power, half, x, number))
        assert_same_bits(pc.atan2(number, t), in_float32(np.arctan2, half, number, x))


@each_half
def test_square_roots_of_every_pattern(half, isa):
    assert_same_bits(pc.sqrt(patterns(half)), in_float32(np.sqrt, half, patterns(half)))


@each_half
@pytest.mark.parametrize("name", ["add", "pow", "hypot", "less"])
def test_binary_ops_allocate_only_their_result(half, name):
    x, y = sample((300, 301), half), sample(301, half, 1)
    operands = pc.asarray(x), pc.asarray(y)
    before = pc.memory_stats()["allocations"]
    result = getattr(pc, name)(*operands)
    assert pc.memory_stats()["allocations"] == before + 1
    assert_same_bits(result, in_float32(getattr(np, name), half, x, y))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int16"])
def test_clip_and_simple_powers(dtype, threads):
    dtype = np.dtype(dtype)
    x = patterns(dtype) if dtype.itemsize == 2 else patterns(HALVES[0]).astype(dtype)
    bound = sample(x.shape, dtype)
    functions = [
        lambda a, b: a.clip(-2, 3),
        lambda a, b: a.clip(b, 7.001),
        lambda a, b: a**2,
        lambda a, b: a**0.5,
    ]
    for function in functions + [lambda a, b: a**-1] * (dtype != np.int16):
        expected = in_float32(function, dtype, x, bound) if dtype in HALVES else quiet(function, x, bound)
        assert_same_bits(function(pc.asarray(x), pc.asarray(bound)), expected)


def outcome(function, *operands):
    try:
        return function(*operands)
    except (TypeError, OverflowError, ValueError) as error:
        return next(kind for kind in (TypeError, OverflowError, ValueError) if isinstance(error, kind))


@pytest.mark.parametrize("op", NUMPY_ROWS, ids=lambda op: op.name)
def test_other_dtypes_and_numbers_give_numpys_bits_or_its_error(op):
    numbers = [True, 3, -2, 300, 2**63, 2**70, 0.1, 1e300, 2j]
    choices = [sample(37, dtype, seed) for seed, dtype in enumerate(PLAIN)] + numbers
    for operands in itertools.product(choices, repeat=op.ufunc.nin):
        if not any(isinstance(each, np.ndarray) for each in operands):
            continue
        if op.name.startswith("logical") and any(type(each) is int and each >= 2**63 for each in operands):
            continue  # NumPy overflows on the way to a truth value
        expected = outcome(quiet, op.ufunc, *operands)
        actual = outcome(op, *(pc.asarray(x) if isinstance(x, np.ndarray) else x for x in operands))
        if isinstance(expected, type) or isinstance(actual, type):
            both_apply = op.name == "pow" and (actual, expected) == (ValueError, OverflowError)
            assert actual is expected or both_apply, operands
        elif expected.dtype != np.float16:  # from small integers, which follow the 16-bit rule
            assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    "shape", [(5,), (4, 4), (700, 3), (3, 5, 7, 2), (37, 131), (3, 130, 150), (2, 20011)]
)
def test_any_two_layouts(dtype, shape, threads):
    dtype = np.dtype(dtype)
    x, y = sample(shape, dtype), sample(shape, dtype, 1)
    for left, right in itertools.product(LAYOUTS.values(), repeat=2):
        a, b = left(x), right(y)
        for op in (operator.sub, operator.lt):
            expected = in_float32(op, dtype, a, b) if dtype in HALVES else op(a, b)
            assert_same_bits(op(pc.asarray(a), pc.asarray(b)), expected)


@pytest.mark.parametrize("pair", [("float16", "bfloat16"), ("bool", "bfloat16"), ("int16", "float64")])
def test_mixed_dtypes_are_cast_tile_by_tile(pair, threads):
    x, y = sample((301, 517), pair[0]), sample((301, 517), pair[1], 1)
    for layout in LAYOUTS.values():
        result = pc.asarray(layout(x)) * pc.asarray(y)
        assert_same_bits(result, (layout(x).astype(float) * y.astype(float)).astype(result.dtype))


def test_a_result_is_laid_out_like_numpys():
    x = sample((2, 3, 4, 5), "float32")
    for order in itertools.permutations(range(4)):
        a = x.transpose(order)
        for b in (a, a.copy(), a[0], a[:, :1], a[::-1], 2.0):
            assert (pc.asarray(a) + b).strides == (a + b).strides


def test_empty_and_high_rank_operands():
    assert (pc.ones((0, 3)) + pc.ones(3)).shape == (0, 3)
    tall = pc.arange(6).reshape((1,) * 62 + (2, 3))
    assert (tall.T * 2).reshape(-1).tolist() == [0, 6, 2, 8, 4, 10]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int32"])
@pytest.mark.parametrize("side", [4, 300])
@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a, a),
        lambda a: (a, a.T),
        lambda a: (a, a[0]),
        lambda a: (a, a[::-1, ::-1]),
        lambda a: (a[1:], a[:-1]),
        lambda a: (a[:, 1:], a[:, :-1]),
        lambda a: (a[:, ::2], a[:, 1::2]),
        lambda a: (a.T, a[:, :1]),
        lambda a: (a[::-1, ::-1], a[1, 1, ...]),
    ],
)
def test_in_place_reads_its_operands_before_it_writes(dtype, side, views, threads):
    expected = sample((side, side), dtype)
    whole = pc.array(expected)
    target, other = views(whole)
    target += other
    target, other = views(expected)
    target[...] = target.astype(np.float32) + other.astype(np.float32)
    assert_same_bits(whole, expected)
    assert whole._storage.version == 1


def test_in_place_on_overlapping_windows_adds_once():
    values = np.zeros(100_000, np.float32)
    windows = pc.asarray(np.lib.stride_tricks.sliding_window_view(values, 3, writeable=True))
    windows += 1
    assert (values == 1).all()


@each_half
def test_in_place_with_a_wider_operand_rounds_once(half):
    x, y = sample(5000, half), sample(5000, "float32", 1)
    t = pc.array(x)
    t += pc.asarray(y)
    assert_same_bits(t, in_float32(np.add, half, x, y))


@pytest.mark.parametrize(
    ("other", "error"),
    [
        (300, OverflowError),
        (0.5, TypeError),
        (pc.ones(2, "int8"), ValueError),
        (pc.ones((1, 3), "int8"), ValueError),
    ],
)
def test_a_refused_in_place_op_changes_nothing(other, error):
    t = pc.asarray(np.ones(3, "int8"))
    with pytest.raises(error):
        t += other
    assert (t.tolist(), t._storage.version) == ([1, 1, 1], 0)


def test_in_place_checks_the_read_only_flag():
    t = pc.ones(3)
    t.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        t *= 2
    assert t.tolist() == [1, 1, 1]


def test_overflow_leaves_no_warning_for_numpy_to_find():
    assert (pc.full(3, 1e38, "float32") * 1e9 / 0).tolist() == [np.inf] * 3
    assert (np.ones(3) + 1).tolist() == [2, 2, 2]


def test_python_threads_share_the_kernels():
    x = sample(200_000, "bfloat16")
    expected = in_float32(np.arctan, x.dtype, x), np.arctan(x.astype(np.float32))
    results = [None] * 8

    def work(k):
        results[k] = pc.atan(pc.asarray(x.astype(expected[k % 2].dtype)))

    workers = [threading.Thread(target=work, args=(k,)) for k in range(8)]
    for worker in workers:
        worker.start()
    for k, worker in enumerate(workers):
        worker.join()
        assert_same_bits(results[k], expected[k % 2])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "sides", [(1, 1, 1), (1, 7, 1), (5, 1, 3), (1, 9, 4), (6, 9, 1), (33, 17, 65), (130, 140, 150)]
)
def test_matmul_gives_numpys_bits(dtype, sides):
    x, y = sample(sides[:2], dtype), sample(sides[1:], dtype, 1)
    layouts = [LAYOUTS[name] for name in ("packed", "fortran", "cropped")]
    for left, right in itertools.product(layouts, repeat=2):
        assert_same_bits(pc.asarray(left(x)) @ pc.asarray(right(y)), left(x) @ right(y))
    assert_same_bits(pc.asarray(x) @ pc.asarray(x).T, x @ x.T)


@each_half
def test_16_bit_matmul_accumulates_in_float32(half):
    x, y = sample((9, 3000), half), sample((3000, 7), half, 1)
    assert_same_bits(pc.asarray(x) @ pc.asarray(y), in_float32(np.matmul, half, x, y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (33, 65), (1100, 1000)])
def test_products_with_vectors_give_numpys_bits(dtype, shape):
    left, right = sample(shape[0], dtype, 1), sample(shape[1], dtype, 2)
    for x in (sample(shape, dtype), np.asfortranarray(sample(shape, dtype))):
        for a, b in ((left, x), (x, right), (right, right[::-1].copy())):
            assert_same_bits(pc.asarray(a) @ pc.asarray(b), a @ b)


@pytest.mark.parametrize("op", NUMPY_ROWS, ids=lambda op: op.name)
def test_a_stepped_destination_gets_the_results_and_its_gaps_nothing(op):
    for dtype, step, spacing in itertools.product([*PLAIN, *HALVES], (2, -1), (1, 4, 8)):
        x = abs(sample(100 * spacing, dtype).real).astype(dtype)
        operands = [pc.asarray(x)[::spacing]] * op.ufunc.nin
        try:
            dense = op(*[each.copy() for each in operands]).numpy()
        except TypeError:
            continue
        out, expected = sample((2, 1000), dense.dtype)[[0, 0]]
        expected[100:-100][::step][:100] = dense
        op.write(tuple(operands), out[100:-100][::step][:100])
        np.testing.assert_allclose(*(each.astype(complex) for each in (out, expected)), rtol=1e-2)


ROW = 9000  # NumPy moves shorter rows through a packed buffer
# Each cuts a destination of two such rows from a flat tensor.
DESTINATIONS = {
    "stepped": lambda flat: flat[: 4 * ROW : 2].reshape(2, ROW),
    "reversed": lambda flat: flat[2 * ROW : 0 : -1].reshape(2, ROW),
    "transposed": lambda flat: flat[: 2 * ROW].reshape(ROW, 2).T,
    "packed": lambda flat: flat[: 2 * ROW].reshape(2, ROW),
}
NUMPY_ROUTES = {
    "pc": lambda ufunc, x, out: getattr(pc, ufunc.__name__)(x, out=out),
    "casting": lambda ufunc, x, out: ufunc(x, out=out, casting="unsafe"),
    "order": lambda ufunc, x, out: ufunc(x.T, out=out.T, order="F"),
    "where": lambda ufunc, x, out: ufunc(x, out=out, where=np.ones(ROW, bool), casting="unsafe"),
    "ndarray": lambda ufunc, x, out: ufunc(x, out=out.numpy(), casting="unsafe"),
    "subclass": lambda ufunc, x, out: ufunc(x, out=out.numpy().view(np.ma.MaskedArray)),
}
each_faulty_ufunc = pytest.mark.parametrize(
    "ufunc", [np.negative, np.isnan, np.isinf, np.isfinite, np.signbit], ids=lambda ufunc: ufunc.__name__
)


def widely_spaced(dtype, place):
    """NumPy 2.4's `negative` goes wrong only when its operand steps by its item size, in elements."""
    values = np.random.default_rng(0).choice([1, -2, 3, np.nan, np.inf], (2, ROW)).astype(dtype)
    spaced = pc.to_tensor(values.repeat(values.itemsize, 1), place=place)[:, :: values.itemsize]
    return values, spaced


@each_faulty_ufunc
@pytest.mark.parametrize("route", NUMPY_ROUTES)
def test_numpys_loops_are_never_given_a_stepped_destination(ufunc, route, place):
    if place.is_gpu_place():
        pytest.skip("NumPy does not run there")
    for dtype, cut in itertools.product((np.float32, np.float64), DESTINATIONS.values()):
        values, x = widely_spaced(dtype, place)
        expected = np.zeros(5 * ROW, ufunc(values).dtype)
        flat = pc.to_tensor(expected, place=place)
        cut(expected)[...] = ufunc(values)
        NUMPY_ROUTES[route](ufunc, x, cut(flat))
        assert_same_bits(flat, expected)


@each_faulty_ufunc
def test_numpy_leaves_a_stepped_destination_alone_where_it_is_masked(ufunc):
    values, x = widely_spaced(np.float32, "cpu")
    mask, out = values > 1, pc.ones((2, 2 * ROW), ufunc(values).dtype)[:, ::2]
    assert ufunc(x, out=out, where=mask, casting="unsafe") is out
    assert_same_bits(out, np.where(mask, ufunc(values), True))


@each_faulty_ufunc
def test_a_destination_with_interleaved_rows_gets_the_results(ufunc):
    values, x = widely_spaced(np.float32, "cpu")
    actual, expected = np.zeros((2, 3 * ROW), ufunc(values).dtype)
    strides = 3 * actual.itemsize, 2 * actual.itemsize
    out, wanted = (np.lib.stride_tricks.as_strided(each, (2, ROW), strides) for each in (actual, expected))
    wanted[...] = ufunc(values)
    getattr(pc, ufunc.__name__)(x, out=out)
    assert_same_bits(actual, expected)


@pytest.mark.skipif(SANITIZED, reason="instrumented frames are several times as large")
def test_the_kernels_fit_on_a_small_thread_stack(run_python):
    code = """
import threading, ml_dtypes, paddle_cy as pc

def work():
    for dtype in ("float32", "bfloat16", "uint8"):
        t = pc.ones((300, 300), dtype)
        t.T.astype("float16"), t[:, ::3].astype("float64"), pc.concat([t.T, t], 1), pc.stack([t, t], -1)
        t[t.T > 0], t[pc.arange(300)[::-1]], t.T.nonzero(), pc.where(t > 0, t.T, 0.5)
        t[t.T > 0] = t[:, pc.arange(300)] = 1
        print(int((t.T + t.astype("float64")).sum()), float(t[::2, ::3].T.var(0).max()))

threading.stack_size(128 * 1024)
threading.Thread(target=work).start()
"""
    assert run_python(code).stdout.split() == ["180000", "0.0"] * 3
