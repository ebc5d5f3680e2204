"""Every overridable NumPy function and ufunc gives on tensors what it gives on arrays."""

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
    [np.dtype("f"), BFLOAT16, *(pytest.param(np.dtype(code), marks=pytest.mark.slow) for code in "edl?D")],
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


def compare(function, sample, dtype, name):
    """Results, sharing and writes. Returns False where NumPy itself refuses the arrays."""
    arrays = operands(np.float32 if dtype.itemsize == 2 else dtype)
    tensors = {key: pc.array(value) for key, value in operands(dtype).items()}
    before = {key: (array.tobytes(), tensors[key].tobytes()) for key, array in arrays.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            expected = call(function, sample, arrays)
        except (TypeError, ValueError):
            return False
        actual = call(function, sample, tensors)
        if dtype.itemsize == 2 and (name in BY_FORMAT or (name, sample) == ("nan_to_num", "gaps")):
            return True
        assert_matches(actual, expected, dtype)
        for key, array in arrays.items():
            if (array.tobytes(), tensors[key].tobytes()) != before[key]:
                assert_matches(tensors[key], array, dtype)
    pairs = zip(actual, expected, strict=True) if isinstance(expected, list | tuple) else [(actual, expected)]
    for result, model in pairs:
        for key, array in arrays.items() if isinstance(model, np.ndarray) and model.size else ():
            shares = np.shares_memory(model, array)
            if name != "einsum" or not (dtype.itemsize == 2 or _registry.any_traced(())):
                assert (getattr(result, "_storage", None) is tensors[key]._storage) == shares
    return True


@pytest.fixture(params=["plain", "traced"])
def mode(request):
    """Some functions take another way when the tracer is looking."""
    if request.param == "plain":
        yield
        return
    hook = _registry.set_hook(lambda op, inputs, attrs: op.run(inputs, attrs))
    guard, live = _registry.set_fallback_check(None), _registry.Mode()
    yield
    del live
    _registry.set_hook(hook)
    _registry.set_fallback_check(guard)


def failures(calls, dtype, must_run):
    found = []
    for name, function, sample in calls:
        try:
            assert compare(function, sample, dtype, name) or not must_run, "NumPy refuses the sample"
        except Exception as error:
            found.append(f"{name}({sample}): {type(error).__name__}: {' '.join(str(error).split())[:200]}")
    return "\n".join(found)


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
def test_functions(dtype, mode):
    calls = [(name, operator.attrgetter(name)(np), sample) for name, sample in CALLS]
    if not hasattr(np.polynomial.polynomial.polyval2d, "_implementation"):  # not overridable in older NumPy
        calls = [call for call in calls if not call[0].startswith("polynomial.polynomial.")]
    if found := failures(calls, dtype, must_run=dtype == np.float32):
        pytest.fail(found, pytrace=False)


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
def test_ufuncs(dtype, mode):
    calls = list(ufunc_calls())
    assert len(calls) > 1000
    if found := failures(calls, dtype, must_run=False):
        pytest.fail(found, pytrace=False)
