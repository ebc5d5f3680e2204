"""What dispatch promises beyond values: rounding, sharing, writes, other array types and refusals."""

import collections
import io

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import _registry
from tests.strategies import BFLOAT16, assert_same

each_half = pytest.mark.parametrize("half", [np.dtype("float16"), BFLOAT16], ids=str)


def test_numpy_calls_give_tensors_and_keep_the_object_given():
    array, tensor = np.arange(3.0), pc.ones(3)
    assert_same(array + tensor, array + 1)
    assert_same(np.float32(2) * tensor, np.full(3, 2.0))
    assert_same(array < tensor, array < 1)
    assert_same(array @ tensor, 3.0)
    assert_same(np.mean(tensor), 1.0)
    assert_same(np.any(tensor), True)
    assert np.add(tensor, 1, out=tensor) is tensor
    alias = array
    array += tensor
    assert array is alias
    assert array.tolist() == [2, 3, 4]
    assert np.exp2(tensor, out=array) is array
    fraction, whole = np.modf(tensor * 1.25, out=(None, array))
    assert (fraction.tolist(), whole is array, array.tolist()) == ([0.5] * 3, True, [2] * 3)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        *((each, 9984) for each in (np.sum, np.nansum, np.add.reduce, np.trapezoid)),
        *((each, 1) for each in (np.mean, np.nanmean, np.average, np.median)),
        (np.linalg.norm, 100),
        (lambda x: np.apply_along_axis(np.sum, 0, x), 9984),
        (lambda x: np.apply_over_axes(np.sum, x, 0)[0], 9984),
        (lambda x: np.average(x, weights=x), 1),
        (lambda x: np.dot(x, x), 9984),
        (lambda x: np.nancumsum(x)[-1], 9984),
        (lambda x: np.add.reduceat(x, [0])[0], 9984),
        (lambda x: np.convolve(x, x, "valid")[0], 9984),
        (lambda x: np.nansum(x, out=pc.zeros((), BFLOAT16)), 9984),
        (lambda x: np.nansum(x.astype("float32"), None, BFLOAT16), 9984),
    ],
)
def test_ten_thousand_bfloat16_ones(function, expected):
    assert_same(function(pc.ones(10_000, BFLOAT16)), np.array(expected, BFLOAT16))


@each_half
def test_a_wider_dtype_is_not_rounded_away(half):
    ones = pc.ones(4099, half)
    assert_same(np.nansum(ones, dtype=np.float32), np.float32(4099))
    assert_same(np.nansum(ones, None, "float64"), np.float64(4099))
    assert_same(np.fmax(ones[:1], np.int16(4099)), np.float32([4099]))
    assert_same(np.fmax(ones[:1], np.float32([4099])), np.float32([4099]))
    assert np.cov(ones).dtype == np.float64
    assert np.ldexp(ones, np.int16(1)).dtype == np.fmax(ones, 0.5).dtype == half
    assert np.fmax(pc.ones(1, "float16"), pc.ones(1, BFLOAT16)).dtype == np.float32


@each_half
def test_what_depends_on_the_format_sees_the_format(half):
    limits, one = pc.finfo(half), pc.ones(1, half)
    assert np.spacing(one).tolist() == [limits.eps]
    assert np.nextafter(one, 2 * one).tolist() == [1 + limits.eps]
    assert np.nan_to_num(pc.array([np.inf, -np.inf, np.nan], half)).tolist() == [limits.max, limits.min, 0]
    assert np.result_type(one, 0.5) == np.common_type(one) == half
    assert str(half) in np.array_repr(one)
    tenth, out = pc.array([0.1], half), pc.zeros(1, bool)
    assert np.equal(tenth, 0.1, out=out, where=[True]).tolist() == [True]


@each_half
def test_stores_into_16_bit_floats_round_once(half):
    eps = pc.finfo(half).eps
    value, totals = 1 + eps / 2 + 2.0**-30, pc.zeros(4, half)
    np.put(totals, [0], [value])
    np.copyto(totals[1:2], np.array([value]))
    np.fmax(totals[2:3], np.array([value]), out=totals[2:3])
    np.add.at(totals, np.full(4096, 3), 1)
    assert totals.tolist() == [1 + eps] * 3 + [4096]


@pytest.mark.parametrize("dtype", [np.dtype("float32"), BFLOAT16], ids=str)
@pytest.mark.parametrize(
    "cut",
    [
        np.trim_zeros,
        lambda x: np.diag(x.reshape(2, 2)),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, writeable=True),
    ],
)
def test_a_view_from_numpy_is_a_view_of_the_tensor(cut, dtype):
    root, model = pc.arange(5, dtype=dtype), np.arange(5).astype(dtype)
    view, expected = cut(root[:4]), cut(model[:4])
    assert view._storage is root._storage
    assert view._root is root
    assert view.flags.writeable == expected.flags.writeable
    assert root._storage.exports == 0
    root[3] = model[3] = 9
    assert_same(view, expected)
    root.flags.writeable = False
    assert not cut(root[:4]).flags.writeable


def test_an_array_that_a_callback_keeps_is_a_counted_export():
    tensor, kept = pc.ones((1, 2)), []
    np.apply_along_axis(lambda row: kept.append(row) or 0, 1, tensor)
    assert tensor._storage.exports == 1
    kept.clear()
    assert tensor._storage.exports == 0


WRITES = [
    lambda x: np.copyto(x, 2),
    lambda x: np.copyto(dst=x, src=x + 1, where=x > 0),
    lambda x: np.put(x, [0, 1, 2, 3], 2),
    lambda x: np.putmask(x, x > 0, 2),
    lambda x: np.place(x, x > 0, [2]),
    lambda x: np.put_along_axis(x, np.array([[0, 1]]), 2, 1),
    lambda x: [np.fill_diagonal(each, 2) for each in (x, x[::-1])],
    lambda x: np.add.at(x, ([0, 1],), 1),
    lambda x: np.exp2(x, x),
    lambda x: np.add(x, 1, out=x, where=x > 0),
    lambda x: np.nancumsum(np.array([[2.0, 2], [0, 0]]), 0, None, x),
    lambda x: np.median(np.full((1, 2, 2), 2.0), 0, out=x),
]


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_is_counted_and_respects_the_flag(write, dtype):
    tensor = pc.ones((2, 2), dtype)
    tensor.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        write(tensor)
    assert tensor.tolist() == [[1, 1], [1, 1]]
    tensor.flags.writeable, version = True, tensor._storage.version
    write(tensor)
    assert tensor.tolist() == [[2, 2], [2, 2]]
    assert tensor._storage.version > version


def test_a_refused_write_changes_nothing():
    tensor = pc.array([3, 1, 2])
    with pytest.raises(IndexError):
        np.put(tensor, [0, 7], 9)
    with pytest.raises(TypeError):
        np.copyto(tensor, 0.5)
    with pytest.raises(TypeError):
        np.add(tensor, 0.5, out=tensor, where=tensor > 1)
    with pytest.raises(ValueError, match="broadcast"):
        np.copyto(tensor, [1, 2])
    assert np.median(tensor, overwrite_input=True) == 2
    assert tensor.tolist() == [3, 1, 2]


def test_what_where_masks_out_cannot_raise():
    exponents, out = pc.array([2, -1]), pc.zeros(2, int)
    assert np.power(3, exponents, out=out, where=exponents > 0).tolist() == [9, 0]
    assert np.exp2(exponents, out=None, where=exponents > 0)[0] == 4


def test_tensors_count_wherever_they_are_nested():
    tensor = pc.arange(2)
    assert_same(np.concatenate(collections.deque([tensor, tensor])), np.array([0, 1, 0, 1]))
    assert_same(np.block([[tensor], [np.array([2, 3])]]), np.arange(4).reshape(2, 2))
    assert_same(np.average([2, 4], weights=tensor), 4.0)
    assert np.unique_counts(tensor)._fields == ("values", "counts")
    file = io.BytesIO()
    np.savez(file, named=tensor)
    assert np.load(io.BytesIO(file.getvalue()))["named"].tolist() == [0, 1]


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="contains itself"):
        np.add(pc.ones(1), endless)


def test_masked_arrays_and_other_dtypes_stay_numpys():
    tensor, masked = pc.ones(2), np.ma.array([1.0, 2.0], mask=[False, True])
    for result in (np.add(tensor, masked), np.add(masked, tensor), masked + tensor, tensor + masked):
        assert isinstance(result, np.ma.MaskedArray)
        assert result.tolist() == [2.0, None]
    assert np.add(tensor, 1, dtype=np.longdouble).dtype == np.longdouble
    assert np.where(tensor > 0, "yes", "no").tolist() == ["yes", "yes"]
    assert np.multiply(pc.arange(2), np.timedelta64(1, "s")).dtype == "m8[s]"
    assert np.concatenate([tensor], dtype=">f8").dtype == ">f8"


def test_unknown_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *arguments, **keywords):
            return "theirs"

        __array_function__ = __array_ufunc__

    class Subclass(Other, np.ndarray):
        pass

    tensor = pc.ones(2)
    for other in (Other(), np.ones(2).view(Subclass)):
        assert np.add(tensor, other) == np.add(tensor, 1, out=(other,)) == "theirs"
        assert np.concatenate([tensor, other]) == "theirs"


def test_a_subclass_of_tensor_is_ours():
    class Mine(pc.Tensor):
        pass

    assert_same(np.exp2(Mine([1.0])), np.array([2.0]))
    assert_same(np.hstack([Mine([1.0]), pc.ones(1)]), np.ones(2))


@pytest.fixture
def trace():
    """What a tracer would see: the names of ops, and the fallback check's calls."""
    seen = []
    hook = _registry.set_hook(lambda op, inputs, attrs: seen.append(op.name) or op.run(inputs, attrs))
    check = _registry.set_fallback_check(
        lambda name, *rest: seen.append((name, *map(len, rest[:2]), rest[2]))
    )
    live = _registry.Mode()
    yield seen
    del live
    _registry.set_hook(hook)
    _registry.set_fallback_check(check)


def test_the_fallback_check_is_asked_before_and_after_a_fallback(trace):
    tensor = pc.from_numpy(np.ones(2))
    np.fmax(tensor, tensor)
    np.flatnonzero(tensor)
    np.put(tensor, 0, 1)
    assert trace == [
        *(("fmax", 2, 0, floating) for floating in (None, True)),
        *(("flatnonzero", 1, 0, floating) for floating in (None, False)),
        *(("put", 1, 1, floating) for floating in (None, True)),
    ]


def test_a_refusal_by_the_fallback_check_comes_before_the_write(trace):
    def refuse(name, tensors, written, floating):
        raise RuntimeError(name)

    tensor = pc.zeros(2)
    _registry.set_fallback_check(refuse)
    with pytest.raises(RuntimeError, match="exp2"):
        np.exp2(tensor, out=tensor)
    assert tensor.tolist() == [0, 0]


@pytest.mark.parametrize(
    "call",
    """shape(x) ndim(x) size(x,0) result_type(x,object) iscomplexobj(x) zeros_like(x,object) full_like(x,1)
    triu_indices_from(x) shares_memory(x,x) hstack([x,x]) vstack([x,x]) column_stack([x,x]) dot(x,x) mean(x,0)
    swapaxes(x,0,1) where(x>0,x,0) add.reduce(x) add.accumulate(x) multiply.outer(x,x) add.at(x,[0],1)
    divide(x,x,out=x,where=x>0) copyto(x,x.T) linalg.norm(x) linalg.solve(x,x) average(x,0,x[0]) nansum(x)
    nanmean(x) diag(x[0]) einsum('ii',x) clip(x,0,1) fft.fft(x) array_split(x,2) sort(x) pad(x,1) kron(x,x)
    rot90(x) asarray(x,like=x) exp(x,dtype='float32')""".split(),  # noqa: SIM905
)
def test_ops_and_shapes_never_trip_the_fallback_check(call, trace):
    eval(f"np.{call}", {"np": np, "x": pc.from_numpy(np.eye(2))})
    assert [each for each in trace if not isinstance(each, str)] == []


def test_the_tables_load_on_first_use(run_python):
    run_python("""
import sys, numpy as np, paddle_cy as pc
tables = {"paddle_cy._numpy.functions", "paddle_cy._numpy.ufuncs"}
assert type(np.sum(pc.ones(2))) is type(np.sqrt(pc.ones(2))) is pc.Tensor
assert not tables & sys.modules.keys()
assert type(np.gradient(pc.ones(2))) is type(np.add.outer(pc.ones(2), 1)) is pc.Tensor
assert tables <= sys.modules.keys()
""")


@each_half
def test_every_comparison_first_rounds_a_python_number(half):
    x = pc.full(1, 0.1, half)
    assert np.equal(x, 0.1, dtype=bool)
    assert np.less_equal(0.1, x, order="C")
    assert np.greater_equal(0.1, x, casting="unsafe")
    assert np.isclose(x, 0.1)
    assert np.allclose(a=0.1, b=x)
    assert not np.isclose(x, 0.11)


def test_einsum_sums_in_the_dtype_of_a_wider_out():
    x, out = pc.full(3, 100, "int8"), pc.zeros((), "int64")
    assert np.einsum("i,i", x, x, out=out).item() == 30_000
