"""What a fused function is given, and what its caller gets back."""

import dataclasses
from collections import OrderedDict, defaultdict, namedtuple
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import paddle_cy as pc
from tests.strategies import BFLOAT16

Pair = namedtuple("Pair", "left right")


def grid():
    return np.arange(1, 17, dtype=np.float32).reshape(4, 4)


def received(*arguments, **keywords):
    seen = {}
    pc.fuse(lambda *given, **named: seen.update(enumerate(given), **named))(*arguments, **keywords)
    return list(seen.values())


@pytest.mark.parametrize("dtype", ["bool", "uint16", "float16", BFLOAT16, "float64", "complex64"])
def test_an_array_comes_in_as_a_tensor_on_the_same_memory(dtype):
    array = grid().astype(dtype)[::-1, ::2]
    for tensor in received(array, named=array):
        assert type(tensor) is pc.Tensor
        assert (tensor.data_ptr(), tensor.strides) == (array.ctypes.data, array.strides)
        assert tensor.dtype == array.dtype


def test_arrays_are_found_in_containers_which_keep_their_types():
    a = grid()
    given = [(a, "text"), {"key": [a]}, Pair(a, 1), OrderedDict(key=a), defaultdict(list, key=a)]
    [seen] = received(given)
    assert list(map(type, seen)) == list(map(type, given))
    found = seen[0][0], seen[1]["key"][0], seen[2].left, seen[3]["key"], seen[4]["key"]
    assert type(found[0]) is pc.Tensor
    assert all(each is found[0] for each in found)
    assert given[0][0] is given[1]["key"][0] is a


def test_all_else_comes_in_as_it_is():
    class Subclass(np.ndarray):
        pass

    circle = []
    circle.append(circle)
    others = [
        np.ma.masked_less(grid(), 3), grid().view(Subclass), grid().astype(">f4"), np.array(["a"]),
        np.array([None]), np.zeros(2, "M8[s]"), np.float32(1), [1, [2]], {"a": 1}, pc.ones(2), circle, None,
    ]  # fmt: skip
    assert all(a is b for a, b in zip(received(*others), others, strict=True))


def test_writes_reach_the_caller_and_a_memory_map(tmp_path):
    @pc.fuse
    def double(x):
        x[...] = x * 2
        x[0] += 1

    mapped = np.memmap(tmp_path / "map", np.float32, "w+", shape=(4, 4))
    mapped[...] = grid()
    array, expected = grid(), grid()
    double(array), double(mapped), double.__wrapped__(expected)
    mapped.flush()
    assert_array_equal(array, expected)
    assert_array_equal(np.fromfile(tmp_path / "map", np.float32), expected.ravel())


def test_a_read_only_argument_stays_so():
    array = grid()
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pc.fuse(lambda x: np.add(x * 2, 1, out=x))(array)
    assert not pc.fuse(lambda x: x[1:])(array).flags.writeable
    assert_array_equal(array, grid())


@pytest.mark.parametrize("fails", [False, True])
def test_changes_to_lists_and_dicts_reach_the_caller_as_arrays(fails):
    @pc.fuse
    def change(items, named, empty):
        items.append(items.pop(0) * 2)
        named["new"] = named.pop("old")
        empty.append(items[0] + 1)
        if fails:
            raise KeyError

    a, b = grid(), grid()
    items, named, empty = [a, b], {"old": a}, []
    with pytest.raises(KeyError) if fails else nullcontext():
        change(items, named, empty)
    assert items[0] is b
    assert list(named) == ["new"]
    assert named["new"] is a
    assert type(items[1]) is type(empty[0]) is np.ndarray
    assert_array_equal([items[1], empty[0]], [a * 2, b + 1])


def test_results_leave_as_arrays_through_containers_without_a_copy():
    inside = []

    @pc.fuse
    def spread(x):
        inside.append(y := x * 2)
        return [y, (y, 3), {"key": Pair(y, x[1:])}]

    a = grid()
    first, (second, three), named = spread(a)
    assert type(first) is np.ndarray
    assert first is second is named["key"].left
    assert three == 3
    assert first.flags.writeable
    assert first.ctypes.data == inside[0].data_ptr()
    assert named["key"].right.ctypes.data == a[1:].ctypes.data


def test_an_argument_that_is_returned_is_the_object_given():
    a, tensor = grid(), pc.ones(4)
    items = [a]
    assert pc.fuse(lambda x: x.__iadd__(1))(a) is a
    assert pc.fuse(lambda x: x)(items) is items
    assert pc.fuse(lambda x, t: x)(a, tensor) is a


def test_results_stay_tensors_unless_the_arguments_are_arrays_alone():
    add = pc.fuse(lambda *given: sum(given, pc.ones(4)))
    assert type(add()) is type(add(pc.ones(4))) is type(add(grid(), pc.ones(4))) is pc.Tensor
    assert type(add(grid(), 2)) is np.ndarray


def test_a_result_with_a_gradient_or_in_an_object_stays_a_tensor():
    weight, box = pc.to_tensor([2.0], stop_gradient=False), dataclasses.make_dataclass("Box", ["value"])
    product, boxed = pc.fuse(lambda x: (x * weight, box(x + 1)))(grid())
    assert pc.grad(product.sum(), weight)[0].item() == grid().sum()
    assert type(boxed.value) is pc.Tensor
    assert_array_equal(boxed.value, grid() + 1)


def test_a_result_on_a_device_stays_a_tensor(place):
    result = pc.fuse(lambda x: (x * 2).to(place) + 1)(grid())
    assert type(result) is (pc.Tensor if place.is_gpu_place() else np.ndarray)
    assert result.tolist() == (grid() * 2 + 1).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "x.sum()", "x[1, 2]", "x[1, 2, ...]", "(x * 2)[1, 2]", "(x * 2)[1, 2, ...]", "x[0, 0, ...] * 2",
        "x[0] @ x[1]", "np.median(x)", "(x * 2).argmax()", "(x > 3).any()", "x.sum().astype('float64')",
        "np.trace(x)", "np.take(x, 3)", "max(x[0])", "x[:1, :1].squeeze()", "x.sum(keepdims=True)[0, 0]",
    ],
)  # fmt: skip
def test_a_result_with_no_axes_is_a_scalar_or_an_array_as_in_numpy(text):
    function = eval(f"lambda x: {text}")
    actual, expected = pc.fuse(function)(grid()), function(grid())
    assert (type(actual), actual.dtype, actual) == (type(expected), expected.dtype, expected)


def test_empty_arrays_and_those_of_many_axes_work():
    function = pc.fuse(lambda x: (x * 2 + 1).sum(-1))
    for array in (np.ones((0, 3)), np.ones((3, 0)), np.ones((2,) * 13), np.ones((1,) * 40 + (5,))):
        assert_array_equal(function(array), function.__wrapped__(array), strict=True)
