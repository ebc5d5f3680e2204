"""What a process that uses paddle_cy takes from its neighbours: random numbers, memory and cores."""

import sys
from pathlib import Path

import pytest

from tests.conftest import SANITIZED

forks = pytest.mark.posix
measures_memory = pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="reads Linux's own count")
MIB = 2**20

IN_CHILD = """
import os, random, numpy as np, paddle_cy as pc

def in_child(work):
    if os.fork() == 0:
        print(work(), flush=True)
        os._exit(0)
    os.wait()

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
"""


@forks
@pytest.mark.parametrize("start", ["pc.seed(1)", "pc.rand(1)", "pc.seed(1); pc.randn(1)", "pass"])
def test_forked_children_draw_numbers_of_their_own(run_python, start):
    code = f"""{IN_CHILD}
draw = lambda: pc.rand(2, "float64").tolist()
{start}
for _ in range(4):
    in_child(draw)
in_child(lambda: in_child(draw) or draw())
print(draw())
"""
    first, second = (run_python(code).stdout.splitlines() for _ in range(2))
    assert len(set(first)) == 7
    assert first == second if "seed" in start else not set(first) & set(second)


@forks
def test_forking_leaves_the_parents_numbers_and_a_childs_seed_alone(run_python):
    code = f"""{IN_CHILD}
pc.seed(3)
in_child(lambda: pc.seed(3) or pc.rand(2).tolist())
print(pc.rand(2).tolist())
print(np.random.default_rng(3).random(2, "float32").tolist())
"""
    child, parent, expected = run_python(code).stdout.splitlines()
    assert child == parent == expected


@measures_memory
@pytest.mark.parametrize(
    ("make", "nbytes"),
    [
        ("pc.ones(n, 'uint8')", 3_000_000),
        ("pc.ones(n, 'uint8')", 700_000),
        ("pc.ones(n, 'uint8')", 50_000),
        ("pc.zeros(n, 'uint8').__iadd__(1)", 3_000_000),
    ],
)
def test_dropped_tensors_go_back_to_the_system(run_python, make, nbytes):
    code = f"""{IN_CHILD}
pc.set_cache_limit(96 << 20)
n, before = {nbytes}, resident()
for _ in range(2):
    tensors = [{make} for _ in range((400 << 20) // n)]
    small = pc.ones(5000)
    del tensors
print(resident() - before)
"""
    assert int(run_python(code).stdout) < 104 * MIB


@measures_memory
@pytest.mark.parametrize(
    "run", ["print(churn())", "pc.ones(200 << 20, 'uint8'); pc.empty_cache(); in_child(churn)"]
)
def test_the_cache_follows_the_most_that_was_alive(run_python, run):
    code = f"""{IN_CHILD}
def churn():
    before = most = resident()
    for _ in range(200):
        pc.ones(random.randrange(10**6, 32 * 10**6), "uint8")
        most = max(most, resident())
    return most - before
{run}
"""
    assert int(run_python(code).stdout) < 3 * 32e6


@pytest.mark.parametrize(
    ("openmp", "ours", "expected"),
    [
        ("1", "", "1 (from OMP_NUM_THREADS)"),
        (" 1,4", "", "1 (from OMP_NUM_THREADS)"),
        ("1", "3", "3 (from PADDLE_CY_NUM_THREADS)"),
    ],
)
def test_a_pools_thread_limit_holds_unless_ours_is_set(run_python, openmp, ours, expected):
    code = "import paddle_cy as pc; pc.show_config(); pc.set_num_threads(7); pc.show_config()"
    shown = run_python(code, OMP_NUM_THREADS=openmp, PADDLE_CY_NUM_THREADS=ours).stdout
    assert f"threads: {expected}" in shown
    assert "threads: 7 (from set_num_threads)" in shown


def test_openmps_variable_never_adds_threads_or_fails(run_python):
    code = "import paddle_cy as pc; pc.show_config()"
    values = ("", "0", "-2", "many", "9" * 30)
    (shown,) = {run_python(code, OMP_NUM_THREADS=v, PADDLE_CY_NUM_THREADS="").stdout for v in values}
    assert "(from the usable CPUs)" in shown


@forks
def test_a_forked_worker_takes_the_limit_that_was_set_for_it(run_python):
    code = f"""{IN_CHILD}
pc.get_num_threads()
os.environ["OMP_NUM_THREADS"] = "1"
in_child(pc.get_num_threads)
pc.set_num_threads(3)
in_child(pc.get_num_threads)
"""
    assert run_python(code, OMP_NUM_THREADS="", PADDLE_CY_NUM_THREADS="").stdout.split() == ["1", "3"]


@pytest.mark.linux
@pytest.mark.parametrize(
    "work", ["x.copy()", "x + x", "x[np.arange(len(x))[::-1]]", "pc.concat([x[1:], x[:1]])"]
)
def test_a_call_starts_only_the_workers_that_it_can_pay(run_python, work):
    code = f"""
import os, numpy as np, paddle_cy as pc
x = pc.from_numpy(np.random.default_rng(0).random((3072, 1024), "float32"))
before = len(os.listdir("/proc/self/task"))
result = {work}
print(len(os.listdir("/proc/self/task")) - before)
pc.set_num_threads(1)
assert np.array_equal(result, {work})
"""
    assert 16 <= int(run_python(code, PADDLE_CY_NUM_THREADS="128").stdout) <= 40  # of 127


def test_the_benchmark_ignores_a_pools_limit(run_python):
    code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r}); import bench, paddle_cy"
    shown = run_python(
        f"{code}; paddle_cy.show_config()", OMP_NUM_THREADS="1", PADDLE_CY_NUM_THREADS=""
    ).stdout
    assert "(from the usable CPUs)" in shown
