"""A 0-d result stands in for NumPy's scalar, and a 0-d tensor that NumPy would give as an array does not."""

import array
import collections
import copy
import ctypes
import numbers
import operator
import pickle
import sqlite3
import statistics
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import paddle_cy as pc
from tests.optional import pd, torch
from tests.strategies import DTYPES, assert_same

ZERO_D = """
v[1]; v[1, ...]; v.max(); v.sum() + 1; -v[0]; v.argmax(); v @ v; v.dot(v); xp.vecdot(v, v)
v.take(1); xp.take(v, 1); copy.copy(v[1]); copy.deepcopy(v[1, ...])
v[1].copy(); v[1].astype('i4'); v[1].T; v[1][...]; v[1][()]; v[1, ...][()]; v[1, ...].copy(); v[1, ...] + 0
v[:1].reshape(()); v[:1].squeeze(); next(iter(v)); v.flat[1]; v.searchsorted(2); xp.count_nonzero(v)
v[None].trace(); xp.einsum('i,i', v, v); xp.tensordot(v, v, 1); xp.where(v[0] > 0, v[1], 0); v[1].clip(0, 9)
xp.asarray(2); xp.array(2); xp.array(v[1]); xp.full((), 2); xp.ones((), int); xp.ones_like(v[1]); v[1].round()
v[1, ...].round(); v[1, ...].clip(0); np.ptp(v); np.gcd(v[1], 2); np.copy(v[1]); np.zeros_like(v[1])
xp.asarray(v[1]); xp.asarray(v[1], v.dtype); np.broadcast_to(v[1], ()); xp.asarray(v[1], copy=None, order='C')
pickle.loads(pickle.dumps(v[1], 5)); pickle.loads(pickle.dumps(v[1, ...]))
"""
ZERO_D = [each.strip() for each in ZERO_D.strip().replace("\n", ";").split(";")]


def evaluate(text, xp, v):
    return eval(text, {"xp": xp, "v": v, "np": np, "copy": copy, "pickle": pickle})


@pytest.mark.parametrize("text", ZERO_D)
def test_a_scalar_repeats_a_list_and_an_array_multiplies_it(text):
    theirs, ours = (evaluate(text, xp, xp.asarray([1, 2, 3])) for xp in (np, pc))
    assert np.isscalar(ours) == np.isscalar(theirs)
    for product in (lambda n: [7, 8] * n, lambda n: n * (7, 8)):
        if np.isscalar(theirs):
            assert product(ours) == product(theirs)
        else:
            assert_same(product(ours), product(theirs))
    fused = pc.fuse(lambda v: evaluate(text, pc, v))(np.array([1, 2, 3]))
    assert type(fused) is type(theirs)


def test_every_kind_of_sequence_repeats():
    n = pc.asarray([1, 3]).max()
    for items in ("ab", b"ab", bytearray(2), array.array("i", [1]), collections.deque([1])):
        assert items * n == n * items == items * 3
    items = same = [0]
    items *= n
    assert items is same
    assert items == [0, 0, 0]
    assert_same([1, 2] * pc.asarray([0.5]).max(), [0.5, 1])
    assert_same(range(2) * n, [0, 3])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_key_equals_the_numbers(dtype):
    n = pc.ones(2, dtype).max()
    assert {n: "found"}[1] == {1: "found"}[n] == "found"
    assert set(pc.ones(3, dtype)) == {1}
    assert pickle.loads(pickle.dumps({n: 2}, 5)) == {1: 2}


def test_nothing_changes_a_hashed_tensor():
    n = key = pc.arange(4).max()
    view, export, detached = n[...], n.numpy(), n.detach()
    table = {n: "found"}
    view += 1
    export += 1
    detached += 1
    n += 1
    for write in (
        lambda: key.fill(0),
        lambda: np.add(key, 1, out=key),
        lambda: key.numpy().fill(0),
        lambda: key[None].fill(0),
        lambda: key.setflags(write=True),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()
    assert (n.item(), key.item(), table[3], table[key]) == (4, 3, "found", "found")


def test_a_nan_is_a_key_of_its_own():
    first, second = pc.full(2, np.nan)
    table = {first: 1, second: 2}
    others = [float("nan") for _ in range(9)]
    assert (table[first], table[second], others[0] in table) == (1, 2, False)


def test_what_others_may_write_to_is_unhashable():
    leaf = pc.to_tensor(1.0, stop_gradient=False)
    for x in (pc.ones(1), pc.ones(2)[0, ...], pc.from_numpy(np.array(1)), leaf, leaf * 2):
        with pytest.raises(TypeError, match="unhashable"):
            hash(x)
        assert x.flags.writeable
    assert hash(leaf.detach()) == 1
    assert leaf.flags.writeable


def test_an_update_rebinds_only_a_scalar_whose_dtype_cannot_hold_the_result():
    n = first = pc.arange(4).sum()
    n += 1
    assert n is first
    n /= 2
    assert (n.item(), first.item()) == (3.5, 7)
    count = pc.ones(2, bool).all()
    count += 1
    assert_same(count, 2)
    for x in (pc.asarray(6), pc.arange(3)[1, ...], pc.arange(3)):
        with pytest.raises(TypeError, match="cannot cast"):
            x /= 2
    with pytest.raises(ValueError, match="shape"):
        n += pc.ones(2)


@pytest.mark.parametrize("values", [[1, 2, 2, 6], [0.5, 2.25, 2.25, 7.0]], ids=str)
@pytest.mark.parametrize("name", ["mean", "fmean", "median", "mode", "variance", "pstdev", "geometric_mean"])
def test_statistics(name, values):
    function = getattr(statistics, name)
    assert float(function(pc.asarray(values))) == pytest.approx(function(values), 1e-15)


def test_what_is_computed_from_a_scalar_is_one():
    values = np.array([0.5, 2.0])
    for function in (statistics.mean, statistics.variance, lambda v: np.nan_to_num(v[0])):
        assert type(pc.fuse(function)(values)) is type(function(values)) is np.float64


def test_asarray_shares_a_scalars_memory():
    n = pc.arange(3).max()
    for copies in (None, False):
        array = pc.asarray(n, copy=copies)
        assert (array.data_ptr(), np.isscalar(array), np.isscalar(n)) == (n.data_ptr(), False, True)
    loss = pc.to_tensor([1.0], stop_gradient=False).sum()
    assert pc.asarray(loss) is loss


def test_fractions_and_the_numeric_tower():
    n, x = pc.arange(4).max(), pc.asarray([0.75]).max()
    assert (Fraction(n), Fraction(n, n + 1), Fraction(x)) == (3, Fraction(3, 4), Fraction(3, 4))
    assert n + Fraction(1, 2) == Fraction(1, 2) + n == Fraction(7, 2)
    assert x == Fraction(3, 4)
    assert n == Decimal(3)
    assert_same(pc.asarray([0.5, 1]) == Fraction(1, 2), [True, False])
    assert [isinstance(each, numbers.Integral) for each in (n, x, n[None], n > 0)] == [True] + [False] * 3
    assert [isinstance(each, numbers.Real) for each in (n, x, x * 1j)] == [True, True, False]
    assert not isinstance(pc.to_tensor([1.0], stop_gradient=False).sum(), numbers.Number)
    assert type(n) is type(n.__class__([1])) is pc.Tensor
    assert (n.bit_count(), n.is_integer(), x.is_integer(), (x * 4).is_integer()) == (2, True, False, True)
    assert not any(hasattr(each, "numerator") for each in (n[None], x * np.nan, x * np.inf))


@pytest.mark.parametrize(
    "use",
    [
        lambda v: bytes(v.max()),
        lambda v: bytes(v[:1]) + bytes(v.mean()),
        lambda v: timedelta(days=1) * v.max(),
        lambda v: v.max() / 2 * timedelta(days=1),
        lambda v: timedelta(days=1) / v.max(),
        lambda v: list(timedelta(days=1) * v),
    ],
)
def test_the_standard_library_sees_what_it_does_in_numpys_scalar(use):
    assert use(pc.asarray([1, 3])) == use(np.asarray([1, 3]))


def test_sqlite_stores_the_number():
    database = sqlite3.connect(":memory:")
    row = (pc.arange(3)[2], pc.asarray([0.5])[0], pc.asarray([1, 2], "uint8"))
    assert database.execute("select ?, ?, ?", row).fetchone() == (2, 0.5, b"\1\2")
    database.close()


def test_pandas_finds_a_tensors_elements():
    assert pd.Series(range(10)).isin(pc.arange(10)).sum() == 10
    assert pd.Series([0.5, 1.5]).isin(pc.asarray([1.5])).tolist() == [False, True]


def test_numpys_own_code_sees_a_scalar():
    for x in (pc.asarray(5), pc.asarray([5])[0], pc.asarray(5, "bfloat16")):
        assert np.piecewise(x, x > 3, [4, 0]).item() == 4


class Wrapper:
    def __array__(self, dtype=None, copy=None):
        return np.array([0, 5, 2])


@pytest.mark.parametrize(
    "other",
    [
        array.array("q", [0, 5, 2]),
        memoryview(b"\0\5\2"),
        bytearray(b"\0\5\2"),
        collections.deque([0, 5, 2]),
        np.array([0, 5, 2]).flat,
        Wrapper(),
    ],
    ids=lambda other: type(other).__name__,
)
def test_operators_take_every_array_like(other):
    for function in (operator.eq, operator.ne, operator.lt, operator.add, operator.mul, operator.matmul):
        assert_same(function(pc.arange(3), other), function(np.arange(3), other))
    assert_same(other - pc.arange(3), other - np.arange(3))
    x = same = pc.arange(3)
    x += other
    assert_same(same, [0, 6, 4])


def test_equality_is_plainly_false_only_for_what_is_no_array():
    x = pc.arange(3)
    assert [x == other for other in (None, "a", b"a", {0}, pc.Tensor)] == [False] * 5
    assert (x == torch.tensor([0, 5, 2])).tolist() == [True, False, True]
    assert (x != torch.tensor([0, 5, 2])).tolist() == [False, True, False]


def test_concat_is_no_sum():
    for function in (operator.concat, operator.iconcat):
        with pytest.raises(TypeError, match="concat"):
            function(pc.ones(2), pc.ones(2))


def test_a_position_from_c_wraps_once():
    get = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)
    item = get(("PySequence_GetItem", ctypes.pythonapi))
    assert item(pc.arange(3), -3) == 0
    with pytest.raises(IndexError, match="-4"):
        item(pc.arange(3), -4)


def test_a_checkpoint_keeps_a_scalar_as_a_tensor(tmp_path):
    pc.save({"step": pc.arange(3).max(), "epoch": 1}, tmp_path / "state.pdopt")
    assert_same(pc.load(tmp_path / "state.pdopt")["step"], 2)
