"""Each floor of the package uses only the floors below it."""

import re
from pathlib import Path

import pytest

import paddle_cy as pc

# Lowest first. A package is one floor.
FLOORS = [
    "_dtype",
    "_place",
    "_typing",
    "_element",
    "_layout",
    "_storage",
    "_strided",
    "_registry",
    "_backend",
    "_cpu",
    "_config",
    "_movement",
    "_views",
    "_export",
    "_dlpack",
    "_convert",
    "_advanced_key",
    "_selection",
    "_indexing",
    "_arithmetic",
    "_reduction",
    "_erf",
    "_flags",
    "_format",
    "cuda",
    "_tensor",
    "_pickling",
    "core",
    "tracer",
    "ops",
    "fft",
    "linalg",
    "_dispatch",
    "autograd",
    "io",
    "nn",
    "optimizer",
    "amp",
    "static",
    "prim",
    "jit",
    "imperative",
    "__init__",
]
PACKAGE = Path(pc.__file__).parent
SOURCES = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd"))


def floors_used(text):
    """Imports for the type checker alone don't count."""
    text = re.sub(r"^if _?TYPE_CHECKING:\n(?:(?: .*)?\n)+", "", text, flags=re.M)
    used = set(re.findall(r"^\s*(?:from|c?import) paddle_cy\.(\w+)", text, re.M))
    for names in re.findall(r"^\s*from paddle_cy c?import (\([^)]*\)|.*)", text, re.M):
        used |= {name.split()[0] for name in names.partition("#")[0].strip("() \n,").split(",")}
    return used


def test_the_reader_sees_every_form_of_import():
    text = (
        "from paddle_cy._a cimport x\nfrom paddle_cy import _b as b, _c\nif TYPE_CHECKING:\n"
        "    from paddle_cy._d import x\ndef f():\n    import paddle_cy.e.f\n"
    )
    assert floors_used(text) == {"_a", "_b", "_c", "e"}


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_a_module_uses_only_lower_floors(source):
    floor = source.relative_to(PACKAGE).parts[0].partition(".")[0]
    assert floors_used(source.read_text()) <= set(FLOORS[: FLOORS.index(floor) + 1])


def test_the_kernels_know_nothing_of_python():
    kernels = [path for path in (PACKAGE / "_kernels").rglob("*") if path.suffix in (".c", ".h")]
    assert kernels
    assert [path for path in kernels if "<Python.h>" in path.read_text()] == []


def test_each_extension_has_a_stub():
    assert [path for path in SOURCES if path.suffix == ".pyx" and not path.with_suffix(".pyi").exists()] == []
