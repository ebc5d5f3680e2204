"""Each module uses only those below it, and no folder is a heap."""

import graphlib
import re
from pathlib import Path

import pytest

import paddle_cy as pc

# Lowest first. A module is on the floor that names it, or else on its package's. Among the modules of one
# floor, any order will do, as long as there is one.
FLOORS = """
    _typing _place _array _registry _spellings _public _cpu _config _exchange _index _exchange._format
    cuda _fusion _tensor _pickling core tracer _program ops linalg fft _numpy
    autograd io nn regularizer optimizer amp static prim jit imperative __init__
""".split()  # noqa: SIM905
PACKAGE = Path(pc.__file__).parent
SOURCES = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd"))


def name_of(source):
    return ".".join(source.relative_to(PACKAGE).with_suffix("").parts)


MODULES = set(map(name_of, SOURCES))


def floor_of(module):
    named = [floor for floor in FLOORS if f"{module}.".startswith(f"{floor}.")]
    assert named, f"give {module} its place in FLOORS"
    return FLOORS.index(max(named, key=len))


def module_at(path):
    """The module that a dotted path, such as `paddle_cy.nn.Linear`, is or is taken from."""
    parts = path.split(".")[1:]
    heads = [parts[:length] for length in range(len(parts), -1, -1)]
    return next(
        name for head in heads for tail in ([], ["__init__"]) if (name := ".".join(head + tail)) in MODULES
    )


def modules_used(text):
    """By `import` and `cimport` at any depth, and by name. Any floor may have Tensor in its annotations."""
    for_checker = r"^if _?TYPE_CHECKING:\n(?:(?: .*)?\n)+"
    tensor = "from paddle_cy._tensor import Tensor\n"
    text = re.sub(for_checker, lambda block: block[0].replace(tensor, "\n"), text, flags=re.M)
    paths = re.findall(r"^\s*c?import (paddle_cy[\w.]*)", text, re.M)
    for home, names in re.findall(r"^\s*from (paddle_cy[\w.]*) c?import (\([^)]*\)|.*)", text, re.M):
        names = re.sub(r"#.*|[()]", "", names).split(",")
        paths += [f"{home}.{name.split()[0]}" for name in names if name.strip()]
    text = re.sub(r"^FORMAT\b.*", "", text, flags=re.M)  # a file format's name is no import
    # A submodule's name counts wherever it stands, as it may reach `import_module` through a table.
    paths += re.findall(r"""(?<!b)["'](paddle_cy\.[\w.]*)""", text)
    paths += re.findall(r"""(?:import_module|__import__|modules)(?:\.get)?[(\[]["'](paddle_cy)["']""", text)
    return set(map(module_at, paths))


def uses():
    """For each module, the others that it uses. A .pxd counts with its .pyx."""
    found = {module: set() for module in MODULES}
    for source in SOURCES:
        text = source.read_text("utf-8")
        assert not re.search(r"^\s*from \.", text, re.M), f"{source} has a relative import"
        found[name_of(source)] |= modules_used(text) - {name_of(source)}
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from paddle_cy._array._dtype cimport x", "_array._dtype"),
        ("cimport paddle_cy._registry as registry", "_registry"),
        ("from paddle_cy import (\n    fft as f,  # a, b\n    Tensor,\n)", "fft __init__"),
        ("from paddle_cy.nn import Layer, functional", "nn.__init__ nn.functional.__init__"),
        ("def f():\n    import paddle_cy.ops.views", "ops.views"),
        ("if TYPE_CHECKING:\n    from paddle_cy._tensor import Tensor\n    import paddle_cy.core\n", "core"),
        ("from paddle_cy._tensor import Tensor\n", "_tensor"),
        ('LAZY = ["paddle_cy.linalg"]; sys.modules["paddle_cy"]', "linalg __init__"),
        ('import_module(f"paddle_cy.{name}")', "__init__"),
    ],
)
def test_the_reader_sees_every_form_of_import(text, expected):
    assert modules_used(text) == set(expected.split())


def test_a_module_uses_only_lower_floors():
    pairs = [(module, used) for module, all_used in uses().items() for used in all_used]
    assert sorted(pair for pair in pairs if floor_of(pair[0]) < floor_of(pair[1])) == []


def test_no_modules_form_a_circle():
    graphlib.TopologicalSorter(uses()).prepare()


@pytest.mark.parametrize(
    ("folder", "most"), [(PACKAGE, 20), (PACKAGE / "_kernels", 8), (Path(__file__).parent, 14)], ids=str
)
def test_few_files_lie_directly_in_a_folder(folder, most):
    suffixes = (".py", ".pyx", ".pxd", ".pxi", ".pyi", ".c", ".h", ".txt", ".typed")
    assert len([path for path in folder.iterdir() if path.suffix in suffixes]) <= most


def test_the_kernels_know_nothing_of_python():
    kernels = [path for path in (PACKAGE / "_kernels").rglob("*") if path.suffix in (".c", ".h")]
    assert kernels
    assert [path for path in kernels if "<Python.h>" in path.read_text("utf-8")] == []


def test_each_extension_has_a_stub():
    assert [path for path in SOURCES if path.suffix == ".pyx" and not path.with_suffix(".pyi").exists()] == []


def test_shared_counters_change_atomically():
    """Without a GIL, `+=` loses counts. `note_write` and `_sharing.add` do not."""
    pattern = r"storage\.(version|saves|exports) [-+]="
    assert [source for source in SOURCES if re.search(pattern, source.read_text("utf-8"))] == []
