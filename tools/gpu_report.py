"""In a folder that `make gpu-kit` made: installs from it alone, tests, times, and writes gpu-report.md.

With no arguments it takes every step that has not passed yet. The report is written anew after each.
"""

import argparse
import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tools.install_cuda import PROJECT, build_pycuda, pip

WHEELS, LOGS, REPORT = PROJECT / "wheels", PROJECT / "build/gpu-report", PROJECT / "gpu-report.md"
PACKAGES = PROJECT / f"build/cuda/packages-{sys.implementation.cache_tag}"  # where tests.cuda looks
STEP_SECONDS = 570
SHOWN_LINES = 600  # of a step's output
SUITES = ("copy", "indexing", "large_math", "half_math", "jobs")


class Step(NamedTuple):
    command: list[str]
    installs: bool = False  # the later steps need it
    skipped: str = ""  # why this machine cannot take it


def has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def toolkit() -> Path:
    nvcc = shutil.which("nvcc")
    named = [
        os.environ.get("CUDA_HOME"),
        os.environ.get("CUDA_PATH"),
        nvcc and Path(nvcc).resolve().parents[1],
    ]
    for folder in map(Path, filter(None, [*named, "/usr/local/cuda", "/usr"])):
        if (folder / "include/cuda.h").exists():
            return folder
    sys.exit("There is no CUDA toolkit with include/cuda.h here. Set CUDA_HOME.")


def install_wheels() -> None:
    pip("install", "--no-deps", "--upgrade", "--target", PACKAGES, *WHEELS.glob("*.whl"))


def install_pycuda() -> None:
    (archive,) = WHEELS.glob("pycuda-*.tar.gz")
    with tempfile.TemporaryDirectory() as work:
        wheel = build_pycuda(archive, [toolkit()], Path(work), True, "--no-build-isolation")
        pip("install", "--no-deps", "--upgrade", "--target", PACKAGES, wheel)
    (PACKAGES / "installed").touch()


def describe_machine() -> None:
    import paddle_cy as pc

    if smi := shutil.which("nvidia-smi"):
        subprocess.run([smi], check=False)
    print(f"Python {sys.version}\ntoolkit: {toolkit()}")
    pc.show_config()
    print("first kernel:", (pc.arange(3, place="gpu") + 1).tolist())


ACTIONS = {each.__name__: each for each in (install_wheels, install_pycuda, describe_machine)}


def plan() -> dict[str, Step]:
    python, is_real = [sys.executable, "-m"], has_gpu()
    on_device, action = [*python, "tests.cuda"], ["tools.gpu_report", "--action"]
    pytest = [*on_device, "pytest", "-q", "--tb=short", "-m", "cuda and not slow", "-p", "no:cacheprovider"]
    parallel = [*pytest, "--numprocesses=auto", "--maxprocesses=8"]
    apart = {name: f"tests/cuda/test_{name}.py" for name in ("kernels", "fusion", "peers")}
    steps = {
        "wheels": Step([*python, *action, "install_wheels"], True),
        "pycuda": Step([*python, *action, "install_pycuda"], True),
        "build": Step([sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"], True),
        "machine": Step([*on_device, *action, "describe_machine"], True),
        **{f"test-{name}": Step([*parallel, apart[name]]) for name in ("kernels", "fusion")},
        "test-peers": Step([*parallel, "-ra", apart["peers"]]),  # with why a peer was left out
        "test-device": Step([*parallel, "tests/cuda", *(f"--ignore={file}" for file in apart.values())]),
        "test-places": Step([*parallel, "--ignore=tests/cuda"]),
    }
    # The stand-in's times mean nothing, so there a few small cases only show that the suite runs.
    for suite in SUITES:
        steps[f"bench-{suite}"] = Step(
            [*on_device, "bench", suite, "--place=gpu", *["--first=2"] * (not is_real)]
        )
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{toolkit() / 'bin'}")
    lack = "" if sanitizer and is_real else "needs compute-sanitizer and a GPU"
    for tool, chosen in ("memcheck", "not (expression or gigabytes)"), ("racecheck", "general or chunks"):
        options = [f"--tool={tool}", "--error-exitcode=1", "--target-processes=all", "--report-api-errors=no"]
        steps[tool] = Step([sanitizer or "", *options, *pytest, apart["kernels"], "-k", chosen], skipped=lack)
    return steps


def environment() -> dict[str, str]:
    """The kit's own pip serves until the wheels are in, and no pip asks an index."""
    paths = [PACKAGES, *WHEELS.glob("pip-*.whl"), *filter(None, [os.environ.get("PYTHONPATH")])]
    chosen = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "CUDA_HOME": str(toolkit())}
    return {**os.environ, **chosen, "PIP_NO_INDEX": "1", "PYTHONUNBUFFERED": "1"}


def take(name: str, step: Step, seconds: float = STEP_SECONDS) -> tuple[str, float]:
    """The step's outcome and how long it took. Its output goes to a file."""
    if step.skipped:
        return f"skipped: {step.skipped}", 0
    start = time.monotonic()
    with (LOGS / f"{name}.log").open("w") as log:
        process = subprocess.Popen(
            step.command, cwd=PROJECT, env=environment(), stdout=log, stderr=log, start_new_session=True
        )
        try:
            outcome = f"FAILED with status {status}" if (status := process.wait(seconds)) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "OUT OF TIME"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return outcome, time.monotonic() - start


def write_report(names: list[str], outcomes: dict[str, tuple[str, float]]) -> None:
    where = (
        "Run on a GPU."
        if has_gpu()
        else "**Run on the stand-in driver, with no GPU: its times mean nothing.**"
    )
    lines = ["# GPU report", "", where, "", "| Step | Outcome | Seconds |", "|---|---|---|"]
    lines += ["| {} | {} | {:.0f} |".format(name, *outcomes.get(name, ("not taken", 0))) for name in names]
    for name in names:
        log = LOGS / f"{name}.log"
        if name in outcomes and log.exists() and (output := log.read_text(errors="replace").splitlines()):
            lines += ["", f"## {name}", "", "````", *output[-SHOWN_LINES:], "````"]
    REPORT.write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help="take only these, even if they have passed")
    parser.add_argument(
        "--next", action="store_true", help="take only the first step that has not been taken"
    )
    parser.add_argument("--action", choices=ACTIONS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.action:
        return ACTIONS[options.action]()
    if not WHEELS.is_dir():
        sys.exit(
            "This is no kit. Run `make gpu-kit`, and then `make gpu-report` in the folder that it makes."
        )
    steps, record = plan(), LOGS / "outcomes.json"
    if unknown := [name for name in options.steps if name not in steps]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(steps)}")
    LOGS.mkdir(parents=True, exist_ok=True)
    outcomes = json.loads(record.read_text()) if record.exists() else {}
    chosen = options.steps or [name for name in steps if outcomes.get(name, [""])[0] != "passed"]
    if options.next:
        chosen = [name for name in chosen if name not in outcomes or steps[name].installs][:1]
    for name in chosen:
        outcome, seconds = outcomes[name] = take(name, steps[name])
        print(f"{name}: {outcome}, {seconds:.0f} s", flush=True)
        record.write_text(json.dumps(outcomes))
        write_report(list(steps), outcomes)
        if steps[name].installs and outcome != "passed":
            break
    print(f"The report is {REPORT}. Steps not taken yet: {len(steps.keys() - outcomes.keys())}.")
    sys.exit(any(outcomes[name][0].startswith(("FAILED", "OUT")) for name in chosen if name in outcomes))


if __name__ == "__main__":
    main()
