"""A run's measurements, the ratios made from them, and their JSON form."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.case import ALL_PEERS, FASTEST, OURS, Target


@dataclass(frozen=True)
class Row:
    """One case's seconds a call by library, and why a library has none."""

    family: str
    label: str
    size: int
    seconds: dict[str, float]
    absent: dict[str, str] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)

    def speedup(self, baseline: str = "numpy", subject: str = OURS) -> float | None:
        """How many times as fast as `baseline` the subject was, if both were timed."""
        names = [baseline]
        if baseline == FASTEST:
            # With no other peer in the run this would be the NumPy figure under a bolder name.
            joined = any(peer in self.seconds or peer in self.absent for peer in ALL_PEERS[1:])
            names = list(ALL_PEERS) if joined else []
        times = [self.seconds[name] for name in names if name in self.seconds]
        return min(times) / self.seconds[subject] if times and subject in self.seconds else None


def ranked(rows: Iterable[Row], baseline: str = "numpy", subject: str = OURS) -> list[tuple[float, Row]]:
    """The rows that have this speed-up, with it, worst first."""
    pairs = [(ratio, row) for row in rows if (ratio := row.speedup(baseline, subject)) is not None]
    return sorted(pairs, key=lambda pair: pair[0])


def geometric_mean(rows: Iterable[Row], baseline: str = "numpy", subject: str = OURS) -> float | None:
    """The geometric mean of the speed-ups, over the rows that have one."""
    ratios = [ratio for ratio, _ in ranked(rows, baseline, subject)]
    return statistics.geometric_mean(ratios) if ratios else None


@dataclass(frozen=True)
class Section:
    """A suite's rows and targets."""

    title: str
    targets: list[Target]
    rows: list[Row]
    sweep: bool = False

    def families(self) -> dict[str, list[Row]]:
        """The rows by family, in order."""
        families: dict[str, list[Row]] = {}
        for row in self.rows:
            families.setdefault(row.family, []).append(row)
        return families

    def ranked(self, target: Target) -> list[tuple[float, Row]]:
        """The rows that a target is about, with their speed-ups, worst first."""
        rows = (row for row in self.rows if target.size in (0, row.size) and row.size >= target.least_size)
        return ranked(rows, target.baseline, target.subject)

    def measured(self, target: Target) -> float | None:
        """The figure that a target is about, if this run has it."""
        ratios = [ratio for ratio, _ in self.ranked(target)]
        if not ratios:
            return None
        return statistics.geometric_mean(ratios) if target.statistic == "geometric mean" else ratios[0]


@dataclass(frozen=True)
class Cost:
    """A measurement that should stay under a limit."""

    title: str
    measured: float
    at_most: float
    unit: str
    note: str = ""


@dataclass(frozen=True)
class Run:
    """Everything that the report and the chart need."""

    machine: str
    versions: dict[str, str]
    config: str
    sections: list[Section]
    costs: list[Cost]

    def save(self, path: Path) -> None:
        """Write JSON."""
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Run":
        """Read what `save` wrote."""
        saved = json.loads(path.read_text())
        sections = [
            Section(
                section["title"],
                [Target(**target) for target in section["targets"]],
                [Row(**row) for row in section["rows"]],
                section["sweep"],
            )
            for section in saved["sections"]
        ]
        costs = [Cost(**cost) for cost in saved["costs"]]
        return cls(saved["machine"], saved["versions"], saved["config"], sections, costs)
