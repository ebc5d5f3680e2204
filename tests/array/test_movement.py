"""Copies and joins."""

import ctypes
import functools
import mmap
import os
import warnings

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, cast, dtypes, placed, sample


@given(arrays())
def test_copies_are_c_ordered(place, array):
    t = placed(array, place)
    assert_same(t.copy(), array)
    assert_same(pc.ascontiguousarray(t), np.ascontiguousarray(array))
    assert t.copy().is_contiguous()
    assert t.contiguous().is_contiguous()
    assert t.copy("F").flags.f_contiguous
    assert (t.contiguous() is t) == array.flags.c_contiguous


@settings(max_examples=300)
@given(hnp.array_shapes(max_dims=4, min_side=0, max_side=4), st.booleans(), st.data())
def test_concat_and_stack_match_numpy(place, shape, stacking, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    lengths = st.just(shape[axis]) if stacking else st.integers(0, 4)
    shapes = lengths.map(lambda n: (*shape[:axis], n, *shape[axis:][1:]))
    pieces = data.draw(st.lists(arrays(shapes, data.draw(dtypes | st.just(dtypes))), min_size=1, max_size=4))
    ours, theirs = (pc.stack, np.stack) if stacking else (pc.concat, np.concatenate)
    result = ours([placed(piece, place) for piece in pieces], axis)
    if all(piece.dtype != BFLOAT16 for piece in pieces):
        assert result.dtype == theirs(pieces, axis).dtype
    expected = theirs([cast(piece, result.dtype) for piece in pieces], axis)
    assert_same(result, expected)
    assert result.is_contiguous()
    out = placed(data.draw(arrays(result.shape, result.dtype)), place)
    assert ours([pc.asarray(piece, place=place) for piece in pieces], axis, out=out) is out
    assert_same(out, expected)


def test_concat_forms():
    array = np.arange(6).reshape(2, 3)
    assert_same(pc.concatenate([array.T, 7], axis=None), np.concatenate([array.T, 7], axis=None))
    assert_same(pc.concat(pc.from_numpy(array)), np.concatenate(array))
    assert_same(pc.stack([1, 2], dtype="f4"), np.array([1, 2], "f4"))
    out = np.zeros((4, 3))
    assert pc.concat([array, array], out=out) is out
    assert out.tolist() == array.tolist() * 2
    assert_same(pc.concat([pc.arange(2)] * 100_000), np.tile(np.arange(2), 100_000))


def test_concat_into_its_own_inputs(default_place):
    t = pc.arange(6)
    pc.concat([t[4:], t[:4]], out=t)
    assert t.tolist() == [4, 5, 0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "pieces", "options", "error"),
    [
        ("concatenate", [], {}, ValueError),
        ("concatenate", [1, 2], {}, ValueError),
        ("concatenate", [[1], [[1]]], {}, ValueError),
        ("concatenate", [[[1]], [[1, 2]]], {}, ValueError),
        ("concatenate", [[1]], {"axis": 1}, np.exceptions.AxisError),
        ("concatenate", [[1]], {"out": np.zeros(2)}, ValueError),
        ("concatenate", [[1.5]], {"out": np.zeros(1, int)}, TypeError),
        ("concatenate", [[1]], {"out": np.zeros(1), "dtype": float}, TypeError),
        ("concatenate", iter([[1]]), {}, TypeError),
        ("stack", [], {}, ValueError),
        ("stack", [[1], [1, 2]], {}, ValueError),
        ("stack", [[1]], {"axis": 2}, np.exceptions.AxisError),
    ],
)
def test_bad_joins_raise_what_numpy_raises(name, pieces, options, error):
    for module in (np, pc):
        with pytest.raises(error):
            getattr(module, name)(pieces, **options)
    assert not np.any(options.get("out", 0))


def test_a_total_length_that_overflows_raises():
    with pytest.raises(ValueError, match="too big"):
        pc.concat([pc.broadcast_to(True, 2**62)] * 4)


def test_slice_concat_equals_concat_of_slices():
    array = sample((5, 12), "f4")
    keys = [np.s_[:, 8:], np.s_[::-1, :4:2], np.s_[:, 5, None]]
    assert_same(pc.slice_concat(array, keys, axis=1), np.concatenate([array[key] for key in keys], 1))


def guarded(array, at_end):
    """A copy that touches an unreadable page, so that a stray access kills the process."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        address, size = ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page)
        if os.name == "nt":
            assert ctypes.windll.kernel32.VirtualProtect(address, size, 1, ctypes.byref(ctypes.c_ulong()))
        else:
            assert ctypes.CDLL(None).mprotect(address, size, 0) == 0
    start = page + inner - array.nbytes if at_end else page
    result = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


LAYOUTS = [
    lambda x: x,
    lambda x: x[::-1, ::-1, ::-1],
    lambda x: x[:, ::-1],
    lambda x: x[..., ::-1],
    lambda x: x[..., -1],
    lambda x: x[::2, ::2],
    lambda x: x.reshape(-1)[::2],
    lambda x: x.reshape(-1)[::-3],
    lambda x: x.reshape(len(x), -1).T,
    lambda x: x.transpose(2, 0, 1),
    lambda x: x.transpose(1, 0, 2),
    lambda x: x.reshape(x.shape[::-1]).transpose(1, 2, 0),
]
PAIRS = [
    *((dtype, dtype) for dtype in ("u1", "i2", "f4", "f8", "c16")),
    *[("u1", "f2"), ("f4", "f2"), ("f2", "f4"), ("f4", BFLOAT16), (BFLOAT16, "f4"), ("f8", "i1")],
]


@pytest.mark.parametrize(("source_dtype", "target_dtype"), PAIRS, ids=str)
def test_kernels_stay_inside_their_buffers(source_dtype, target_dtype, isa):
    for shape in [(1, 5, 2), (7, 11, 3), (33, 67, 3), (32, 16, 4), (9, 19, 37)]:
        for at_end in (False, True):
            source = guarded(sample(shape, source_dtype), at_end)
            for layout in LAYOUTS:
                expected = layout(source).astype(target_dtype)
                packed = pc.from_numpy(guarded(np.zeros(expected.shape, target_dtype), at_end))
                packed[...] = layout(source)
                assert_same(packed, expected)
                spread, wanted = guarded(np.ones_like(source), at_end), np.ones_like(source)
                layout(pc.from_numpy(spread))[...] = packed
                layout(wanted)[...] = expected
                assert spread.tobytes() == wanted.tobytes()


@functools.cache
def image(dtype):
    return sample((701, 517, 3), dtype)


@pytest.mark.parametrize(("source_dtype", "target_dtype"), PAIRS, ids=str)
def test_large_copies_and_joins(source_dtype, target_dtype, isa, threads):
    for layout in LAYOUTS:
        view = layout(image(source_dtype))
        assert pc.from_numpy(view).astype(target_dtype).tobytes() == layout(image(target_dtype)).tobytes()
    pieces = [image(source_dtype), image(source_dtype)[::-1]]
    for axis in (0, 1, 2):
        assert pc.concat(pieces, axis).tobytes() == np.concatenate(pieces, axis).tobytes()


def test_every_pair_of_dtypes(isa):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        for source in DTYPES:
            array = sample(131, source)
            for target in DTYPES:
                assert_same(pc.from_numpy(array).astype(target), cast(array, target))


def test_a_tensor_past_2_31_elements():
    size = 2**31 + 4096
    t = pc.zeros(size, "uint8")
    t[size - 1] = 7
    t.set_element(2**31, 5)
    assert (len(t), t.get_element(size - 1), t[2**31 :: 4095].tolist()) == (size, 7, [5, 7])
    flipped = t[::-1].copy()
    assert (flipped[0].item(), flipped[4095].item(), np.count_nonzero(flipped.numpy())) == (7, 5, 2)
    pc.concat([t[2**31 :], t[: 2**31]], out=flipped)
    assert (flipped[0].item(), flipped[4095].item(), np.count_nonzero(flipped.numpy())) == (5, 7, 2)
    assert t.reshape(-1, 4096)[::-1, ::4095].T.copy()[:, 0].tolist() == [5, 7]


def test_a_subclass_that_yields_no_tensor_cannot_be_joined():
    class Broken(pc.Tensor):
        def reshape(self, *shape):
            return None

    with pytest.raises(TypeError, match="NoneType"):
        pc.concat([Broken([1])], None)


def test_stack_names_the_shapes_that_it_was_given():
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(1, 3\)"):
        pc.stack([pc.ones((2, 3)), pc.ones((1, 3))])


@pytest.mark.parametrize("channels", range(1, 18))
def test_pixels_of_any_width_are_transposed_and_cast_or_spaced(channels):
    image = np.random.default_rng(0).integers(256, size=(128, 128, channels), dtype="u1")
    turned, expected = pc.from_numpy(image).transpose(1, 0, 2), image.transpose(1, 0, 2)
    assert_same(turned.astype("float32"), expected.astype("float32"))
    spaced = pc.zeros((128, 256, channels), "uint8")
    spaced[:, ::2] = turned
    assert_same(spaced[:, ::2], expected)
