"""safetensors files against the library, and sharded checkpoints."""

import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import paddle_cy as pc
from tests.io.test_files import allocating_at_most
from tests.strategies import DTYPES, assert_same, sample

STATE = {dtype.name: sample((3, 5), dtype) for dtype in DTYPES[:-1]}


def test_the_library_reads_our_views_and_metadata(tmp_path):
    path = tmp_path / "a.safetensors"
    pc.save({name: pc.from_numpy(values)[:, ::-2].T for name, values in STATE.items()}, path, {"é": "1"})
    theirs, mapped = load_file(path), pc.load(path, mmap=True)
    for name, values in STATE.items():
        assert_same(pc.from_numpy(theirs[name]), values[:, ::-2].T)
        assert mapped[name].flags.aligned
    assert safe_open(path, "numpy").metadata() == pc.io.load_metadata(path) == {"é": "1"}


@pytest.mark.parametrize("mmap", [False, True])
def test_we_read_the_librarys_files(tmp_path, mmap):
    save_file(STATE, tmp_path / "a")
    loaded = pc.load(tmp_path / "a", mmap=mmap)
    for name, values in STATE.items():
        assert_same(loaded[name], values)
    assert pc.io.load_metadata(tmp_path / "a") == {}


def test_a_header_length_that_spells_another_formats_magic_is_not_misread(tmp_path):
    for length in b"\x80\x02", b"{\x00":
        header = b"{}".ljust(int.from_bytes(length, "little"))
        (tmp_path / "a").write_bytes(length + bytes(6) + header)
        assert pc.load(tmp_path / "a") == {}


def record(dtype="U8", shape=(8,), end=8):
    return {"dtype": dtype, "shape": shape, "data_offsets": [0, end]}


@pytest.mark.parametrize(
    "header, cause",
    [
        ({"a": record(shape=[2**33], end=2**33)}, "truncated"),
        ({"a": record(shape=[2**33])}, "consistent"),
        ({"a": record(), "b": record()}, "consistent"),
        ({"a": record(shape=[4], end=4)}, "consistent"),
        ({"a": record(dtype="F4", shape=[16])}, "'a' has dtype F4"),
    ],
)
def test_a_lying_header_is_refused(tmp_path, header, cause):
    text = json.dumps(header).encode()
    (tmp_path / "a").write_bytes(len(text).to_bytes(8, "little") + text + bytes(8))
    with allocating_at_most(2**22), pytest.raises(ValueError, match=cause):
        pc.load(tmp_path / "a")


@pytest.fixture
def index(tmp_path):
    """Laid out as the Hugging Face cache is: the shards are links that lead out of the folder."""
    folder = tmp_path / "snapshot"
    pc.save({"c": np.arange(3)}, folder / "parts" / "2.safetensors")
    pc.save({"a": np.arange(1), "b": np.arange(2)}, tmp_path / "blob.safetensors")
    if os.name == "nt":  # where a symbolic link takes a privilege
        (folder / "1.safetensors").hardlink_to(tmp_path / "blob.safetensors")
    else:
        (folder / "1.safetensors").symlink_to("../blob.safetensors")
    return folder / "model.safetensors.index.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_sharded_checkpoint_loads_from_its_index(index, encoding):
    shards = {"a": "1.safetensors", "c": "parts\\2.safetensors", "b": "./1.safetensors"}
    index.write_text("\r\n" + json.dumps({"metadata": {"total_size": 48}, "weight_map": shards}), encoding)
    loaded = pc.load(index, mmap=True)
    assert [(name, len(tensor)) for name, tensor in loaded.items()] == [("a", 1), ("c", 3), ("b", 2)]
    assert pc.io.load_metadata(index) == {"total_size": 48}


@pytest.mark.parametrize(
    "weight_map, error, cause",
    [
        ('{"a": "../blob.safetensors"}', ValueError, "within the index's folder"),
        ('{"a": "TMP/blob.safetensors"}', ValueError, "within the index's folder"),
        ('{"a": null}', ValueError, "None"),
        ('{"a": "3.safetensors"}', FileNotFoundError, "3.safetensors"),
        ('{"c": "1.safetensors"}', ValueError, "'c'.*no such tensor"),
        ('{"a": "model.safetensors.index.json"}', ValueError, "not a shard"),
        ('{"a": "x", "a": "1.safetensors"}', ValueError, "twice"),
        ('{"a": ', ValueError, "JSON"),
    ],
)
def test_a_bad_index_is_refused(index, tmp_path, weight_map, error, cause):
    index.write_text(f'{{"weight_map": {weight_map}}}'.replace("TMP", tmp_path.as_posix()))
    with pytest.raises(error, match=f"{index.name}.*{cause}"):
        pc.load(index)
