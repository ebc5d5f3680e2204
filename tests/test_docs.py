"""The examples in docstrings, the README and the manual run, and print what they show."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc

ROOT = Path(__file__).parents[1]
PACKAGE = Path(pc.__file__).parent


def with_examples(paths):
    return [path for path in sorted(paths) if ">>> " in path.read_text("utf-8")]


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
    assert run(
        "\n".join(re.findall(r"^```pycon\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)), page.name
    )


@pytest.mark.parametrize("source", with_examples([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx")]), ids=str)
def test_docstrings(source):
    """They are read from the source, since `__module__` tells a public name's path and not its file."""
    texts = map(ast.literal_eval, re.findall(r'r?""".*?"""', source.read_text("utf-8"), re.S))
    attempted = sum(run(inspect.cleandoc(text), source.name) for text in texts if ">>> " in text)
    assert attempted == source.read_text("utf-8").count(">>> ")
