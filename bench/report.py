"""Print a run: times and ratios by case and by family, and each figure against its target."""

from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.case import ALL_PEERS, FASTEST, KIB, LAYER, LONE, MIB, OURS, PLAIN_COPY, UNFUSED
from bench.libraries import VARIANTS
from bench.results import Row, Run, Section, geometric_mean, ranked

# The ratio columns: heading, baseline, subject.
RATIOS = [
    ("vs\nnumpy", "numpy", OURS),
    ("vs\njax", "jax", OURS),
    ("vs\nfastest", FASTEST, OURS),
    *((f"{name}, vs numpy".replace(", ", "\n"), "numpy", name) for name in VARIANTS),
    ("vs plain\ncopy", PLAIN_COPY, OURS),
    ("vs\nlayer", LAYER, OURS),
    ("vs\nunfused", UNFUSED, OURS),
    ("lone\nvs numpy", LONE["numpy"], LONE[OURS]),
    ("lone\nvs loop", OURS, LONE[OURS]),
]
WORST_SHOWN = 15


def size_text(nbytes: int) -> str:
    """A size as `--size` takes it."""
    if nbytes >= MIB:
        return f"{nbytes / MIB:.0f}M"
    return f"{nbytes / KIB:.0f}K" if nbytes else ""


def _time(row: Row, name: str) -> str:
    if name not in row.seconds:
        return "absent" if name in row.absent else ""
    seconds = row.seconds[name]
    scale, unit = (1e9, "ns") if seconds < 1e-6 else (1e6, "us") if seconds < 1e-3 else (1e3, "ms")
    return f"{seconds * scale:.{1 if seconds * scale < 100 else 0}f} {unit}"


def _ratio(ratio: float | None) -> Text:
    if ratio is None:
        return Text("")
    return Text(f"{ratio:.2f}x", style="red" if ratio < 1 else "green")


def _table(title: str, left: list[str], right: list[str]) -> Table:
    table = Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", padding=0)
    table.min_width = len(title)
    for heading in left:
        table.add_column(heading, overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _ratio_columns(rows: list[Row]) -> list[tuple[str, str, str]]:
    return [column for column in RATIOS if ranked(rows, *column[1:])]


def _cases(section: Section) -> Table:
    rows, ratios = section.rows, _ratio_columns(section.rows)
    timed = [
        name
        for name in (OURS, LAYER, UNFUSED, *ALL_PEERS, PLAIN_COPY, *LONE.values())
        if any(name in row.seconds or name in row.absent for row in rows)
    ]
    headings = ["size", *timed, *(heading for heading, _, _ in ratios)]
    table = _table(section.title, ["case"], headings)
    for family, members in section.families().items():
        table.add_row(Text(family, style="bold"))
        for row in members:
            table.add_row(
                Text(f" {row.label}"),
                size_text(row.size),
                *(_time(row, name) for name in timed),
                *(_ratio(row.speedup(*column[1:])) for column in ratios),
            )
    return table


def _means(section: Section) -> Table:
    ratios = _ratio_columns(section.rows)
    baseline = "numpy" if ranked(section.rows) else FASTEST
    headings = ["cases", *(heading for heading, _, _ in ratios), f"worst\nvs {baseline}"]
    table = _table(f"{section.title}: geometric means", ["family"], headings)
    sizes = sorted({row.size for row in section.rows if row.size})
    by_size = {
        f"all at {size_text(size)}": [row for row in section.rows if row.size == size]
        for size in (sizes if 1 < len(sizes) <= 4 else [])
    }
    for groups in (section.families(), {**by_size, "all": section.rows}):
        for name, rows in groups.items():
            means = (_ratio(geometric_mean(rows, *column[1:])) for column in ratios)
            worst = next((ratio for ratio, _ in ranked(rows, baseline)), None)
            table.add_row(Text(name), str(len(rows)), *means, _ratio(worst))
        table.add_section()
    return table


def _verdict(met: bool) -> Text:
    return Text("met", style="green") if met else Text("MISSED", style="bold red")


def _targets(run: Run) -> Table:
    table = _table("Targets", ["figure"], ["measured", "target", ""])
    table.add_column("worst case", overflow="fold")
    for section in run.sections:
        for target in section.targets:
            subject = "" if target.subject == OURS else f" ({target.subject})"
            size = f" at {size_text(target.size)}" if target.size else ""
            size += f" from {size_text(target.least_size)}" if target.least_size else ""
            title = f"{section.title}{subject}{size}: {target.statistic} vs {target.baseline}"
            goal, measured = f">= {target.at_least:.3g}x", section.measured(target)
            if measured is None:
                table.add_row(title, "not run", goal)
                continue
            worst, row = section.ranked(target)[0]
            note = Text(f"{worst:.2f}x {row.family}, {row.label}")
            verdict = _verdict(measured >= target.at_least)
            table.add_row(title, f"{measured:.2f}x", goal, verdict, note)
    for cost in run.costs:
        figures = f"{cost.measured:.2f}{cost.unit}", f"<= {cost.at_most:g}{cost.unit}"
        verdict = _verdict(cost.measured <= cost.at_most)
        table.add_row(cost.title, *figures, verdict, Text(cost.note))
    return table


def _print_worst_layouts(section: Section, say: Callable[[str], None]) -> None:
    for baseline in ("numpy", PLAIN_COPY):
        say(f"Worst against {baseline}:")
        for _, row in ranked(section.rows, baseline)[:WORST_SHOWN]:
            ratios = ", ".join(f"{row.speedup(name):.2f}x {name}" for name in ("numpy", PLAIN_COPY))
            say(f"  {ratios}, {_time(row, OURS)}, {size_text(row.size)}")
            say(f"      x = {row.inputs['x']}; {row.statements[OURS]}")
            say(f"      python -m bench --{row.label}")


def print_run(run: Run, console: Console) -> None:
    """The whole report. A sweep lists only its worst layouts."""

    def say(line: str) -> None:
        console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    for section in run.sections:
        if section.sweep:
            _print_worst_layouts(section, say)
        else:
            console.print(_cases(section))
        console.print(_means(section))
    console.print(_targets(run))
    say(f"{run.machine}; {', '.join(f'{name} {v}' for name, v in run.versions.items())}")
    say(run.config)
