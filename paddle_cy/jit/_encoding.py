"""A program as JSON values. Saved files hold them for ever, so a change of meaning needs a new version.

null, booleans, integers, finite floats and strings stand for themselves, and a list for a tuple. Any other
attribute is an object with one key. An operand is a variable's name or a number.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from paddle_cy._array import _dtype
from paddle_cy._place import Place, as_place
from paddle_cy._program.program import Block, Program, describe
from paddle_cy._registry import Spec
from paddle_cy._tensor import Tensor
from paddle_cy.jit._traced import Replay
from paddle_cy.ops.operands import NUMBERS
from paddle_cy.tracer.catalog import op_named
from paddle_cy.tracer.lists import listed

_SPECIAL_FLOATS = {"nan": math.nan, "-nan": -math.nan, "inf": math.inf, "-inf": -math.inf}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "float": lambda text: _SPECIAL_FLOATS[text],
    "complex": lambda parts: complex(*decode(parts)),
    "slice": lambda parts: slice(*decode(parts)),
    "ellipsis": lambda _: ...,
    "dtype": lambda name: _dtype.as_dtype(typed(name, str, "a dtype")),
    "place": lambda name: as_place(typed(name, str, "a place")),
}


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        sign = "-" if math.copysign(1, value) < 0 else ""
        return value if math.isfinite(value) else {"float": f"{sign}{abs(value)}"}
    if isinstance(value, tuple | list):
        return list(map(encode, value))
    if type(value) is complex:
        return {"complex": encode((value.real, value.imag))}
    if type(value) is slice:
        return {"slice": encode((value.start, value.stop, value.step))}
    if value is ...:
        return {"ellipsis": None}
    if isinstance(value, np.dtype | Place):
        return {"place" if isinstance(value, Place) else "dtype": str(value)}
    raise TypeError(f"an attribute of type {type(value).__name__} cannot be saved")


def decode(value: Any) -> Any:
    if type(value) is list:
        return tuple(map(decode, value))
    if type(value) is not dict:
        return value
    if len(value) != 1 or (kind := next(iter(value))) not in _DECODERS:
        raise ValueError(f"{value!r} is no attribute")
    return _DECODERS[kind](value[kind])


def typed(value: Any, kind: type, what: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{what} should be a {kind.__name__}, not {value!r:.60}")
    return value


def fields(record: Any, what: str, **kinds: type) -> list[Any]:
    """The values of an object that has exactly these keys."""
    if typed(record, dict, what).keys() != kinds.keys():
        raise ValueError(f"{what} has the keys {sorted(record)}, not {sorted(kinds)}")
    return [typed(record[key], kind, f"{key!r} of {what}") for key, kind in kinds.items()]


def encode_replay(replay: Replay, store: Callable[[str, Tensor], str]) -> dict[str, Any]:
    """`store(name, tensor)` keeps a tensor among the weights, and returns its key there."""
    block = replay.program.global_block()

    def variable(name: str) -> dict[str, Any]:
        return {"name": name, "shape": list(block.vars[name].shape), "dtype": str(block.vars[name].dtype)}

    def held(tensors: dict[str, Tensor]) -> list[dict[str, Any]]:
        return [{**variable(name), "key": store(name, tensor)} for name, tensor in tensors.items()]

    return {
        "inputs": list(map(variable, replay.inputs)),
        "state": held(block._live),
        "constants": held(block._constants),
        "ops": [
            {
                "type": op.type,
                "operands": encode(op._operands),
                "attrs": {key: encode(value) for key, value in op.attrs.items()},
                "results": list(map(variable, op._results)),
            }
            for op in block.ops
        ],
        "outputs": list(replay.outputs),
        "updates": dict(block._updates),
    }


def _new_variable(block: Block, record: Any, **more: type) -> tuple[Any, ...]:
    name, shape, dtype, *rest = fields(record, "a variable", name=str, shape=list, dtype=str, **more)
    if not name or name in block.vars:
        raise ValueError(f"the name {name!r} is empty or given twice")
    return name, Spec(tuple(typed(n, int, "a length") for n in shape), _dtype.as_dtype(dtype)), *rest


def _known(block: Block, name: Any) -> Any:
    if typed(name, str, "a variable's name") not in block.vars:
        raise ValueError(f"the variable {name!r} is used before it is made")
    return block.vars[name]


def _decode_op(block: Block, record: Any) -> None:
    name, given, attrs, results = fields(record, "an op", type=str, operands=list, attrs=dict, results=list)
    op, declared = op_named(name), [_new_variable(block, each) for each in results]
    if op.writes or "out" in attrs:
        raise ValueError(f"{name} would write in place, which no op of a program does")
    operands = [each if type(each) in NUMBERS else _known(block, each) for each in decode(given)]
    made = block._append(op, operands, {key: decode(x) for key, x in attrs.items()}, [x[0] for x in declared])
    found = [(x.name, Spec(x.shape, x.dtype)) for x in listed(made)]
    if found != declared:
        raise ValueError(f"{name} gives {found}, not the {declared} that the file says")


def decode_replay(record: Any, fetch: Callable[[str, Spec], Tensor]) -> Replay:
    """Every op's shapes are inferred again, and must be the recorded ones."""
    inputs, state, constants, ops, outputs, updates = fields(
        record, "a program", inputs=list, state=list, constants=list, ops=list, outputs=list, updates=dict
    )
    block, feeds = Program().global_block(), []
    for each in inputs:
        name, spec = _new_variable(block, each)
        feeds.append(block._declare(spec, name).name)
    block._feeds.update(feeds)
    for records, table in (state, block._live), (constants, block._constants):
        for each in records:
            name, spec, key = _new_variable(block, each, key=str)
            table[block._declare(spec, name).name] = fetch(key, spec)
    for each in ops:
        _decode_op(block, each)
    for name, value in updates.items():
        if describe(_known(block, name)) != describe(_known(block, value)) or name not in (
            *feeds,
            *block._live,
        ):
            raise ValueError(f"{name!r} cannot be updated with {value!r}")
    block._updates.update(updates)
    return Replay(block.program, feeds, [_known(block, name).name for name in outputs])
