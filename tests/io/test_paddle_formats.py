"""Paddle's formats: files that Paddle 3.3.1 wrote, files for Paddle to read, and hostile pickles."""

import collections
import enum
import importlib.util
import os
import pickle
import sys

import numpy as np
import pytest

import paddle_cy as pc
from tests.io.test_files import SAMPLES, allocating_at_most
from tests.strategies import BFLOAT16, DTYPES, assert_same, sample

W = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
LINEAR = {"weight": W, "bias": np.float32([1, -2, 0.5])}
CONTENTS = {
    "linear.pdparams": LINEAR,
    "linear_protocol2.pdparams": LINEAR,
    "nested.pdparams": {"epoch": 3, "best": np.float32(0.75), "model": LINEAR},
    "single.pdtensor": W,
    "dense.pdtensor": W,
    "dtypes.pdparams": {
        "bfloat16": np.array([1, 2.5, -3], BFLOAT16),
        "float16": np.float16([1, 2.5, -3]),
        "int64": np.array([1, 2**53 + 1]),
        "bool": np.array([True, False]),
        "scalar": np.array(7, np.float32),
        "empty": np.empty((0, 3), np.float32),
        "transposed": W.T,
    },
}
NESTED = {
    "model": LINEAR,
    "moments": [W.astype(BFLOAT16), ("label", W), ()],
    (1, "a"): {2: None, "lr": np.float64(0.1), "seed": 2**70, "z": 1j, "done": False, "é": "x" * 300},
}


def assert_tree(actual, expected):
    if isinstance(expected, np.ndarray):
        assert_same(actual, expected)
        return
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_tree(actual[key], expected[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_tree(*pair)
    else:
        assert actual == expected


@pytest.fixture
def load_bytes(tmp_path):
    def load(content):
        (tmp_path / "a.pdparams").write_bytes(content)
        return pc.load(tmp_path / "a.pdparams")

    return load


@pytest.mark.parametrize("name", CONTENTS)
def test_paddles_files_load(name):
    assert_tree(pc.load(SAMPLES / name), CONTENTS[name])


def test_a_nested_checkpoint_from_the_first_release_still_opens():
    moments = [np.array([[1, 2.5, -3]], BFLOAT16), (None, "adam")]
    assert_tree(
        pc.load(SAMPLES / "nested-0.1.pdopt"), {"epoch": 3, "best": np.float32(0.75), "moments": moments}
    )


def test_a_nested_checkpoint_comes_back(tmp_path):
    pc.save(NESTED, tmp_path / "a.pdopt")
    assert_tree(pc.load(tmp_path / "a.pdopt"), NESTED)


def test_strings_of_other_classes_are_stored_as_plain_ones(tmp_path):
    mode = enum.StrEnum("Mode", ["train"]).train
    pc.save({np.str_("best"): [mode, np.str_("cat")], mode: 1}, tmp_path / "a.pdopt")
    assert repr(pc.load(tmp_path / "a.pdopt")) == "{'best': ['train', 'cat'], 'train': 1}"


def test_a_state_dict_is_stored_as_paddle_stores_it(tmp_path):
    pc.save({"w": pc.to_tensor([2.5], "bfloat16")}, tmp_path / "a.pdparams")
    stored = pickle.loads((tmp_path / "a.pdparams").read_bytes())
    assert stored.pop("StructuredToParameterName@@") == {"w": "w"}
    assert (stored["w"].dtype, stored["w"].tolist()) == (np.uint16, [16416])


# Paddle is kept out of this process, where it would share its threads and signal handlers with PyTorch.
@pytest.mark.skipif(importlib.util.find_spec("paddle") is None, reason="PaddlePaddle is not installed")
def test_paddle_loads_our_files_and_we_load_what_it_writes_back(tmp_path, run_python):
    state = {dtype.name: sample((2, 3), dtype).T for dtype in DTYPES if dtype.kind != "u" or dtype == "u1"}
    files = {"a.pdparams": state, "a.pdopt": NESTED, "a.pdtensor": W}
    for name, obj in files.items():
        pc.save(obj, tmp_path / name)
    run_python(f"""
import os, paddle
os.chdir({str(tmp_path)!r})
assert all(str(tensor.dtype) == "paddle." + name for name, tensor in paddle.load("a.pdparams").items())
assert paddle.load("a.pdopt")["moments"][0].dtype == paddle.bfloat16
assert isinstance(paddle.load("a.pdtensor"), paddle.Tensor)
import paddle_cy as pc
theirs = paddle.ones([2], "bfloat16")
assert paddle.from_dlpack(pc.from_dlpack(theirs)).data_ptr() == theirs.data_ptr()
for name in {list(files)}:
    paddle.save(paddle.load(name), "back-" + name)
""")
    for name, obj in files.items():
        assert_tree(pc.load(tmp_path / f"back-{name}"), obj)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_load_under_every_protocol(load_bytes, protocol):
    big = sample((20, 30), np.int32)
    state = {"big": big, "tied": big, "fortran": big.T, "empty": big[:0], "raw": bytes(300), "set": {1}}
    loaded = load_bytes(pickle.dumps(collections.OrderedDict(state, swapped=big.astype(">i4")), protocol))
    assert_tree(loaded, {**state, "swapped": big})
    assert loaded["big"] is loaded["tied"]


def test_an_array_with_permuted_axes_loads_under_protocol_5(load_bytes):
    state = {"w": sample((4, 5, 6), np.float32).transpose(1, 2, 0)}
    assert_tree(load_bytes(pickle.dumps(state, 5)), state)


def test_many_numbers_as_keys_are_not_taken_for_collisions(load_bytes):
    state = [dict.fromkeys(range(1000)), {2.0**n for n in range(-1074, 1024)}, [{0: 1} for _ in range(100)]]
    assert load_bytes(pickle.dumps(state)) == state


@pytest.mark.parametrize("lod", [np.uint64([0]), np.uint64([1, 16, 0, 2])])
def test_paddles_binary_format_is_named(load_bytes, lod):
    description = b"\x08\x05\x10\x02\x10\x03"
    with pytest.raises(ValueError, match=r"binary format \(\.pdiparams"):
        load_bytes(bytes(4) + lod.tobytes() + np.int32([0, 6]).tobytes() + description + W.tobytes())


def test_python_2_strings_are_read_as_latin_1(load_bytes):
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    content = b"\x80\x02}U\x01w" + array + b"(K\x01K\x02\x85" + dtype + b"\x89U\x02\x01\xfetbs."
    assert_tree(load_bytes(content), {"w": np.uint8([1, 254])})


def test_an_array_that_was_cut_into_parts_is_joined(load_bytes):
    record = {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}
    state = {"w@@.0": W.ravel()[:4], "w@@.1": W.ravel()[4:], "UnpackBigParamInfor@@": {"w": record}}
    assert_tree(load_bytes(pickle.dumps(state, 2)), {"w": W})
    for fault in {"OriginShape": (2**40,)}, {"slices": ["w@@.0"] * 2}:
        with pytest.raises(ValueError, match=r"inconsistent|does not match"):
            load_bytes(pickle.dumps({**state, "UnpackBigParamInfor@@": {"w": record | fault}}, 2))


class Reduced:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


def test_no_code_from_a_file_runs(load_bytes, tmp_path):
    marker = str(tmp_path / "ran")
    for call in (os.mkdir, (marker,)), (eval, (f"open({marker!r}, 'w')", {"data": W})):
        with pytest.raises(ValueError, match=r"mkdir|eval"):
            load_bytes(pickle.dumps(Reduced(*call)))
    assert not os.path.exists(marker)


def array_with(*state):
    return Reduced(*W.__reduce__()[:2], (1, *state))


PAGE, MODULUS = bytes(2**16), sys.hash_info.modulus
HOSTILE = {
    "object array": np.array([{}]),
    "direct ndarray": Reduced(np.ndarray, ((2**30,), "O")),
    "unfilled array": Reduced(W.__reduce__()[0], (np.ndarray, (2**33,), b"b")),
    "lying shape": array_with((2**33,), W.dtype, False, b"1234"),
    "list for data": array_with((1,), W.dtype, False, [1]),
    "dtype flagged as objects": Reduced(
        np.dtype, ("f8", False, True), (3, "<", None, None, None, -1, -1, 63)
    ),
    "allocating bytes": Reduced(bytes, (2**33,)),
    "missing axis": Reduced(np._core.numeric._frombuffer, (W.tobytes(), W.dtype, (2, 3), "K", (0, 2))),
    "colliding keys": dict.fromkeys(range(0, 100 * MODULUS, MODULUS)),
    "colliding tuples": {(1, n * MODULUS) for n in range(100)},
    "bare class": [np.ndarray],
    "one page many times": [array_with((2**14,), W.dtype, False, PAGE) for _ in range(500)],
}
HOSTILE_STREAMS = {
    "lying bytes": b"\x8e" + (2**33).to_bytes(8, "little"),
    "lying text": b"\x8d" + (2**33).to_bytes(8, "little"),
    "lying frame": b"\x95" + (2**33).to_bytes(8, "little"),
    "deep key": b"})" + b"\x85" * 5000 + b"Ns",
    "one long key many times": b"}" + pickle.dumps(2**80_000, 2)[2:-1] + b"\x94Ns" + b"h\x00Ns" * 1000,
    "escape in a name": b"c\\y\nz\n",
    "escape in a string": b"S'\\y'\n",
    "cycle": b"]\x94h\x00a",
    "state on a function": b"cnumpy\ndtype\n}b",
    "persistent id": b"NQ",
}


@pytest.mark.parametrize("name", [*HOSTILE, *HOSTILE_STREAMS])
def test_a_hostile_pickle_is_refused(load_bytes, name):
    content = pickle.dumps(HOSTILE[name], 4) if name in HOSTILE else b"\x80\x04%b." % HOSTILE_STREAMS[name]
    with allocating_at_most(2**22), pytest.raises(ValueError, match=r"a\.pdparams"):
        load_bytes(content)


def test_a_huge_memo_index_and_repeated_sharing_cost_nothing(load_bytes):
    doubling = b"h\x00\x86q\x00" * 100
    with allocating_at_most(2**22):
        result = load_bytes(b"\x80\x04]r\xff\xff\xff\x7fq\x00" + doubling + b".")
    assert result[0] is result[1]
