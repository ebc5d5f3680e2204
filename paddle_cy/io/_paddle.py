"""Paddle's .pdparams, .pdopt and .pdtensor: pickles of NumPy arrays, in which uint16 means bfloat16."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from paddle_cy._array import _dtype, _movement, _views
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.io._atomic import atomic_write
from paddle_cy.io._contents import LONE, Unread, converted
from paddle_cy.io._entries import Entry, is_array, write_pieces
from paddle_cy.io._source import Source, Stored
from paddle_cy.io._unpickler import Array, Unpickler, expect

_NAME_TABLE = "StructuredToParameterName@@"
_SPLIT_TABLE = "UnpackBigParamInfor@@"
_MASTERS, _MASTER = "master_weights", "_fp32_master_0"
_PLAIN = (type(None), bool, int, float, complex, str)

# The stream is put together here because pickle.Pickler would keep a copy of every array until it ends.
# NumPy 1 and 2 both answer to `numpy.core` in a pickle; only NumPy 2 is sure to have `numpy._core`.
_NEW_ARRAY = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85C\x01b\x87R"
_SCALAR = b"cnumpy.core.multiarray\nscalar\n"


def _fragment(value: Any) -> bytes:
    """Opcodes that leave `value` on the stack. Protocol 3 has no frames and numbers its memo explicitly."""
    return pickle.dumps(value, 3)[2:-1]


def _wire_dtype(entry: Entry) -> DType:
    if entry.dtype == np.uint16:
        raise ValueError(
            f"{entry.label} is uint16, which means bfloat16 in Paddle's formats; "
            "use .astype('int32'), or .safetensors"
        )
    if entry.dtype.name == "bfloat16":
        return np.dtype(np.uint16)
    if entry.dtype.name in _dtype.ADD_ON_NAMES:
        raise ValueError(
            f"{entry.label} is {entry.dtype}, which Paddle's formats cannot name; use .safetensors"
        )
    return entry.dtype


def _array_pieces(entry: Entry) -> Iterator[bytes | Entry]:
    yield _NEW_ARRAY + pickle.MARK + b"".join(map(_fragment, (1, entry.shape, _wire_dtype(entry), False)))
    yield pickle.BINBYTES8 + entry.nbytes.to_bytes(8, "little")
    yield entry
    yield pickle.TUPLE + pickle.BUILD


def _is_number(value: Any) -> bool:
    return issubclass(type(value), np.generic) and value.dtype.char in "?bhilqBHILQefdFD"


class _Masters(dict[str, Any]):
    """Paddle finds a master weight's moments by the name in its pair, so that is the parameter's own."""


def _masters_nested(state: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """An optimiser's state is flat here, but Paddle looks for the master weights in a dict of their own."""
    keys = [key for key in state if isinstance(key, str) and key.endswith(_MASTER) and is_array(state[key])]
    if not keys or _MASTERS in state:
        return state
    rest = dict(state)
    masters = _Masters({key.removesuffix(_MASTER): rest.pop(key) for key in keys})
    return rest | {_MASTERS: masters}


def _flatten_masters(state: Any) -> None:
    """Undoes `_masters_nested` in what was unpickled. Paddle's own pairs have other names, and stay."""
    pairs = state[_MASTERS].items()
    if pairs and all(type(key) is str and type(pair) is tuple and pair[:1] == (key,) for key, pair in pairs):
        state.update((key + _MASTER, pair) for key, pair in pairs)
        state.pop(_MASTERS).clear()  # or a file could have one dict copied many times


def _pieces(value: Any, name: str) -> Iterator[bytes | Entry]:
    """A nested checkpoint, in which each tensor is a pair of a name and an array."""
    prefix = "" if name == LONE or type(value) is _Masters else f"{name}."
    if type(value) in _PLAIN:
        yield _fragment(value)
    elif isinstance(value, str):
        yield _fragment(str.__str__(value))  # np.str_ and string enums, whose classes a file may not name
    elif _is_number(value):
        yield _SCALAR + _fragment((value.dtype, value.tobytes())) + pickle.REDUCE
    elif isinstance(value, Mapping):
        yield pickle.EMPTY_DICT
        for key, item in _masters_nested(value).items():
            parts = key if type(key) is tuple and len(key) <= 64 else (key,)
            if not all(type(part) in _PLAIN or isinstance(part, str) or _is_number(part) for part in parts):
                raise TypeError(f"a key must be a string, a number or a short tuple of them, got {key!r}")
            yield from _pieces(key, name)
            yield from _pieces(item, f"{prefix}{key}")
            yield pickle.SETITEM
    elif isinstance(value, list | tuple):
        yield pickle.EMPTY_LIST + pickle.MARK if isinstance(value, list) else pickle.MARK
        for position, item in enumerate(value):
            yield from _pieces(item, f"{prefix}{position}")
        yield pickle.APPENDS if isinstance(value, list) else pickle.TUPLE
    elif is_array(value):
        yield _fragment(name)
        yield from _array_pieces(Entry(name, value))
        yield pickle.TUPLE2
    else:
        raise TypeError(
            f"{'the object' if name == LONE else repr(name)} is a {type(value).__name__}; a checkpoint holds "
            "tensors, numbers, strings and None, in dicts, lists and tuples"
        )


def _is_state_dict(obj: Any) -> bool:
    return isinstance(obj, Mapping) and all(
        isinstance(key, str) and is_array(value) and not _is_number(value) for key, value in obj.items()
    )


def _state_dict_pieces(state: Mapping[str, Any]) -> Iterator[bytes | Entry]:
    yield pickle.EMPTY_DICT + pickle.MARK
    for name, value in state.items():
        yield from _pieces(name, LONE)
        yield from _array_pieces(Entry(name, value))
    yield (
        _fragment(_NAME_TABLE) + _fragment({name: name for name in map(str.__str__, state)}) + pickle.SETITEMS
    )


def save(obj: Any, path: str) -> None:
    for reserved in _NAME_TABLE, _SPLIT_TABLE:
        if isinstance(obj, Mapping) and reserved in obj:
            raise ValueError(f"the name {reserved!r} is reserved")
    obj = _masters_nested(obj) if isinstance(obj, Mapping) else obj
    pieces = list(_state_dict_pieces(obj) if _is_state_dict(obj) else _pieces(obj, LONE))
    with atomic_write(path) as file:
        write_pieces(file, [pickle.PROTO + b"\x04", *pieces, pickle.STOP])


def _joined(parts: list[Unread], shape: tuple[int, ...]) -> Tensor:
    return _views.reshape(_movement.concat(*(part.read() for part in parts), axis=0, casting="no"), shape)


def _join_parts(state: dict[Any, Any], table: Any, unpickler: Unpickler) -> None:
    """Under protocols 2 and 3, Paddle cuts an array of more than a gibibyte into flat parts."""
    try:
        for name, record in table.items():
            parts = [state.pop(expect(part, str)) for part in record["slices"]]
            if not parts or not all(isinstance(part, Unread) and len(part.shape) == 1 for part in parts):
                raise ValueError(f"the parts of {name!r} are not flat arrays")
            stored = Stored(parts[0].dtype, record["OriginShape"])
            stored.check(sum(part.shape[0] * part.dtype.itemsize for part in parts))
            unpickler.spend(stored.nbytes)
            read = functools.partial(_joined, parts, stored.shape)
            state[expect(name, str)] = Unread(stored.shape, stored.dtype, read)
    except (LookupError, AttributeError, TypeError) as error:
        raise ValueError(f"its table of split arrays does not match its contents: {error!r}") from None


def describe(source: Source) -> Any:
    unpickler, bfloat16 = Unpickler(source), _dtype.as_dtype("bfloat16")
    done: dict[int, Any] = {}

    def convert(value: Any) -> Any:
        match value:
            case tuple((str(), Array() as array)):
                return converted(array, convert, done)
            case {"master_weights": dict() as masters} if id(masters) not in done:
                _flatten_masters(value)
        found = unpickler.describe(value)
        if isinstance(found, Unread) and found.dtype == np.uint16:
            return Unread(found.shape, bfloat16, lambda: _views.view(found.read(), bfloat16))
        return found

    pickled = unpickler.load()
    source.require_end(source.size)
    result = converted(pickled, convert, done)
    if isinstance(result, dict):
        result.pop(_NAME_TABLE, None)
        table = result.pop(_SPLIT_TABLE, {})
        _join_parts(result, table, unpickler)
    return result
