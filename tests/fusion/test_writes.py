"""A result holds the values that its inputs had at its own line, and NumPy's silent traps are closed."""

import collections
import gc
import operator
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle_cy as pc
from tests.optional import torch


def grid(rows=4):
    return np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)


WRITES = [
    "x[...] = 0", "x[1, 2] = 0", "x.T[1] += 1", "x[[0, 2]] = 0", "x[x > 3] = 0", "x.fill(7)", "x *= x",
    "x[:, ::-1].sort()", "np.copyto(x, 1)", "np.add.at(x, 0, 1)", "np.put(x, 3, 0)", "np.fill_diagonal(x, 1)",
    "np.matmul(x, x, out=x)", "np.cumsum(x, 0, out=x)", "np.concatenate([x[2:], x[:2]], out=x)",
    "np.sum(x, 0, out=x[0])", "np.take(x, [1, 0, 0, 0], 0, out=x)", "np.clip(x, 2, 5, out=x)",
    "np.putmask(x, x > 3, 0)", "np.negative(x, out=x, where=x > 3)", "x.view('int32')[...] = 0",
    "np.asarray(x)[...] = 0", "memoryview(x)[1, 1] = 0.0", "pc.asarray(np.asarray(x))[...] = 0",
    "pc.from_dlpack(x)[...] = 0", "torch.from_dlpack(x).zero_()", "np.nan_to_num(x.__itruediv__(0), False)",
    "np.lib.stride_tricks.as_strided(x)[...] = 0", "x.flat[5] = 0",
]  # fmt: skip


@pytest.mark.parametrize("source", ["x", "x.copy()", "x + 0", "pc.asarray((x + 0).tolist(), 'float32')"])
@pytest.mark.parametrize("write", WRITES)
def test_a_later_write_changes_no_earlier_result(write, source):
    names = {"np": np, "pc": pc, "torch": torch}
    exec(f"def f(x):\n x = {source}\n y, z = x * 2, (x + 1).sum(0)\n {write}\n return y, z, x + 1", names)
    actual, expected = pc.fuse(names["f"])(grid()), names["f"](pc.from_numpy(grid()))
    assert_array_equal(actual[0], grid() * 2)
    assert_array_equal(actual[1], (grid() + 1).sum(0))
    assert_array_equal(actual[2], expected[2])
    assert not np.array_equal(actual[2], grid() + 1)


@pytest.mark.parametrize("rows", [4, 20_000], ids=["copied", "run at its line"])
@pytest.mark.parametrize("route", ["no argument", "export of an argument", "export of a result"])
def test_memory_that_others_can_write_is_read_at_its_line(route, rows):
    outside = grid(rows)

    @pc.fuse
    def function(x):
        read = {"no argument": outside, "export of an argument": x, "export of a result": x + 0}[route]
        export = np.asarray(read)
        results = (x * 2 + read) * 2, (x * 1) * read
        export[...] = -1
        return results

    assert_array_equal(function(grid(rows)), [grid(rows) * 6, grid(rows) ** 2])


def test_arguments_may_share_memory():
    def function(a, b):
        before = a * 2
        b += 1
        a[...] = a + b
        return before

    x, y = grid(), grid()
    assert_array_equal(pc.fuse(function)(x, x[::-1]), function(y, y[::-1]))
    assert_array_equal(x, y)


@pytest.mark.parametrize(
    "statement",
    ["x[1:] = x[:-1] * 2", "x[:-1] += x[1:] + 1", "x[...] = x.T + x", "x -= x[0] * 1", "x /= x.sum(0) + 1"],
)
def test_an_assignment_is_right_under_overlap(statement, threads):
    actual, expected = (np.arange(300 * 300.0).reshape(300, 300) for _ in range(2))
    function = pc.fuse(lambda x: exec(statement, {"x": x}))
    function(actual), function.__wrapped__(expected)
    assert_array_equal(actual, expected)


def test_an_inner_call_gives_its_argument_back():
    kept = []

    @pc.fuse
    def outer(x):
        scratch = grid()
        pc.fuse(lambda y: kept.append(y * 2 + x))(scratch)
        scratch[...] = 0

    outer(grid())
    assert_array_equal(kept[0], grid() * 3)


def test_no_argument_is_kept_alive():
    @pc.fuse
    def function(x, exports):
        y = x * 2
        exports.clear()
        np.asarray(x)
        return y + x

    gc.collect()
    before, array, tensor = pc.memory_stats()["allocated_bytes"], grid(), pc.ones(100)
    alive = weakref.ref(array)
    function(array, set())
    function(tensor, collections.deque([tensor.numpy()]))
    del array, tensor
    assert (alive(), pc.memory_stats()["allocated_bytes"]) == (None, before)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_shuffle_gives_numpys_result_or_raises(make):
    shuffle, rows = pc.fuse(lambda x: make(0).shuffle(x)), grid()
    with pytest.raises(TypeError, match="duplicate rows"):
        shuffle(rows)
    assert_array_equal(rows, grid())
    actual, expected = np.arange(9), np.arange(9)
    shuffle(actual), shuffle.__wrapped__(expected)
    assert_array_equal(actual, expected)


def test_one_row_can_still_be_assigned_to_another():
    @pc.fuse
    def function(x):
        x[0] = x[1]
        operator.setitem(x, 2, x[3])

    function(x := grid())
    assert_array_equal(x, grid()[[1, 1, 3, 3]])


def test_a_byte_swapped_cast_gives_numpys_result_or_raises():
    with pytest.raises(TypeError, match="byte-swapped"):
        pc.fuse(lambda x: x.astype(">f4"))(grid())
    for function in (lambda x: np.asarray(x * 2, ">f4"), lambda x: x + np.ones(4, ">f4")):
        assert_array_equal(pc.fuse(function)(grid()), function(grid()), strict=True)
    assert pc.ones(1).astype(">f4").dtype == np.float32


@pytest.mark.parametrize(
    "statement",
    [
        "1 / x", "np.log(x - 9)", "(x * 1e30).astype('float16')", "x.astype('int32') // 0", "x /= 0",
        "(x * 2e37).sum()", "(x * 1e30) @ (x * 1e30)", "x.astype('float16') * 6000", "x[0] = 1e300",
        "x[0, 0] = 1e300", "x[0] = x[1].astype('float64') * 1e300", "x[[0]] = np.full(4, 1e300)",
        "x[x > 1] = x[3, 3].astype('float64') * 1e300",
    ],
)  # fmt: skip
def test_an_error_state_that_raises_is_obeyed(statement):
    function = pc.fuse(lambda x: exec(statement, {"np": np, "x": x}))
    for each in (function, function.__wrapped__):
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            each(grid())
    function(grid())


def test_the_error_state_counts_at_each_ops_own_line():
    @pc.fuse
    def function(x):
        y = 1 / x
        with np.errstate(all="raise"):
            z = y + 1
            with pytest.raises(FloatingPointError):
                x / 0
        return z

    assert function(grid())[0, :2].tolist() == [np.inf, 2]
