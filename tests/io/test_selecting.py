"""Where `load` and `inspect` find a checkpoint, and how much of it they read."""

import gzip
import io
import json
import os
import pickle

import numpy as np
import pytest

import paddle_cy as pc
from tests.io.test_files import SAMPLES, allocating_at_most
from tests.io.test_paddle_formats import assert_tree
from tests.optional import torch

STATE = {"big": np.ones((512, 1024), np.float32), "a": np.arange(3), "b": np.float16([[1, 2]])}


@pytest.fixture(params=["safetensors", "npz", "pdparams", "pt", "bin"])
def path(request, tmp_path):
    path = tmp_path / f"weights.{request.param}"
    if request.param in ("pt", "bin"):
        state = {name: torch.from_numpy(values) for name, values in STATE.items()}
        torch.save(state, path, _use_new_zipfile_serialization=request.param == "pt")
    else:
        pc.save(STATE, path)
    return path


def layouts(entries):
    return [(name, entry.shape, entry.dtype) for name, entry in entries.items()]


def test_inspecting_and_choosing_keys_read_nothing_else(path):
    pc.io.inspect(path)  # imports are not counted
    data = path.read_bytes()
    for origin in lambda: path, lambda: path.parent, lambda: io.BytesIO(data):
        with allocating_at_most(2**19):
            entries, loaded = pc.io.inspect(origin()), pc.load(origin(), keys=iter(["b", "a", "b"]))
        assert layouts(entries) == layouts(STATE) and list(loaded) == ["b", "a"]
        assert_tree(loaded, {name: STATE[name] for name in "ba"})
    assert pc.load(path, keys=[]) == {}


def test_wrong_keys_are_named(path):
    with pytest.raises(KeyError, match=f"{path.name}.*'c', 7"):
        pc.load(path, keys=["a", "c", 7])
    with pytest.raises(TypeError, match=r"\['a'\]"):
        pc.load(path, keys="a")


def test_nested_and_lone_tensors_have_names(tmp_path):
    a, b = STATE["a"], STATE["b"]
    pc.save({"epoch": 3, "model": {"w": a}, "state": {0: [None, b]}}, path := tmp_path / "a.pdopt")
    assert layouts(pc.io.inspect(path)) == layouts({"model.w": a, "state.0.1": b})
    loaded = pc.load(path, keys=["epoch", "model", "state.0.1"])
    assert_tree(loaded, {"epoch": 3, "model": {"w": a}, "state.0.1": b})
    pc.save(a, path := tmp_path / "a.npy")
    assert_tree(pc.load(path, keys=pc.io.inspect(path)), {"__tensor__": a})


def test_names_that_clash_or_never_end_are_refused():
    with pytest.raises(ValueError, match=r"both be named 'a\.b'"):
        pc.io.inspect(io.BytesIO(pickle.dumps({"a.b": np.ones(1), "a": {"b": np.ones(2)}})))
    tree = [np.ones(1)]
    for _ in range(60):
        tree = [tree, tree]
    with pytest.raises(ValueError, match="too many names"):
        pc.io.inspect(io.BytesIO(pickle.dumps(tree)))


def test_a_dtype_that_we_lack_is_an_obstacle_only_when_it_is_asked_for(tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file

    state = {"a": torch.arange(3), "odd": torch.zeros(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}
    torch.save(state, tmp_path / "a.pt")
    save_file(state, tmp_path / "a.safetensors")
    np.savez(tmp_path / "a.npz", a=np.arange(3), odd=np.array([{}, {}]))
    for name, dtype in ("a.pt", "float4_e2m1fn_x2"), ("a.safetensors", "F4"), ("a.npz", "object"):
        shape = (4,) if dtype == "F4" else (2,)  # PyTorch counts pairs
        assert vars(pc.io.inspect(tmp_path / name)["odd"]) == {"shape": shape, "dtype": dtype}
        assert pc.load(tmp_path / name, keys=["a"])["a"].tolist() == [0, 1, 2]
        with pytest.raises(ValueError, match=f"{name}.*{dtype}"):
            pc.load(tmp_path / name)


def test_keys_open_only_their_shards(path):
    index = path.with_name("any.index.json")
    index.write_text(json.dumps({"weight_map": {"a": path.name, "b": path.name}}))
    assert layouts(pc.io.inspect(path.parent)) == layouts(STATE)[1:]
    index.write_text(json.dumps({"weight_map": {"a": path.name, "b": "not downloaded"}}))
    with allocating_at_most(2**19):
        assert_tree(pc.load(index, keys=["a"]), {"a": STATE["a"]})
    with pytest.raises(KeyError, match="'big'"):
        pc.load(index, keys=["big"])


@pytest.mark.parametrize("mmap", [False, True])
def test_an_open_file_is_read_from_its_position_and_stays_open(path, mmap):
    data = path.read_bytes()
    path.with_name("shifted").write_bytes(b"before" + data)
    path.with_name("packed").write_bytes(gzip.compress(data, 1))
    with (
        open(path, "rb") as plain,
        open(path, "rb", buffering=0) as raw,
        open(path.with_name("shifted"), "rb") as shifted,
        gzip.open(path.with_name("packed")) as packed,
    ):
        shifted.seek(6)
        for file in plain, raw, shifted, packed, io.BytesIO(data):
            assert_tree(pc.load(file, mmap), STATE)
            assert not file.closed


def test_an_open_file_is_mapped(tmp_path):
    pc.save(STATE, tmp_path / "a.safetensors")
    with open(tmp_path / "a.safetensors", "rb") as file, allocating_at_most(2**20):
        loaded = pc.load(file, mmap=True)
    assert_tree(loaded, STATE)


def test_files_that_cannot_serve_are_explained():
    reader, writer = os.pipe()
    os.close(writer)
    with open(reader, "rb") as pipe, open(SAMPLES / "sharded-0.1.index.json", "rb") as index:
        for file, error, cause in [
            (pipe, ValueError, "not seekable"),
            (index, ValueError, "sharded-0.1.*give its path"),
            (io.StringIO(), TypeError, "binary mode"),
            (
                io.BytesIO((SAMPLES / "dict-0.1.safetensors").read_bytes()[:-1]),
                ValueError,
                "BytesIO.*truncated",
            ),
        ]:
            with pytest.raises(error, match=cause):
                pc.load(file)


@pytest.mark.parametrize(
    "names",
    [
        ["model.safetensors.index.json", "model.safetensors", "model-00001-of-00002.safetensors"],
        ["model.safetensors", "model.fp16.safetensors", "pytorch_model.bin.index.json", "config.json"],
        ["pytorch_model.bin", "adapter.safetensors", "optimizer.pt", "training_args.bin"],
        ["net.pdparams", "net.pdopt", "._net.pdparams"],
        ["net-00001-of-00001.PTH", "README.md"],
        ["adapter_model.bin", "training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state_0.pth"],
        ["model_best.pth.tar", "log.txt"],
    ],
)
def test_a_folder_gives_its_weights(tmp_path, names):
    for name in names:
        (tmp_path / name).write_bytes(pickle.dumps(name))
    assert pc.load(tmp_path) == names[0]


@pytest.mark.parametrize(
    "names, cause",
    [
        ([], "holds nothing"),
        (["config.json", "model.onnx"], "holds 'config.json', 'model.onnx'"),
        (["optimizer.pt"], "no index or weights file; it holds 'optimizer.pt'"),
        (["a.pt", "b.pth"], "several.*'a.pt', 'b.pth'"),
        (["model-00001-of-00002.safetensors"], "not their index: 'model-00001"),
    ],
)
def test_a_folder_without_one_checkpoint_is_described(tmp_path, names, cause):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f"{tmp_path.name}.*{cause}"):
        pc.load(tmp_path)


def test_the_usual_mistakes_with_open_files_are_named(tmp_path):
    pc.save(pc.ones(1000), path := tmp_path / "a.npy")
    with pytest.raises(ValueError, match=r"^.{,100}io\.BytesIO$"):
        pc.load(path.read_bytes())
    with path.open("ab") as file, pytest.raises(ValueError, match=r"a\.npy.*not open for reading"):
        pc.load(file)
    with path.open("rb") as file:
        file.read()
        with pytest.raises(ValueError, match=r"a\.npy.*seek\(0\)"):
            pc.load(file)
