"""A fused function is still a Python function."""

import asyncio
import copy
import functools
import inspect
import pickle
import traceback
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle_cy as pc

X = np.arange(8.0)


@pc.fuse
def scaled(x, factor=2, *, shift=0):
    """Its own words."""
    return x * factor + shift


class Scaler:
    factor = 3

    @pc.fuse
    def method(self, x):
        return x * self.factor, type(x)

    @pc.fuse
    @classmethod
    def outside(cls, x):
        return x * cls.factor, type(x)

    @classmethod
    @pc.fuse
    def inside(cls, x):
        return x * cls.factor, type(x)

    @pc.fuse
    @staticmethod
    def static(x):
        return x * 3, type(x)


def test_the_python_runs_on_every_call(capsys):
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)

    def noisy(x, rng):
        y = x - 3
        print(f"{y.max():.1f}")
        return (y if y.sum() > 0 else -y) + rng.random(x.shape)

    fused = pc.fuse(noisy)
    for x in (X, X, X[:3], X.reshape(2, 4)):
        assert_array_equal(fused(x, rng), noisy(x, twin))
    assert capsys.readouterr().out.split() == ["4.0"] * 4 + ["-1.0"] * 2 + ["4.0"] * 2


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (lambda y: y + y[:3], ValueError),
        (lambda y: y << 1, TypeError),
        (lambda y: y[8], IndexError),
        (lambda y: y.sum(1), np.exceptions.AxisError),
        (lambda y: y.reshape(3, -1), ValueError),
        (lambda y: y.astype("uint8") + 256, OverflowError),
        (lambda y: y.astype("int32") ** (-y).astype("int32"), ValueError),
    ],
)
def test_a_bad_op_raises_at_its_own_line(bad, error):
    with pytest.raises(error) as caught:
        pc.fuse(lambda x: bad(x * 2) + 1)(X)
    assert bad.__code__ in [frame.f_code for frame, _ in traceback.walk_tb(caught.tb)]


@pytest.mark.parametrize("error", [None, KeyError, KeyboardInterrupt])
def test_nothing_is_left_unevaluated(error):
    kept, x = [], X.copy()

    @pc.fuse
    def leak(x):
        kept.extend([(x * 2)[::2], (x + 1).sum(), x.copy(), np.concatenate([x + 1, x])])
        if error:
            raise error

    with pytest.raises(error) if error else nullcontext():
        leak(x)
    x[...] = -1
    assert [each.tolist() for each in kept] == [[0, 4, 8, 12], 36, [*X], [*X + 1, *X]]


def test_a_result_too_large_for_memory_raises_and_later_calls_work():
    kept = []
    with pytest.raises(MemoryError):
        pc.fuse(lambda x: kept.append(np.broadcast_to(x, (1 << 48, 8)) + 1))(X)
    with pytest.raises(RuntimeError, match="no values"):
        kept[0][0].tolist()
    with pytest.raises(RuntimeError, match="no values"):
        scaled(kept[0][0])
    assert_array_equal(scaled(X), X * 2)


def test_it_keeps_the_name_the_signature_and_the_docstring():
    assert (scaled.__name__, scaled.__module__, scaled.__doc__) == ("scaled", __name__, "Its own words.")
    assert str(inspect.signature(scaled)) == "(x, factor=2, *, shift=0)"
    assert inspect.isfunction(scaled.__wrapped__)


@pytest.mark.parametrize("name", ["method", "outside", "inside", "static"])
def test_methods_bind_and_pickle(name):
    bound = getattr(Scaler(), name)
    for each in (bound, pickle.loads(pickle.dumps(bound))):
        result, seen = each(X)
        assert (type(result), seen) == (np.ndarray, pc.Tensor)
        assert_array_equal(result, X * 3)


@pytest.mark.parametrize("function", [np.square, functools.partial(pow, exp=2), pc.fuse(lambda x: x * x)])
def test_any_callable_can_be_fused(function):
    assert_array_equal(pc.fuse(function)(X), X * X, strict=True)


def test_a_class_attribute_binds_if_the_plain_callable_would():
    class Holder:
        cached = pc.fuse(functools.cache(lambda self: self))
        square = pc.fuse(np.square)
        bound = pc.fuse(Scaler().method)

    holder = Holder()
    assert holder.cached() is holder
    assert_array_equal(holder.square(X), X * X)
    assert_array_equal(holder.bound(X)[0], X * 3)


def test_generators_coroutines_and_what_is_no_function_are_refused():
    def generator():
        yield

    async def stream():
        yield

    for function in (generator, stream, asyncio.sleep, functools.partial(generator), 3):
        with pytest.raises(TypeError, match="fuse"):
            pc.fuse(function)


def test_it_pickles_by_name():
    assert pickle.dumps(pc.fuse, 0).startswith(b"cpaddle_cy\nfuse\n")
    assert pickle.loads(pickle.dumps(scaled)) is copy.deepcopy(scaled) is scaled
    assert pickle.loads(pickle.dumps(pc.fuse(np.square))).__wrapped__ is np.square
    with pytest.raises((pickle.PicklingError, AttributeError), match="local"):
        pickle.dumps(pc.fuse(lambda x: x))


SCRIPT = """
import pickle, sys, cloudpickle, numpy as np, paddle_cy as pc
SHIFT = 1
@pc.fuse
def power(x, n=3, *, scale=2):
    assert type(x) is pc.Tensor
    return x * scale + SHIFT if n == 1 else x * power(x, n - 1)
class Model:
    @pc.fuse
    def __call__(self, x):
        return power(x)
def make(n):
    return pc.fuse(lambda x: power(x, n))
assert pickle.loads(pickle.dumps(power)) is power
print(cloudpickle.dumps([power, Model(), make(3)]).hex())
"""


def test_cloudpickle_sends_the_functions_of_a_script_by_value(run_python):
    pytest.importorskip("cloudpickle")
    for function in pickle.loads(bytes.fromhex(run_python(SCRIPT).stdout)):
        assert_array_equal(function(X), X * X * (X * 2 + 1), strict=True)


def test_off_keeps_the_conversions_and_runs_op_by_op(monkeypatch):
    def allocations():
        before = pc.memory_stats()["allocations"]
        result = chain(X)
        assert (type(result), result.tolist()) == (np.ndarray, (X**8).tolist())
        return pc.memory_stats()["allocations"] - before

    chain = pc.fuse(lambda x: np.square(np.square(np.square(x))))
    assert allocations() == 1
    monkeypatch.setenv("PADDLE_CY_FUSE", "off")
    assert allocations() == 3


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("PADDLE_CY_FUSE", "on")
    with pytest.raises(ValueError, match=r"PADDLE_CY_FUSE.*'on'"):
        scaled(X)
    monkeypatch.setenv("PADDLE_CY_FUSE", "")
    assert_array_equal(scaled(X), X * 2)
