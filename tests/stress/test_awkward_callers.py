"""Arguments that misbehave or ask the impossible get a clear exception, and the library works afterwards."""

import numpy as np
import pytest

import paddle_cy as pc
from tests.conftest import SANITIZED
from tests.strategies import assert_same

VALUES = np.arange(6.0).reshape(2, 3)

TAKE_AN_INTEGER = [
    "x[n]", "x[n:]", "x[::n]", "x[[0], n]", "x[n] = 0", "x[[0], n] = 0", "x.item(n)", "x.item(0, n)",
    "x.get_element(n)", "x.set_element(n, 0)", "x.reshape(n, -1)", "x.transpose(n, 0)", "x.squeeze(n)",
    "x.expand_dims(n)", "x.flip(n)", "x.broadcast_to((n, 2, 3))", "x.sum(n)", "x.max((n,))", "pc.zeros(n)",
    "pc.full([2, n], 1)", "pc.concat([x, x], n)", "pc.stack([x, x], n)", "pc.take(x, [0], n)",
    "pc.sort(x, axis=n)", "pc.eye(n)", "pc.set_num_threads(n)", "pc.set_cache_limit(n)",
]  # fmt: skip
TAKE_AN_ARRAY = [
    "pc.asarray(a)", "pc.array([a, a])", "pc.to_tensor(a)", "pc.Tensor(a)", "x[a]", "x[a] = 0", "x[...] = a",
    "x[[0]] = a", "x[x > 0] = a", "x.set_element(0, a)", "pc.concat([x, a])", "pc.stack([x[0], a], out=x)",
    "pc.add(x, a, x)", "pc.where(x > 0, x, a)", "pc.sum(a)", "pc.matmul(x, a)", "pc.take(x, a)",
]  # fmt: skip
TAKE_A_LIST = [
    "pc.array(items)", "pc.array(items, 'int8')", "pc.array(items, 'bfloat16')", "pc.to_tensor([items])",
    "pc.zeros(items)", "x.reshape(items)", "x.transpose(items)", "x.broadcast_to(items)", "x.sum(items)",
    "x.expand_dims(items)", "x[items]", "x[items] = 0", "x[0] = items", "x[:, items]", "x + items",
    "pc.concat(items)", "pc.stack(items)", "pc.tile(x, items)", "pc.split(x, items)", "pc.pad(x, items)",
    "pc.roll(x, items)", "pc.repeat(x, items, 1)", "pc.take(x, items)", "pc.full(3, items)",
    "pc.core.LoDTensor().set(items, pc.CPUPlace())", "x.unsqueeze(items)",
]  # fmt: skip
TAKE_A_SHAPE = [
    "pc.empty(shape)", "pc.zeros(shape, 'uint8')", "pc.ones(shape)", "pc.full(shape, 2)", "pc.randn(shape)",
    "x.reshape(shape)", "x[0, 0].broadcast_to(shape).copy()", "pc.tile(x, shape)",
]  # fmt: skip


class OwnError(Exception):
    pass


@pytest.fixture
def run():
    """Runs a statement with a tensor `x`, which a failure must leave as it was."""

    def run(statement, **names):
        x = pc.array(VALUES)
        try:
            exec(statement, {"pc": pc, "x": x, **names})
        except Exception:
            assert_same(x.T.copy(), VALUES.T)
            raise

    return run


def outcome_of(statement, **names):
    """What a statement gives and leaves in `x`, or None if it is refused and leaves `x` as it was."""
    names |= {"pc": pc, "x": (x := pc.array(VALUES))}
    try:
        exec(statement if " = " in statement else f"result = {statement}", names)
    except (TypeError, ValueError, IndexError):
        assert_same(x, VALUES)
        return None
    result = names.get("result")
    parts = [] if result is None else result if isinstance(result, list) else [result]
    return [(each.shape, each.dtype, each.tobytes()) for each in map(np.asarray, [x, *parts])]


@pytest.mark.parametrize("statement", TAKE_AN_INTEGER + TAKE_AN_ARRAY)
def test_the_callers_own_exception_comes_back(run, statement):
    def fail(*args, **kwargs):
        raise OwnError

    with pytest.raises(OwnError):
        run(statement, n=type("Index", (), {"__index__": fail})(), a=type("Array", (), {"__array__": fail})())


@pytest.mark.parametrize("protocol", ["__index__", "__array__", "__float__"])
@pytest.mark.parametrize("statement", TAKE_A_LIST)
def test_an_item_may_empty_or_grow_the_list_that_is_being_read(statement, protocol):
    """It is refused, or read as it was or as it became. A read of freed memory would be none of these."""
    value = {"__index__": 1, "__array__": np.array(1), "__float__": 1.0}[protocol]
    items = []

    def three_that_leave(replacement):
        def meddle(*args, **kwargs):
            items[:] = replacement
            return value

        return [type("Meddler", (), {protocol: meddle})() for _ in range(3)]

    harmless = three_that_leave([])
    for replacement in [], [0] * 1000:
        states = harmless, harmless[:1] + replacement[1:], replacement
        allowed = [outcome_of(statement, items=list(state)) for state in states]
        items[:] = three_that_leave(replacement)
        assert outcome_of(statement, items=items) in [None, *allowed]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
@pytest.mark.parametrize("statement", [each for each in TAKE_AN_INTEGER + TAKE_AN_ARRAY if "x" in each])
def test_an_argument_may_give_a_parameter_new_memory(statement, dtype):
    """The call works on the new memory or is refused. The old is overwritten, so a use of it would show."""

    def outcome(early):
        layer = pc.nn.Linear(2, 3)
        x, litter = layer.weight, []
        x.set_value(VALUES)
        x.stop_gradient = True

        def move(result):
            layer.to(dtype=dtype)
            litter.extend(pc.full(6, 77, "float32") for _ in range(9))
            return result

        names = {"pc": pc, "x": x, "n": type("Index", (), {"__index__": lambda _: move(1)})()}
        names["a"] = type("Array", (), {"__array__": lambda *_, **__: move(np.array(1))})()
        if early:
            move(None)
        try:
            exec(statement if " = " in statement else f"result = {statement}", names)
        except (ValueError, TypeError) as error:
            return type(error)
        assert all((each == 77).all() for each in litter)
        return np.asarray(names.get("result")).tolist(), x.tolist()

    expected = outcome(early=True)
    try:
        assert outcome(early=False) == expected
    except RuntimeError as error:
        assert "changed dtype or place" in str(error)


def test_a_destination_may_change_place_while_its_op_makes_a_table(run_python, place):
    """The profiler stands for another thread. The op ends in the memory that it started in."""
    code = f"""
import sys
import paddle_cy as pc

layer = pc.nn.Linear(600, 600, pc.nn.initializer.Constant(1)).to(dtype="float16")
x = layer.weight
x.stop_gradient = True
x **= 5
x += 1
before = x.detach()

def move(frame, event, argument):
    sys.setprofile(None)
    layer.to("{place}", "float32")

sys.setprofile(move)
x **= 3
print(x.dtype, before.min().item())
"""
    assert run_python(code).stdout.split() == ["float32", "8.0"]


def test_rank_64_leaves_room_for_the_parts_of_complex_numbers():
    for shape in (1,) * 63 + (2,), (0,) * 64:
        array = np.full(shape, 1.26 + 2.34j, "complex64")
        x = pc.from_numpy(array)
        for ours, theirs in (x.real, array.real), (x.imag, array.imag), (pc.round(x, 1), array.round(1)):
            assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.ravel().tobytes())


@pytest.mark.parametrize("statement", TAKE_A_LIST)
def test_a_list_that_contains_itself_is_refused(run, statement):
    items = []
    items += [items, items]
    with pytest.raises((TypeError, ValueError, IndexError)):
        run(statement, items=items)


@pytest.mark.parametrize("shape", [(2**32, 2**32), (2**63,), (3, 2**62, 4), (1,) * 64 + (6,)], ids=str)
@pytest.mark.parametrize("statement", TAKE_A_SHAPE)
def test_a_shape_that_overflows_or_has_rank_65_is_refused(run, statement, shape):
    with pytest.raises((ValueError, OverflowError)):
        run(statement, shape=shape)


@pytest.mark.parametrize(
    "statement",
    [
        "pc.empty(2**50, 'uint8')", "pc.zeros(2**47)", "pc.arange(2**47)", "pc.rand([2**48])",
        "huge.copy()", "huge.astype('f2')", "huge + 1", "pc.exp(huge)", "huge[[0, 1]]", "huge.tobytes()",
        "pc.concat([huge, huge])", "pc.tile(x, 2**46)", "pc.repeat(x, 2**46)", "pc.pad(x, 2**23)",
        "huge.sum(0)", "pc.where(True, huge, 0)", "pc.sort(huge)", "huge[:, :1].T @ huge", "pc.eye(2**24)",
    ],
)  # fmt: skip
def test_a_petabyte_is_refused_at_once(run, statement):
    with pytest.raises(MemoryError):
        run(statement, huge=pc.ones(()).broadcast_to((2, 2**47)))


def test_an_instance_whose_construction_failed_is_an_empty_tensor():
    survivors = []

    class Undead(pc.Tensor):
        def __del__(self):
            survivors.append(self)

    with pytest.raises(TypeError):
        Undead.__new__(Undead)
    (x,) = survivors
    for result in x, x.copy(), x + 1, x[::-1], pc.concat([x, x]), pc.from_dlpack(x.numpy()):
        assert result.tolist() == []
    del Undead.__del__


@pytest.mark.parametrize("statement", [each for each in TAKE_AN_ARRAY if "[x > 0]" not in each])
def test_a_subclass_that_lies_about_its_layout_cannot_steer_a_kernel(statement):
    """A function written in Python may believe the lie, and refuse."""
    lies = {"shape": (10**6, 3), "size": 3 * 10**6, "ndim": 2, "strides": (2**40, 8), "dtype": pc.complex128}
    honest, liar = (cls([0, 1, 0], "int8") for cls in (pc.Tensor, type("Liar", (pc.Tensor,), lies)))
    refusal = [None] if statement in ("pc.sum(a)", "pc.matmul(x, a)", "pc.take(x, a)") else []
    assert outcome_of(statement, a=liar) in [outcome_of(statement, a=honest), *refusal]


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer reserves terabytes of address space")
@pytest.mark.linux
def test_running_out_of_address_space_raises_and_leaves_the_library_working(run_python):
    code = """
import resource, numpy as np, paddle_cy as pc

values = np.arange(1 << 20, dtype="f4").reshape(1024, 1024)
x, rows, mask = pc.array(values), pc.arange(1024)[::-1], pc.from_numpy(values % 2 == 0)
calls = [
    x.T.copy, lambda: x.astype("f2"), lambda: pc.concat([x, x], 1), lambda: x[rows], lambda: x[mask],
    lambda: x + x.T, lambda: pc.exp(-x), lambda: pc.nonzero(mask), x.tobytes, lambda: pc.zeros(1 << 20),
]
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
for call in calls:
    kept = []
    try:
        for _ in range(400):  # free-threaded Python's allocator has a gigabyte in reserve
            kept.append(call())
    except MemoryError:
        kept.clear()
        print(np.array_equal(x.T.copy().numpy(), values.T))
    pc.empty_cache()
"""
    assert run_python(code, PADDLE_CY_NUM_THREADS="3").stdout.split() == ["True"] * 10


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer reserves terabytes of address space")
@pytest.mark.parametrize("call", ["x.sum(0)", "xp.add(x, x.T, out)", "out.__setitem__(..., x.T) or out"])
@pytest.mark.linux
def test_a_kernels_first_run_may_find_no_memory_for_its_stages(run_python, call):
    code = f"""
import resource, numpy as np, paddle_cy as pc

def call(xp, x, out):
    return {call}

values = np.arange(1 << 20).astype("u1").reshape(1024, 1024)
x, out, kept = pc.from_numpy(values), pc.from_numpy(np.zeros_like(values)), []
expected = call(np, values, np.zeros_like(values))
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20), resource.getrlimit(resource.RLIMIT_AS)[1]))
try:
    while True:
        kept.append(bytearray(1 << 15))
except MemoryError:
    kept.pop()
try:
    result = call(pc, x, out)
    kept.clear()
except MemoryError:
    kept.clear()
    assert not out.numpy().any()
    result = call(pc, x, out)
assert np.array_equal(result.numpy(), expected)
"""
    run_python(code, PADDLE_CY_NUM_THREADS="3")
