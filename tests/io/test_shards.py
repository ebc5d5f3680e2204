"""Saving in shards: the layout, and what an interrupted or a finished save leaves."""

import json
import os

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import paddle_cy as pc
from paddle_cy.io import _atomic
from tests.io.test_files import Lazy
from tests.io.test_paddle_formats import assert_tree

OLD = {"a": np.arange(2), "b": np.arange(2) + 2}
NEW = {"a": np.arange(2) + 4, "b": np.arange(2) + 6}


@pytest.fixture
def index(tmp_path):
    pc.save(OLD, tmp_path / "model.safetensors.index.json", max_shard_size=16)
    return tmp_path / "model.safetensors.index.json"


def strays(index):
    return set(os.listdir(index.parent)) - {index.name, *json.loads(index.read_text())["weight_map"].values()}


def test_shards_are_filled_in_order_and_the_library_reads_them(tmp_path):
    state = {
        name: np.arange(size, dtype=np.uint8) for name, size in zip("edcba", [25, 4, 6, 1, 9], strict=True)
    }
    pc.save(state, index := tmp_path / "new" / "net.safetensors.index.json", {"step": "1"}, max_shard_size=10)
    shards = {
        key: f"net-0000{number}-of-00003.safetensors" for key, number in zip(state, "12233", strict=True)
    }
    assert json.loads(index.read_text()) == {
        "metadata": {"step": "1", "total_size": 45},
        "weight_map": shards,
    }
    for key, name in shards.items():
        assert load_file(index.with_name(name))[key].tolist() == state[key].tolist()
        assert safe_open(index.with_name(name), "numpy").metadata() == {"format": "pt", "step": "1"}
    assert list(pc.load(index.parent)) == list(state) and not strays(index)


@pytest.mark.parametrize("size", [1, 16, None])
def test_a_checkpoint_is_saved_over_its_own_mapping_and_leaves_no_stale_shard(index, monkeypatch, size):
    monkeypatch.chdir(index.parent)
    mapped = pc.load(index, mmap=True)
    pc.save({"a": mapped["b"], "b": mapped["a"]}, index.name, max_shard_size=size)
    assert_tree(pc.load(index), {"a": OLD["b"], "b": OLD["a"]})
    assert_tree(mapped, OLD)
    assert len(strays(index)) == (2 if os.name == "nt" else 0)  # Windows deletes no mapped file
    del mapped
    pc.save({}, index)
    assert (pc.load(index), os.listdir()) == ({}, [index.name])


def test_only_stale_shards_are_deleted(tmp_path):
    kept = ["base.safetensors", "other-00001-of-00002.safetensors", "model.safetensors"]
    listed = ["base.safetensors", "part-1-of-2.safetensors", "../outside-1-of-2.safetensors"]
    (index := tmp_path / "in" / "model.safetensors.index.json").parent.mkdir()
    for name in *kept, *listed:
        (index.parent / name).touch()
    index.write_text(json.dumps({"weight_map": dict(zip("abc", listed, strict=True))}))
    pc.save(NEW, index)
    assert strays(index) == set(kept) and (index.parent / listed[2]).exists()


@pytest.mark.parametrize("files_done", [1, 2, 3])
def test_an_interrupt_leaves_one_whole_checkpoint(index, monkeypatch, files_done):
    calls = iter(range(1, 4))

    def interrupt(folder):
        if next(calls) == files_done:
            raise KeyboardInterrupt

    monkeypatch.setattr(_atomic, "_sync_folder", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pc.save(NEW, index, max_shard_size=16)
    assert_tree(pc.load(index), NEW if files_done == 3 else OLD)
    assert files_done == 3 or not strays(index)


def test_a_kill_leaves_the_old_checkpoint_and_the_next_save_clears_its_shards(index, run_python):
    code = f"""
import os, numpy as np, paddle_cy as pc
class Fatal:
    shape, dtype, __array__ = (2,), np.dtype("int64"), lambda *_, **__: os._exit(9)
pc.save({{"a": np.ones(2), "b": Fatal()}}, {str(index)!r}, max_shard_size=16)
"""
    assert run_python(code, check=False).returncode == 9
    assert_tree(pc.load(index.parent), OLD)
    assert "model-00001-of-00002.1.safetensors" in strays(index)
    pc.save(NEW, index, max_shard_size=16)
    assert all(name.endswith(".tmp") for name in strays(index))


@pytest.mark.parametrize(
    "obj, name, size, error, cause",
    [
        (NEW, "a.safetensors", 8, ValueError, "index.json"),
        (NEW, "a.safetensors.index.json", 0, ValueError, "positive"),
        (NEW, "a.safetensors.index.json", "5GB", TypeError, "bytes.*5GB"),
        (np.ones(1), "a.safetensors.index.json", 8, TypeError, "dict"),
        ({"a": Lazy(pytest.fail), "z": np.ones(1, "c16")}, "a.safetensors.index.json", 8, ValueError, "'z'"),
    ],
)
def test_a_bad_request_writes_nothing(tmp_path, obj, name, size, error, cause):
    with pytest.raises(error, match=cause):
        pc.save(obj, tmp_path / name, max_shard_size=size)
    assert not os.listdir(tmp_path)
