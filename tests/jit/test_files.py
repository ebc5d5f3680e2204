"""jit.save and jit.load."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy import jit, prim
from tests.jit.test_capture import batch, model, same

SAMPLES = Path(__file__).parent / "samples"


def unusual(x):
    z = pc.fft.fft(x[..., ::-1, None].astype("float64") * (1 + 2j) + pc.asarray([0.5j]), axis=0)
    return (
        pc.where(x > 1, np.nan, x * -0.0),
        pc.minimum(x, np.inf),
        pc.copysign(x, -np.nan),
        z,
        *pc.linalg.slogdet(x[:2, :2]),
    )


def test_a_program_runs_in_another_process_for_each_traced_shape(tmp_path, run_python):
    layer = model().eval()
    traced = jit.TracedLayer.trace(layer, [batch()])[1]
    expected = traced([pc.ones((1, 3), "float32")])[0].tolist()
    jit.save(traced, tmp_path / "new" / "model")
    load = f"import paddle_cy as pc; f = pc.jit.load({str(tmp_path / 'new' / 'model')!r})"
    assert run_python(f"{load}; print(f([pc.ones((1, 3), 'float32')])[0].tolist())").stdout == f"{expected}\n"
    loaded = jit.load(tmp_path / "new" / "model.json")
    same(loaded([x := batch()]), [layer(x)])
    with pytest.raises(ValueError, match=r"float32\[5, 3\].*got \(float32\[2, 3\]"):
        loaded([batch(2)])
    layer.train()
    with pytest.raises(ValueError, match="mode"):
        jit.save(traced, tmp_path / "model")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    layer = model().eval()
    jit.save(jit.TracedLayer.trace(layer, [x := batch()])[1], "~/model")
    same(jit.load("~/model")([x]), [layer(x)])
    assert os.listdir() == ["home"]


@pytest.mark.parametrize("lowered", [False, True])
def test_every_kind_of_attribute_comes_back(tmp_path, lowered):
    traced = jit.TracedLayer.trace(unusual, [x := batch()])[1]
    if lowered:
        prim.orig2prim(traced.program.global_block())
    jit.save(traced, tmp_path / "model")
    loaded = jit.load(tmp_path / "model")
    assert str(loaded.program) == str(traced.program)
    assert [each.tobytes() for each in loaded([x])] == [each.tobytes() for each in traced([x])]


def test_the_first_version_still_opens():
    """A Linear with weight [[0, 1], [2, 3], [4, 5]] and a BatchNorm1D in training, then `y[..., ::-1]`."""
    loaded = jit.load(SAMPLES / "version1")
    (y,) = loaded([pc.eye(2, 3, dtype="float32")])
    np.testing.assert_allclose(y, [[-1, -1], [1, 1]], 1e-4)


def test_version_1_layers_give_the_values_that_they_gave_then():
    """A convolution, three norms, both pools and five activations, traced in training mode."""
    (y,) = jit.load(SAMPLES / "layers")([np.cos(np.arange(256.0)).reshape(2, 2, 8, 8).astype(np.float32)])
    np.testing.assert_allclose(y[0, :3], [0.06411239, 0.07666063, 0.04404284], 1e-5)


def test_a_failed_save_leaves_the_old_files_and_a_good_one_replaces_them(tmp_path, monkeypatch):
    layer, x = model().eval(), batch()
    before, traced = jit.TracedLayer.trace(layer, [x])
    jit.save(traced, tmp_path / "model")
    files, replace = sorted(tmp_path.iterdir()), os.replace
    layer[3].bias.set_value([1.0, 2.0])

    def fail_at_the_end(source, target):
        same(jit.load(tmp_path / "model")([x]), [before])  # what a kill at this point would leave
        if target.endswith(".json"):
            raise OSError("the disk is full")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_at_the_end)
        with pytest.raises(OSError, match="full"):
            jit.save(traced, tmp_path / "model")
    assert sorted(tmp_path.iterdir()) == files
    jit.save(traced, tmp_path / "model")
    assert len(list(tmp_path.iterdir())) == 2
    same(jit.load(tmp_path / "model")([x]), [layer(x)])


@pytest.fixture
def sample(tmp_path):
    for path in SAMPLES.glob("version1.*"):
        shutil.copy(path, tmp_path)
    return tmp_path / "version1.json"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record, op: record.update(version=2), "upgrade"),
        (lambda record, op: record.update(version="1"), "version"),
        (lambda record, op: record.update(weights="../other.safetensors"), "own folder"),
        (lambda record, op: record.pop("sha256"), "keys"),
        (lambda record, op: op.update(type="eval"), "no op named 'eval'"),
        (lambda record, op: op.update(type="setitem"), "in place"),
        (lambda record, op: op.update(operands=["nothing"]), "'nothing'"),
        (lambda record, op: op.update(operands=[1, 2]), "cannot load"),
        (lambda record, op: op.update(attrs={"axis": {"code": "1"}}), "no attribute"),
        (lambda record, op: op["results"][0].update(shape=[9]), "the file says"),
        (lambda record, op: record["programs"][0].update(updates={}), "have changed"),
    ],
)
def test_a_damaged_program_is_refused(sample, change, message):
    record = json.loads(sample.read_text())
    change(record, record["programs"][0]["ops"][0])
    sample.write_text(json.dumps(record))
    with pytest.raises(ValueError, match=message):
        jit.load(sample)


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-2] + b"ab", lambda data: b""])
def test_damaged_bytes_are_refused(sample, pattern, damage):
    (path,) = sample.parent.glob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="version1"):
        jit.load(sample)
