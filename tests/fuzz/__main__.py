"""Fuzzes the parsers with atheris: python -m tests.fuzz SECONDS [TARGET [LIBFUZZER'S ARGUMENTS]].

Inputs that reach new code, and any that fails, are kept in fuzz/. Name such a file to run it alone.
"""

import subprocess
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["paddle_cy.io", "paddle_cy.jit"], enable_loader_override=False):
    import paddle_cy as pc
    import paddle_cy.io
    import paddle_cy.jit
    from tests.fuzz.targets import TARGETS


def fuzz(seconds, name, *arguments):
    target, seeds = TARGETS[name]
    corpus = Path("fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    if all(each.startswith("-") for each in arguments):
        arguments = (*arguments, str(corpus))
    pc.set_cache_limit(0)
    options = [f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-timeout=120"]
    options.append("-rss_limit_mb=4096")  # AddressSanitizer's quarantine counts too
    atheris.Setup([name, *options, *arguments], atheris.instrument_func(target))
    atheris.Fuzz()


if len(sys.argv) > 2:
    fuzz(*sys.argv[1:])
else:  # libFuzzer ends the process when it is done
    for name in TARGETS:
        subprocess.run([sys.executable, "-m", "tests.fuzz", sys.argv[1], name], check=True)
