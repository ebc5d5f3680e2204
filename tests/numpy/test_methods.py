"""ndarray's members, under NumPy's own parameter names."""

import ctypes
import inspect
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from tests.strategies import DTYPES, assert_same, sample

KEYS = [0, -1, np.int8(5), slice(None), slice(9, 1, -3), slice(0), ..., [3, -2], np.arange(12) % 5 == 0]


def pair():
    array = np.random.default_rng(0).permutation(12).reshape(3, 4).astype(float)
    return array.T, pc.array(array).T


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.argpartition(1, axis=0),
        lambda x: x.partition(kth=[0, 1, 2]),
        lambda x: (x > 4).choose([x, -x]),
        lambda x: x.compress([True, False, True], axis=1),
        lambda x: x.put([1, 20], [7], mode="wrap"),
        lambda x: x.dot(b=x.T),
        lambda x: x[0, :1].searchsorted(v=x, side="right"),
        lambda x: x.var(0, mean=x[:1]),
        lambda x: x.std(1, ddof=1, mean=x[:, :1]),
        lambda x: setattr(x, "flat", [1, 2, 3, 4, 5]),
    ],
)
def test_a_method_gives_and_leaves_what_numpys_does(call):
    array, tensor = pair()
    expected, actual = call(array), call(tensor)
    assert_same(tensor, array)
    if expected is None:
        assert actual is None
    else:
        assert_same(actual, expected)


@pytest.mark.parametrize("key", KEYS, ids=repr)
def test_flat_reads_and_writes_in_c_order(key):
    array, tensor = pair()
    assert_same(tensor.flat[key], array.flat[key])
    tensor.flat[key] = array.flat[key] = -1
    assert_same(tensor, array)


def test_flat_is_a_sequence():
    array, tensor = pair()
    assert list(map(float, tensor.flat)) == np.asarray(tensor.flat).tolist() == list(array.flat)
    assert [len(each.flat) for each in (tensor, tensor[0, 0], tensor[:0])] == [12, 1, 0]
    assert tensor[:0].flat[:].shape == tensor.flat[np.empty(0).flat].shape == (0,)
    for key in (12, [0, -13]):
        with pytest.raises(IndexError, match="out of bounds"):
            tensor.flat[key] = 0
    for key in ((), (0, 0)):
        with pytest.raises(IndexError):
            tensor.flat[key] = 0
    assert_same(tensor, array)


# The members of ndarray that Tensor lacks, and the parameters that its methods lack, with the reasons.
SUBCLASSING = "a hook for subclasses of ndarray"
FIELDS = "`order` names the fields of a structured dtype, and there are none"
LACKING = {
    "resize": "a buffer and its layout never change",
    "__setstate__": "a pickle makes its tensor in one call",
    "__array_finalize__": SUBCLASSING,
    "__array_wrap__": SUBCLASSING,
    "__array_struct__": "NumPy takes the buffer first, and this one never says when its consumer is done",
    **dict.fromkeys(("itemset", "newbyteorder", "ptp", "tostring"), "NumPy 2 has removed it, or is about to"),
    **dict.fromkeys(("sort(order)", "argsort(order)", "partition(order)", "argpartition(order)"), FIELDS),
    **dict.fromkeys(("_set_shape", "_set_dtype"), "private to NumPy"),
    **dict.fromkeys(
        ("sort(descending)", "partition(descending)", "argpartition(descending)"),
        "newer than NumPy 2.4; NumPy's functions of these names take it",
    ),
    "dot(other)": "NumPy's method takes it as `b`, as ours does",
    "fill(value)": "NumPy's method takes it only by position, as ours does",
    "astype(subok)": "a keyword only, as is `copy`, which it comes before",
    "astype(copy)": "see `subok`",
}


def parameters_lacking(name):
    try:
        theirs = inspect.signature(getattr(np.ndarray, name)).parameters.values()
    except (TypeError, ValueError):  # a property, or an older NumPy
        return
    ours = inspect.signature(getattr(pc.Tensor, name)).parameters
    positions = [each.name for each in ours.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    for position, each in enumerate(theirs):
        if each.kind == each.POSITIONAL_ONLY:
            found = position < len(positions)
        elif each.kind == each.POSITIONAL_OR_KEYWORD:
            found = positions[position : position + 1] == [each.name]
            found = found and ours[each.name].kind == each.kind
        else:
            found = each.kind != each.KEYWORD_ONLY or each.name in ours
        if not found:
            yield f"{name}({each.name})"


def test_tensor_has_ndarrays_members_and_their_parameters():
    lacking = set(dir(np.ndarray)) - set(dir(pc.Tensor))
    shared = [name for name in dir(np.ndarray) if name not in lacking and name[0] != "_"]
    lacking.update(each for name in shared for each in parameters_lacking(name))
    assert lacking <= LACKING.keys()
    assert [name for name in LACKING if hasattr(pc.Tensor, name)] == []


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_byteswap_and_fields(dtype):
    array = sample((3, 4), dtype)[:, ::-2]
    tensor, width = pc.array(array).T.copy().T, array.itemsize // (1 + (dtype.kind == "c"))
    swapped = array.copy().view(f"u{width}").byteswap().tobytes()
    assert tensor.byteswap().tobytes() == swapped
    assert_same(tensor.getfield("u1", width - 1), array.getfield("u1", width - 1))
    with pytest.raises(ValueError, match="no room"):
        tensor.getfield("u1", array.itemsize)
    assert tensor.byteswap(inplace=True) is tensor
    assert tensor.tobytes() == swapped
    tensor.byteswap(True).setfield(1, "u1")
    array.setfield(1, "u1")
    assert tensor.tobytes() == array.tobytes()


def test_base_data_and_ctypes_lead_to_the_same_memory():
    array, tensor = pair()
    owner = tensor.base
    assert owner.base is None
    assert tensor[1:][::2].base is owner
    assert pc.from_numpy(array).base is array
    assert (tensor.data.strides, tensor.data.tolist()) == (array.strides, array.tolist())
    assert (tensor.ctypes.data, tuple(tensor.ctypes.shape)) == (tensor.data_ptr(), array.shape)
    tensor.ctypes.data_as(ctypes.POINTER(ctypes.c_double))[1] = 99
    assert tensor[1, 0] == tensor.view(np.ndarray)[1, 0] == 99


def test_a_write_by_address_comes_after_what_a_fused_function_has_read():
    @pc.fuse
    def function(x):
        own = x.copy()
        address = own.ctypes.data
        before = own + 1
        ctypes.memset(address, 0, own.nbytes)
        return before

    assert (function(np.ones(1 << 20)) == 2).all()


def test_a_write_by_address_leaves_a_gradient_right():
    weight, x = pc.to_tensor([1.0, 2.0], stop_gradient=False), pc.to_tensor([3.0, 4.0])
    address = x.ctypes.data
    loss = (weight * x).sum()
    ctypes.memset(address, 0, x.nbytes)
    loss.backward()
    assert (weight.grad.tolist(), x.tolist()) == ([3, 4], [0, 0])


def test_alignment_is_of_the_view():
    for xp in (np, pc):
        raw = xp.zeros(32, "uint8")
        assert [raw[start : start + 8].view("float64").flags.aligned for start in (8, 9)] == [True, False]


@pytest.mark.parametrize("order", "cfak")
@pytest.mark.parametrize(
    "text",
    [
        "x.copy(order)",
        "x.ravel(order)",
        "x.flatten(order)",
        "x.reshape(4, 6, order=order)",
        "x.astype('f4', order)",
        "x.clip(1, 9, order=order)",
        "pc.zeros((2, 3), order=order)",
        "pc.asarray(x, order=order)",
        "pc.ones_like(x, order=order)",
        "pc.asarray(list(x.tobytes(order)))",
    ],
)
def test_an_order_may_be_a_small_letter(text, order):
    def outcome(x, order):
        try:
            result = eval(text, {"pc": pc, "x": x, "order": order})
        except ValueError:
            return None
        return result.strides, result.tolist()

    block = pc.arange(24).reshape(2, 3, 4)
    for x in (block.T, block.transpose(1, 2, 0)):
        assert outcome(x, order) == outcome(x, order.upper())
        assert order in "ak" or outcome(x, order) is not None


def test_a_mask_of_python_numbers_is_read_as_booleans():
    for where in ([1, 0, 2], 0):
        assert_same(pc.add(pc.ones(3), 1, pc.zeros(3), where=where), np.add(1, 1, np.zeros(3), where=where))
        assert_same(pc.arange(3).sum(where=where), np.arange(3).sum(where=where))
    with pytest.raises(TypeError, match="boolean"):
        pc.ones(3).sum(where=np.arange(3))


def test_clip_casts_nothing_when_told_so():
    assert_same(pc.arange(3).clip(1, pc.asarray(5), casting="no"), [1, 1, 2])
    with pytest.raises(TypeError, match="cannot cast"):
        pc.arange(3).clip(0.5, 1.5, casting="no")


def test_tofile_and_dump(tmp_path):
    array, tensor = pair()
    for options in ({}, {"sep": ",", "format": "%.1f"}):
        array.tofile(tmp_path / "theirs", **options)
        tensor.tofile(tmp_path / "ours", **options)
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
    tensor.dump(tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == tensor.dumps()
    assert_same(pickle.loads(tensor.dumps()), array)


@pytest.mark.parametrize("cut", [lambda x: x, lambda x: x.T, lambda x: x[:, ::2], lambda x: x[0]])
@pytest.mark.parametrize("write", [True, False])
def test_flags_are_numpys(cut, write):
    array, tensor = cut(np.ones((3, 4))), cut(pc.ones((3, 4)))
    array.setflags(write=write)
    tensor.setflags(write=write)
    names = [name for name in dir(array.flags) if name[0] != "_" and name != "farray"]
    assert [getattr(tensor.flags, name) for name in names] == [getattr(array.flags, name) for name in names]
    for key in ("C", "F", "O", "W", "A", "X", "B", "CA", "FNC", "FORC", "FORTRAN", "WRITEBACKIFCOPY"):
        assert tensor.flags[key] == array.flags[key]
    assert tensor.flags.farray == (write and array.flags.fnc)  # as NumPy documents it
    assert tensor.flags == tensor.flags == array.flags != pc.ones(2).flags
    for options in ({"align": False}, {"uic": True}):
        with pytest.raises(ValueError, match="cannot set"):
            tensor.setflags(write=not write, **options)
    assert tensor.flags.writeable == write


def test_flat_is_an_iterator():
    array, tensor = pair()
    theirs, ours = array.flat, tensor.flat
    assert ours.base is tensor
    for _ in range(array.size):
        assert (ours.index, ours.coords, next(ours)) == (theirs.index, theirs.coords, next(theirs))
    assert list(ours) == []
    assert_same(ours.copy(), theirs.copy())
    assert_same(tensor.flat > 4, array.flat > 4)
    assert_same(tensor.flat == tensor.flat, array.flat == array.flat)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: x.clip(2, 7, dtype="f4"),
        lambda xp, x: x.clip(2.5, 7, dtype="i2", casting="unsafe"),
        lambda xp, x: x.clip(2.5, None, xp.zeros((2, 4, 3), "i1"), casting="unsafe"),
        lambda xp, x: xp.clip(x, 2, 7, out=-x, where=x > 4),
        lambda xp, x: np.clip(x, 2, 7, dtype="f4", casting="unsafe"),
        lambda xp, x: xp.add(x, 1, out=-x, where=x > 4),
        lambda xp, x: xp.sqrt(x, xp.ones((4, 3), "f4"), where=[True, False, True]),
        lambda xp, x: xp.pow(2, x.astype(int) - 5, out=xp.zeros((4, 3), int), where=x > 4),
        lambda xp, x: xp.sort(x, kind="quick"),
        lambda xp, x: np.sort(x, 0, "Heap"),
        lambda xp, x: (x // 4).argsort(kind="merge"),
        lambda xp, x: x.argpartition([0, 1, 2], kind="introselect"),
        lambda xp, x: x.astype("f4", subok=False),
        lambda xp, x: (x > 4).conj(),
    ],
)
def test_a_keyword_means_what_it_does_in_numpy(call):
    array, tensor = pair()
    assert_same(call(pc, tensor), call(np, array))


def test_a_keyword_is_checked_as_in_numpy():
    for x in pair():
        with pytest.raises(TypeError, match="same_kind"):
            x.clip(2, 7, dtype="i2")
        with pytest.raises(ValueError, match="kind"):
            x.argsort(kind="bubble")
        with pytest.raises(ValueError, match="kind"):
            x.partition(1, kind="bubble")
    with pytest.raises(TypeError, match="boolean"):
        pc.exp(x, where=x)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)], ids=str)
def test_a_result_is_laid_out_as_numpys(axes):
    array = sample((2, 3, 4), np.float32).transpose(axes)
    tensor = pc.from_numpy(array)
    assert np.pad(tensor, 1).strides == np.pad(array, 1).strides
    assert np.pad(tensor, 0).strides == np.pad(array, 0).strides
    assert np.roll(tensor, 1, 0).flags.fnc == np.roll(array, 1, 0).flags.fnc
    assert_same(np.roll(tensor, (1, 2), (0, -1)), np.roll(array, (1, 2), (0, -1)))
    for order in "CFAK":
        assert tensor.clip(2, 7, order=order, subok=False).strides == array.clip(2, 7, order=order).strides
        assert_same(tensor.clip(2, 7, order=order), array.clip(2, 7))
        for xp in (np, pc):
            assert xp.zeros_like(tensor, order=order).strides == np.zeros_like(array, order=order).strides
            assert xp.full_like(tensor, 2, order=order).strides == np.ones_like(array, order=order).strides
    assert_same(pc.ones_like(tensor, subok=False), pc.full_like(tensor, 1, subok=False).numpy())
