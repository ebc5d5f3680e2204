"""roll, tile, repeat and pad against NumPy, both directly and as the tracer sees them."""

import hypothesis.extra.numpy as hnp
import hypothesis.strategies as st
import numpy as np
import pytest
from hypothesis import given

import paddle_cy as pc
from paddle_cy import _registry
from tests.strategies import arrays, assert_same, placed

small = arrays(hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
counts = st.integers(0, 3)


def check(place, name, array, *arguments, **keywords):
    expected = getattr(np, name)(array, *arguments, **keywords)
    tensor, seen = placed(array, place), []

    def hook(op, inputs, attrs):
        seen.append(op)
        return op.run(inputs, attrs)

    results = [getattr(pc, name)(tensor, *arguments, **keywords)]
    replaced, mode = _registry.set_hook(hook), _registry.Mode()
    try:
        results.append(getattr(pc, name)(tensor, *arguments, **keywords))
    finally:
        del mode
        _registry.set_hook(replaced)
    assert seen
    assert not any(op.writes for op in seen)
    for result in results:
        assert_same(result, expected)
        assert result.flags.writeable and result.place.is_gpu_place() == place.is_gpu_place()
        assert not np.shares_memory(result.numpy(), array)


@given(small, st.data())
def test_roll_matches_numpy(place, array, data):
    shift = st.integers(-9, 9)
    check(place, "roll", array, data.draw(shift))
    if array.ndim:
        axes = data.draw(st.lists(st.integers(-array.ndim, array.ndim - 1), min_size=1, max_size=4))
        check(place, "roll", array, data.draw(shift | st.tuples(*[shift] * len(axes))), axis=tuple(axes))
        check(place, "roll", array, (1, 2), axes[0])


@given(small, counts | st.lists(counts, max_size=4))
def test_tile_matches_numpy(place, array, reps):
    check(place, "tile", array, reps)


@given(small, st.data())
def test_repeat_matches_numpy(place, array, data):
    axis = data.draw(st.sampled_from([None, *range(-array.ndim, array.ndim)]))
    side = array.size if axis is None else array.shape[axis]
    each = hnp.arrays(np.uint8, st.sampled_from([(), (1,), (side,)]), elements=counts)
    check(place, "repeat", array, data.draw(counts | each), axis=axis)


@given(arrays(hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4)), st.data())
def test_pad_matches_numpy(place, array, data):
    pair = st.tuples(counts, counts)
    forms = counts | pair | st.tuples(*[pair] * array.ndim) | st.tuples(*[st.tuples(counts)] * array.ndim)
    check(place, "pad", array, data.draw(forms), constant_values=data.draw(forms))


def test_pad_takes_widths_by_axis():
    expected = np.pad(np.ones((2, 2, 2)), ((1, 1), (0, 0), (0, 2)))
    assert_same(pc.pad(pc.ones((2, 2, 2)), {0: 1, -1: (0, 2)}), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: pc.roll(t, (1, 2, 3), (0, 1)), ValueError, "different lengths"),
        (lambda t: pc.roll(t, 1, 2), np.exceptions.AxisError, "axis 2"),
        (lambda t: pc.tile(t, -1), ValueError, "-1"),
        (lambda t: pc.tile(t, 1.5), TypeError, "float"),
        (lambda t: pc.repeat(t, -1), ValueError, "-1"),
        (lambda t: pc.repeat(t, [1, -1], 0), ValueError, "negative"),
        (lambda t: pc.repeat(t, [1, 2], 1), ValueError, "size 3"),
        (lambda t: pc.repeat(t, [2**63 - 1, 2**63 - 1, 3], 1), ValueError, "too big"),
        (lambda t: pc.repeat(t.T, [2**62, 2**62, 0], 0), ValueError, "too big"),
        (lambda t: pc.repeat(t, np.ones(2), 0), TypeError, "float64"),
        (lambda t: pc.pad(t, -1), ValueError, "-1"),
        (lambda t: pc.pad(t, 1.0), TypeError, "1.0"),
        (lambda t: pc.pad(t, (1, 2, 3)), ValueError, r"\(3,\)"),
        (lambda t: pc.pad(t, 1, "fringe"), ValueError, "fringe"),
        (lambda t: pc.pad(t, 1, "edge", constant_values=1), ValueError, "constant_values"),
        (lambda t: pc.pad(t, 1, constant_values=300), OverflowError, "300"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(pc.zeros((2, 3), "uint8"))


def test_repeating_by_counts_keeps_the_place(place):
    result = pc.repeat(pc.arange(3, place=place), [2, 0, 1])
    assert (result.place, result.tolist()) == (place, [0, 0, 2])


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("xp", [np, pc])
def test_a_border_that_repeats_elements_has_a_gradient(mode, xp):
    positions, widths = np.arange(6).reshape(2, 3), ((1, 0), (2, 7))
    leaf = pc.to_tensor(positions, "float32", stop_gradient=False)
    padded, expected = xp.pad(leaf, widths, mode), np.pad(positions, widths, mode)
    padded.sum().backward()
    assert padded.tolist() == xp.pad(leaf.detach(), widths, mode).tolist() == expected.tolist()
    assert leaf.grad.ravel().tolist() == np.bincount(expected.ravel()).tolist()
    assert xp.pad(leaf.T, 1, mode).flags.fnc


def test_pad_takes_numpys_other_modes():
    assert pc.pad([2.0, 4], 2, "linear_ramp", end_values=(0, 8)).tolist() == [0, 1, 2, 4, 6, 8]
