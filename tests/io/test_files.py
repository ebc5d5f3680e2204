"""What every format promises: round trips, mapping, atomic saves, and clear errors for damaged files."""

import contextlib
import gc
import os
import signal
import stat
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import paddle_cy as pc
from paddle_cy._array import _movement
from paddle_cy.io import _entries, _source
from tests.optional import torch
from tests.strategies import BFLOAT16, DTYPES, arrays, assert_same, sample

SAMPLES = Path(__file__).parent / "samples"
REFUSED = {"safetensors": "complex128", "npy": "bfloat16", "npz": "bfloat16", "pdparams": "uint16"}


@pytest.fixture(params=REFUSED)
def path(request, tmp_path):
    return tmp_path / f"file.{request.param}"


class Lazy:
    shape, dtype = (2,), np.dtype("int64")

    def __init__(self, make):
        self.make = make

    def __array__(self, dtype=None, copy=None):
        return self.make()


class Blocks:
    shape, dtype = (2, 3), np.dtype("int64")

    def __init__(self, *blocks):
        self.blocks = blocks

    def __iter__(self):
        return iter(self.blocks)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_dtype_comes_back_or_is_refused_before_anything_is_written(path, dtype):
    values = sample((3, 4), dtype)
    if dtype.name == REFUSED[path.suffix[1:]]:
        with pytest.raises(ValueError, match=rf"{path.name}.*{dtype}.*safetensors"):
            pc.save(pc.from_numpy(values), path)
        assert not os.listdir(path.parent)
        return
    pc.save(pc.from_numpy(values), path)
    for mmap in False, True:
        assert_same(pc.load(path, mmap=mmap), values)


@settings(max_examples=30)
@given(values=arrays(dtype="float32"))
def test_any_view_is_saved_in_chunks_of_any_size(path, monkeypatch, values):
    monkeypatch.setattr(_entries, "CHUNK_BYTES", 40)
    pc.save(pc.from_numpy(values), path)
    assert_same(pc.load(path), values)


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "pdparams", "PDOPT"])
def test_a_dict_keeps_its_names_and_order_and_takes_every_kind_of_array(tmp_path, suffix):
    values = sample((2, 3), np.float32)
    state = {
        "z/é.npy": pc.from_numpy(values.astype(np.int8)),
        "file": values.astype(">f8"),
        "": pc.from_numpy(values).get_tensor(),
        "leaf": pc.to_tensor(values, stop_gradient=False),
        "parameter": torch.nn.Parameter(torch.tensor(values)),
        np.str_("label"): values,
    }
    path = str(tmp_path / "new" / f"file.{suffix}")
    for saved in state, {"only": values}, {}:
        pc.save(saved, path)
        loaded = pc.load(path)
        assert list(loaded) == list(saved)
        assert all(t.tolist() == values.tolist() and t.stop_gradient for t in loaded.values())


@pytest.mark.parametrize("suffix", REFUSED)
def test_files_from_the_first_release_still_open(suffix):
    assert_same(pc.load(SAMPLES / f"lone-0.1.{suffix}"), np.array([[1, 2.5, -3]], np.float16))


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "name", ["dict-0.1.safetensors", "dict-0.1.npz", "dict-0.1.pdparams", "sharded-0.1.index.json"]
)
def test_dicts_from_the_first_release_still_open(name, mmap):
    expected = {"steps": np.array([1, 2**53 + 1]), "mask": np.array([True, False])}
    if not name.endswith(".npz"):
        expected["weight"] = np.array([[1, 2.5, -3]], BFLOAT16)
    loaded = pc.load(SAMPLES / name, mmap=mmap)
    assert list(loaded) == list(expected)
    for key, values in expected.items():
        assert_same(loaded[key], values)


def test_metadata_from_the_first_release_still_opens():
    assert pc.io.load_metadata(SAMPLES / "dict-0.1.safetensors") == {"step": "100"}
    assert pc.io.load_metadata(SAMPLES / "sharded-0.1.index.json") == {"total_size": 24}


@pytest.mark.parametrize("name", ["weights.NPY", "weights.safetensors", "weights"])
def test_loading_goes_by_content(path, name):
    pc.save(np.arange(3), path)
    assert pc.load(path.rename(path.with_name(name))).tolist() == [0, 1, 2]


def test_a_mapped_file_is_private_and_can_be_saved_over(path):
    values = sample((300, 200), np.float32)
    pc.save(values, path)
    mapped = pc.load(path, mmap=True)
    mapped[0] = -1
    assert_same(pc.load(path), values)
    if os.name == "nt" and path.suffix != ".npz":  # which is never mapped
        with pytest.raises(PermissionError, match="open or mapped"):
            pc.save(mapped[:, :5].T, path)
        assert os.listdir(path.parent) == [path.name]
        assert_same(pc.load(path), values)
        mapped = mapped.copy()
    pc.save(mapped[:, :5].T, path)
    values[0] = -1
    assert_same(mapped, values)
    assert_same(pc.load(path), values[:, :5].T)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        "dict-0.1.pdparams",
        "dict-0.1.safetensors",
        "sharded-0.1.index.json",
        "torch_zip.pt",
        "torch_legacy.pt",
    ],
)
def test_dropping_what_was_loaded_frees_it_at_once(monkeypatch, name, mmap):
    """Or Windows would refuse to replace the file until the next collection."""
    mappings, make = [], _source.Source._map
    pc.load(SAMPLES / name)
    monkeypatch.setattr(
        _source.Source, "_map", lambda self: (made := make(self), mappings.append(weakref.ref(made)))[0]
    )
    gc.collect()
    before = pc.memory_stats()["allocated_bytes"]
    gc.disable()
    try:
        pc.load(SAMPLES / name, mmap=mmap)
        assert pc.memory_stats()["allocated_bytes"] == before
        assert {each() for each in mappings} == ({None} if mmap else set())
    finally:
        gc.enable()


@contextlib.contextmanager
def allocating_at_most(limit):
    """Counts Python's and NumPy's memory and new blocks of ours."""
    before, peaks, empty = pc.memory_stats()["allocated_bytes"], [0], _movement.empty

    def counting_empty(*arguments):
        tensor = empty(*arguments)
        peaks.append(pc.memory_stats()["allocated_bytes"] - before)
        return tensor

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_movement, "empty", counting_empty)
        tracemalloc.start()
        try:
            yield
            assert max(peaks) + tracemalloc.get_traced_memory()[1] < limit
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("suffix", ["safetensors", "npy", "pdparams"])
def test_mapping_allocates_no_data(tmp_path, suffix):
    pc.save(pc.ones(2**20), tmp_path / f"a.{suffix}")
    pc.load(tmp_path / f"a.{suffix}", mmap=True)
    with allocating_at_most(2**20):
        assert pc.load(tmp_path / f"a.{suffix}", mmap=True)[-1].item() == 1


def test_saving_a_view_holds_one_chunk_at_a_time(path, run_python):
    run_python(f"""
import paddle_cy as pc
pc.save(pc.ones(1).broadcast_to((2, 2**21)), {str(path)!r})
assert pc.memory_stats()["peak_allocated_bytes"] < 10 * 2**20
""")


def test_a_value_may_come_in_blocks_that_add_up_to_its_shape(path):
    values = np.arange(6).reshape(2, 3)
    pc.save(Blocks(pc.from_numpy(values)[:1], values[1, :1], values[1, 1:]), path)
    for wrong, cause in ([values[0]], "too few"), ([values, values], "too many"), ([values / 1], "float64"):
        with pytest.raises(ValueError, match=cause):
            pc.save(Blocks(*wrong), path)
    assert_same(pc.load(path), values)


def test_a_failed_save_leaves_the_old_file_and_no_other(path):
    def interrupt():
        raise KeyboardInterrupt

    pc.save(Lazy(lambda: np.arange(2)), path)
    for make, error in (interrupt, KeyboardInterrupt), (lambda: np.arange(3), ValueError):
        with pytest.raises(error):
            pc.save(Lazy(make), path)
        assert (os.listdir(path.parent), pc.load(path).tolist()) == ([path.name], [0, 1])


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.posix
def test_a_full_disk_or_a_kill_in_mid_write_leaves_the_old_file(tmp_path, run_python, killed):
    path = tmp_path / "a.safetensors"
    pc.save(np.arange(2), path)
    code = f"""
import resource, signal, paddle_cy as pc, paddle_cy.io
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if {killed} else signal.SIG_IGN)
pc.save(pc.ones(100_000), {str(path)!r})
"""
    result = run_python(code, check=False)
    assert pc.load(path).tolist() == [0, 1]
    if killed:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: '{path}'" in result.stderr and os.listdir(tmp_path) == [path.name]


@pytest.mark.posix
def test_saving_follows_links_and_keeps_permissions(tmp_path):
    target, link, plain = tmp_path / "blob.npy", tmp_path / "link.npy", tmp_path / "plain"
    pc.save(np.arange(2), target)
    plain.touch()
    assert target.stat().st_mode == plain.stat().st_mode
    target.chmod(0o640)
    link.symlink_to(target.name)
    pc.save(np.arange(3), link)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o640
    assert pc.load(target).tolist() == [0, 1, 2]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    pc.save(np.arange(2), "~/x.npy")
    assert os.listdir() == ["home"] and pc.load("~/x.npy").tolist() == pc.load("~").tolist() == [0, 1]


def test_a_large_file_of_json_is_refused_unread(tmp_path):
    (path := tmp_path / "data.jsonl").write_bytes(b'{"text": "a line"}\n' * 1000)
    os.truncate(path, 100_000_001)
    with allocating_at_most(2**22), pytest.raises(ValueError, match=r"data\.jsonl.*limit.*100,000,000"):
        pc.load(path)


@pytest.mark.posix
def test_only_regular_files_are_read_or_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    (tmp_path / "folder.npy").mkdir()
    for name, error in ("pipe.npy", ValueError), ("folder.npy", IsADirectoryError):
        with pytest.raises(ValueError, match=name):
            pc.load(tmp_path / name)
        with pytest.raises(error, match=name):
            pc.save(np.arange(2), tmp_path / name)


@pytest.mark.parametrize(
    "obj, name, metadata, error, message",
    [
        (np.ones(1), "a.bin", None, ValueError, "extension"),
        (np.ones(1), "a.npz", {"a": "b"}, ValueError, "metadata"),
        (np.ones(1), "a.safetensors", {"step": 3}, TypeError, "'step': 3"),
        ({"a": np.ones(1)}, "a.npy", None, TypeError, "one tensor"),
        ([np.ones(1)], "a.npz", None, TypeError, "list"),
        ({"epoch": 3}, "a.safetensors", None, TypeError, "'epoch'.*pdparams"),
        ({1: np.ones(1)}, "a.npz", None, TypeError, "strings"),
        ({"a\0b": np.ones(1)}, "a.npz", None, ValueError, "name"),
        ({"a": np.array(["text"])}, "a.npz", None, TypeError, "'a'.*U4"),
        ({"__metadata__": np.ones(1)}, "a.safetensors", None, ValueError, "reserved"),
        ({"__tensor__": np.ones(1)}, "a.npz", None, ValueError, "reserved"),
        ({"UnpackBigParamInfor@@": 1}, "a.pdopt", None, ValueError, "reserved"),
        ({"a": [print]}, "a.pdopt", None, TypeError, "'a.0'"),
        ({frozenset(): 1}, "a.pdopt", None, TypeError, "key"),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, obj, name, metadata, error, message):
    with pytest.raises(error, match=message):
        pc.save(obj, tmp_path / name, metadata)
    assert not os.listdir(tmp_path)


def test_a_sparse_tensor_of_pytorchs_is_refused(tmp_path):
    with pytest.raises(TypeError, match=r"a.npz.*'a'.*layout"):
        pc.save({"a": torch.eye(2).to_sparse()}, tmp_path / "a.npz")
    assert not os.listdir(tmp_path)


def test_every_truncation_is_reported_with_the_files_name(path):
    pc.save(sample(70, np.float32), path)
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with pytest.raises(ValueError, match=rf"{path.name}': .*(truncated|empty)"):
            pc.load(path, mmap=length % 2 == 0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning", "ignore::SyntaxWarning")
def test_damage_anywhere_gives_a_value_error_or_a_result(path):
    pc.save(sample(3, np.float32) if path.suffix == ".npy" else {"a": sample(3, np.float32)}, path)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    with allocating_at_most(2**22), open(path, "r+b", buffering=0) as file:
        for position in list(range(len(whole))) * 3:
            file.seek(0)
            file.write(whole[:position] + rng.bytes(1) + whole[position + 1 :])
            try:
                pc.load(path)
            except ValueError as error:
                refused += 1
                assert path.name in str(error)
    assert refused > len(whole)


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "HTML"),
        (b'{"hidden_size": 8}', "weight_map"),
        (b"Entry not found", "Entry not found"),
    ],
)
def test_a_stand_in_for_the_data_is_named(tmp_path, content, cause):
    (tmp_path / "model.safetensors").write_bytes(content)
    for read in pc.load, pc.io.load_metadata:
        with pytest.raises(ValueError, match=f"model.safetensors.*{cause}"):
            read(tmp_path / "model.safetensors")


@pytest.mark.parametrize("suffix", ["safetensors", "npy", "pdparams"])
def test_bytes_after_the_end_are_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    pc.save(np.arange(2), path)
    path.write_bytes(path.read_bytes() + bytes(8))
    with pytest.raises(ValueError, match=f"{path.name}.*consistent"):
        pc.load(path)


def test_every_bit_pattern_of_bfloat16_survives(tmp_path):
    bits = np.arange(2**16, dtype=np.uint16).reshape(256, 256).T
    for name in "a.safetensors", "a.pdtensor":
        pc.save(bits.view(BFLOAT16), tmp_path / name)
        assert_same(pc.load(tmp_path / name).view("uint16"), bits)
