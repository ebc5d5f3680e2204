"""NVIDIA's own compiler on our kernels, and the cache on disk."""

import collections
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._registry import OPS
from paddle_cy.cuda import _compiler, _driver, _index, _launch
from paddle_cy.ops.ufunc import Elementwise

pytestmark = pytest.mark.cuda

SOURCE = 'extern "C" __global__ void one(int *x) { *x = 1; }'


@pytest.fixture(scope="module")
def nvrtc():
    return _compiler.Compiler(13)


@pytest.fixture
def requested(monkeypatch):
    """Collects the settings of each launch by file, and launches nothing."""
    found = collections.defaultdict(list)

    def load(device, kernel, settings):
        if settings not in found[file := kernel.partition(".")[0] + ".cu"]:
            found[file].append(settings)
        return types.SimpleNamespace(_launch_kernel=lambda *arguments: None)

    monkeypatch.setattr(_driver.device_of(pc.CUDAPlace(0)), "kernels", {})
    monkeypatch.setattr(_launch, "_load", load)
    return found


def compile_all(nvrtc, variants, architecture):
    sources = [_compiler.source_of(file, settings.items()) for file, settings in variants]
    with ThreadPoolExecutor(2) as pool:
        images = list(pool.map(lambda source: nvrtc.compile(source, architecture), sources))
    assert images and all(image.startswith(b"\x7fELF") for image in images)


@pytest.mark.parametrize(("architecture", "wide"), [("sm_80", False), ("sm_90", True)])
def test_every_family_compiles(nvrtc, requested, monkeypatch, architecture, wide):
    monkeypatch.setattr(_launch, "COUNT_WIDE_FROM", 0 if wide else 2**31)
    for side in (8, 256):
        x = pc.zeros((side, side), "float16", place="gpu")
        x.astype("bfloat16"), x + 1, x @ x, x.argmax(0) if side > 8 else x.sum(0), pc.concat([x, x])
        x[[0]]
        x[...] = 1
    _index.scan(pc.zeros(3, "bool", place="gpu"))
    assert set(requested) == {path.name for path in _compiler._KERNELS.glob("*.cu")}
    compile_all(nvrtc, [(file, each) for file in requested for each in requested[file]], architecture)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_expression_compiles_in_every_type(nvrtc, requested, architecture):
    ops = [op for op in OPS.values() if isinstance(op, Elementwise)]
    for op in ops:
        for dtype in "?lLfd":
            x = pc.zeros(1, np.dtype(dtype), place="gpu")
            try:
                op(*[x, True][: op.ufunc.nin])
            except TypeError:
                continue
    # One kernel for each pair of types holds all of that pair's expressions.
    by_types = collections.defaultdict(list)
    for settings in requested["elementwise.cu"]:
        by_types[settings["TYPES"].partition(",")[0]].append(settings)
    variants = []
    for name, group in by_types.items():
        choices = [f"dtype == {k} ? double({each['EXPRESSION']}) : " for k, each in enumerate(group)]
        merged = {"EXPRESSION": "".join(choices) + "0", "RESULT": "double", "TYPES": f"{name}, {name}"}
        variants.append(("elementwise.cu", {**max(group, key=lambda each: each["INPUTS"]), **merged}))
    assert sum(map(len, by_types.values())) > 2 * len(ops)
    compile_all(nvrtc, variants, architecture)


@pytest.mark.parametrize(
    ("work", "instructions"),
    [
        (lambda x: x[:, 4:-4].copy(), ["ld.global.v4", "st.global.v4"]),
        (lambda x: x.astype("float16"), ["ld.global.v4", "st.global.v4"]),
        (lambda x: x.view("uint8")[:, ::-1].copy(), ["st.global.v4"]),
        (lambda x: x * x, ["ld.global.v4", "st.global.v4"]),
        (lambda x: x.T.copy(), ["st.shared", "ld.shared"]),
    ],
)
def test_large_work_gets_wide_accesses_and_stays_in_registers(nvrtc, requested, work, instructions):
    work(pc.empty((512, 512), "float32", place="gpu"))
    ((file, (settings,)),) = requested.items()
    code = nvrtc.compile(_compiler.source_of(file, settings.items()), "sm_80", "PTX").decode()
    assert [each for each in instructions if each not in code] == []
    assert ".local" not in code and "ld.global.f64" not in code


def test_a_kernel_is_compiled_once_and_a_damaged_entry_again(nvrtc, tmp_path, monkeypatch):
    monkeypatch.setenv("PADDLE_CY_KERNEL_CACHE", str(tmp_path / "cache"))
    compiled, real = [], nvrtc.compile
    monkeypatch.setattr(nvrtc, "compile", lambda *arguments: compiled.append(arguments) or real(*arguments))
    image = nvrtc.cached(SOURCE, "sm_80")
    assert (nvrtc.cached(SOURCE, "sm_80"), len(compiled)) == (image, 1)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert (nvrtc.cached(SOURCE, "sm_80"), len(compiled)) == (image, 2)
    assert nvrtc.cached(SOURCE, "sm_90") != image
    monkeypatch.setenv("PADDLE_CY_KERNEL_CACHE", str(entry / "not a folder"))
    assert nvrtc.cached(SOURCE, "sm_80") == image


def test_errors_say_what_is_wrong(nvrtc):
    with pytest.raises(RuntimeError, match='"nothing" is undefined'):
        nvrtc.compile(SOURCE.replace("= 1", "= nothing"), "sm_80")
    with pytest.raises(pc.PlaceUnavailableError, match="pip install 'nvidia-cuda-nvrtc==99"):
        _compiler.Compiler(99)
