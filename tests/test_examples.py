"""The examples, run as a user runs them."""

import filecmp
import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import paddle_cy as pc
from tests.conftest import SANITIZED
from tests.optional import Image, torch
from tests.strategies import BFLOAT16, assert_same

EXAMPLES = Path(__file__).parents[1] / "examples"
REPORT_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


@pytest.fixture
def run_example(run_python):
    def run(name, *arguments, then="", check=True):
        script = str(EXAMPLES / name)
        start = f"import runpy, sys; sys.argv = {[script, *map(str, arguments)]!r}"
        return run_python(f"{start}; runpy.run_path({script!r}, run_name='__main__')\n{then}", check=check)

    return run


def random_bits(*shape):
    return np.random.default_rng(0).integers(0, 2**16, shape, np.uint16).view(BFLOAT16)


def test_resharding_gives_back_the_same_file(tmp_path, run_example):
    shapes = {"wide": (5, 11), "narrow": (4, 2), "bias": (7,), "cube": (2, 3, 6), "scale": (), "none": (0, 4)}
    state = {name: random_bits(*shape) for name, shape in shapes.items()} | {"steps": np.arange(4)}
    source, folder, merged = tmp_path / "model.safetensors", tmp_path / "shards", tmp_path / "m.safetensors"
    save_file(state, source, {"format": "pt"})
    assert "100%" in run_example("reshard_checkpoint.py", "split", source, folder, "--shards", 3).stdout
    middle = folder / "shard-00002-of-00003.safetensors"
    assert load_file(middle)["wide"].tobytes() == state["wide"][:, 3:7].tobytes()
    run_example("reshard_checkpoint.py", "merge", folder, merged)
    assert merged.read_bytes() == source.read_bytes()

    middle.unlink()
    assert "complete set" in run_example("reshard_checkpoint.py", "merge", folder, merged, check=False).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer holds freed memory back")
def test_resharding_holds_about_one_shard_however_large_a_tensor_is(tmp_path, run_example):
    def peak_megabytes(shapes):
        source, folder = tmp_path / "model.safetensors", tmp_path / "shards"
        save_file({str(layer): random_bits(*shape) for layer, shape in enumerate(shapes)}, source)
        commands = ("split", source, folder, "-n", 4), ("merge", folder, tmp_path / "m.safetensors")
        results = [run_example("reshard_checkpoint.py", *command, then=REPORT_PEAK) for command in commands]
        assert filecmp.cmp(source, tmp_path / "m.safetensors", shallow=False)
        return max(int(result.stdout.split()[-1]) for result in results) / 1024

    # 128 MiB, so shards of 32 MiB.
    shapes = [(2, 8192, 2048), (2**24,), *[(1024, 1024)] * 16]
    assert peak_megabytes(shapes) - peak_megabytes([(4, 4)]) < 36


def test_converting_a_nested_pytorch_checkpoint_gives_bfloat16_shards(tmp_path, run_example):
    state = {"weight": torch.randn(1100, 1000).T, "scale": torch.tensor(0.1), "none": torch.ones(3, 0)}
    torch.save({"model": state, "steps": torch.arange(300), "epoch": 3}, source := tmp_path / "a.pt")
    result = run_example("convert_checkpoint.py", source, tmp_path / "out", "--max-shard-size", 1000)
    assert "100%" in result.stdout
    shards = [load_file(path) for path in (tmp_path / "out").glob("*.safetensors")]
    stored = {name: value for shard in shards for name, value in shard.items()}
    assert (len(shards), len(stored), stored["steps"].tolist()) == (3, 4, list(range(300)))
    for name, value in state.items():
        assert_same(pc.load(tmp_path / "out")[f"model.{name}"], value.numpy().astype(BFLOAT16))


def test_converting_to_float8_scales_each_block_and_back_applies_the_scales(tmp_path, run_example):
    weight = np.random.default_rng(0).standard_normal((20, 13), np.float32) * np.logspace(
        -6, 6, 13, dtype="f"
    )
    weight[8:16, :8] = 0
    pc.save({"fc.weight": weight, "fc.bias": weight[0], "embed.weight": weight}, tmp_path / "model.npz")
    (tmp_path / "config.json").write_text('{"dtype": "float32"}')
    (tmp_path / "tokenizer.json").write_text("words")
    narrow, back = tmp_path / "narrow", tmp_path / "back"
    run_example("convert_checkpoint.py", tmp_path, narrow, "--to", "float8", "--block-size", 8)
    run_example("convert_checkpoint.py", narrow, back)

    peaks = np.abs(np.pad(weight, [(0, 4), (0, 3)])).reshape(3, 8, 2, 8).max((1, 3))
    scales = np.maximum(peaks / 448, np.finfo("f").tiny)
    spread = scales.repeat(8, 0).repeat(8, 1)[:20, :13]
    values = (weight / spread).astype(ml_dtypes.float8_e4m3fn)
    others = {"fc.bias": weight[0].astype(BFLOAT16), "embed.weight": weight.astype(BFLOAT16)}
    for folder, expected in (
        (narrow, {"fc.weight": values, "fc.weight_scale_inv": scales, **others}),
        (back, {"fc.weight": (values.astype("f") * spread).astype(BFLOAT16), **others}),
    ):
        for (name, tensor), wanted in zip(pc.load(folder).items(), expected, strict=True):
            assert name == wanted
            assert_same(tensor, expected[name])
    scheme = json.loads((narrow / "config.json").read_text())["quantization_config"]
    assert (scheme["weight_block_size"], scheme["modules_to_not_convert"]) == ([8, 8], ["embed", "lm_head"])
    assert json.loads((back / "config.json").read_text()) == {"dtype": "bfloat16"}
    assert (back / "tokenizer.json").read_text() == "words"
    (narrow / "config.json").unlink()
    assert "--block-size" in run_example("convert_checkpoint.py", narrow, back, check=False).stderr


def test_float8_weights_are_not_parted_from_scales_of_another_layout(tmp_path, run_example):
    state = {"fc.weight": pc.ones((2, 2), "float8_e4m3fn"), "fc.weight_scale": pc.full(1, 0.01)}
    pc.save(state, source := tmp_path / "a.safetensors")
    result = run_example("convert_checkpoint.py", source, tmp_path / "out", check=False)
    assert "scaled by 'fc.weight_scale'" in result.stderr


def test_a_conversion_that_is_refused_writes_nothing(tmp_path, run_example):
    pc.save({"fc.weight": np.array([[1, np.inf]])}, source := tmp_path / "a.npz")
    for target, cause in (tmp_path / "out", "not finite"), (tmp_path, "another folder"):
        assert (
            cause in run_example("convert_checkpoint.py", source, target, "--to=float8", check=False).stderr
        )
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [source]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer holds freed memory back")
def test_converting_takes_no_more_memory_for_more_tensors(tmp_path, run_example):
    def peak_megabytes(count):
        weight, source = pc.ones((2048, 1024), "float32"), tmp_path / "model.safetensors"
        pc.save({f"{layer}.weight": weight for layer in range(count)}, source)
        result = run_example(
            "convert_checkpoint.py", source, tmp_path / "out", "--to=float8", then=REPORT_PEAK
        )
        return int(result.stdout.split()[-1]) / 1024

    assert peak_megabytes(16) - peak_megabytes(2) < 16  # of 112 MiB more


def test_each_image_of_the_batch_is_a_normalised_crop_in_bgr_planes(tmp_path, run_example):
    rows, columns = np.indices((12, 20), np.uint8)
    pixels = np.dstack([rows, columns, rows * columns])
    Image.fromarray(pixels).save(tmp_path / "a.png")
    run_example("image_batch.py", *[tmp_path / "a.png"] * 8, "--size", 6, "--output", tmp_path / "batch.npy")
    batch, flips = np.load(tmp_path / "batch.npy"), set()
    assert (batch.shape, batch.dtype) == ((8, 3, 6, 6), np.float16)
    mean, std = np.array([[0.406, 0.456, 0.485], [0.225, 0.224, 0.229]])[..., None, None]
    for planes in np.rint((batch * std + mean) * 255):
        top, left, flip = int(planes[2].min()), int(planes[1].min()), planes[1, 0, 0] > planes[1, 0, 1]
        crop = pixels[top : top + 6, left : left + 6]
        np.testing.assert_array_equal(planes, np.moveaxis(np.fliplr(crop) if flip else crop, 2, 0)[::-1])
        flips.add(flip)
    assert flips == {True, False}


def test_the_batch_is_written_straight_from_the_images(run_example, monkeypatch):
    monkeypatch.setenv("PADDLE_CY_FUSE", "log")
    [line] = run_example("image_batch.py").stderr.splitlines()
    assert "reads 1.149 MiB, writes 2.297 MiB" in line


def test_every_step_on_the_dask_cluster_gives_tensors(run_example):
    pytest.importorskip("distributed")
    lines = run_example("dask_cluster.py", "--rows", 64, "--dtype", "bfloat16").stdout.splitlines()
    assert len(lines) == 8
    assert all("chunks of Tensor in" in line and "-> Tensor bfloat16" in line for line in lines)
    assert lines[4].endswith("(64, 8)")
    assert lines[7].startswith("fused")


@pytest.mark.parametrize(("epochs", "least"), [(1, 85), pytest.param(12, 97, marks=pytest.mark.slow)])
def test_the_digits_are_learned_in_both_precisions(tmp_path, run_example, epochs, least):
    pytest.importorskip("sklearn")
    output = run_example("train_digits.py", "--epochs", epochs, "--plot", tmp_path / "loss.png").stdout
    found = {line.split(":")[0]: line.split()[1] for line in output.splitlines() if "accuracy" in line}
    assert list(found) == ["float32", "bfloat16"]
    assert all(float(share.rstrip("%")) >= least for share in found.values())
    assert "100%" in output
    with Image.open(tmp_path / "loss.png") as image:
        assert image.format == "PNG"


def test_the_network_solves_the_poisson_problem(tmp_path, run_example):
    printed = run_example("pinn.py", "--output", tmp_path / "u.png").stdout
    assert float(printed.split()[-1]) < 0.01
    with Image.open(tmp_path / "u.png") as image:
        assert image.size == (900, 540)


def llama_logits(weights, tokens):
    """The tiny model's logits after each token, in float64, one head at a time and with no cache."""
    weights = {name.removesuffix(".weight"): w.astype(float) for name, w in weights.items()}
    turns = np.exp(1j * np.outer(np.arange(len(tokens)), 100.0 ** -(np.arange(4) / 4)))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name]

    x = weights["model.embed_tokens"][tokens]
    for layer in ("model.layers.0.", "model.layers.1."):
        normal, heads = norm(x, layer + "input_layernorm"), []
        q, k, v = (normal @ weights[f"{layer}self_attn.{part}_proj"].T for part in "qkv")
        for head in range(4):
            own, shared = np.s_[:, 8 * head : 8 * head + 8], np.s_[:, head // 2 * 8 : head // 2 * 8 + 8]
            query, key = ((each[:, :4] + 1j * each[:, 4:]) * turns for each in (q[own], k[shared]))
            shares = np.tril(np.exp((query @ key.conj().T).real / 8**0.5))
            heads.append(shares / shares.sum(1, keepdims=True) @ v[shared])
        x = x + np.hstack(heads) @ weights[layer + "self_attn.o_proj"].T
        normal = norm(x, layer + "post_attention_layernorm")
        gate, up = (normal @ weights[f"{layer}mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[layer + "mlp.down_proj"].T
    return norm(x, "model.norm") @ weights["lm_head"].T


def test_generated_text_is_what_the_model_finds_likeliest(tmp_path, run_example):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(99)}, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2, "num_hidden_layers": 2}
    config = {"model_type": "llama", "rope_theta": 100, "rms_norm_eps": 1e-5, "max_position_embeddings": 64}
    (tmp_path / "config.json").write_text(json.dumps(config | sizes | {"eos_token_id": 99}))
    block = {f"self_attn.{part}_proj": (16 if part in "kv" else 32, 32) for part in "qkvo"}
    block |= {"mlp.gate_proj": (50, 32), "mlp.up_proj": (50, 32), "mlp.down_proj": (32, 50)}
    block |= {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
    shapes = {f"model.layers.{layer}.{name}": shape for layer in (0, 1) for name, shape in block.items()}
    shapes |= {"model.embed_tokens": (99, 32), "model.norm": (32,), "lm_head": (99, 32)}
    normal = np.random.default_rng(0).normal
    weights = {f"{name}.weight": normal(len(s) == 1, 0.2, s).astype(BFLOAT16) for name, s in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")

    answer = tokenizer.encode(run_example("generate_text.py", tmp_path, "w5 w8 w13", "-n", 20).stdout).ids
    prompt = tokenizer.encode("<|im_start|>user\nw5 w8 w13<|im_end|>\n<|im_start|>assistant\n").ids
    logits = llama_logits(weights, prompt + answer)[len(prompt) - 1 : -1]
    assert len(answer) == 20
    assert len(set(answer)) > 3
    # Rounding may break a near tie.
    np.testing.assert_allclose(logits[range(20), answer], logits.max(1), atol=0.05)

    assert "more than the model's 64" in run_example("generate_text.py", tmp_path, "w1", check=False).stderr
    assert "tokenizer.json" in run_example("generate_text.py", tmp_path / "none", "w1", check=False).stderr
