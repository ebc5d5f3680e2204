"""Memory and reference counts stay flat over many calls of each family, those that fail included."""

import copy
import ctypes
import gc
import pickle
import sys
import threading

import numpy as np
import pytest

import paddle_cy as pc
from tests.conftest import FREE_THREADED, SANITIZED

WORKING = {
    "views": "x[1:, ::-1].T.reshape(3, 2, 2).expand_dims().squeeze().flip(), deep[0].T, x.view('u1')",
    "elements": "x[1, 2], x.item(5), x.set_element(0, 1), float(x[0, 0]), x.tolist(), x.tobytes()",
    "creation": "pc.zeros(3), pc.array([[1, 2], x[0, :2]]), pc.to_tensor(2.5), pc.from_numpy(array)",
    "copies": "x.T.copy(), x.astype('bfloat16'), pc.concat([x, array]), pc.stack([x, x], 2), deep.copy()",
    "assignment": "x[1:] = x[:-1]; x[0] = [1, 2, 3, 4]; x[rows] = 1; x[mask] = 2; x[:, rows] = x[:, :2]",
    "selection": "x[rows], x[mask], x[[0, 1], None, rows], pc.where(mask, x, 0), pc.nonzero(mask)",
    "arithmetic": "x + x, half * 2, -x, x < 1, x @ x, pc.exp(half), pc.add(x, 0, x), x + rows[:1]",
    "reductions": "x.sum(), half.mean(0), x.max(1), pc.argmax(x)",
    "exports": "x.numpy(), np.asarray(half), memoryview(deep), x.__array_interface__, bytes(x)",
    "dlpack": "x.__dlpack__(), np.from_dlpack(x[::-1]), pc.from_dlpack(array)",
    "pickles": "pickle.loads(pickle.dumps(x, 5)), copy.deepcopy(x)",
    "dispatch": "np.add(x, array), np.transpose(x), np.exp2(x)",
    "core": "x.get_tensor().shape(), pc.core.LoDTensor().set(array, pc.CPUPlace())",
    "gradients": "(leaf * leaf)[1:].sum().backward()",
    "files": "pc.load(path)",
}
FAILING = {
    "views": ["x[9]", "x[::0]", "x.reshape(5)", "deep.transpose(0, 0)"],
    "elements": ["x.item(99)", "rows.set_element(0, 2**70)", "int(x)"],
    "creation": ["pc.zeros(-1)", "pc.array([x, rows])", "pc.array([[1], [1, 2]])", "pc.empty(2**50, 'u1')"],
    "copies": ["pc.concat([x, rows])", "x.astype('U')", "pc.concat([x, x], out=x)"],
    "assignment": ["x[...] = rows", "frozen[0] = 1", "x[rows + 9] = 1", "x[mask] = rows"],
    "selection": ["x[[9]]", "x[rows, [0, 1, 2]]", "x[x]", "x[:2][mask]"],
    "arithmetic": ["x + rows", "pc.add(rows, 0.5, rows)", "x @ rows", "x & x"],
    "reductions": ["x.sum(2)", "x[:0].max()"],
    "exports": ["memoryview(half)", "x.__array__('i1', False)"],
    "dlpack": ["frozen.__dlpack__()", "pc.from_dlpack(x.__dlpack__, copy=True)", "leaf.__dlpack__()"],
    "gradients": ["(leaf * 2)[9]", "x.backward(rows)"],
    "files": ["pc.load(damaged)"],
}
ERRORS = "ValueError, TypeError, IndexError, OverflowError, MemoryError, BufferError, RuntimeError"


def must_fail(statement):
    return f"try: {statement}\nexcept ({ERRORS}): pass\nelse: raise AssertionError({statement!r})"


BODIES = WORKING | {f"failing {name}": "\n".join(map(must_fail, each)) for name, each in FAILING.items()}


class MallocCounts(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def malloc_bytes():
    """What glibc has handed out, from its heaps and as mappings. Elsewhere this is not watched."""
    read = getattr(ctypes.pythonapi, "mallinfo2", None)
    if read is None or SANITIZED:
        return 0
    read.restype = MallocCounts
    counts = read().counts
    return counts[4] + counts[7]


@pytest.fixture
def names(tmp_path):
    array, path, damaged = np.ones((4, 4), "f4"), tmp_path / "x.safetensors", tmp_path / "cut.safetensors"
    x = pc.array(array)
    pc.save(x, path)
    damaged.write_bytes(path.read_bytes()[:-1])
    gc.freeze()  # so that each collection looks only at what is new
    yield {
        "pc": pc,
        "np": np,
        "pickle": pickle,
        "copy": copy,
        "path": path,
        "damaged": damaged,
        "array": array,
        "x": x,
        "half": x.astype("bfloat16"),
        "frozen": x.broadcast_to((4, 4)),
        "rows": pc.array([2, 0]),
        "mask": pc.eye(4, dtype=bool),
        "deep": pc.zeros((2,) + (1,) * 11),
        "leaf": pc.to_tensor(array, stop_gradient=False),
    }
    gc.unfreeze()


clear_caches = sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache


def growth(body, names, calls):
    """What grew or shrank by more than caches explain. Each count is in units that one call would leak."""
    code, tensors = compile(body, "<body>", "exec"), [x for x in names.values() if isinstance(x, pc.Tensor)]
    watched = [names["array"], pc.Tensor, names["x"].place, None, True, ..., NotImplemented]
    watched += [each for tensor in tensors for each in (tensor, tensor._storage, tensor.dtype)]

    def counts_after(calls):
        for _ in range(calls):
            exec(code, names)
        clear_caches()
        gc.collect()
        return {
            "tensor memory": pc.memory_stats()["allocated_bytes"],
            "objects": sys.getallocatedblocks(),
            "malloc": malloc_bytes() // 64,
            "exports": sum(tensor._storage.exports for tensor in tensors),
            **{f"references to {k}, a {type(x).__name__}": sys.getrefcount(x) for k, x in enumerate(watched)},
        }

    before, after = counts_after(min(calls, 5000)), counts_after(calls)
    changes = {name: after[name] - before[name] for name in before}
    return {name: change for name, change in changes.items() if abs(change) > min(calls // 3, 5000)}


@pytest.mark.parametrize("calls", [500, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", BODIES)
def test_nothing_grows(family, names, calls):
    assert growth(BODIES[family], names, calls) == {}


def test_a_leak_would_be_seen(names):
    leaks = growth("kept.append((x.copy(), x.numpy()))", {**names, "kept": []}, 500)
    assert {"tensor memory", "exports"} < set(leaks)


def test_a_tensor_that_the_cycle_collector_freed_leaves_no_trace_on_the_next():
    gc.collect()
    cycle = [pc.to_tensor([1.0], stop_gradient=False)]
    cycle.append(cycle)
    hooked = pc.to_tensor([1.0], stop_gradient=False)
    hooked.register_hook(lambda grad, hooked=hooked: grad)
    kept = [pc.zeros(1) for _ in range(500)]  # which leaves room to recycle the dead
    del cycle, hooked
    gc.collect()
    kept += [pc.zeros(1) for _ in range(500)]
    assert not any(each._traced for each in kept)


def test_a_subclass_that_keeps_its_own_view_is_collected():
    class Headed(pc.Tensor):
        def __init__(self, data):
            self.head = self[:1]

    gc.collect()
    before = pc.memory_stats()["allocated_bytes"]
    Headed(np.zeros(1000))
    gc.collect()
    assert pc.memory_stats()["allocated_bytes"] == before


def test_casting_a_layer_frees_the_old_memory_beside_an_idle_thread():
    gc.collect()
    before, done = pc.memory_stats()["allocated_bytes"], threading.Event()
    threading.Thread(target=done.wait, daemon=True).start()
    layer = pc.nn.Linear(100, 100).to(dtype="float64").to(dtype="float16")
    if FREE_THREADED:
        gc.collect()
    done.set()
    assert pc.memory_stats()["allocated_bytes"] - before == layer.weight.nbytes + layer.bias.nbytes
