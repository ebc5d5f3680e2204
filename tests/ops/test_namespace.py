"""Inspection, methods, random numbers and the behaviours that the table's small samples cannot show."""

import itertools
import math

import hypothesis.strategies as st
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from paddle_cy._registry import OPS
from tests.ops.rows import assert_close, kind
from tests.strategies import DTYPES, arrays, assert_same, sample


def test_a_tensor_names_its_namespace_and_device():
    tensor = pc.ones(2)
    assert tensor.__array_namespace__() is tensor.__array_namespace__(api_version="2025.12") is pc
    assert tensor.device is pc.CPUPlace()
    assert tensor.to_device("cpu") is tensor
    with pytest.raises(ValueError, match="1999"):
        tensor.__array_namespace__(api_version="1999.12")
    with pytest.raises(ValueError, match="stream"):
        tensor.to_device("cpu", stream=1)


def test_inspection_agrees_with_numpy():
    ours, theirs = pc.__array_namespace_info__(), np.__array_namespace_info__()
    assert ours.capabilities() == {"max dimensions": 64, **theirs.capabilities()}  # NumPy 2.1 omits it
    assert ours.default_dtypes() == theirs.default_dtypes()
    assert ours.default_device() is ours.devices()[0] is pc.CPUPlace()
    for wanted in (None, "numeric", ("bool", "unsigned integer")):
        assert ours.dtypes(kind=wanted) == theirs.dtypes(kind=wanted)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtype_questions(dtype):
    stand_in = np.dtype(np.float16) if kind(dtype) != dtype.kind else dtype
    for wanted in ("bool", "integral", "real floating", "numeric", ("complex floating", "bool")):
        assert pc.isdtype(dtype, wanted) == np.isdtype(stand_in, wanted)
    assert pc.isdtype(dtype, ("complex floating", pc.int8)) == (dtype.kind == "c" or dtype == np.int8)
    assert pc.can_cast(pc.ones(1, dtype), pc.float32) == np.can_cast(stand_in, np.float32)
    if kind(dtype) in "fc":
        ours, theirs = pc.finfo(pc.ones(1, dtype)), ml_dtypes.finfo(dtype)
        assert (ours.bits, ours.dtype, ours.eps, ours.max) == (
            theirs.bits,
            theirs.dtype,
            theirs.eps,
            theirs.max,
        )
        assert type(ours.smallest_normal) is float
    elif kind(dtype) != "b":
        assert pc.iinfo(dtype).max == np.iinfo(dtype).max
    with pytest.raises(ValueError, match="needs"):
        (pc.iinfo if kind(dtype) in "fc" else pc.finfo)(dtype)


def test_broadcast_shapes():
    assert pc.broadcast_shapes() == ()
    assert pc.broadcast_shapes((0, 1), 3, (1,) * 40) == (*(1,) * 38, 0, 3)
    with pytest.raises(ValueError, match=r"\(2,\) and \(3,\)"):
        pc.broadcast_shapes(2, 3)


def test_linalg_and_fft_load_on_first_use(run_python):
    run_python(
        "import sys, paddle_cy as pc\n"
        "assert not {'paddle_cy.linalg', 'paddle_cy.fft', 'numpy.random'} & set(sys.modules)\n"
        "assert pc.linalg.det(pc.eye(2)) == pc.fft.fft(pc.ones(1)) == 1"
    )


METHODS = {
    **dict.fromkeys(
        [
            "sum",
            "prod",
            "mean",
            "var",
            "std",
            "max",
            "min",
            "argmax",
            "argmin",
            "any",
            "all",
            "cumsum",
            "cumprod",
            "argsort",
        ],
        (1,),
    ),
    **dict.fromkeys(["ravel", "flatten", "conj", "conjugate", "round", "trace", "diagonal"], ()),
    "clip": (10, 50),
    "swapaxes": (0, 1),
    "dot": (np.ones(4),),
}


@pytest.mark.parametrize("name", METHODS)
def test_method_matches_the_ndarray_one(name):
    array = sample((3, 4), np.float64)
    expected = getattr(array, name)(*METHODS[name])
    assert_close(getattr(pc.to_tensor(array), name)(*METHODS[name]), np.asarray(expected))


def test_sort_method_and_complex_parts_write_in_place():
    tensor = pc.asarray([3 + 1j, 1 + 2j])
    assert tensor.sort() is None
    tensor.imag = 5
    tensor.real[0] = 7
    assert tensor.tolist() == [7 + 5j, 3 + 5j]


@given(arrays(), st.sampled_from("CFA"))
def test_ravel_and_flatten_read_in_numpys_order(array, order):
    assert_same(pc.from_numpy(array).ravel(order), array.ravel(order))
    assert_same(pc.from_numpy(array).flatten("K"), array.flatten("K"))


@pytest.mark.parametrize("descending", [False, True])
def test_sort_keeps_zeros_of_both_signs_in_order(descending):
    values = np.random.default_rng(0).choice([0.0, -0.0, 1.0, -1.0], 500)
    expected = np.array(sorted(values.tolist(), reverse=descending))
    assert pc.sort(values, descending=descending).tobytes() == expected.tobytes()


def test_erf_is_as_accurate_as_the_standard_librarys():
    points = np.concatenate([np.linspace(-6, 6, 1001), [1e-300, np.inf, -np.inf, np.nan]])
    np.testing.assert_allclose(pc.erf(points).numpy(), list(map(math.erf, points)), rtol=4e-16)


@st.composite
def contractions(draw):
    lengths = {label: draw(st.integers(0, 3)) for label in "abcD"}
    terms = draw(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=3))
    used = draw(st.permutations(sorted(set("".join(terms)))))
    output = draw(st.sampled_from(["", "->" + "".join(used[: draw(st.integers(0, 4))])]))
    shapes = [
        [1] * len(term) if draw(st.integers(0, 5)) == 0 else [lengths[label] for label in term]
        for term in terms
    ]
    return ",".join(terms) + output, [sample(shape, np.int64, seed) for seed, shape in enumerate(shapes)]


@given(contractions())
def test_einsum_and_its_decomposition_match_numpy(contraction):
    subscripts, operands = contraction
    expected, tensors = np.einsum(subscripts, *operands), list(map(pc.asarray, operands))
    assert_same(pc.einsum(subscripts, *tensors), expected)
    assert_same(OPS["einsum"].decompose(*tensors, subscripts=subscripts), expected)


def test_a_large_einsum_is_planned_to_the_same_values():
    a, b = sample((3, 40, 50), np.float64), sample((1, 50, 60), np.float64)
    assert_same(pc.einsum("bij,bjk->kbi", a, b), np.einsum("bij,bjk->kbi", a, b))


def test_seed_repeats_the_draws():
    draws = []
    for seed in (5, 5, 6):
        pc.seed(seed)
        draws.append((pc.rand([3]).tolist(), pc.randn([3]).tolist()))
    assert draws[0] == draws[1] != draws[2]
    assert pc.rand([1]).dtype == pc.randn([1]).dtype == pc.float32


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_random_values_have_their_distributions(dtype):
    pc.seed(0)
    uniform, normal = (draw([50_000], dtype).astype(float).numpy() for draw in (pc.rand, pc.randn))
    assert 0 <= uniform.min() < uniform.max() < 1
    np.testing.assert_allclose([uniform.mean(), uniform.var()], [1 / 2, 1 / 12], atol=0.01)
    np.testing.assert_allclose(
        [normal.mean(), normal.var(), (abs(normal) < 1).mean()], [0, 1, 0.683], atol=0.02
    )


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_round_takes_the_parts_of_a_complex_number_one_by_one(dtype):
    x = pc.asarray([[1.25 + 2.36j, complex(np.inf, 1.04)]] * 2, dtype).T
    assert pc.round(x, 1).tolist() == np.array([[1.2 + 2.4j] * 2, [complex(np.inf, 1)] * 2], dtype).tolist()
    assert pc.round(pc.asarray(1234 + 2350j, dtype), -2).item() == 1200 + 2400j


@pytest.mark.parametrize("axes", list(itertools.permutations(range(4))), ids=str)
def test_order_k_reads_a_broadcast_tensor_as_numpy_does(axes):
    values = np.arange(12).reshape(3, 1, 1, 4)[::-1]
    for shape in (3, 1, 1, 4), (3, 2, 1, 4), (3, 2, 5, 4):
        array = np.broadcast_to(values, shape).transpose(axes)
        x = pc.from_numpy(array)
        assert x.ravel("K").tolist() == x.flatten("K").tolist() == array.ravel("K").tolist()
