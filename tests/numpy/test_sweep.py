"""Every overridable NumPy function and ufunc gives on tensors what it gives on arrays."""

import collections
import operator
import warnings

import numpy as np
import pytest
from numpy.testing import overrides

import paddle_cy as pc
from paddle_cy import _registry
from tests.numpy.samples import SAMPLES, WITHOUT_SAMPLES, call, operands
from tests.strategies import BFLOAT16, DTYPES

CALLS = [(name, sample) for sample, names in SAMPLES.items() for name in names.split()]
UFUNCS = {each.__name__: each for each in vars(np).values() if isinstance(each, np.ufunc)}

# Their answers name the dtype, or depend on its precision.
BY_FORMAT = {"array_repr", "array2string", "array_str", "common_type", "min_scalar_type", "result_type"}
BY_FORMAT |= {"nextafter", "spacing"}


each_dtype = pytest.mark.parametrize(
    "dtype",
    [np.dtype("f"), BFLOAT16, *(pytest.param(np.dtype(code), marks=pytest.mark.slow) for code in "edp?D")],
    ids=str,
)


def assert_matches(actual, expected, dtype):
    """`expected` comes from float32 arrays when the tensors were 16-bit floats."""
    if isinstance(expected, list | tuple):
        assert isinstance(actual, type(expected)) or actual._fields == expected._fields
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, dtype)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype in DTYPES:
        assert type(actual) is pc.Tensor
        assert np.isscalar(actual) == (np.isscalar(expected) and not actual._traced)
        rounded = dtype.itemsize == 2 and expected.dtype == np.float32
        assert (actual.shape, actual.dtype) == (expected.shape, dtype if rounded else expected.dtype)
        expected = np.asarray(expected).astype(actual.dtype).astype(complex)
        tolerance = 2**-7 if actual.itemsize == 2 else 1e-5
        np.testing.assert_allclose(actual.numpy().astype(complex), expected, tolerance, 1e-5)
    elif isinstance(expected, np.ndarray):
        assert (type(actual), actual.dtype.kind) == (type(expected), expected.dtype.kind)
        assert actual.tolist() == expected.tolist()
    else:
        assert actual == expected


def as_operand(array, gradients):
    """One that needs a gradient is no leaf, so that it can be written to."""
    if gradients and array.dtype.kind not in "biuc":
        return pc.to_tensor(array, stop_gradient=False).copy()
    return pc.array(array)


def compare(function, sample, dtype, name, traced, gradients):
    """Compares results, sharing and writes, or else returns why it cannot."""
    arrays = operands(np.float32 if dtype.itemsize == 2 else dtype)
    tensors = {key: as_operand(value, gradients) for key, value in operands(dtype).items()}
    before = {key: (array.tobytes(), tensors[key].tobytes()) for key, array in arrays.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = call(function, sample, arrays)
        except (TypeError, ValueError):
            return "NumPy refuses"
        try:
            actual = call(function, sample, tensors)
        except NotImplementedError as error:
            if gradients and "has no gradient" in str(error):
                return compare(function, sample, dtype, name, traced, False)
            raise
        if dtype.itemsize == 2 and (name in BY_FORMAT or (name, sample) == ("nan_to_num", "gaps")):
            return "depends on the format"
        assert_matches(actual, expected, dtype)
        for key, array in arrays.items():
            if (array.tobytes(), tensors[key].tobytes()) != before[key]:
                assert_matches(tensors[key], array, dtype)
    pairs = zip(actual, expected, strict=True) if isinstance(expected, list | tuple) else [(actual, expected)]
    for result, model in pairs:
        for key, array in arrays.items() if isinstance(model, np.ndarray) and model.size else ():
            shares = np.shares_memory(model, array)
            if name != "einsum" or not (dtype.itemsize == 2 or traced):
                assert (getattr(result, "_storage", None) is tensors[key]._storage) == shares
    return "compared with gradients" if gradients else "compared"


class CountingTracer(pc.imperative.Tracer):
    ops = 0

    def trace(self, *args, **kwargs):
        self.ops += 1
        return super().trace(*args, **kwargs)


@pytest.fixture(params=["plain", "traced"])
def traced(request):
    """Some functions take another way when the tracer is looking."""
    if request.param == "plain":
        yield False
        return
    tracer, mode = CountingTracer(), _registry.Mode()  # the mode shows it the integers too
    with pc.imperative.guard():
        pc.imperative.set_current_tracer(tracer)
        yield True
    del mode
    assert tracer.ops


def outcomes(calls, dtype, traced):
    """How many calls ended in each way. Fails with a list of those that went wrong."""
    counts, found = collections.Counter(), []
    gradients = traced and dtype.kind not in "biuc"
    for name, function, sample in calls:
        try:
            counts[compare(function, sample, dtype, name, traced, gradients)] += 1
        except Exception as error:
            found.append(f"{name}({sample}): {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    if found:
        pytest.fail("\n".join(found), pytrace=False)
    return counts


def assert_compared(counts, dtype, traced, least, least_with_gradients):
    """The bounds lie a little under NumPy 2.4's counts, since older versions have fewer functions."""
    assert counts["compared"] + counts["compared with gradients"] >= least
    if traced and dtype.kind not in "biuc":
        assert counts["compared with gradients"] >= least_with_gradients


def test_every_overridable_function_has_a_sample():
    sampled = {operator.attrgetter(name)(np) for name, _ in CALLS} | WITHOUT_SAMPLES
    # The rest take only strings or records. Names are compared, as `like=` lists a function twice.
    modules = {"numpy", "numpy.linalg", "numpy.fft", "numpy.lib.scimath", "numpy.lib.stride_tricks"}
    listed = {
        (each.__module__, each.__name__)
        for each in overrides.get_overridable_numpy_array_functions()
        if each.__module__ in modules
    }
    listed.discard(("numpy", "in1d"))  # deprecated, and gone from NumPy 2.4
    assert len(listed) > 250
    assert listed - {(each.__module__, each.__name__) for each in sampled} == set()


@each_dtype
def test_functions(dtype, traced):
    calls = [(name, operator.attrgetter(name)(np), sample) for name, sample in CALLS]
    if not hasattr(np.polynomial.polynomial.polyval2d, "_implementation"):  # not overridable in older NumPy
        calls = [call for call in calls if not call[0].startswith("polynomial.polynomial.")]
    counts = outcomes(calls, dtype, traced)
    assert_compared(counts, dtype, traced, 550, 400)
    assert dtype != np.float32 or not counts["NumPy refuses"]


def ufunc_calls():
    for name, ufunc in UFUNCS.items():
        if ufunc.signature:
            yield from ((name, ufunc, each) for each in ("m, v", "v3, m", "v, w", "q, m", "v, q[0, 0] * m.T"))
            continue
        inputs = ", ".join(["v", "w"][: ufunc.nin])
        samples = [inputs, f"{inputs}, dtype=np.float64", f"{inputs}, casting='unsafe', order='F'"]
        if ufunc.nout == 1:
            samples += [f"{inputs}, out=o", f"{inputs}, o, where=k", f"{inputs}, out=v"]
            yield name, ufunc.at, "v, [0, 0, 2], s" if ufunc.nin == 2 else "v, i"
        if ufunc.nin == 2:
            samples += ["m, 2", "3, v", "v, np.arange(4)", "v, [1, 2, 3, 4]"]
            yield name, ufunc.outer, "v, w[:2]"
        if (ufunc.nin, ufunc.nout) == (2, 1):
            for each in (
                "m",
                "s",
                "array=v",
                "m, 1, keepdims=True",
                "m, out=o",
                "m, None, initial=1, where=k",
            ):
                yield name, ufunc.reduce, each
            yield from ((name, ufunc.accumulate, each) for each in ("v", "m, 1", "v, out=o"))
            yield name, ufunc.reduceat, "v, i"
        yield from ((name, ufunc, each) for each in samples)


@each_dtype
def test_ufuncs(dtype, traced):
    counts = outcomes(ufunc_calls(), dtype, traced)
    assert_compared(counts, dtype, traced, 500 if dtype.kind == "c" else 820, 440)
