"""What a device's work costs the host: time with the launch stubbed, launches and waits.

Only the stand-in driver can stub and count, so run it as `python -m tests.cuda bench launches --place gpu`.
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import paddle_cy as pc
from bench.jobs import prepare_images
from bench.results import Cost

STATEMENTS = {"a + a": "a + a", "a slice copy": "a[8:40, ::2].copy()", "sum": "a.sum()"}
TURNS = 3  # fresh interpreters for each of the two versions


def counters() -> Any:
    """The stand-in's, or None on a real driver."""
    return import_module("tests.cuda.stand_in").live_counters()


def host_seconds() -> dict[str, float]:
    """The least time a call. The driver checks each launch, and then drops it."""
    names, found = {"a": pc.ones((64, 64), "float32", place="gpu")}, {}
    counters().drops_launches = 1
    for name, statement in STATEMENTS.items():
        found[name] = min(timeit.repeat(statement, globals=names, number=200, repeat=10)) / 200
    counters().drops_launches = 0
    return found


def _host_seconds_of(tree: Path) -> dict[str, float]:
    """This file's measurement, on the package that is built in a source tree."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "paddle_cy").symlink_to(tree.resolve() / "paddle_cy")
        paths = [folder, str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        return dict(json.loads(subprocess.check_output([sys.executable, "-Pm", __name__], env=environment)))


def counted(work: Callable[[], object]) -> dict[str, int]:
    """How far a call moves the counters, once two earlier ones have made all that lasts."""
    for _ in range(2):
        work()
    before = {name: getattr(counters(), name) for name in ("launches", "local_moves", "waits")}
    work()
    return {name: getattr(counters(), name) - value for name, value in before.items()}


def adam_step() -> Callable[[], None]:
    """A whole training step of a classifier with two layers."""
    with pc.imperative.guard("gpu"):
        model = pc.nn.Sequential(pc.nn.Linear(64, 128), pc.nn.ReLU(), pc.nn.Linear(128, 10))
        inputs, labels = pc.randn((32, 64)), pc.arange(32) % 10
    optimizer = pc.optimizer.Adam(parameters=model.parameters())

    def step() -> None:
        pc.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        optimizer.clear_grad()

    return step


def image_job() -> Callable[[], object]:
    images, channel = (
        pc.ones((2, 256, 256, 3), np.uint8, place="gpu"),
        pc.ones((3, 1, 1), "float32", place="gpu"),
    )
    return lambda: pc.fuse(prepare_images)(images, channel, channel, 16)


def costs(beside: Path | None) -> Iterator[Cost]:
    """The times are shares of those of the version in `beside`, and are left out without one."""
    if beside is not None:
        trees = Path(pc.__file__).parents[1], beside
        turns = [[_host_seconds_of(tree) for tree in trees] for _ in range(TURNS)]
        for name in STATEMENTS:
            ours, theirs = (min(turn[side][name] for turn in turns) for side in (0, 1))
            detail = f"{1e6 * ours:.1f} against {1e6 * theirs:.1f} µs"
            yield Cost(f"Host time of {name}, over the other version's", 100 * ours / theirs, 20, "%", detail)
    step = counted(adam_step())
    fills = f"and {step['local_moves']} fills and copies by the driver"
    yield Cost("Launches in an Adam step of a two-layer MLP", step["launches"], 35, "", fills)
    yield Cost("Host waits in that step", step["waits"], 1, "")
    yield Cost("Launches for the image job", counted(image_job())["launches"], 1, "")


if __name__ == "__main__":
    print(json.dumps(host_seconds()))
