"""NVIDIA's own compiler on our kernels, and the cache on disk."""

import collections
import re
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._registry import OPS
from paddle_cy.cuda import _compiler, _cublas, _driver, _index, _launch
from paddle_cy.ops.ufunc import Elementwise

pytestmark = pytest.mark.cuda

SOURCE = 'extern "C" __global__ void one(int *x) { *x = 1; }'


@pytest.fixture(scope="module")
def nvrtc():
    """NVIDIA's own, whatever stands in for it in the other tests."""
    return _compiler.Compiler(_driver.compiler_of(0)[0].version[0])


@pytest.fixture
def requested(monkeypatch, fresh_plans):
    """Collects the settings of each launch by file, and launches nothing."""
    found = collections.defaultdict(list)

    def load(device, kernel, settings):
        if settings not in found[file := kernel.partition(".")[0] + ".cu"]:
            found[file].append(settings)

    idle = types.SimpleNamespace(device=_driver.device_of(pc.CUDAPlace(0)), launch=lambda *arguments: None)
    monkeypatch.setattr(_launch, "plan_of", lambda operand: idle)
    monkeypatch.setattr(_launch, "_load", load)
    monkeypatch.setattr(_cublas, "LARGE_FROM", 2**63)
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
        x[[0]], pc.concat([x] * 16)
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
    # One kernel holds the steps of many.
    bodies = [each["BODY"] for each in requested["map.cu"]]
    steps = [
        re.search(r"\{ const int dtype = [^;]+;(.+) store\(.+?, dtype, (.+)\); \}", body) for body in bodies
    ]
    code = " ".join(f"{{ {step[1]} total += double({step[2]}); }}" for step in steps)
    code = re.sub(r"int\(chain.dtypes\[\d\]\)", "FLOAT64", code)
    known = "const int dtype = FLOAT16; double total = 0; char *m0[1], *m1[1]; const int lane = 0;"
    known += "m0[0] = chain.data[0]; m1[0] = chain.data[1]; Word<16> v1; at<u64>(&v1) = chain.numbers[0];"
    merged = {**requested["map.cu"][0], "BODY": f"{known} {code} at<double>(m1[0]) = total;"}
    assert len(steps) > 2 * len(ops)
    compile_all(nvrtc, [("map.cu", merged)], architecture)


WIDE_LOAD, WIDE_STORE, SHUFFLE = r"ld\.global(\.nc)?\.v4", r"st\.global\.v4", r"shfl\.sync"


@pytest.mark.parametrize(
    ("work", "instructions"),
    [
        (lambda x: x[:, 4:-4].copy(), [WIDE_LOAD, WIDE_STORE]),
        (lambda x: x.astype("float16"), [WIDE_LOAD, r"st\.global\.v[24]"]),
        (lambda x: x.view("uint8")[:, ::-1].copy(), [WIDE_STORE]),
        (lambda x: x * x, [WIDE_LOAD, WIDE_STORE]),
        (lambda x: x.T.copy(), ["st.shared", "ld.shared"]),
        (lambda x: pc.concat([x, x[:, 4:]], 1), [WIDE_LOAD, WIDE_STORE]),
        (lambda x: x.sum(), [WIDE_LOAD, SHUFFLE]),
        (lambda x: x.view("float16").argmax(0), [WIDE_LOAD, SHUFFLE]),
        (lambda x: _index.scan(x.view("bool")), [WIDE_LOAD, SHUFFLE]),
        (pc.fuse(lambda x: pc.where(x > 0, x * 2, x.astype("float16") - 1)), [WIDE_LOAD, WIDE_STORE]),
        (pc.fuse(lambda x: (x * x + 1).max(1)), [WIDE_LOAD, SHUFFLE]),
        (lambda x: x @ x, [r"ld\.shared\.v4"]),
    ],
)
def test_large_work_gets_wide_accesses_and_stays_in_registers(nvrtc, requested, work, instructions):
    work(pc.empty((512, 512), "float32", place="gpu"))
    ((file, (settings,)),) = requested.items()
    code = nvrtc.compile(_compiler.source_of(file, settings.items()), "compute_80").decode()
    assert [each for each in instructions if not re.search(each, code)] == []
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
