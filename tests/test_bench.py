"""The benchmark checks results, treats peers fairly and does its sums right. Nothing is timed."""

import json
import pkgutil
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rich.console import Console

import paddle_cy as pc
from bench import (
    first_call,
    footprint,
    growth,
    jobs,
    libraries,
    machine,
    runner,
    suites,
    sweep,
    threads as scaling,
    traffic,
)
from bench.__main__ import main
from bench.case import (
    BARE,
    COMPILED,
    FASTEST,
    KIB,
    LAYER,
    LONE,
    MIB,
    NO_CACHE,
    ONE_THREAD,
    OURS,
    UNFUSED,
    Case,
    Input,
    Target,
    numpy_dtype,
)
from bench.check import WrongResultError, evaluate, verify
from bench.report import print_run
from bench.results import Cost, Row, Run, Section, geometric_mean

ROOT = Path(__file__).parent.parent
SQUARE = {"x": Input((8, 8), "float32")}
ONCE = runner.Method(turn=1e-6, rounds=1, budget=1, statistic=min, warm_up=False)
SUITE_FILES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def tiny_cases(suite):
    for turn, size in enumerate(suite.sizes):
        yield from suite.build(size and 8 * KIB, turn)


@pytest.mark.parametrize("name", suites.NAMES)
def test_every_case_gives_numpys_result(name):
    for case in tiny_cases(suites.SUITES[name]):
        columns = {"numpy", OURS, LAYER} if case.layer else {"numpy", OURS}
        columns |= {UNFUSED} if case.function else set()
        assert set(runner.measure(case, 0, method=ONCE).seconds) == columns


@pytest.mark.parametrize("name", SUITE_FILES)
def test_pytorch_is_given_a_right_statement_for_every_case(name):
    pytest.importorskip("torch")
    (torch,) = libraries.installed_peers(["torch"])
    for case in tiny_cases(import_module(f"bench.suites.{name}").SUITE):
        if case.label == "x[::-1]":  # PyTorch has no such view
            continue
        data = runner.make_data(case)
        answer = case.reference or case.statements("numpy")[0]
        expected = evaluate(case, answer, libraries.NUMPY, libraries.NUMPY.namespace(case, data))
        for statement in case.statements("torch"):
            result = evaluate(case, statement, torch, torch.namespace(case, data))
            verify(replace(case, tolerance=max(case.tolerance, case.peer_tolerance)), result, expected, data)


JAX_ABSENCES = """
import json, sys
from bench import libraries, runner, suites
once = runner.Method(turn=1e-6, rounds=1, budget=1, statistic=min, warm_up=False)
peers = libraries.installed_peers(["jax"])
rows = [runner.measure(case, 0, peers, once) for case in suites.SUITES[sys.argv[1]].build(8192, 0)]
print(json.dumps(sorted({row.family for row in rows if "jax" not in row.seconds})))
"""


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
@pytest.mark.parametrize(
    ("name", "absent"), [("jobs", []), ("copy", []), ("indexing", ["mask 1%", "mask 50%", "mask 99%"])]
)
def test_jax_does_every_case_whose_shape_jit_can_know(name, absent):
    # In a process of its own, since a process that has started JAX warns at every fork.
    output = subprocess.check_output([sys.executable, "-c", JAX_ABSENCES, name], cwd=ROOT)
    assert json.loads(output) == absent


@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
def test_jax_sits_out_a_join_that_would_take_minutes_to_compile(tmp_path):
    saved = tmp_path / "run.json"
    arguments = ["copy", "-k", "concat many", "--size", "8M", "--libs", "jax", "--json", saved]
    subprocess.check_output([sys.executable, "-m", "bench", *arguments], cwd=ROOT)
    (section,) = Run.load(saved).sections
    assert ["too long to compile" in row.absent["jax"] for row in section.rows] == [True, True]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")
def test_the_full_mode_adds_torch_compile_to_a_job(tmp_path):
    saved = tmp_path / "run.json"
    arguments = ["jobs", "-k", "stencil", "--size", "1M", "--libs", "torch", "--full", "--json", saved]
    subprocess.check_output([sys.executable, "-m", "bench", *arguments], cwd=ROOT)
    (row,) = Run.load(saved).sections[0].rows
    assert {"torch", COMPILED, UNFUSED} <= set(row.seconds), row.absent


def test_the_default_run_has_every_job_at_every_size(capsys):
    main(["--list"])
    listing = capsys.readouterr().out
    functions = [
        name for name, value in vars(jobs).items() if getattr(value, "__module__", "") == jobs.__name__
    ]
    assert [listing.count(f" {name}(") for name in functions if name != "__annotate__"] == [4] * 14


def test_only_peers_are_allowed_the_peers_tolerance():
    case = Case("family", SQUARE, "x + 0", torch="x * 1.001", peer_tolerance=0.01)
    peer = replace(libraries.NUMPY, name="torch")
    assert "torch" in runner.measure(case, 0, [peer], ONCE).seconds
    with pytest.raises(WrongResultError):
        runner.measure(replace(case, ours=case.torch), 0, [peer], ONCE)


def test_a_job_is_fused_on_ndarrays_and_undecorated_on_tensors():
    seen = set()

    def double(x):
        seen.add(type(x))
        return x + x

    case = Case("family", SQUARE, "double(x)", function=double)
    data = runner.make_data(case)
    for library, result_type in (libraries.ours(case), np.ndarray), (libraries.PADDLE_CY, pc.Tensor):
        assert type(eval(case.numpy, library.namespace(case, data))) is result_type
    assert seen == {pc.Tensor}


def test_the_inputs_of_a_job_come_to_its_nominal_size():
    for size, case in suites.SUITES["jobs"].cases():
        nbytes = sum(np.prod(spec.shape) * numpy_dtype(spec.dtype).itemsize for spec in case.inputs.values())
        assert nbytes == pytest.approx(size, rel=0.2), case.family


def test_the_second_size_of_first_calls_gives_every_job_a_new_shape():
    for old, new in zip(*(suites.jobs.build(nbytes, 0) for nbytes in first_call.SIZES.values()), strict=True):
        assert old.label != new.label


def test_the_first_call_figures_see_a_compile_for_each_shape(monkeypatch):
    shapes = set()

    def compiling(x):
        if isinstance(x, pc.Tensor):
            shapes.add(x.shape)
        return x + 1

    def build(nbytes, turn):
        yield Case("family", {"x": Input((nbytes,), "uint8")}, "compiling(x)", function=compiling)

    monkeypatch.setattr(first_call, "build", build)
    monkeypatch.setattr(first_call, "time", SimpleNamespace(perf_counter=lambda: len(shapes)))
    assert first_call.extra_seconds() == {kind: {"family": 1} for kind in first_call.SIZES}


def test_a_lone_call_follows_other_work(monkeypatch):
    events = []
    clock = runner.Clock("note('call')", {"note": events.append}, 0.0, 1e-4)
    monkeypatch.setattr(machine, "work", events.append)
    events.clear()
    clock.lone()
    assert events == ["call", runner.LONE_AFTER, "call"]


def test_random_layouts_give_numpys_result_and_follow_their_seed():
    layouts = [sweep.layout(1, index, largest=32 * KIB) for index in range(60)]
    assert {case.family for _, case in layouts} == {f"rank {rank}" for rank in range(1, 7)}
    assert layouts[7] == sweep.layout(1, 7, largest=32 * KIB)
    assert layouts[7][1].numpy != sweep.layout(2, 7, largest=32 * KIB)[1].numpy
    for size, case in layouts:
        assert KIB <= size <= 32 * KIB
        assert OURS in runner.measure(case, size, method=ONCE).seconds


def test_the_lines_that_a_layout_touches_are_those_of_its_elements():
    for index in range(200):
        _, case = sweep.layout(3, index, largest=16 * KIB)
        view = eval(case.part, runner.make_data(case))
        first = view.ctypes.data + np.tensordot(view.strides, np.indices(view.shape), 1).reshape(-1)
        assert traffic.lines_of(view) == np.union1d(first // 64, (first + view.itemsize - 1) // 64).size


def test_a_plain_copy_is_sized_by_the_lines_read_and_written():
    case = Case("family", {"x": Input((1024, 32), "float32")}, "x[:, 0].copy()", part="x[:, 0]")
    assert traffic.plain_bytes(case, runner.make_data(case), np.empty(1024, "f4")) == 1024 * (64 + 4) // 2


def test_threads_that_take_turns_are_seen_to_be_no_faster(monkeypatch):
    assert scaling._seconds("x[0]", lambda: pc.ones(2), 3, 10) > 0
    monkeypatch.setattr(scaling, "_seconds", lambda statement, get_array, count, calls: 1e-6 * count * calls)
    costs = list(scaling.costs())
    assert [cost.measured for cost in costs] == pytest.approx([max(2, pc.get_num_threads())] * 8)


def test_growth_sees_memory_that_grows_tenfold(monkeypatch):
    monkeypatch.setattr(growth, "_seconds", lambda case: 1.0)
    for _, memory in growth.of_suite("copy", 256 * KIB), growth.of_joins(3000):
        assert memory.measured == pytest.approx(10, rel=0.2)


def test_each_copy_family_meets_every_size_twice_and_every_width():
    cases = suites.SUITES["copy"].cases()
    assert set(Counter((case.family, size) for size, case in cases).values()) == {2}
    for family in {case.family for _, case in cases if "float" not in case.family}:
        dtypes = {case.inputs["x"].dtype for _, case in cases if case.family == family}
        assert {np.dtype(dtype).itemsize for dtype in dtypes} == {1, 2, 4, 8}


@pytest.mark.parametrize(
    ("effect", "right", "wrong", "message"),
    [
        ("copy", "x.T.copy()", "x.copy()", "values differ"),
        ("copy", "x.copy()", "x[1:].copy()", "shape"),
        ("copy", "x.copy()", "x.astype(float64)", "dtype"),
        ("copy", "x[2:].copy()", "x[2:]", "shares memory"),
        ("copy", "x.T.copy()", "x.copy().T", "not C-ordered"),
        ("view", "x[2:]", "x[2:].copy()", "not a view"),
        ("value", "x[1, 2]", "x[2, 1]", "values differ"),
        ("write", "x[1] = 0", "pass", "values differ"),
    ],
)
def test_a_wrong_result_of_ours_fails_the_run(effect, right, wrong, message):
    with pytest.raises(WrongResultError, match=message):
        runner.measure(Case("family", SQUARE, right, ours=wrong, effect=effect), 0, method=ONCE)


def test_a_tolerance_admits_small_errors_only():
    case = Case("family", SQUARE, "x", tolerance=1e-3)
    verify(case, np.full(3, 1.0005), np.ones(3), {})
    for wrong in (1.002, np.nan):
        with pytest.raises(WrongResultError):
            verify(case, np.full(3, wrong), np.ones(3), {})


@pytest.mark.parametrize("statement", ["x.no_such_method()", "x.T", "x.copy()"])
def test_a_peer_that_fails_or_cheats_is_absent(statement):
    peer = replace(libraries.NUMPY, name="torch")
    case = Case("family", SQUARE, "x.T.copy()", torch=statement)
    row = runner.measure(case, 0, [peer], ONCE)
    assert list(row.absent) == ["torch"]
    assert row.speedup("torch") is None
    row = runner.measure(replace(case, torch=(statement, "x.T.copy()")), 0, [peer], ONCE)
    assert row.statements["torch"] == "x.T.copy()"


def test_variants_change_our_settings_and_restore_them():
    def settings():
        return pc.get_num_threads(), pc.memory_stats()["cache_limit"]

    threads, limit = settings()
    for name, expected in {ONE_THREAD: (1, limit), NO_CACHE: (threads, 0), BARE: (1, 0)}.items():
        with libraries.variant(name):
            assert settings() == expected
        assert settings() == (threads, limit)


ROWS = [
    Row("a", "first", MIB, {OURS: 1.0, "numpy": 32.0, "torch": 8.0}),
    Row("a", "second", MIB, {OURS: 1.0, "numpy": 4.0, "torch": 9.0}),
    Row("b", "third", MIB, {OURS: 2.0, "numpy": 1.0}, absent={"torch": "cannot"}),
]
TARGETS = [
    Target("geometric mean", 3),
    Target("worst case", 0.95),
    Target("geometric mean", 3, subject=BARE),
    Target("worst case", 1, size=KIB),
]
RUN = Run("a machine", {"numpy": "2"}, "", [Section("Suite", TARGETS, ROWS)], [Cost("Load", 9, 5, "s")])


def test_geometric_means():
    assert geometric_mean(ROWS) == pytest.approx((32 * 4 * 0.5) ** (1 / 3))
    assert geometric_mean(ROWS, FASTEST) == pytest.approx((8 * 4 * 0.5) ** (1 / 3))
    assert geometric_mean(ROWS, "torch") == pytest.approx((8 * 9) ** (1 / 2))
    assert geometric_mean([Row("a", "alone", 0, {OURS: 1.0, "numpy": 2.0})], FASTEST) is None


def test_a_target_may_leave_out_the_smaller_sizes():
    rows = [Row("a", "", size, {OURS: 1.0, "numpy": float(size)}) for size in (1, 4, 16)]
    assert Section("Suite", [], rows).measured(Target("geometric mean", 1, least_size=4)) == pytest.approx(8)


def test_jax_counts_as_the_fastest_peer():
    assert Row("a", "", 0, {OURS: 1.0, "numpy": 9.0, "torch": 5.0, "jax": 3.0}).speedup(FASTEST) == 3


def test_the_report_shows_losses_like_wins():
    console = Console(width=200, record=True)
    print_run(RUN, console)
    text = console.export_text()
    for line in (
        r"third .* absent +0\.50x",
        r"geometric mean vs numpy +4\.00x +>= 3x +met",
        r"worst case vs numpy +0\.50x +>= 0\.95x +MISSED +0\.50x b, third",
        r"no cache\): geometric mean vs numpy +not run",
        r"at 1K: worst case vs numpy +not run",
        r"Load +9\.00s +<= 5s +MISSED",
    ):
        assert re.search(line, text)


def test_a_run_writes_json_from_which_the_chart_is_drawn(tmp_path):
    saved, chart = tmp_path / "run.json", tmp_path / "run.png"
    main(["copy", "-k", "step 3,uint8", "--size", "256K", "--full", "--json", str(saved)])
    (row,) = json.loads(saved.read_text())["sections"][0]["rows"]
    assert set(row["seconds"]) == {"numpy", OURS, ONE_THREAD, NO_CACHE, BARE, "plain copy", *LONE.values()}
    RUN.save(saved)
    assert Run.load(saved) == RUN
    main(["--load", str(saved), "--chart", str(chart)])
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_a_sweep_prints_a_command_that_repeats_a_layout(capsys):
    seed = next(seed for seed in range(100) if sweep.layout(seed, 0)[0] < MIB)
    main(["--sweep", "1", "--seed", str(seed)])
    statement, command = re.search(r"(x = .*)\n +python -m bench (.*)", capsys.readouterr().out).groups()
    main(command.split())
    assert statement in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["copies"], "'copies' is not one of"),
        (["--libs", "cupy"], "'cupy' is not one of"),
        (["-k", "nothing like it"], "no case matches"),
        (["--sweep", "0"], "at least one"),
        (["--json", "no/such/folder.json"], "cannot write"),
        (["--chart", "chart.txt"], "must be a .png"),
        (["--load", "no-such.json"], "cannot read"),
    ],
)
def test_bad_options_are_refused_before_any_timing(arguments, message, capsys):
    with pytest.raises(SystemExit):
        main(arguments)
    assert message in capsys.readouterr().err


def test_a_filtered_run_imports_no_other_peer():
    code = "import sys; from bench.__main__ import main; main(['-k', 'x.T']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert not {"jax", "torch", "paddle"} & set(output.splitlines()[-1].split())


def test_spinners_are_stopped_when_the_run_fails():
    with pytest.raises(KeyboardInterrupt), machine.spinners() as processes:
        assert [process.poll() for process in processes] == [None] * len(machine.cores())
        raise KeyboardInterrupt
    assert None not in [process.poll() for process in processes]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [("x.T.copy()", 1), ("x.T.copy().copy()", 2), ("xp.from_numpy(x.numpy().T.copy()).copy()", 2)],
)
def test_the_memory_figure_sees_a_temporary(statement, expected):
    case = Case("family", {"x": Input((1024, 1024), "float32")}, "x.T.copy()", ours=statement)
    assert footprint.peak_over_result(case) == pytest.approx(expected, abs=0.1)


def test_the_memory_figure_of_a_job_leaves_out_its_result_and_sees_a_temporary():
    def direct(x):
        return x + 1

    def through_numpy(x):
        return pc.from_numpy(np.asarray(x).copy()) + 1

    x = {"x": Input((4096, 1024), "float32")}
    for function, mib in (direct, 0), (through_numpy, 16):
        case = Case("family", x, f"{function.__name__}(x)", function=function)
        assert footprint.beyond_result(case) == pytest.approx(mib, abs=2)
