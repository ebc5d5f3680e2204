"""The machine's state around a timing: what it is, keeping it quiet, and making it busy."""

import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from bench.case import MIB

# A spinner also stops when its parent is gone, so not even SIGKILL leaves one behind.
SPINNER = """
import os, sys
parent, core = map(int, sys.argv[1:])
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {core})
print(flush=True)
while os.getppid() == parent:
    sum(range(100_000))
"""


def cores() -> list[int]:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def describe() -> str:
    """The processor and the number of cores."""
    model = platform.machine()
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                model = line.partition(":")[2].strip()
    return f"{model}, {len(cores())} cores"


def warm_allocator() -> None:
    """Let the peers reuse freed blocks from the first case on.

    glibc maps fresh pages for large blocks until it has seen one freed, of at most 32 MiB. Without
    this, a peer's time would depend on which cases ran before.
    """
    np.empty(31 * MIB, np.uint8)


def _other_thread_runs() -> bool:
    for thread in os.listdir("/proc/self/task"):
        if int(thread) != threading.get_native_id():
            with suppress(OSError), open(f"/proc/self/task/{thread}/stat", "rb") as stat:
                if stat.read().rpartition(b")")[2].split()[0] == b"R":
                    return True
    return False


def settle() -> None:
    """Wait for the last library's workers to stop spinning, so that they don't slow the next."""
    if not os.path.isdir("/proc/self/task"):
        time.sleep(0.01)
        return
    deadline = time.perf_counter() + 0.3
    while _other_thread_runs() and time.perf_counter() < deadline:
        time.sleep(0.0002)


def work(seconds: float) -> None:
    """Keep this thread in a Python loop, which lets other threads fall asleep and leaves the caches warm."""
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        pass


@contextmanager
def spinners() -> Iterator[list[subprocess.Popen[bytes]]]:
    """Keep another process spinning on every core."""
    with ExitStack() as stack:
        processes = []
        for core in cores():
            command = [sys.executable, "-S", "-c", SPINNER, str(os.getpid()), str(core)]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            if process.stdout is None or not process.stdout.readline():
                raise RuntimeError(f"could not start a spinning process on core {core}")
            processes.append(process)
        yield processes
