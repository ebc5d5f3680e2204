"""The examples in docstrings, the README and the manual run, and print what they show."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc

ROOT = Path(__file__).parents[1]
PACKAGE = Path(pc.__file__).parent


def with_examples(paths):
    return [path for path in sorted(paths) if ">>> " in path.read_text()]


def run(text, name):
    if ">>> import torch" in text:
        pytest.importorskip("torch")
    test = doctest.DocTestParser().get_doctest(text, {"pc": pc, "np": np}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert result.failed == 0
    return result.attempted


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", with_examples([ROOT / "README.md", *ROOT.glob("docs/*.md")]), ids=str)
def test_a_page(page):
    assert run("\n".join(re.findall(r"^```pycon\n(.*?)^```", page.read_text(), re.M | re.S)), page.name)


@pytest.mark.parametrize("source", with_examples([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]), ids=str)
def test_docstrings(source):
    name = ".".join(source.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    module = importlib.import_module(name)
    owners = [value for value in vars(module).values() if getattr(value, "__module__", None) == name]
    members = [member for owner in owners if inspect.isclass(owner) for member in vars(owner).values()]
    documented = [module, *owners, *filter(lambda m: callable(m) or isinstance(m, property), members)]
    texts = {inspect.cleandoc(owner.__doc__ or "") for owner in documented}
    assert sum(run(text, name) for text in texts if ">>> " in text)
