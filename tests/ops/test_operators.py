"""Operators: plain, reflected and in place, with NumPy 2's promotion."""

import itertools
import operator
import tracemalloc

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, assert_same, sample

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
    "matmul",
]
COMPARISONS = ["lt", "le", "eq", "ne", "gt", "ge"]
A, B = np.array([[7, 2], [5, 3]]), np.array([[1, 2], [3, 2]])


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
@pytest.mark.parametrize("other", [pc.asarray(B), B, B.tolist(), 3, True, np.int8(2)], ids=type)
def test_operator_and_its_reflection(name, other):
    apply, plain = getattr(operator, f"__{name}__"), np.asarray(other)
    if name == "matmul" and not plain.ndim:
        with pytest.raises(ValueError, match="shapes"):
            pc.asarray(A) @ other
        return
    assert_same(apply(pc.asarray(A), other), apply(A, plain))
    if not isinstance(other, np.ndarray | np.generic):
        assert_same(apply(other, pc.asarray(A)), apply(plain, A))


@pytest.mark.parametrize("name", ARITHMETIC)
def test_in_place_operator_writes_through_to_views(name):
    apply, expected = getattr(operator, f"__i{name}__"), A.astype(float if name == "truediv" else int)
    tensor = pc.to_tensor(expected)
    view = tensor.T
    assert apply(tensor, pc.asarray(B)) is tensor
    assert_same(view, apply(expected, B).T)


def test_unary_operators_and_divmod():
    for apply in (operator.neg, operator.pos, operator.abs, operator.invert):
        assert_same(apply(pc.asarray(A - 4)), apply(A - 4))
    for found, expected in zip(
        (*divmod(pc.asarray(A), 2), *divmod(9, pc.asarray(A))), (*divmod(A, 2), *divmod(9, A)), strict=True
    ):
        assert_same(found, expected)


def test_contains():
    assert 5 in pc.asarray(A)
    assert 4 not in pc.asarray(A)
    assert None not in pc.asarray(A)


def test_unknown_operands_get_their_own_turn():
    class Other:
        def __radd__(self, left):
            return "theirs"

    assert pc.ones(2) + Other() == "theirs"
    assert isinstance(pc.ones(2) + np.ma.array([1, 2], mask=[0, 1]), np.ma.MaskedArray)
    assert (pc.ones(2) == "text") is False
    for apply in (operator.add, operator.lt, operator.imul, divmod, lambda x, _: pow(x, 2, 5)):
        with pytest.raises(TypeError):
            apply(pc.ones(2), None)


@pytest.mark.parametrize("name", ["add", "divide", "less", "pow", "atan2"])
def test_every_pair_of_dtypes_promotes_as_in_numpy(name):
    for first, second in itertools.product(DTYPES, repeat=2):
        a, b = sample((), first), sample(2, second)
        try:
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(a, b).dtype
        except TypeError:
            continue
        assert getattr(pc, name)(a, b).dtype == expected, (first, second)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_python_number_adds_only_its_kind(dtype):
    stand_in = np.ones(2, np.float16 if dtype == BFLOAT16 else dtype)
    for number in (True, 2, 2.5, 1j, np.float32(2), np.float64(2)):
        expected = (stand_in * number).dtype
        expected = dtype if expected == np.float16 else expected
        assert (pc.ones(2, dtype) * number).dtype == pc.result_type(dtype, number) == expected


def test_python_integers_out_of_range():
    small = pc.asarray([-5, 100], "int8")
    assert_same(small < 300, [True, True])
    assert_same(small.clip(-1000, 1000), small.numpy())
    assert_same(pc.asarray([2**63], "uint64") > pc.asarray([2**63 - 1]), [True])
    with pytest.raises(OverflowError):
        small += 300
    assert small.tolist() == [-5, 100]


@pytest.mark.parametrize(
    ("apply", "other", "error"),
    [
        (operator.iadd, 0.5, TypeError),
        (operator.itruediv, 2, TypeError),
        (operator.iadd, np.ones((2, 3), int), ValueError),
        (operator.ipow, np.array([2, 2, -1]), ValueError),
        (operator.imatmul, np.ones((3, 2), int), ValueError),
    ],
)
def test_a_refused_in_place_operation_changes_nothing(apply, other, error):
    tensor = pc.asarray([2, 3, 4])
    with pytest.raises(error):
        apply(tensor, other)
    assert tensor.tolist() == [2, 3, 4]


@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float64"])
def test_in_place_operands_may_overlap(dtype):
    tensor, expected = pc.arange(36, dtype=dtype).reshape(6, 6), np.arange(36).reshape(6, 6)
    for each in (tensor, expected):
        each += each.T
        each[1:] -= each[:-1]
    assert tensor.tolist() == expected.tolist()


def test_in_place_arithmetic_makes_no_temporary():
    tensor = pc.ones(1 << 20)
    pc.empty_cache()
    before = pc.memory_stats()
    tracemalloc.start()
    tensor *= tensor
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < tensor.nbytes / 8
    assert pc.memory_stats()["cached_bytes"] == before["cached_bytes"]


def test_dtype_argument_names_the_result():
    assert_same(pc.add(np.int8([100]), np.int8([100]), dtype="int16"), np.int16([200]))
    with pytest.raises(TypeError):
        pc.add(pc.ones(2), 1, dtype="int64")


def test_floating_point_faults_are_silent_and_leave_numpys_state_alone():
    with np.errstate(all="raise"):
        assert_same(pc.asarray([1.0, 0.0]) / 0, [np.inf, np.nan])
        assert_same(pc.log(pc.asarray([-1.0])), [np.nan])
        assert_same(pc.asarray([1]) // 0, [0])
        assert_same(pc.full(2, 1e308).sum(), np.inf)
        assert_same(pc.empty(0).std(), np.nan)
        assert set(np.geterr().values()) == {"raise"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_an_infinite_dividend_stays_infinite(dtype):
    tensor = pc.asarray([np.inf, -np.inf, 7, -1], dtype)
    tensor //= pc.asarray([-2, -2, -2, np.inf], dtype)
    assert tensor.tolist() == [-np.inf, np.inf, -4, -1]


def test_complex_expm1_at_infinity():
    points = [complex(np.inf, 0), complex(-np.inf, np.nan), 1e-20j]
    assert_same(pc.expm1(points), [complex(np.inf, 0), -1, np.expm1(1e-20j)])


@pytest.mark.parametrize(
    "other", [np.timedelta64(2, "s"), np.longdouble(2), np.array([2, 3], object)], ids=lambda x: x.dtype.name
)
def test_numpy_answers_for_its_other_dtypes(other):
    actual, expected = pc.arange(1, 3) * other, np.arange(1, 3) * other
    assert (type(actual), actual.dtype, actual.tolist()) == (np.ndarray, expected.dtype, expected.tolist())


@pytest.mark.parametrize("other", [np.ma.array([1.0, 2.0]), np.array([1, 2], np.longdouble)], ids=repr)
def test_in_place_with_numpys_other_arrays_writes_to_the_target(other):
    tensor = alias = pc.ones(2)
    tensor += other
    assert tensor is alias
    assert alias.tolist() == [2, 3]
