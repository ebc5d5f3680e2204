"""Draw each family's speed-up, one panel a suite."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from bench.case import COMPILED, FASTEST, OURS
from bench.results import Run, Section, geometric_mean

NAMES = {"numpy": "NumPy", "jax": "jax.jit", "torch": "PyTorch", "paddle": "Paddle", COMPILED: COMPILED}
COLOURS = {"numpy": "#2b6cb0", FASTEST: "#ed9b40"}
INCHES_A_FAMILY = 0.23


def _panel(axes: Axes, section: Section, labels: dict[str, str]) -> list[float]:
    """Bars grow from 1 on a log scale, so a loss is as long as the same win. Gives their ends."""
    families = sorted(section.families().items(), key=lambda item: -(geometric_mean(item[1]) or 1))
    height = 0.84 / len(labels)
    ends = []
    for slot, (baseline, label) in enumerate(labels.items()):
        means = [geometric_mean(rows, baseline) or 1.0 for _, rows in families]
        places = [line + (slot + 0.5) * height - 0.42 for line in range(len(families))]
        lengths = [mean - 1 for mean in means]
        bars = axes.barh(places, lengths, height, left=1, color=COLOURS[baseline], label=label)
        axes.bar_label(bars, [f"{mean:.{2 if mean < 1 else 1}f}" for mean in means], padding=2, size=6.5)
        ends += means
    overall = " and ".join(f"{geometric_mean(section.rows, name):.1f}x" for name in labels)
    axes.set_title(f"{section.title}: {overall} overall", loc="left", size=10, weight="bold")
    axes.set_yticks(range(len(families)), [name for name, _ in families], size=9)
    axes.set_ylim(len(families) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.axvline(1, color="#333333", linewidth=0.8)
    axes.grid(axis="x", color="#e5e5e5")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    return ends


def draw(run: Run, path: Path) -> None:
    """Write the chart, in the format that the path's extension names."""
    labels = {"numpy": "against NumPy"}
    if all(geometric_mean(section.rows, FASTEST) for section in run.sections):
        peers = ", ".join(title for name, title in NAMES.items() if name in run.versions)
        labels[FASTEST] = f"against each case's fastest of {peers}"
    lines = [len(section.families()) for section in run.sections]
    height = INCHES_A_FAMILY * sum(lines) + 0.5 * len(lines) + 1
    figure = Figure(figsize=(8, height), layout="constrained")
    panels = figure.subplots(len(lines), sharex=True, squeeze=False, height_ratios=lines)[:, 0]
    ends = [1.0]
    for axes, section in zip(panels, run.sections, strict=True):
        ends += _panel(axes, section, labels)
    panels[0].set_xlim(min(ends) / 1.25, max(ends) * 1.25)
    panels[-1].set_xlabel(f"Geometric mean of the speed-ups, log scale. {run.machine}", size=8)
    handles, texts = panels[0].get_legend_handles_labels()
    figure.legend(handles, texts, title=f"Speed of {OURS}", loc="outside upper center", frameon=False)
    figure.savefig(path, dpi=130, facecolor="white")
