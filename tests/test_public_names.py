"""The public names and signatures are a promise. `python -m tests.test_public_names` rewrites the list."""

import enum
import inspect
import operator
import re
import typing
from pathlib import Path

import pytest

import paddle_cy as pc

LISTING = Path(__file__).with_name("public_names.txt")
# Paddle spells these public members with an underscore.
PADDLE_MEMBERS = re.compile(
    r"_(dtype|place|is_initialized|[gs]et_\w+_element|set_dims|alloc_\w+|mutable_data|clear|share_data_with"
    r"|slice|copy|build_once|clear_gradient)"
)
PROTOCOLS = re.compile(r"__(init|call|array\w*|dlpack\w*|cuda_array_interface)__")


def signature_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def is_ours(cls):
    return cls.__module__.startswith("paddle_cy")


def describe(path, value, seen):
    if inspect.ismodule(value):
        for name in sorted(value.__all__, key=lambda name: (not name.isupper(), name)):
            yield from describe(f"{path}.{name}", getattr(value, name), seen)
    elif inspect.isclass(value):
        yield f"{path}: class"
        # Members are listed once, under the first public class that has them.
        for base in filter(is_ours, value.__mro__):
            if base not in seen:
                seen.add(base)
                yield from describe_members(path, value, base, seen)
    else:
        yield path + (signature_of(value) if callable(value) else "")


def describe_members(path, public, cls, seen):
    for name in cls.__members__ if issubclass(cls, enum.Enum) else vars(cls):
        if not name.startswith("_") or PADDLE_MEMBERS.fullmatch(name) or PROTOCOLS.fullmatch(name):
            yield from describe(f"{path}.{name}", getattr(public, name), seen)


def still_holds(old):
    """Whether a listed signature has at most gained parameters, or is now listed under another class."""
    path = re.match(r"[\w.]+", old)[0]
    try:
        line = next(describe(path, operator.attrgetter(path.removeprefix("pc."))(pc), set()))
    except AttributeError:
        return False
    return line == old or line.startswith(f"{old[:-1]}, ")


def listing():
    """Today's lines, and the listed ones that still hold."""
    today = set(describe("pc", pc, set()))
    return sorted(today | set(filter(still_holds, set(LISTING.read_text().splitlines()) - today)))


def test_public_names_and_signatures_are_the_listed_ones():
    assert listing() == LISTING.read_text().splitlines()


def test_typing_reads_the_annotations_that_a_class_inherits():
    class Net(pc.nn.Layer):
        width: int

    assert typing.get_type_hints(Net)["width"] is int
    assert typing.get_type_hints(pc.CUDAPlace)["_index"] is int


def test_surplus_arguments_are_counted_as_the_caller_wrote_them():
    with pytest.raises(TypeError, match=r"cumulative_sum\(\) got 2 positional arguments, .* at most 1"):
        pc.cumulative_sum(pc.ones(2), 0)


if __name__ == "__main__":
    LISTING.write_text("\n".join(listing()) + "\n")
