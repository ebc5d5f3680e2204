"""The paths that only a device has: specialised kernels, wide accesses, tiles, passes and 64-bit counts."""

import itertools

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._registry import OPS
from paddle_cy.cuda import _index
from paddle_cy.ops.ufunc import Elementwise
from tests.strategies import BFLOAT16, DTYPES, assert_same, cast, sample

pytestmark = pytest.mark.cuda

REAL_DTYPES = [dtype for dtype in DTYPES if dtype.kind != "c"]


def on_gpu(array):
    return pc.asarray(array, place="gpu")


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        near = [
            0,
            1,
            2,
            3,
            7,
            8,
            63,
            64,
            65,
            -1,
            -2,
            -7,
            2**24 + 2**16 + 1,
            2**60 + 2**52 + 1,
            -(2**62) - 2**54 - 1,
        ]
        return np.array([limits.min, limits.max, *(n for n in near if limits.min <= n <= limits.max)], dtype)
    values = [0.0, -0.0, 0.3, -0.5, 1, -1, 1.5, 2.5, -7, 128, 255.9, 65520, 2**31, -(2**63), 2.0**64, 6e-8]
    values = np.array(
        [*values, 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 1e-40, 1e300, np.inf, -np.inf, np.nan]
    )
    if dtype.kind == "c":
        values = np.stack([values, np.roll(values, 3)], 1).view(complex)[:, 0]
    return cast(values, dtype)


LAYOUTS = [
    lambda x: x[:, 1:-1, 16:48],
    lambda x: x[::-1, :, ::-1],
    lambda x: x[..., ::2],
    lambda x: x.transpose(0, 2, 1),
    lambda x: x.transpose(2, 1, 0)[3:, ::-1],
    lambda x: x.reshape(-1, 4)[:, :3],
]


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_copies_of_every_plan(variant, dtype):
    array = sample((3, 70, 64), dtype)
    for layout in LAYOUTS:
        assert_same(layout(on_gpu(array)).copy(), layout(array))
        target, expected = on_gpu(array), array.copy()
        layout(expected)[...] = values = sample(layout(array).shape, dtype, 1)
        layout(target)[...] = on_gpu(values)
        assert_same(target, expected)


@pytest.mark.parametrize(("source", "target"), [("float32", BFLOAT16), ("uint8", "float64")])
def test_casts_of_every_plan(variant, source, target):
    array = sample((3, 70, 64), source)
    for layout in [lambda x: x, *LAYOUTS]:
        assert_same(layout(on_gpu(array)).astype(target), layout(array).astype(target))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_round_and_saturate_as_on_the_cpu(source):
    values = edge_values(source)
    for target in DTYPES:
        assert_same(on_gpu(values).astype(target), pc.asarray(values).astype(target).numpy())


@pytest.mark.parametrize(
    "op", [op for op in OPS.values() if isinstance(op, Elementwise)], ids=lambda op: op.name
)
def test_each_expression_agrees_with_the_cpu_on_edge_values(op):
    mixed = [(np.dtype(a), np.dtype(b)) for a, b in ("lL", "Ll")] if op.name in ("less", "equal") else []
    for dtypes in [(dtype,) * op.ufunc.nin for dtype in REAL_DTYPES] + mixed:
        arrays = (
            np.ix_(*map(edge_values, dtypes)) if dtypes[0].kind != "b" else np.ix_(*[[0, 1]] * len(dtypes))
        )
        arrays = [array.astype(dtype) for array, dtype in zip(arrays, dtypes, strict=True)]
        if dtypes[0].kind in "iub" and op.name in ("pow", "reciprocal"):
            arrays[-1] = arrays[-1][..., arrays[-1].ravel() > 0]
        try:
            expected = op(*map(pc.asarray, arrays))
        except TypeError:
            continue
        result = op(*map(on_gpu, arrays))
        if expected.dtype.kind in "iub" or op.name == "nextafter":
            assert_same(result, expected.numpy())
            continue
        assert result.dtype == expected.dtype
        bits = {2: 7 if result.dtype == BFLOAT16 else 10, 4: 20, 8: 48}[result.itemsize]
        got, wanted = (each.astype("float64").numpy() for each in (result, expected))
        tiny = 1e-44 if result.itemsize == 4 else 0
        np.testing.assert_allclose(got, wanted, 2.0**-bits, tiny, err_msg=str(dtypes))


@pytest.mark.parametrize("exponent", [2, 0.5, -1])
def test_simple_powers_are_the_cpus_exactly(exponent):
    for dtype in (BFLOAT16, np.dtype("float32")):
        values = edge_values(dtype)
        assert_same(on_gpu(values) ** exponent, (pc.asarray(values) ** exponent).numpy())


@pytest.mark.parametrize(("value", "width"), [(7.0, 4), (np.arange(8.0), 16)])
def test_a_broadcast_value_is_scattered_in_whole_words(monkeypatch, fresh_plans, value, width):
    launches, launch = {}, _index.launch

    def recorded(kernel, operand, variables, arguments, *sizes):
        launches[kernel] = arguments
        launch(kernel, operand, variables, arguments, *sizes)

    monkeypatch.setattr(_index, "launch", recorded)
    x, expected = pc.zeros((5, 8), "float32", place="gpu"), np.zeros((5, 8), "float32")
    x[[3, 0, 4]] = expected[[3, 0, 4]] = value
    assert_same(x, expected)
    loop, *_, word = launches["index.scatter"]
    assert (word, loop.strides[1][-1]) == (width, width)


def test_elementwise_packs_tails_and_broadcasts(variant):
    x, y = sample((6, 64), "float16"), sample((6, 64), "float32", 1)
    for cut in (np.s_[:], np.s_[:, 1:], np.s_[:, :32], np.s_[0, :37]):
        assert_same(on_gpu(x)[cut] * on_gpu(y)[cut], x[cut] * y[cut])
    assert_same(on_gpu(x) * on_gpu(y)[0], x * y[0])
    assert_same(3 * on_gpu(y), 3 * y)


def test_an_overlapping_or_unaligned_destination():
    array = sample(50, "int32")
    x = on_gpu(array)
    x[1:] += x[:-1]
    array[1:] += array[:-1]
    assert_same(x, array)
    odd = pc.zeros(201, "uint8", place="gpu")[1:].view("int32")
    odd[...] = 2
    odd *= x
    assert_same(odd, 2 * array)
    assert (odd.sum().item(), (odd @ odd).item()) == (2 * array.sum(), 4 * array @ array)


def test_integers_beyond_the_dtype_compare_but_do_not_add():
    x = on_gpu(np.array([0, 255], np.uint8))
    assert [(x < 300).tolist(), (x == -1).tolist(), (x > -(2**70)).tolist()] == [
        [True] * 2,
        [False] * 2,
        [True] * 2,
    ]
    with pytest.raises(OverflowError, match="300"):
        x + 300
    with pytest.raises(OverflowError):
        x.astype("float32") + 10**400
    with pytest.raises(ValueError, match="negative power -2"):
        on_gpu([1, 2]) ** on_gpu([1, -2])


@pytest.mark.parametrize("name", ["sum", "argmax"])
def test_reductions_over_every_split_of_the_axes(variant, name):
    for array in (sample((5, 37, 300), "int32"), sample((3000, 2, 3), "int32")):
        for view in (lambda x: x, lambda x: x.T[::-1]):
            subsets = [None, 0, 1, 2, *(itertools.combinations(range(3), 2) if name == "sum" else ())]
            for axis in subsets:
                assert_same(
                    getattr(pc, name)(view(on_gpu(array)), axis), getattr(np, name)(view(array), axis)
                )


@pytest.mark.parametrize("dtype", ["bool", "int64", "uint64", "float32"])
def test_extremes_at_the_ends_of_a_dtype_are_found(dtype):
    values = edge_values(np.dtype(dtype))
    for end in (np.nanmin(values), np.nanmax(values)):
        array = np.full((3, 70), end)
        for name in ("max", "min", "argmax", "argmin"):
            assert_same(getattr(on_gpu(array), name)(1), getattr(array, name)(1))


def test_a_reduction_takes_many_axes_that_do_not_merge():
    array = sample((2,) * 14, "int16")
    assert_same(on_gpu(array).T.argmax(), array.T.argmax())
    assert_same(on_gpu(array).T.max(0), array.T.max(0))


def test_a_mean_is_one_launch(counting):
    x = on_gpu(array := sample((6, 9), "int16"))
    with counting() as used:
        result = x.mean(0)
    assert used.launches == 1
    assert_same(result, array.mean(0))


def test_a_long_float_sum_stays_accurate_and_the_first_nan_wins():
    array = np.full(300_000, 0.1, np.float32)
    assert on_gpu(array).sum().item() == pytest.approx(array.astype(float).sum(), rel=1e-6)
    array[[200_001, 250_000]] = np.nan
    assert on_gpu(array).argmin().item() == 200_001
    assert np.isnan(on_gpu(array).max().item())


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((70, 33), (33, 65)),
        ((2, 1, 3, 17), (3, 17, 2)),
        ((5000,), (5000, 3)),
        ((3, 0), (0, 2)),
        ((2, 3, 5), (5,)),
    ],
)
def test_matmul_tiles_batches_and_spans(variant, left, right):
    a, b = sample(left, "float32") % 4, sample(right[::-1], "int8") % 4
    assert_same(on_gpu(a) @ on_gpu(b).T, a @ b.T)


def test_gather_scatter_and_masks_over_many_blocks(variant):
    array, rng = sample((3000, 4), "float32"), np.random.default_rng(0)
    x, rows, mask = on_gpu(array), rng.integers(-3000, 3000, 5000), array > 50
    assert_same(x[rows], array[rows])
    assert_same(x.T[on_gpu(mask.T)], array.T[mask.T])
    values = sample((5000, 4), "float32", 1)
    x[rows], array[rows] = values, values
    x[mask], array[mask] = -1, -1
    assert_same(x, array)


@pytest.mark.parametrize("start", [0, 1])
def test_any_nonzero_byte_of_a_mask_is_true(start):
    flags = sample(100, "uint8") & 0x82
    assert_same(pc.nonzero(on_gpu(flags).view("bool")[start:])[0], np.flatnonzero(flags[start:]))


def test_a_mask_of_more_chunks_than_one_block_sums():
    mask = np.zeros(257 * 4096 + 5, bool)
    mask[[3, 4096, 256 * 4096 + 1, -1]] = True
    assert_same(pc.nonzero(on_gpu(mask))[0], np.flatnonzero(mask))


def test_more_axes_than_the_usual_kernels_hold():
    array = sample((2,) * 10, "int16")
    x = on_gpu(array).T
    assert_same(x.copy(), array.T)
    assert_same(x + on_gpu(array), array.T + array)
    assert_same(pc.concat([x, x], 3), np.concatenate([array.T] * 2, 3))
    assert_same(x.argmax(), array.T.argmax())


def test_offsets_beyond_four_gigabytes():
    try:
        x = pc.empty((5, 2**30 + 8), "uint8", place="gpu")[:, -3:]
    except MemoryError:
        pytest.skip("needs 5 GiB on the device")
    array = sample((5, 3), "uint8")
    x[...] = array
    x[[4, 0]] += 1
    array[[4, 0]] += 1
    assert_same(x[::-1].copy(), array[::-1])
    assert_same(x.sum(0), array.sum(0))
