"""The benchmark's GPU mode."""

import dataclasses

import pytest

from bench import gpu
from bench.__main__ import main
from bench.case import OURS, PLAIN_COPY, Case, Input
from bench.check import WrongResultError
from bench.results import Run
from bench.suites import SUITES

pytestmark = pytest.mark.cuda

CASE = Case("slice", {"x": Input((4, 6), "float32")}, "x[:, ::2].copy()")


def test_a_run_is_timed_beside_a_device_copy_and_names_the_device(tmp_path, capsys):
    main(["copy", "--place", "gpu", "-k", "column block", "--size", "256K", "--json", str(tmp_path / "run")])
    run, printed = Run.load(tmp_path / "run"), capsys.readouterr()
    assert run.machine == gpu.describe() and run.machine in printed.out
    assert printed.err.count("column block") == len(run.sections[0].rows)
    assert run.sections[0].rows
    assert all(row.seconds[OURS] > 0 < row.seconds[PLAIN_COPY] for row in run.sections[0].rows)


@pytest.mark.parametrize("suite", gpu.SUITES)
def test_every_family_is_right_on_a_device(suite):
    for case in SUITES[suite].build(1 << 15, 0):
        runs, absent, _ = gpu.prepare(case, [])
        assert runs and not absent, case.family


@pytest.mark.parametrize("statement", ["x[:, 1::2].copy()", "x[:, ::2]", "x[:, ::2].T.copy().T"])
def test_a_wrong_result_stops_the_run(statement):
    with pytest.raises(WrongResultError):
        gpu.measure(dataclasses.replace(CASE, ours=statement), 0, [])


def test_a_peer_is_timed_on_its_right_statement_or_is_absent():
    peer = dataclasses.replace(gpu._library(gpu.pc), name="torch")
    row = gpu.measure(dataclasses.replace(CASE, torch=("x.nothing()", "x[:, ::2].clone()")), 0, [peer])
    assert (row.statements["torch"], row.absent) == ("x[:, ::2].clone()", {})
    assert (
        "AttributeError"
        in gpu.measure(dataclasses.replace(CASE, torch="x.nothing()"), 0, [peer]).absent["torch"]
    )
