"""The shortcuts give what NumPy and the general route give, and leave traced tensors to the tracer."""

import pickle
import sys
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import paddle_cy as pc
from paddle_cy import _registry
from tests.strategies import BFLOAT16, assert_same

# x and y are tensors of shape (4, 6), `a` is such an ndarray, v a row, and s has no axes.
DIFFERENTIABLE = """
np.add(x,y) np.multiply(2,x) np.subtract(a,x) np.maximum(x,np.float32(2)) np.divide(x,v) np.sqrt(x) a*x
np.matmul(x,v) np.add.reduce(x) np.maximum.reduce(x,1,keepdims=True) np.reshape(x,(3,-1)) np.transpose(x)
np.squeeze(x[:1],0) np.expand_dims(x,(0,-1)) np.flip(x,1) np.broadcast_to(v,(2,6)) np.swapaxes(x,0,-1)
np.moveaxis(x[None],0,-1) np.split(x,3,1)[1] np.copy(x) np.ravel(x) np.roll(x,-7) np.roll(x,2,axis=1)
np.repeat(x,2) np.repeat(x,3,-2) np.take(x,-1,1) np.take(x,[5,0]) np.take(x,np.array([[1],[0]]),axis=0)
np.concatenate([x,a]) np.concatenate((x,v),axis=None) np.append(x,y,1) np.stack([x,y],-1) np.hstack([v,s])
np.hstack([x,y]) np.vstack([v,x]) np.where(a>2,x,0) np.where(x>y,x,a) np.clip(x,2,4) np.clip(x,None,y)
np.clip(x,np.float32(2),None) np.diff(x) np.diff(x,axis=0) np.dot(x,v) np.dot(a.T,x) np.outer(x,v) np.sum(x)
np.sum(x,(1,0),keepdims=True) np.sum(x,0,np.float64) np.prod(x,0) np.mean(x,axis=-1) np.amax(x,0) np.min(x)
np.var(x,1,ddof=1) np.std(x) np.cumsum(x) np.cumprod(x,0) x.swapaxes(1,0) x.ravel() x.flatten() x.repeat(2,0)
x.take([1],1) x.clip(max=3) x.clip(2,y) x.dot(v) x.cumsum(1) x.prod(1) x.std(0,ddof=1) x.var(keepdims=True)
np.sort(v) np.fliplr(x) np.flipud(x) np.nansum(x,1) np.linalg.norm(x) np.linalg.norm(x,2,0,True) x*a
x/np.float32(2) x-np.int8(1)
""".split()  # noqa: SIM905
OTHERS = """
np.add(x,y,out=x) np.add(x,1,out=a) np.negative(y,out=x) np.multiply(a,2,x) np.less(x,3)
np.shape(x) np.ndim(s) np.size(x) np.zeros_like(x) np.ones_like(x,bool) np.empty_like(x,'int8')[:0]
np.full_like(x,2.5) np.round(x)*1 x.round()*1 np.any(x,0) np.all(x) x.any() x.all(1) np.logical_or.reduce(x)
np.sort(x) np.sort(x,0) np.argmax(x) np.argmin(x,0,keepdims=True) x.argmax(-1) np.argsort(x,0,'stable')
np.exp2(x) np.fmax(x,a) np.linalg.norm(x,1,axis=0) np.round(x/7,2) sliding_window_view(x,(2,3)) np.median(x,0)
np.astype(x,np.int16) np.count_nonzero(x-1,1) np.count_nonzero(x>2,0) np.nansum(np.where(x>2,np.nan,x))
np.max(x>2,0,keepdims=True) np.einsum('ij,j',x,v) np.unique(x,return_counts=True)[1] np.allclose(x,a)
np.percentile(x,30) np.convolve(v,v) np.isclose(x,2)
""".split()  # noqa: SIM905
# Forms at the edge of what a shortcut takes, and mistakes.
UNUSUAL = """
np.add(x,v[:2]) np.add(x,300) np.add(x,1j,out=x) np.add(x,y,out=v) np.add(1,2,out=x) np.negative(2,out=x)
np.add(x,a.astype('>f4')) np.matmul(x,2) np.sum(x,2) np.sum(s,0) np.sum(x,(0,0)) np.max(x[:0]) np.sum(x,1.0)
np.argmax(s) np.argmax(x[:0]) np.argmax(x,(0,)) np.sort(s) np.sort(x,None) np.cumsum(s) np.cumsum(s,0)
np.concatenate([x,v]) np.concatenate([s,s]) np.stack([x,x[:2]]) np.hstack([v,x]) np.split(x,5) np.roll(s,1)
np.roll(x[:0],1,0) np.repeat(s,2,0) np.repeat(x,-1) np.repeat(x,0,1) np.take(x,24) np.take(x,[]) np.take(s,0)
np.take(x,a>2) np.clip(x,-999,999) np.clip(x,None,None) np.diff(s) np.dot(x,y) np.dot(s,x) np.round(x,-1)
np.reshape(x,5) np.swapaxes(x,0,2) np.where(x>2)[1] np.ravel(s) np.zeros(2,like=x) np.arange(stop=3,like=x)
np.matmul(x,y.T) np.sum(a=x) np.transpose(x,axes=(0,0)) sliding_window_view(x,2) sliding_window_view(x,7,1)
np.clip(y,2,4,x) np.median(x,0,v) np.median(x,0,a[0]) np.nanmax(x,0,out=v) np.histogram(x,a[0].cumsum())[1]
np.fliplr(v) np.linalg.norm(x,2) np.linalg.norm(s) np.any(s>0,0) x*a[:2] x+a.astype('>f4')
np.nansum(s,0) np.max(x[:0]>0) np.any(x>2,(0,0)) np.prod(x,initial=2) np.divmod(x,y)[1]
sliding_window_view(x,-1,0) sliding_window_view(x,0,0) sliding_window_view(x,(2,2),(1,-1))
""".split()  # noqa: SIM905


def operands(dtype, convert, fortran=False):
    x, y, a = np.random.default_rng(0).integers(1, 6, (3, 4, 6)).astype(dtype)
    x = convert(x.T.copy()).T if fortran else convert(x)
    return {
        "x": x,
        "y": convert(y)[::-1],
        "a": a,
        "v": convert(a[0].copy()),
        "s": convert(np.array(3, dtype)),
    }


def run(call, given):
    return eval(call, {"np": np, "sliding_window_view": sliding_window_view, **given})


def outcome(call, given):
    """The result, which operands it is or shares memory with, and their values afterwards."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = run(call, given)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        return next(
            each for each in (ValueError, IndexError, TypeError, Exception) if isinstance(error, each)
        )
    array = np.asarray(result)
    ties = [(result is each, np.shares_memory(array, np.asarray(each))) for each in given.values()]
    after = [each.tolist() for each in given.values()]
    return array.astype(complex), (array.shape, array.dtype, array.flags.writeable, ties, after)


@pytest.fixture
def traced():
    """Calls a function while every op goes through a hook, which the shortcuts must then leave it to."""
    hook = _registry.set_hook(lambda op, inputs, attrs: op.run(inputs, attrs))
    check = _registry.set_fallback_check(None)
    yield lambda function, *arguments: (_registry.Mode(), function(*arguments))[1]
    _registry.set_hook(hook)
    _registry.set_fallback_check(check)


def assert_alike(actual, expected, call):
    if isinstance(actual, type) or isinstance(expected, type):
        assert actual is expected, call
    else:
        assert actual[1] == expected[1], call
        np.testing.assert_allclose(actual[0], expected[0], 1e-5, err_msg=call)


@pytest.mark.parametrize("fortran", [False, True])
@pytest.mark.parametrize("dtype", [*map(np.dtype, [*"?B", "i8", *"efD"]), BFLOAT16], ids=str)
def test_a_shortcut_gives_what_numpy_and_the_general_route_give(dtype, fortran, traced):
    for call in DIFFERENTIABLE + OTHERS + UNUSUAL:
        actual = outcome(call, operands(dtype, pc.array, fortran))
        assert_alike(actual, traced(outcome, call, operands(dtype, pc.array, fortran)), call)
        if dtype.char in "lf":
            assert_alike(actual, outcome(call, operands(dtype, np.array, fortran)), call)


def functions_entered(call, given):
    entered, profiler = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code.co_name))
    try:
        return run(call, given), entered
    finally:
        sys.setprofile(profiler)


@pytest.mark.parametrize("call", DIFFERENTIABLE + OTHERS)
def test_a_common_call_skips_the_general_route(call):
    _, entered = functions_entered(call, operands("f", pc.array))
    assert not entered & {"array_ufunc", "array_function", "as_operands", call[2:].partition("(")[0]}


@pytest.mark.parametrize("call", DIFFERENTIABLE)
def test_a_gradient_passes_through_every_operand(call):
    arrays, tensors = operands("d", np.array), operands("d", pc.array)
    for name in "xyvs":
        arrays[name] = arrays[name] + np.random.default_rng(ord(name)).uniform(0.1, 0.9, arrays[name].shape)
        tensors[name] = pc.array(arrays[name])
    for name in "xyvs":
        leaf, direction = pc.to_tensor(tensors[name], stop_gradient=False), np.cos(7 * arrays[name])
        total = (run(call, {**tensors, name: leaf}) ** 2).sum()
        above, below = (run(call, {**arrays, name: arrays[name] + h * direction}) for h in (1e-6, -1e-6))
        if not total.stop_gradient:
            total.backward()
        slope = 0 if leaf.grad is None else (leaf.grad.numpy() * direction).sum()
        assert slope == pytest.approx((above**2 - below**2).sum() / 2e-6, 1e-5, 1e-5)


@pytest.mark.parametrize("writeable", [False, True])
def test_windows_are_cut_without_an_export(writeable):
    x = pc.arange(6)
    windows, entered = functions_entered(f"sliding_window_view(x, 2, np.int64(0), {writeable=})", {"x": x})
    assert "array_function" not in entered
    assert (windows._root is x, windows.flags.writeable) == (True, writeable)
    x.flags.writeable = False
    assert not sliding_window_view(x, 2, writeable=writeable).flags.writeable


def test_a_result_of_numpys_is_our_own_memory_unless_someone_else_holds_it():
    x, kept = pc.arange(4.0), np.ones(4)
    for result in (np.exp2(x), np.convolve(x, x), np.median(x[None], 0), *np.modf(x), *np.histogram(x)):
        assert not result._storage.borrowed
    assert np.apply_over_axes(lambda *_: kept, x, 0)._storage.borrowed
    assert np.apply_over_axes(lambda *_: kept[::2], x, 0)._storage.borrowed


def test_numpys_code_cannot_write_to_an_operand_uncounted():
    x, out = pc.asarray([[3.0, 1.0, 2.0]]), pc.zeros(1)
    assert np.median(x, overwrite_input=True) == 2
    assert np.median(x, 1, out) is out
    assert (x.tolist(), out.tolist(), out._storage.version) == ([[3, 1, 2]], [2], 1)


def test_a_view_that_numpy_cuts_belongs_to_the_tensor():
    x = pc.ones((2, 3))
    view = np.einsum("ij->ji", x)
    assert (view._root is x, view.flags.writeable) == (True, True)


def test_a_large_tensor_gives_what_a_small_one_does():
    array = np.random.default_rng(0).integers(0, 99, (70, 70))
    for function in (np.max, np.all, np.argmin):
        assert_same(function(pc.array(array), axis=0), function(array, axis=0))


@pytest.mark.parametrize("inputs", [0, 1, 5])
def test_the_handler_refuses_a_wrong_number_of_inputs(inputs):
    x = pc.ones(2)
    with pytest.raises((TypeError, ValueError)):
        x.__array_ufunc__(np.add, "__call__", *[x] * inputs)


def test_one_argument_of_where_goes_to_our_op(traced):
    _registry.set_fallback_check(lambda name, *_: pytest.fail(f"NumPy ran {name}"))
    assert_same(traced(np.where, pc.arange(3))[0], np.array([1, 2]))


def test_a_method_with_a_shortcut_is_still_a_method():
    x = pc.arange(3)
    assert pc.Tensor.clip.__doc__ == pc.clip.__doc__
    assert pickle.loads(pickle.dumps(pc.Tensor.clip)) is pc.Tensor.clip
    assert_same(pickle.loads(pickle.dumps(x.clip))(1), np.array([1, 1, 2]))
