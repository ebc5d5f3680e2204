"""Calls whose cost is overhead: views, single elements, and small copies and concats."""

from collections.abc import Iterator
from functools import partial

from bench.case import Case, Input, Suite, Target

VECTOR = {"x": Input((100,), "int64")}
MATRIX = {"x": Input((16, 16), "float32")}
IMAGE = {"x": Input((8, 8, 3), "uint8")}
PAIR = {"x": Input((4, 4), "float32"), "y": Input((4, 4), "float32")}
ROW = {**MATRIX, "y": Input((16,), "float32")}
PIECES = {"x": Input((8,), "float64", count=10)}

view = partial(Case, effect="view")
get = partial(Case, "element get", effect="value")
put = partial(Case, "element set", effect="write")
assign = partial(Case, "small assignment", effect="write")
copy = partial(Case, "small copy")
join = partial(Case, "small concat")


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """The cases, which have fixed shapes. PyTorch has no view with a negative step."""
    for inputs, key in [
        (MATRIX, "3"),
        (MATRIX, "2:10"),
        (MATRIX, ":, 5"),
        (MATRIX, "2:10, ::2"),
        (VECTOR, "::-1"),
        (IMAGE, "..., 0"),
        (IMAGE, "None, 1:7, 2:6"),
    ]:
        yield view("slice view", inputs, f"x[{key}]", name=f"x[{key}]")
    yield view("shape view", MATRIX, "x.T", name="x.T")
    yield view("shape view", MATRIX, "x.reshape(4, 64)", paddle="x.reshape((4, 64))", name="reshape")
    yield view(
        "shape view",
        IMAGE,
        "x.transpose(2, 0, 1)",
        torch="x.permute(2, 0, 1)",
        paddle="x.transpose((2, 0, 1))",
        name="transpose",
    )

    yield get(VECTOR, "x[7]", name="x[7]")
    yield get(MATRIX, "x[3, 5]", name="x[3, 5]")
    yield get(MATRIX, "x.item(77)", ours="x.get_element(77)", torch="x.view(-1)[77].item()", name="flat")
    yield put(VECTOR, "x[7] = 3", name="x[7]")
    yield put(MATRIX, "x[3, 5] = 1.5", name="x[3, 5]")
    yield put(
        MATRIX,
        "x.flat[77] = 1.5",
        ours="x.set_element(77, 1.5)",
        torch="x.view(-1)[77] = 1.5",
        paddle="x.reshape((-1,))[77] = 1.5",
        name="flat",
    )
    yield assign(ROW, "x[3] = y", name="row")
    yield assign(MATRIX, "x[2:6, 4:12] = 0", name="scalar to block")

    yield copy(MATRIX, "x.copy()", torch="x.clone()", paddle="x.clone()", name="whole")
    for name, part in [("block", "x[2:10, 4:12]"), ("step 2", "x[:, ::2]"), ("transpose", "x.T")]:
        packed = f"{part}.contiguous()"
        yield copy(MATRIX, f"{part}.copy()", torch=packed, paddle=packed, name=name)
    yield copy(MATRIX, "x.astype(float64)", torch="x.to(float64)", name="cast")

    for name, inputs, arguments in [
        ("first axis", PAIR, "(x, y)"),
        ("last axis", PAIR, "(x, y), 1"),
        ("ten pieces", PIECES, "x"),
    ]:
        yield join(inputs, f"xp.concat({arguments})", name=name)
    yield join(PAIR, "xp.stack((x, y))", name="stack")
    yield join(
        MATRIX,
        "xp.concat((x[a], x[b], x[c]))",
        ours="xp.slice_concat(x, (a, b, c))",
        setup="a, b, c = slice(0, 2), slice(5, 9), slice(12, 15)",
        name="three slices",
    )


SUITE = Suite("Small calls", build, (Target("geometric mean", 1.6), Target("worst case", 1.0)))
