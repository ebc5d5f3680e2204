"""The command line: choose cases, run them, report."""

import argparse
import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress

import paddle_cy as pc
from bench import first_call, footprint, gpu, growth, launches, machine, runner, sweep, threads
from bench.case import COMPILED, MIB, PEERS, Case, Suite, Target
from bench.libraries import NUMPY, PADDLE_CY, installed_peers
from bench.report import print_run, size_text
from bench.results import Cost, Run, Section
from bench.suites import SUITES, jobs, programs

# No case above twice NumPy's time under the same load.
BUSY_TARGETS = [Target("worst case", 0.5)]
DEFAULT_SUITES = ("jobs", "small_jobs", "numpy_calls", "small", "copy")
COSTS = ("footprint", "growth", "threads")


class Part(NamedTuple):
    """An empty section, with the cases that will fill it and the suite that they are from."""

    section: Section
    cases: list[tuple[int, Case]]
    suite: Suite


Plan = list[Part]


def _words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.split(",")]


def _layout(text: str) -> tuple[int, Case]:
    seed, index = map(int, text.split("/"))
    return sweep.layout(seed, index)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench", description="Time paddle_cy beside NumPy, JAX, PyTorch and Paddle."
    )
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"{', '.join(SUITES)}, footprint, all of these, growth or threads "
        f"(default: {', '.join(DEFAULT_SUITES)}, footprint)",
    )
    add(
        "-k",
        "--match",
        type=_words,
        action="append",
        default=[],
        metavar="A,B",
        help="only cases whose family and name hold both A and B; repeat for more",
    )
    add("--size", type=_words, help="only these sizes, such as 256K,8M")
    add(
        "--libs",
        type=_words,
        help="peers, such as numpy,torch (default: all that are "
        "installed, or NumPy alone with -k, --size, --busy or --sweep)",
    )
    add("--place", choices=("cpu", "gpu"), default="cpu", help="gpu: beside CuPy and PyTorch, with events")
    add(
        "--beside", type=Path, metavar="PATH", help="for the GPU's `launches`: another version's built source"
    )
    add("--first", type=int, metavar="N", help="only each suite's N smallest cases")
    add(
        "--full",
        action="store_true",
        help="add a plain copy, one thread, the cache off, lone copies and torch.compile",
    )
    add("--busy", action="store_true", help="with another process spinning on every core")
    add("--sweep", type=int, metavar="N", help="time N random layouts instead of the suites")
    add("--seed", type=int, default=0, help="of the sweep")
    add("--layout", type=_layout, action="append", metavar="SEED/INDEX", help="one of a sweep")
    add("--list", action="store_true", help="print the chosen cases and time nothing")
    add("--json", type=Path, metavar="PATH", help="save the measurements")
    add("--chart", type=Path, metavar="PATH", help="draw the chart (.png, .svg or .pdf)")
    add("--load", type=Path, metavar="PATH", help="report and draw saved JSON; time nothing")
    return parser


def _wanted(options: argparse.Namespace, size: int, case: Case) -> bool:
    if options.size and size_text(size).lower() not in options.size:
        return False
    name = f"{case.family} {case.label}".lower()
    return not options.match or any(all(word in name for word in words) for words in options.match)


def _plan(options: argparse.Namespace) -> Plan:
    sweeping = bool(options.sweep or options.layout)
    if sweeping:
        drawn = options.layout or [sweep.layout(options.seed, i) for i in range(options.sweep)]
        chosen = [(Suite("Random layouts", lambda nbytes, turn: (), sweep.TARGETS), drawn)]
    else:
        default = gpu.SUITES if options.place == "gpu" else SUITES if options.match else DEFAULT_SUITES
        suites = [SUITES[name] for name in options.suites or default if name in SUITES]
        chosen = [(suite, suite.cases()) for suite in suites]
    plan: Plan = []
    for suite, cases in chosen:
        title = suite.title
        section = Section(title, list(suite.targets), [], sweeping)
        if options.busy:
            section = Section(f"{title}, every core busy", BUSY_TARGETS, [], sweeping)
        wanted = [sized for sized in cases if _wanted(options, *sized)]
        if options.first is not None:
            wanted = sorted(wanted, key=lambda sized: sized[0])[: max(options.first, 0)]
        if wanted:
            parts = gpu.sections(title, wanted) if options.place == "gpu" else [(section, wanted)]
            plan += [Part(empty, members, suite) for empty, members in parts]
    return plan


def _costs() -> list[Cost]:
    copies = (case for size, case in SUITES["copy"].cases() if size == 8 * MIB)
    job_memory = footprint.job_memory([*jobs.build(jobs.SIZES[1], 1)])
    return [*first_call.costs(), *job_memory, footprint.memory(copies), footprint.import_time()]


def _run(options: argparse.Namespace, plan: Plan) -> Run:
    sweeping = any(part.section.sweep for part in plan)
    narrowed = sweeping or options.match or options.size or options.busy
    named = {*(options.libs or (() if narrowed else PEERS)), *([COMPILED] if options.full else [])}
    peers = installed_peers(named & {name for part in plan for name in part.suite.peers})
    everything = not (options.suites or narrowed)
    machine.warm_allocator()
    method = (
        runner.BUSY if options.busy else runner.QUICK if everything and not options.full else runner.QUIET
    )
    # No refresh thread: it would take a core and the GIL in the middle of a timing.
    columns = BarColumn(), MofNCompleteColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True)
    with bar:
        task = bar.add_task("first calls, memory and import", total=sum(len(part.cases) for part in plan))
        costs = _costs() if everything or "footprint" in options.suites else []
        if "programs" in options.suites and not narrowed:  # too long for every run
            costs += programs.growth()
        if "growth" in options.suites:
            costs += growth.costs()
        if "threads" in options.suites:
            costs += threads.costs()
        with machine.spinners() if options.busy else nullcontext():
            for section, cases, suite in plan:
                joined = [peer for peer in peers if peer.name in suite.peers]
                for size, case in cases:
                    bar.update(task, description=escape(case.family), refresh=True)
                    full = options.full and size > 0
                    row = runner.measure(
                        case,
                        size,
                        joined,
                        method,
                        variants=full,
                        plain_copy=full or sweeping,
                        lone_calls=full and suite.lone_calls,
                    )
                    section.rows.append(row)
                    bar.advance(task)
    with redirect_stdout(io.StringIO()) as config:
        pc.show_config()
    versions = {
        library.name: getattr(sys.modules[library.name.partition(".")[0]], "__version__", "")
        for library in (PADDLE_CY, NUMPY, *peers)
    }
    sections = [part.section for part in plan]
    return Run(machine.describe(), versions, config.getvalue().strip(), sections, costs)


def _run_on_gpu(options: argparse.Namespace, plan: Plan) -> Run:
    peers = gpu.installed_peers(options.libs or gpu.PEERS)
    for section, cases, _ in plan:
        section.rows.extend(gpu.measure(case, size, peers) for size, case in cases)
    versions = {library.name: library.module.__version__ for library in (PADDLE_CY, *peers)}
    costs = list(launches.costs(options.beside)) if "launches" in options.suites else []
    return Run(gpu.describe(), versions, "", [part.section for part in plan], costs)


def _check_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail after a minute of timing."""
    on_gpu = options.place == "gpu"
    if on_gpu and (options.full or options.busy or options.chart):
        parser.error("--full, --busy and --chart are for the CPU")
    if on_gpu and not (options.list or options.load):
        try:
            pc.cuda.synchronize(0)
        except pc.PlaceUnavailableError as error:
            parser.error(str(error))
        if "launches" in options.suites and launches.counters() is None:
            parser.error("only the stand-in driver counts launches")
    if options.beside and not (options.beside / "paddle_cy").is_dir():
        parser.error(f"{options.beside} has no paddle_cy folder")
    suites, peers = ([*gpu.SUITES, "launches"], gpu.PEERS) if on_gpu else ([*SUITES, *COSTS], PEERS)
    for given, known in ((options.suites, suites), (options.libs or [], peers)):
        for name in given:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    for name in options.libs or []:
        if not find_spec(name):
            parser.error(f"{name} is not installed")
    if options.sweep is not None and options.sweep < 1:
        parser.error(f"--sweep needs at least one layout, not {options.sweep}")
    for path in filter(None, (options.json, options.chart)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write a file at {path}")
    if options.chart and options.chart.suffix.lower() not in (".png", ".svg", ".pdf"):
        parser.error(f"the chart must be a .png, .svg or .pdf file, not {options.chart}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the benchmark. A wrong result of ours raises; a missed target is only reported."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if "all" in options.suites:
        options.suites = [*gpu.SUITES] if options.place == "gpu" else [*SUITES, "footprint"]
    _check_options(parser, options)
    if options.load:
        try:
            run = Run.load(options.load)
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read a saved run from {options.load}: {error!r}")
    else:
        plan = _plan(options)
        if not plan and (options.chart or not {*COSTS, "launches"} & set(options.suites)):
            parser.error("no case matches; --list shows them all")
        if options.list:
            for size, case in (sized for part in plan for sized in part.cases):
                print(f"{case.family:26}{size_text(size):>5}  {case.label:40}{case.numpy}")
            return
        run = (_run_on_gpu if options.place == "gpu" else _run)(options, plan)
    if options.json:
        run.save(options.json)
    print_run(run, Console(width=None if sys.stdout.isatty() else 200))
    if options.chart:
        # matplotlib takes half a second to import.
        from bench.chart import draw

        draw(run, options.chart)


if __name__ == "__main__":
    main()
