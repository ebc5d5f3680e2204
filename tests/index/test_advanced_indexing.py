"""Indexing with arrays, masks and bools, against NumPy."""

import threading

import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from paddle_cy._array import _backend
from paddle_cy._registry import OPS
from paddle_cy.ops import indexing
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, cast, dtypes, placed, sample

INDEX_DTYPES = [dtype for dtype in DTYPES if dtype.kind in "iu"]
S = np.s_


@st.composite
def index_arrays(draw, side, points):
    shape = tuple(draw(st.sampled_from([n, n, n, 1])) for n in points[draw(st.integers(0, len(points))) :])
    array = draw(arrays(shape, st.sampled_from(INDEX_DTYPES)))
    low = -side if array.dtype.kind == "i" or array.itemsize == 8 else 0
    beyond = draw(st.integers(0, 15)) == 7
    values = np.random.default_rng(draw(st.integers(0, 99))).integers(low, max(side + beyond, 1), shape)
    array[...] = values.astype(array.dtype)
    return array


@st.composite
def keys(draw, shape):
    """Mostly valid keys of every kind of item."""
    points = tuple(draw(st.lists(st.sampled_from([2, 3, 1, 9, 0, 2]), min_size=1, max_size=2)))
    kinds = ["array"] * 5 + ["slice"] * 3 + ["mask", "mask", "int", "none", "bool", "ellipsis", "stop"]
    key, axis = [], 0
    while len(key) < 7:
        kind = draw(st.sampled_from(kinds))
        if kind == "none":
            key.append(None)
        elif kind == "bool":
            key.append(draw(st.sampled_from([True, True, False, np.True_, np.array(True)])))
        elif kind == "ellipsis":
            kinds.remove("ellipsis")
            key.append(...)
            axis = draw(st.integers(axis, len(shape)))
        elif axis == len(shape) or (kind == "stop" and "ellipsis" in kinds):
            break
        elif kind == "mask":
            rank = draw(st.integers(1, len(shape) - axis))
            key.append(draw(arrays(shape[axis : axis + rank], bool)))
            axis += rank
        else:
            side = shape[axis]
            items = {"array": index_arrays(side, points), "int": st.integers(-side, max(side - 1, 0))}
            key.append(draw(items.get(kind, st.slices(side))))
            axis += 1
    return tuple(key)


@st.composite
def cases(draw):
    """An array, a key for NumPy, and the same key with some arrays as tensors or lists."""
    shape = tuple(draw(st.lists(st.sampled_from([3, 2, 4, 5, 1, 9, 3, 2, 4, 0]), max_size=4)))
    array, theirs, ours = draw(arrays(shape)), [], []
    for item in draw(keys(shape)):
        form = draw(st.sampled_from(["array", "tensor", "list"])) if isinstance(item, np.ndarray) else "array"
        theirs.append(item.tolist() if form == "list" and item.dtype != np.uint64 else item)
        ours.append(pc.from_numpy(item) if form == "tensor" and item.dtype != np.uint64 else theirs[-1])
    return array, tuple(theirs), tuple(ours)


def selects(array, key):
    """What NumPy selects, or None where it refuses the key."""
    try:
        return np.asarray(array[key])
    except (IndexError, OverflowError, DeprecationWarning):  # older NumPy only warns if nothing is selected
        return None


@settings(max_examples=max(settings().max_examples, 500))
@given(cases())
def test_get_matches_numpy(place, case):
    array, theirs, ours = case
    tensor, expected = placed(array, place), selects(array, theirs)
    if expected is None:
        with pytest.raises(IndexError):
            tensor[ours]
        return
    for result in (tensor[ours], indexing.getitem(tensor, ours)):
        assert_same(result, expected)
        if expected.size and not any(isinstance(item, pc.Tensor) and item.ndim == 0 for item in ours):
            assert (result._storage is tensor._storage) == np.shares_memory(expected, array)
    plain, operands = indexing.split_key(ours)
    if all(operand.dtype != pc.bool for operand in operands):
        assert OPS["getitem"].infer(tensor, *operands, key=plain) == (expected.shape, expected.dtype)


def values_for(data, shape, dtype):
    shape = shape[data.draw(st.sampled_from([0, 0, 0, 1, len(shape)])) :]
    return data.draw(arrays(tuple(data.draw(st.sampled_from([n, n, n, 1])) for n in shape), dtype))


@settings(max_examples=max(settings().max_examples, 400))
@given(cases(), st.data())
def test_set_matches_numpy(place, case, data):
    array, theirs, ours = case
    tensor, expected, selected = placed(array, place), array.copy(), selects(array, theirs)
    if selected is None:
        with pytest.raises(IndexError):
            tensor[ours] = 1
    else:
        value = values_for(data, selected.shape, data.draw(st.sampled_from([array.dtype, np.dtype("int8")])))
        # NumPy leaves the order of repeated writes open, so the oracle makes them one by one.
        spread = np.broadcast_to(cast(value, array.dtype), selected.shape)
        targets = np.asarray(np.arange(array.size).reshape(array.shape)[theirs])
        for target, item in zip(targets.flat, spread.flat, strict=True):
            expected.flat[target] = item
        data.draw(st.sampled_from([pc.Tensor.__setitem__, indexing.setitem]))(tensor, ours, value)
    assert_same(tensor, expected)


@settings(max_examples=max(settings().max_examples, 200))
@given(cases(), st.data())
def test_scatter_add_matches_add_at(place, case, data):
    array, theirs, ours = case
    selected, before = selects(array, theirs), array.copy()
    if selected is not None:
        value = values_for(data, selected.shape, array.dtype)
        wide = np.float32 if array.dtype in (np.float16, BFLOAT16) else array.dtype
        sums = array.astype(wide).ravel()
        targets = np.asarray(np.arange(array.size).reshape(array.shape)[theirs])
        np.add.at(sums, targets.ravel(), np.broadcast_to(value.astype(wide), selected.shape).ravel())
        expected = sums.reshape(array.shape).astype(array.dtype)
        tensor = placed(array, place)
        assert_same(indexing.scatter_add(tensor, ours, value), expected)
        assert_same(tensor, before)


def test_scatter_add_rounds_16_bit_floats_once(default_place):
    total = indexing.scatter_add(pc.zeros(1, "bfloat16"), np.zeros(10_000, int), 1)
    assert total.item() == 9984


def _large_cases():
    rng = np.random.default_rng(0)

    def below(side, *shape):
        return rng.integers(-side, side, shape)

    def mask(density, *shape):
        return rng.random(shape) < density

    yield from (((9001, width), S[...], below(9001, 12_000)) for width in (1, 3, 6, 12, 25))
    yield (300, 700), S[...], below(300, 400)
    yield (3, 300_000), S[...], [2, 0, 2]
    yield (200, 1500), S[:, ::2], below(200, 300).astype(np.int16)
    yield (900, 120), S[::-1, ::-3], below(900, 2000).astype(np.int32)
    yield (200, 1500), S[...], S[:, below(1500, 1300)]
    yield (30_000, 3), S[...], S[:, [2, 0, 1, 0]]
    yield (400, 300), "T", below(300, 500)
    yield (20, 50, 70), S[:, :, 3:], S[:, below(50, 9, 11)]
    yield (300, 301), S[...], (below(300, 70_001), below(301, 70_001).astype(np.int32))
    yield (300, 301), S[...], (below(300, 250, 1), below(301, 270))
    yield from (((500, 403), S[...], mask(density, 500, 403)) for density in (0.01, 0.1, 0.5, 0.99, 1))
    yield (500, 403), S[:, 1:], mask(0.5, 402, 500).T
    yield (200, 203, 3), S[...], mask(0.5, 200, 203)
    yield (2000, 100), S[...], mask(0.5, 2000)
    yield (50, 3000), S[...], S[:, mask(0.5, 3000)]


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_large_selections_match_numpy(dtype, isa, threads):
    pool = sample(1_000_000, dtype)
    for shape, view, key in _large_cases():
        base = pool[: np.prod(shape)].reshape(shape).copy()
        array = base.T if isinstance(view, str) else base[view]
        tensor, expected = pc.from_numpy(array), array.copy()
        selected = array[key]
        assert np.array_equal(tensor[key].numpy(), selected), (shape, view)
        targets = np.arange(array.size).reshape(array.shape)[key].ravel()
        values = pool[-selected.size :].reshape(selected.shape)
        tensor[key] = values
        expected.ravel()[targets] = values.ravel()
        assert np.array_equal(array, expected), (shape, view)
        tensor[key] = expected[key] = 101
        assert np.array_equal(array, expected), (shape, view)


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
def test_flat_indices_may_turn_negative_part_way(index_dtype, isa):
    array, index = sample(5000, "float32"), np.r_[np.arange(3000), -1, 2999, -5000].astype(index_dtype)
    tensor = pc.array(array)
    assert_same(tensor[index], array[index])
    tensor[index] = array[index] = np.arange(index.size, dtype="float32")
    assert_same(tensor, array)


def test_rows_too_many_for_the_cache_keep_their_order(isa, threads):
    rng = np.random.default_rng(3)
    array, index = rng.integers(0, 255, (80_000, 301), np.uint8), rng.integers(0, 80_000, 80_000)
    tensor = pc.array(array)
    for _ in range(2):  # only memory that has been used before is written past the cache
        assert np.array_equal(tensor[index].numpy(), array[index])
    tensor[index] = array
    array[index] = array.copy()
    assert np.array_equal(tensor.numpy(), array)


@pytest.mark.parametrize("width", [1, 40])
def test_large_sums_keep_c_order(width, isa, threads):
    rng = np.random.default_rng(1)
    index, values = rng.integers(0, 500, 20_000), rng.standard_normal((20_000, width), np.float32)
    expected = np.zeros((500, width), np.float32)
    np.add.at(expected, index, values)
    assert_same(indexing.scatter_add(pc.zeros((500, width), "float32"), index, values), expected)


@pytest.mark.parametrize(
    ("shape", "key", "selected"),
    [
        ((3, 4), S[[0, 2], ::-1], (2, 4)),
        ((3, 4, 5), S[None, [2, 0]], (1, 2, 4, 5)),
        ((2, 3, 4), S[0, :, [0, 1]], (2, 3)),
        ((2, 3, 4), S[:, [0, 1, 2, 0, 1], ..., [1]], (5, 2)),
        ((3, 4), [], (0, 4)),
        ((3, 4), ((0, 1), range(2)), (2,)),
        ((), True, (1,)),
        ((3, 4), np.zeros(0, bool), (0, 4)),
    ],
)
def test_axes_come_in_numpys_order(place, shape, key, selected):
    array = sample(shape, "float32")
    assert array[key].shape == selected
    assert_same(placed(array, place)[key], array[key])


def test_uint8_indices_are_not_a_mask(default_place):
    assert pc.arange(10, 13)[np.array([1, 0, 1], np.uint8)].tolist() == [11, 10, 11]


def test_any_non_zero_byte_of_a_mask_is_true(isa):
    flags = np.arange(3000).astype(np.uint8)
    assert_same(pc.arange(3000)[flags.view(bool)], np.flatnonzero(flags))


def test_a_0d_tensor_selects_a_view_and_a_0d_array_a_copy(default_place):
    tensor = pc.zeros((2, 3))
    tensor[pc.asarray(1)][:] = 1
    tensor[np.array(0)][:] = 1
    assert tensor.tolist() == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        (S[[0], [5]], 1, IndexError, "index 5 is out of bounds for axis 1 with size 4"),
        (S[None, :, [0, -5]], 1, IndexError, "index -5 is out of bounds for axis 1"),
        (S[[3], :0], 1, IndexError, "index 3 is out of bounds"),
        (np.r_[np.zeros(50_000, int), 3], 1, IndexError, "index 3 is out of bounds"),
        (np.r_[-(2**63), np.zeros(20, int)], 1, IndexError, "index -9223372036854775808"),
        (np.r_[2**32, np.zeros(20, int)], 1, IndexError, "index 4294967296"),
        ([2**70], 1, IndexError, "valid indices"),
        ([0.0], 1, IndexError, r"valid indices, got \[0.0\]"),
        (np.zeros(0), 1, IndexError, "an array of float64"),
        (1.0, 1, IndexError, "got 1.0"),
        ("a", 1, IndexError, "got 'a'"),
        (b"\0", 1, IndexError, "valid indices"),
        ([slice(1)], 1, IndexError, "valid indices"),
        (S[[0], [0], [0]], 1, IndexError, "too many indices"),
        (S[..., [0], ...], 1, IndexError, "single ellipsis"),
        (S[[0, 1], [0, 1, 2]], 1, IndexError, r"shapes \(2,\), \(3,\)"),
        (S[:, np.ones(3, bool)], 1, IndexError, r"shape \(3,\) does not match axis 1, of size 4"),
        (np.zeros((1,) * 64, int), 1, IndexError, "65 dimensions"),
        ([[0], [0, 1]], 1, ValueError, "inhomogeneous"),
        ([0, 1], [1, 2, 3], ValueError, r"shape \(3,\) into the selected shape \(2, 4\)"),
        (np.ones((3, 4), bool), [1, 2], ValueError, r"shape \(2,\)"),
        (np.ones((3, 4), bool), [[1]], TypeError, "at most one axis"),
        ([0], 300, OverflowError, "300"),
    ],
)
def test_a_bad_assignment_raises_as_numpy_does_and_writes_nothing(
    default_place, key, value, error, message, isa
):
    with pytest.raises((error, DeprecationWarning)):  # as in `selects`
        np.zeros((3, 4), np.uint8)[key] = value
    tensor = pc.zeros((3, 4), "uint8")
    with pytest.raises(error, match=message):
        tensor[key] = value
    assert not tensor.numpy().any()
    assert tensor._storage.version == 0


def test_assignment_checks_the_flag_and_bumps_the_version(default_place):
    tensor = pc.zeros(3)
    for version, key in enumerate(([0], np.ones(3, bool), True), 1):
        tensor[key] = 1
        assert tensor._storage.version == version
        with pytest.raises(ValueError, match="read-only"):
            tensor.broadcast_to(3)[key] = 2


@pytest.mark.parametrize("size", [7, 50_000])
def test_values_and_keys_may_overlap_the_destination(default_place, size, threads):
    order = np.random.default_rng(2).permutation(size)
    expected = np.empty_like(order)
    expected[order] = order[::-1]
    tensor = pc.array(order)
    tensor[tensor] = tensor[::-1]
    assert_same(tensor, expected)

    flags = pc.array(order % 2 == 0)
    flags[flags[::-1]] = False
    assert_same(flags, (order % 2 == 0) & (order[::-1] % 2 == 1))

    tensor = pc.array(order)
    tensor[np.arange(size) > 0] = tensor[:-1]
    assert_same(tensor, np.r_[order[0], order[:-1]])


def test_keys_changed_by_another_thread_stay_in_bounds():
    index, mask, done = np.zeros(200_000, np.int64), np.zeros(200_000, bool), threading.Event()

    def meddle():
        while not done.is_set():
            index[-5000:], mask[:] = 2**40, True
            index[-5000:], mask[:] = 0, False

    table = pc.ones(200_000)
    thread = threading.Thread(target=meddle)
    thread.start()
    try:
        for _ in range(30):
            assert table[mask].numpy().all()
            try:
                table[index] = 1
                assert table[index].numpy().all()
            except IndexError:
                continue
    finally:
        done.set()
        thread.join()


@given(dtypes)
def test_a_back_end_gets_masks_from_nonzero_gather_and_scatter(dtype):
    backend, array = _backend.backend_for(pc.CPUPlace()), sample((4, 5, 2), dtype)
    mask = sample((4, 5), np.bool_)
    scan = backend.scan_mask(pc.from_numpy(mask))
    selected, table = pc.empty((scan.count, 2), dtype), pc.zeros(array.shape, dtype)
    _backend.Backend.compress(backend, selected, pc.from_numpy(array), scan, 0)
    _backend.Backend.expand(backend, table, selected, scan, 0)
    assert_same(selected, array[mask])
    array[~mask] = 0
    assert_same(table, array)


def test_a_recorded_key_is_plain_data():
    plain, operands = indexing.split_key(
        S[np.int8(1), [0, 1], np.int64(2) :, None, ..., np.True_, pc.asarray(0)]
    )
    assert repr(plain) == repr((1, "operand", slice(2, None), None, ..., True, "operand"))
    assert [operand.shape for operand in operands] == [(2,), ()]


def test_a_masks_selection_has_no_inferred_shape():
    with pytest.raises(ValueError, match="depends on the data"):
        OPS["getitem"].infer(pc.zeros(3), pc.ones(3, "bool"), key=(indexing.OPERAND,))
