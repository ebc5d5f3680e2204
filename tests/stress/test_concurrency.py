"""Threads that share tensors, a fork and Ctrl-C in the middle of work, and exit."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import paddle_cy as pc
from tests.conftest import SANITIZED

# One statement for each kind of kernel, at a size that releases the GIL and uses the pool.
WORK = """
import numpy as np, paddle_cy as pc

STATEMENTS = [
    "x.T.copy()", "x.T.astype('f2')", "x[::-1, ::3].astype('i8')", "xp.concat([x, x.T], 1)",
    "xp.stack([x, x, x], 2)", "x[rows]", "x[:, rows]", "x[rows, rows]", "x[x > 3]", "xp.where(x > 3, x, x.T)",
    "xp.nonzero(x)[1]", "x + x.T", "half * x.T", "x.sum(0)", "x.T[::2].max(1)", "half.min()",
]
values = np.random.default_rng(0).integers(0, 8, (512, 512))
arrays = {"x": values.astype("f4"), "half": values.astype("f2"), "rows": values[0] * 64}
tensors = {name: pc.array(array) for name, array in arrays.items()}
expected = {each: eval(each, {"xp": np, **arrays}) for each in STATEMENTS}

def work():
    for each in STATEMENTS:
        assert np.array_equal(eval(each, {"xp": pc, **tensors}).numpy(), expected[each]), each
    return True

def work_for_ever():
    while True:
        work()
"""


@pytest.fixture
def run(run_python):
    def run(code):
        result = run_python(WORK + code, PADDLE_CY_NUM_THREADS="3")
        assert result.stderr == ""
        return result.stdout.split()

    return run


def test_eight_threads_read_write_export_and_drop_shared_tensors():
    names = {}
    exec(WORK, names)
    board, passed = pc.zeros((512, 8, 256), "int32"), [pc.zeros(1)] * 8

    def take_part(me):
        for turn in range(3):
            names["work"]()
            board[:, me] += me
            passed[me] = pc.full(100_000, turn)[::2]
            theirs = np.from_dlpack(passed[me - 1])
            assert theirs.min() == theirs.max()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(take_part, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert (board.numpy() == 3 * np.arange(8)[:, None]).all()
    assert board._storage.exports == 0


@pytest.mark.posix
def test_a_child_forked_in_the_middle_of_threaded_work_can_work(run):
    code = """
import os, threading, time, warnings
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
work()
for _ in range(2):
    threading.Thread(target=work_for_ever, daemon=True).start()
for _ in range(5):
    time.sleep(0.003)
    if os.fork() == 0:
        os._exit(7 * work())
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    if SANITIZED:
        pytest.skip("AddressSanitizer's own allocator can be left locked by a fork")
    assert run(code) == ["7"] * 5


@pytest.mark.posix
def test_ctrl_c_stops_a_long_loop_and_loses_nothing(run):
    code = """
import gc, os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
work()
before = pc.memory_stats()["allocated_bytes"]
for turn in range(10):
    try:
        threading.Timer(0.002 * turn, os.kill, (os.getpid(), signal.SIGINT)).start()
        work_for_ever()
    except KeyboardInterrupt:
        pass  # its traceback holds tensors until here
    gc.collect()
    print(pc.memory_stats()["allocated_bytes"] - before)
work()
"""
    assert run(code) == ["0"] * 10


@pytest.mark.parametrize("statement", ["pc.ones(()).broadcast_to((2**20, 2**20)).tolist()", "pc.array(rows)"])
@pytest.mark.posix
def test_ctrl_c_stops_one_endless_conversion(run_python, statement):
    code = f"""
import signal, paddle_cy as pc
rows = [0]
for _ in range(50):
    rows = [rows, rows]
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    {statement}
except KeyboardInterrupt:
    print(pc.ones(2).tolist())
"""
    assert run_python(code).stdout == "[1.0, 1.0]\n"


def test_exit_is_clean_with_live_exports_and_working_daemon_threads(run):
    code = """
import ctypes, sys, threading
x = tensors["x"]
held = [x.numpy(), memoryview(x), x.__dlpack__(), np.from_dlpack(x), pc.from_dlpack(values), x.get_tensor()]
held += [held, pc.from_numpy(x.numpy()), pc.to_tensor([1.0], stop_gradient=False) * 2]
sys.held = held  # outlives this module

class Late:
    def __del__(self, view=x[1:], write=sys.stdout.write):
        write(str(view.T.copy().shape[1]))

late = Late()
for _ in range(2):  # with names of their own, or they would keep this module's alive
    threading.Thread(target=exec, args=("while True: x.T.copy()", {"x": x}), daemon=True).start()
work()
"""
    assert run(code) == ["511"]
