"""The list of suites. A new one is a file in this folder and a line here."""

from importlib import import_module

from bench.case import Suite

NAMES = [
    "jobs",
    "small_jobs",
    "small",
    "copy",
    "indexing",
    "small_math",
    "numpy_calls",
    "large_math",
    "half_math",
    "layers",
    "convolutions",
    "float8",
    "few_rows",
    "many_rows",
    "gradients",
    "training",
    "training_cnn",
    "programs",
    "one_row",
]
SUITES: dict[str, Suite] = {name: import_module(f"{__name__}.{name}").SUITE for name in NAMES}
