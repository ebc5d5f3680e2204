"""PyTorch's checkpoints, against PyTorch; and damaged or hostile ones."""

import argparse
import collections
import io
import os
import pathlib
import pickle
import types
import zipfile

import numpy as np
import pytest

import paddle_cy as pc
from tests.io.test_files import SAMPLES, allocating_at_most
from tests.io.test_paddle_formats import Reduced, assert_tree
from tests.optional import torch
from tests.strategies import BFLOAT16, DTYPES, assert_same, sample

STORED = ["torch_zip.pt", "torch_legacy.pt"]


def private(module):
    return pytest.importorskip(f"torch.{module}")


@pytest.fixture(params=[True, False], ids=["zip", "legacy"])
def saved(request, tmp_path):
    def save(obj, **options):
        torch.save(obj, tmp_path / "a.bin", _use_new_zipfile_serialization=request.param, **options)
        return tmp_path / "a.bin"

    return save


@pytest.mark.parametrize("mmap", [False, True])
def test_every_dtype_loads(saved, mmap):
    state = {dtype.name: sample((3, 5), dtype) for dtype in DTYPES}
    theirs = {name: torch.from_dlpack(pc.from_numpy(values)) for name, values in state.items()}
    assert_tree(pc.load(saved(theirs), mmap), state)


@pytest.mark.parametrize("mmap", [False, True])
def test_views_keep_their_values_and_share_their_storage(saved, mmap):
    base = torch.arange(24.0).reshape(4, 6)
    views = {"base": base, "t": base.T, "cut": base[1:, 2::2], "one": base[2, 3], "none": base[4:]}
    views |= {"wide": base[1].expand(3, 6), "windows": base[0].unfold(0, 3, 1), "row": base[None, 1]}
    path = saved(views)
    loaded = pc.load(path, mmap)
    assert_tree(loaded, {name: view.numpy() for name, view in views.items()})
    assert (loaded["t"].strides, loaded["cut"].strides) == ((4, 24), (24, 8))
    assert [name for name, view in loaded.items() if not view.flags.writeable] == ["wide", "windows"]
    loaded["t"][2, 1] = -1
    assert loaded["base"][1, 2] == loaded["cut"][0, 0] == -1 and pc.load(path)["base"][1, 2] == 8


def test_pending_conjugations_and_negations_are_applied(saved):
    z = torch.tensor([1 + 2j, 3 - 4j])
    loaded = pc.load(saved([z.conj(), z]))
    assert [each.tolist() for each in loaded] == [[1 - 2j, 3 + 4j], [1 + 2j, 3 - 4j]]
    assert pc.load(saved(z.conj().imag)).tolist() == [-2, 4]


def as_numpy(value):
    if isinstance(value, dict):
        return {key: as_numpy(item) for key, item in value.items()}
    return value.detach().numpy() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_training_checkpoint_loads(saved, protocol):
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    adam = torch.optim.Adam(model.parameters())
    model(torch.rand(4, 3)).sum().backward()
    adam.step()
    state = {"model": model.state_dict(), "adam": adam.state_dict(), "weight": model[0].weight}
    state["schedule"] = torch.optim.lr_scheduler.MultiStepLR(adam, [3, 5]).state_dict()
    state |= {"noted": torch.ones(2), "bias": model[0].bias, "best": np.float64(0.5)}
    state["noted"].note = state["bias"].note = "an attribute"
    state["numpy"] = ("name", np.arange(3, dtype=np.uint16))
    assert_tree(pc.load(saved(state, pickle_protocol=protocol)), as_numpy(state))


def test_pytorchs_own_values_become_plain(saved):
    values = [torch.Size([2, 3]), torch.device("cuda:1"), torch.device("cpu"), torch.bfloat16, torch.qint8]
    assert pc.load(saved(values)) == [(2, 3), "cuda:1", "cpu", pc.bfloat16, "qint8"]
    assert pc.load(saved(torch.tensor([1, 2], dtype=torch.uint8).untyped_storage())).tolist() == [1, 2]


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_scripts_arguments_and_records_become_plain(saved, protocol):
    version = private("torch_version").TorchVersion("2.1.0")
    arguments = argparse.Namespace(rate=0.1, out=pathlib.Path("/runs/a"), here=pathlib.Path())
    state = {"args": arguments, "more": types.SimpleNamespace(bias=torch.ones(2)), "torch": version}
    state["log"] = [collections.defaultdict(kind, loss=[2]) for kind in (list, int, dict, None)]
    loaded = pc.load(path := saved(state, pickle_protocol=protocol))
    assert (type(loaded["args"]), loaded["args"]) == (dict, {"rate": 0.1, "out": "/runs/a", "here": "."})
    assert (loaded["torch"], loaded["log"]) == ("2.1.0", [{"loss": [2]}] * 4)
    assert pc.load(path, keys=["more.bias"])["more.bias"].tolist() == [1, 1]


@pytest.mark.parametrize("name", STORED)
def test_stored_files_load_without_pytorch(name, run_python):
    weight = np.arange(6, dtype=np.float32).reshape(2, 3)
    model = {"weight": weight, "tied": weight.T[1:], "half": np.array([1, 2.5], BFLOAT16)}
    assert_tree(pc.load(SAMPLES / name), {"model": model, "count": np.uint16([7]), "epoch": 3})
    run_python(f"import sys, paddle_cy as pc; sys.modules['torch'] = None; pc.load({str(SAMPLES / name)!r})")


def test_mapping_allocates_no_data(saved):
    path = saved({"a": torch.ones(2**20)})
    with allocating_at_most(2**20):
        assert pc.load(path, mmap=True)["a"][-1] == 1


def test_a_dtype_that_we_lack_is_refused_before_anything_is_read(saved):
    path = saved({"a": torch.ones(2**20), "b": torch.zeros(2, dtype=torch.float4_e2m1fn_x2)})
    with allocating_at_most(2**20), pytest.raises(ValueError, match=r"a\.bin.*dtype float4_e2m1fn_x2"):
        pc.load(path)


def test_no_code_from_a_file_runs(saved, tmp_path):
    marker = str(tmp_path / "ran")
    for obj, cause in [
        (Reduced(os.mkdir, (marker,)), "mkdir"),
        (Reduced(private("_tensor")._rebuild_from_type_v2, (eval, torch.Tensor, (marker,), {})), "eval"),
        (Reduced(torch.storage._load_from_bytes, (b"",)), "_load_from_bytes"),
        (torch.nn.Linear(1, 1), "Linear.*state_dict"),
        (argparse.FileType(), "FileType"),
        (collections.defaultdict(os.getcwd), "getcwd"),
        (Reduced(list, ((),)), "calls builtins.list"),
        (torch.eye(2).to_sparse(), "sparse"),
    ]:
        with pytest.raises(ValueError, match=rf"a\.bin.*{cause}"):
            pc.load(saved({"a": obj}))
    assert not os.path.exists(marker)


class Storage(tuple):
    """What a pickle says of a storage."""


def pickled(obj):
    class Pickler(pickle.Pickler):
        def persistent_id(self, obj):
            return ("storage", torch.FloatStorage, *obj) if isinstance(obj, Storage) else None

    Pickler(buffer := io.BytesIO(), 2).dump(obj)
    return buffer.getvalue()


def view(offset=0, shape=(4,), strides=(1,), count=4, key="0", flags=None):
    storage = Storage((key, "cuda:0", count))
    arguments = storage, offset, shape, strides, False, collections.OrderedDict(), flags
    return Reduced(private("_utils")._rebuild_tensor_v2, arguments)


def archive(path, obj, members=(), compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, data in {
            "data.pkl": pickled(obj),
            "data/0": np.float32(range(4)).data,
            **dict(members),
        }.items():
            file.writestr(f"a/{name}", bytes(data))
    return path


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"offset": 1}, "outside"),
        ({"strides": (2**62,)}, "outside"),
        ({"offset": -1}, "non-negative"),
        ({"offset": 3, "strides": (-1,)}, "non-negative"),
        ({"strides": ()}, "impossible"),
        ({"shape": (2**62, 2**62), "strides": (0, 0)}, "impossible"),
        ({"count": 2**33}, "should have"),
        ({"key": "1"}, "lacks 'data/1'"),
        ({"shape": (2**33,), "strides": (0,), "flags": {"neg": True}}, "more data"),
    ],
)
def test_a_lying_tensor_is_refused(tmp_path, fields, cause):
    assert pc.load(archive(tmp_path / "a.pt", view())).tolist() == [0, 1, 2, 3]
    path = archive(tmp_path / "a.pt", view(**fields))
    with allocating_at_most(2**22), pytest.raises(ValueError, match=rf"a\.pt.*{cause}"):
        pc.load(path)


def test_archives_of_other_kinds_are_named(tmp_path):
    for arguments, cause in [
        ((view(), {"constants.pkl": b""}), "TorchScript"),
        ((view(), {"byteorder": b"big"}), "little-endian"),
        ((view(), {}, zipfile.ZIP_DEFLATED), "compressed"),
        (([view(), view(count=8, offset=4)],), "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=cause):
            pc.load(archive(tmp_path / "a.pt", *arguments))


def test_a_part_of_a_storage_loads_as_early_versions_wrote_it(tmp_path):
    tensor = Reduced(
        private("_utils")._rebuild_tensor, (Storage(("0", "cpu", 4, ("1", 1, 3))), 1, (2,), (1,))
    )
    pickles = map(pickled, [torch.serialization.MAGIC_NUMBER, 1001, {}, tensor, ["0"]])
    (tmp_path / "a").write_bytes(b"".join([*pickles, np.int64(4).tobytes(), np.float32(range(4)).tobytes()]))
    assert_same(pc.load(tmp_path / "a"), np.float32([2, 3]))


@pytest.mark.parametrize("name", STORED)
def test_every_truncation_is_reported(tmp_path, name):
    (path := tmp_path / name).write_bytes((SAMPLES / name).read_bytes())
    for length in reversed(range(path.stat().st_size)):
        os.truncate(path, length)
        with pytest.raises(ValueError, match=rf"{name}': .*(truncated|empty)"):
            pc.load(path)
