"""Version 0.1's pickles of public names and objects load, and new pickles name no source file."""

import inspect
import json
import operator
import pickle
import pickletools
import re
from pathlib import Path

import numpy as np
import pytest

import paddle_cy as pc
from paddle_cy._numpy._protocols import QuickMethod
from tests.samples.instances import contents, make

TESTS = Path(__file__).parents[1]
PATHS = [re.match(r"[\w.]+", line)[0] for line in (TESTS / "public_names.txt").read_text().splitlines()]


def stored(name):
    streams = json.loads(Path(__file__).with_name(name).read_text())
    return {key: stream.encode("latin-1") for key, stream in streams.items()}


NAMES, INSTANCES = stored("public_names-0.1.json"), stored("instances-0.1.json")


def value_at(path):
    return operator.attrgetter(path.removeprefix("pc."))(pc)


def is_public(module, name):
    """Whether a pickle's reference leads through public names alone, or out of the package."""
    package, *steps = module.split(".")
    return package != "paddle_cy" or ".".join(["pc", *steps, name.split(".")[0]]) in PATHS


def test_every_stored_name_loads_as_what_it_names_today():
    for path, stream in NAMES.items():
        value = value_at(path)
        if isinstance(value, QuickMethod):  # the stored method is the function behind today's shortcut
            value = value.__wrapped__
        if (loaded := pickle.loads(stream)) is not value:
            np.testing.assert_equal(loaded, value, path)


def test_an_old_module_name_loads_in_a_new_process_and_runs_no_module_twice(run_python):
    code = f"""
import pickle
put = pickle.loads({NAMES["pc.Tensor.put"]!r})
import paddle_cy as pc
print(put is pc.Tensor.put, put.__module__)
"""
    assert run_python(code).stdout.split() == ["True", "paddle_cy"]


@pytest.mark.parametrize("kind", ["ufunc", "function"])
def test_a_protocol_pickles_after_numpy_has_called_it(kind):
    np.sum(np.negative(pc.ones(2)))
    path = f"pc.Tensor.__array_{kind}__"
    stream = pickle.dumps(value_at(path), 0)
    assert b"_numpy" not in stream
    stored_after_a_call = f"cpaddle_cy._dispatch.{kind}s\narray_{kind}\n.".encode()
    for each in stream, NAMES[path], stored_after_a_call:
        assert pickle.loads(each) is value_at(path)


@pytest.mark.parametrize("expression", INSTANCES)
def test_a_stored_object_loads_as_one_made_today(expression):
    assert contents(pickle.loads(INSTANCES[expression])) == contents(make(expression))


@pytest.mark.parametrize("expression", ["pc.imperative.Tracer()", "pc.static.Program()"])
def test_what_numbers_names_pickles_on_every_python(expression):
    made = make(expression)
    assert contents(pickle.loads(pickle.dumps(made))) == contents(made)


def test_a_pickled_generator_of_names_counts_on():
    names = pc.imperative.UniqueNameGenerator("p")
    names.generate("a")
    assert pickle.loads(pickle.dumps(names)).generate("a") == names.generate("a") == "pa_1"


def is_inherited_from_a_private_class(path):
    home, _, name = path.rpartition(".")
    if home == "pc" or not inspect.isclass(owner := value_at(home)):
        return False
    base = next(each for each in owner.__mro__ if name in vars(each))
    return base is not owner and not is_public(base.__module__, base.__qualname__)


def test_functions_and_classes_pickle_by_a_public_path():
    """An unbound method that several classes inherit has no one path. Bound, it goes by its object."""
    paths = [path for path in PATHS if inspect.isclass(value_at(path)) or inspect.isroutine(value_at(path))]
    paths = [path for path in paths if not is_inherited_from_a_private_class(path)]
    assert {"pc.Tensor", "pc.from_numpy", "pc.nn.functional.relu", "pc.Tensor.put"} < set(paths)
    for path in paths:
        stream = pickle.dumps(value_at(path), 0, fix_imports=False)
        assert pickle.loads(stream) == value_at(path), path
        references = [text for code, text, _ in pickletools.genops(stream) if code.name == "GLOBAL"]
        assert all(is_public(*text.split()) for text in references), (path, references)
