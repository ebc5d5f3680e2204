"""The float8 dtypes, against ml_dtypes: casts, promotion, movement, and the ways in and out."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest

import paddle_cy as pc
from tests.optional import torch
from tests.strategies import BFLOAT16, DTYPES, FLOAT8S, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|overflow) encountered:RuntimeWarning")
each_float8 = pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
BYTES = np.arange(256, dtype=np.uint8)
SPECIALS = [0, 5e-324, 1e-45, 1e-39, 1e30, 3.4e38, 1e300, np.inf, np.nan]


def assert_bits(tensor, expected):
    assert tensor.dtype == expected.dtype
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(tensor.numpy().view(bits), expected.view(bits), strict=True)


def numbers_of(dtype):
    """Every finite value that is not negative, in order."""
    values = BYTES.view(dtype).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


def midpoints_of(dtype):
    """The boundaries of rounding. The last is that of overflow."""
    values = numbers_of(dtype)
    last_step = float(ml_dtypes.finfo(dtype).eps) * 2 ** np.floor(np.log2(values[-1]))
    return values + np.diff(values, append=values[-1] + last_step) / 2


@each_float8
def test_it_is_ml_dtypes_own_and_shares_memory_with_numpy(dtype, place):
    array = BYTES.copy().view(dtype)
    assert getattr(pc, dtype.name) is dtype
    assert pc.empty(1, dtype.name, device=place).dtype == pc.empty(1, dtype.type).dtype == dtype
    t = pc.asarray(array)
    assert t.data_ptr() == array.ctypes.data == t.numpy().ctypes.data == np.asarray(t).ctypes.data
    assert_bits(t.to(place)[::-3].cpu(), array[::-3])
    with pytest.raises(BufferError, match=dtype.name):
        memoryview(t)


def test_ml_dtypes_is_imported_on_first_need(run_python):
    run_python(
        "import sys, paddle_cy as pc; pc.ones(2) + 1; pc.io, pc.core\n"
        "pc.__array_namespace_info__().dtypes()\n"
        "assert 'ml_dtypes' not in sys.modules\n"
        "assert repr(pc.ones(1, 'float8_e5m2')) == 'Tensor([1.], dtype=float8_e5m2)'"
    )


@each_float8
def test_every_pattern_widens(dtype, isa):
    array = np.tile(BYTES, 2)[1:].view(dtype)
    t, single = pc.from_numpy(array), array.astype(np.float32)
    assert_bits(t.astype("float32"), single)
    for target in "float16", BFLOAT16, "float64", "complex64", "bool", *FLOAT8S:
        assert_same(t.astype(target), single.astype(target))
    assert_same(t.astype("int8"), np.nan_to_num(single).clip(-128, 127).astype("int8"))
    np.testing.assert_array_equal(t.tolist(), single)


@each_float8
def test_every_float32_boundary_and_every_16_bit_pattern_narrows(dtype, isa):
    """The top half of a float32 holds every tie, so a few low halves for each give every boundary."""
    halves = np.arange(65536, dtype=np.uint32)
    singles = (halves[:, None] << 16 | np.array([0, 1, 0xFFFF], np.uint32)).ravel()[:-1].view(np.float32)
    assert_bits(pc.from_numpy(singles).astype(dtype), singles.astype(dtype))
    for half in np.float16, BFLOAT16:
        array = halves.astype(np.uint16).view(half)
        assert_bits(pc.from_numpy(array).astype(dtype), array.astype(np.float32).astype(dtype))


@each_float8
def test_wide_values_round_once(dtype, place):
    ties = midpoints_of(dtype)
    doubles = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    nearby = np.concatenate([ties * 0.999, ties, ties * 1.001]).astype(np.float32)
    doubles, expected = np.append(doubles, -doubles), np.append(nearby, -nearby).astype(dtype)
    assert_bits(pc.asarray(doubles, place=place).astype(dtype).cpu(), expected)
    assert_bits(pc.array(doubles.tolist(), dtype), expected)
    assert_bits(pc.stack([pc.full((), value, dtype) for value in doubles.tolist()]), expected)
    specials = np.append(SPECIALS, np.negative(SPECIALS))
    kept = np.where(specials == 0, 0, np.maximum(np.abs(specials), 1e-45))  # not zero as a float32
    expected = np.copysign(kept, specials).astype(np.float32).astype(dtype)
    assert_same(pc.asarray(specials, place=place).astype(dtype).cpu(), expected)
    integers = np.arange(-70_000, 70_000, 16)
    assert_bits(pc.asarray(integers, place=place).astype(dtype).cpu(), integers.astype("f").astype(dtype))
    assert_same(pc.asarray(BYTES.view(dtype), place=place).astype("f").cpu(), BYTES.view(dtype).astype("f"))


def test_a_long_integer_rounds_once_to_a_power_of_two():
    values, expected = [3 * 2**60 - 1, 3 * 2**60], [2.0**61, 2.0**62]
    assert pc.array(values).astype("float8_e8m0fnu").tolist() == expected
    assert pc.array(values, "float8_e8m0fnu").tolist() == expected


@each_float8
def test_promotion_and_safe_casts_are_ml_dtypes(dtype):
    for other in DTYPES + FLOAT8S:
        for a, b in (dtype, other), (other, dtype):
            expected = (np.ones(1, a) + np.ones(1, b)).dtype
            x, y = pc.ones(1, a), pc.ones(1, b)
            assert (x + y).dtype == (x @ y).dtype == pc.concat([x, y]).dtype == expected
            assert pc.result_type(a, b) == expected
            assert pc.can_cast(a, b) == np.can_cast(a, b)
    assert [(pc.ones(1, dtype) * number).dtype for number in (2, 0.5, 1j)] == [dtype, dtype, np.complex64]


def test_several_narrow_floats_meet_in_the_one_that_holds_the_others():
    for names in itertools.permutations(["float8_e5m2", "float8_e4m3fn", "bfloat16", "int8"]):
        assert pc.result_type(*names) == BFLOAT16
        assert pc.result_type(*names, "float16") == np.float32


@each_float8
def test_it_is_a_real_float_with_its_own_limits(dtype):
    values, limits = numbers_of(dtype), pc.finfo(dtype)
    assert pc.isdtype(dtype, "real floating")
    assert not pc.isdtype(dtype, ("integral", *(other for other in FLOAT8S if other is not dtype)))
    assert (limits.dtype, limits.bits, limits.max) == (dtype, 8, values[-1])
    assert (limits.eps, limits.smallest_subnormal) == (values[values > 1][0] - 1, values[values > 0][0])
    assert repr(pc.array([0.5, np.nan], dtype)) == f"Tensor([0.5, nan], dtype={dtype})"


@each_float8
def test_movement_keeps_every_bit(dtype, place):
    array = BYTES.view(dtype).reshape(16, 16)
    t, rows = pc.asarray(array, place=place), [3, 15, 8]
    assert_bits(t.T.copy().cpu(), array.T)
    assert_bits(t[rows, ::-1].cpu(), array[rows, ::-1])
    assert_bits(t[BYTES.reshape(16, 16) % 3 == 1].cpu(), array.ravel()[1::3])
    assert_bits(pc.concat([t, t.T], axis=1).cpu(), np.concatenate([array, array.T], axis=1))
    assert_bits(t.view("float16").view(dtype).cpu(), array)
    for protocol in 2, 5:
        assert_bits(pickle.loads(pickle.dumps(t.T, protocol)).cpu(), array.T)
    target, expected = t.copy(), array.copy()
    for each in target, expected:
        each[rows], each[0, 1], each[1] = array[:3], 0.3, np.arange(16.0)
    assert_bits(target.cpu(), expected)


@each_float8
def test_dlpack_names_it_as_pytorch_does(dtype):
    t = pc.from_numpy(BYTES.copy().view(dtype))[::2]
    theirs = torch.from_dlpack(t)
    assert (theirs.dtype, theirs.data_ptr()) == (getattr(torch, dtype.name), t.data_ptr())
    back = pc.from_dlpack(theirs)
    assert (back.dtype, back.data_ptr(), back.strides) == (dtype, t.data_ptr(), (2,))


@each_float8
def test_files_carry_it_to_and_from_pytorch(dtype, tmp_path):
    array, path = BYTES.view(dtype).reshape(8, 32), tmp_path / "a.safetensors"
    theirs = torch.arange(256, dtype=torch.uint8).view(getattr(torch, dtype.name)).reshape(8, 32)
    torch.save({"a": theirs.T}, tmp_path / "a.pt")
    pc.save({"a": pc.from_numpy(array).T}, path)
    for file, mmap in itertools.product((path, tmp_path / "a.pt"), (False, True)):
        assert pc.io.inspect(file)["a"].dtype == dtype
        assert_bits(pc.load(file, mmap)["a"], array.T)
    read = pytest.importorskip("safetensors.torch").load_file(path)["a"]
    assert read.dtype == theirs.dtype
    assert torch.equal(read.view(torch.uint8), theirs.view(torch.uint8).T)


@each_float8
def test_what_cannot_name_it_refuses_it(dtype, tmp_path):
    t = pc.ones(2, dtype)
    for name in "a.npy", "a.npz", "a.pdparams", "a.pdtensor":
        with pytest.raises(ValueError, match=rf"{dtype}.*use \.safetensors"):
            pc.save(t, tmp_path / name)
    assert not list(tmp_path.iterdir())
    for refused in (
        t.get_tensor,
        lambda: pc.core.LoDTensor().set(t.numpy(), pc.CPUPlace()),
        lambda: pc.core.tensor_to_py_array(t),
        lambda: pc.core.dtype_to_py_dtype_str(dtype),
    ):
        with pytest.raises(ValueError, match=f"cannot carry a {dtype}"):
            refused()
    np.save(tmp_path / "a.npy", t.numpy())
    with pytest.raises(ValueError, match=r"a\.npy.*(float8|<f1)"):
        pc.load(tmp_path / "a.npy")
