"""Dtypes, promotion and casts."""

import itertools
import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, cast, dtypes

HALVES = [np.dtype("float16"), BFLOAT16]
INTEGERS = [dtype for dtype in DTYPES if dtype.kind in "iu"]
PATTERNS = np.arange(65536, dtype=np.uint16)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_spelling_names_the_same_real_numpy_dtype(dtype):
    (member,) = (member for member in pc.core.VarDesc.VarType if member.dtype == dtype)
    for spelling in (dtype, dtype.name, dtype.type, member, getattr(pc, dtype.name)):
        made = pc.zeros(1, spelling).dtype
        assert isinstance(made, np.dtype)
        assert made == dtype


@pytest.mark.parametrize(
    "dtype", [object, "U3", "datetime64[s]", "V2", "i1,i1", np.longdouble, "nonsense", 3]
)
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(TypeError):
        pc.zeros(1, dtype)


def test_promotion_is_that_of_the_ufuncs():
    for a, b in itertools.product(DTYPES, repeat=2):
        assert pc.concat([pc.zeros(1, a), pc.zeros(1, b)]).dtype == (np.zeros(1, a) + np.zeros(1, b)).dtype


def test_promotion_does_not_depend_on_order():
    for names in itertools.permutations(["int8", "uint8", "float16"]):
        assert pc.concat([pc.zeros(1, name) for name in names]).dtype == np.float16


@given(arrays(), dtypes)
def test_astype_matches_numpy_in_any_layout(array, dtype):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        result = pc.from_numpy(array).astype(dtype)
    assert_same(result, cast(array, dtype))
    assert result.is_contiguous()


def test_discarding_an_imaginary_part_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        assert pc.array([1 + 2j]).astype("float32").tolist() == [1.0]


def test_astype_options():
    t = pc.arange(6).reshape(2, 3).T
    assert t.astype("int64", copy=False) is t
    assert t.astype("int64").data_ptr() != t.data_ptr()
    assert t.astype("int8", order="F").flags.f_contiguous
    with pytest.raises(TypeError, match="int64 to int8"):
        t.astype("int8", casting="safe")


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_16_bit_pattern_widens_and_comes_back(half, isa):
    array = PATTERNS.view(half)
    t = pc.from_numpy(array)
    single = cast(array, np.float32)
    numbers = ~np.isnan(single)
    for wide in (np.float32, np.float64):
        assert_same(t.astype(wide), cast(single, wide))
        back = t.astype(wide).astype(half)
        np.testing.assert_array_equal(back.view("uint16").numpy()[numbers], PATTERNS[numbers])
        assert np.isnan(back.astype("float32").numpy()[~numbers]).all()
    np.testing.assert_array_equal(t.tolist(), cast(single, np.float64))
    assert t[::-1].copy().tobytes() == PATTERNS[::-1].tobytes()
    other = HALVES[half == np.float16]
    assert_same(t.astype(other), cast(single, other))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
@pytest.mark.parametrize("half", HALVES, ids=str)
def test_narrowing_rounds_once_to_even_around_every_midpoint(half, wide, isa):
    last = int(np.array(np.inf, half).view(np.uint16))
    low = PATTERNS[:last]
    values = low.view(half).astype(np.float64)
    midpoints = (values + np.diff(values, append=2 * values[-1] - values[-2]) / 2).astype(wide)
    around = {
        "below": (np.nextafter(midpoints, wide(0)), low),
        "tie": (midpoints, low + low % 2),
        "above": (np.nextafter(midpoints, wide(np.inf)), low + 1),
    }
    for inputs, bits in around.values():
        np.testing.assert_array_equal(pc.from_numpy(inputs).astype(half).view("uint16"), bits)
        np.testing.assert_array_equal(pc.from_numpy(-inputs).astype(half).view("uint16"), bits | 0x8000)
        t = pc.empty(last, half)
        for offset in range(0, last, 7):
            t[offset] = float(inputs[offset])
        np.testing.assert_array_equal(t[::7].view("uint16"), bits[::7])


def test_float16_limits():
    assert pc.array([65503, 65519, 65520]).astype("float16").tolist() == [65504, 65504, math.inf]
    assert pc.array([65503.0, 65519.0, 65520.0], "float16").tolist() == [65504, 65504, math.inf]
    assert pc.array(1 + 2**-11 + 2**-30).astype("float16").item() == 1.0009765625


@pytest.mark.parametrize(("dtype", "power"), [("int32", 30), ("int64", 60), ("uint64", 63)])
def test_a_wide_integer_rounds_once_to_bfloat16(dtype, power, isa):
    value, expected = 2**power + 2 ** (power - 8) + 1, 2**power + 2 ** (power - 7)
    assert pc.full(40, value, dtype).astype("bfloat16").tolist() == [expected] * 40
    assert pc.array([value], "bfloat16").item() == pc.array(value, "bfloat16").item() == expected


@pytest.mark.parametrize("source", [*HALVES, np.dtype("f4"), np.dtype("f8")], ids=str)
def test_floats_saturate_into_integers(source, isa):
    edges = [sign * 2.0**power + shift for sign in (1, -1) for power in range(66) for shift in (-1, 0, 0.9)]
    array = cast(np.array([*edges, np.nan, np.inf, -np.inf, -0.9]), source)
    for target in INTEGERS:
        info = np.iinfo(target)
        expected = [
            0 if math.isnan(v) else int(Fraction(min(max(v, info.min), info.max)))
            for v in array.astype(np.float64).tolist()
        ]
        assert pc.from_numpy(array).astype(target).tolist() == expected


def test_bfloat16_shows_values_and_uint16_is_uint16():
    t = pc.to_tensor([2.5], "bfloat16")
    assert t.numpy().dtype == np.asarray(t).dtype == BFLOAT16
    assert t.numpy()[0] == t.item() == t.tolist()[0] == 2.5
    assert repr(t) == "Tensor([2.5], dtype=bfloat16)"
    assert t.view(pc.uint16).tolist() == [16416]
    assert_same(pc.to_tensor(np.array([1000], np.uint16)), np.array([1000], np.uint16))
