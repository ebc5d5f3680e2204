"""Reads pickles of plain data and NumPy arrays, and calls nothing that a file names.

`pickle.Unpickler` with a restricted `find_class` is not enough. It allocates whatever a length or a memo
index claims, hashes tuples nested deeply enough to overflow the C stack, and hands NumPy's `__setstate__`
the file's own arguments. Here each allowed name stands for a function below, and arrays stay descriptions.
"""

from __future__ import annotations

import io
import pickletools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from paddle_cy._array import _views
from paddle_cy._tensor import Tensor
from paddle_cy._typing import DType
from paddle_cy.io._contents import Unread
from paddle_cy.io._keys import KeyChecker
from paddle_cy.io._source import Source, Span, Stored, checked_shape

_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "INT", "LONG", "LONG1", "LONG4", "BINFLOAT"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING", "SHORT_BINBYTES"),
}
_LENGTH_BYTES = {"BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8}
_MAKERS: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
# How many items an opcode takes from the stack; None is all since the last mark.
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "TUPLE": None}
_FILLERS = {
    "APPEND": (list, 1),
    "APPENDS": (list, None),
    "SETITEM": (dict, 2),
    "SETITEMS": (dict, None),
    "ADDITEMS": (set, None),
}
_MODULE_ALIASES = {"__builtin__": "builtins", "numpy.core.multiarray": "numpy._core.multiarray"}
_KEY_TYPES = (str, int, float, complex, bytes, type(None), np.generic)


@dataclass
class Dtype:
    dtype: DType


@dataclass
class Array:
    stored: Stored | None = None
    data: bytes | Span = b""
    axes: tuple[int, ...] | None = None  # by which what is stored is transposed


@dataclass
class Global:
    name: str


def expect(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"its pickle is malformed: a {type(value).__name__} is out of place")
    return value


class Unpickler:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._stack: list[Any] = []
        self._outer_stacks: list[list[Any]] = []
        self._memo: dict[str, Any] = {}  # by strings, whose hashes a file cannot choose
        # By id, each dict or set with the keys and values that it gets once all of them are known.
        self._unfilled: dict[int, tuple[Any, list[Any], list[Any]]] = {}
        self._checker = KeyChecker()
        # An honest file has its bytes decoded, read and joined at most once each.
        self._allowance = 3 * source.size
        self._functions: dict[str, Callable[..., Any] | None] = {
            "numpy.ndarray": None,
            "numpy.dtype": self._dtype,
            "numpy._core.multiarray._reconstruct": lambda cls, shape, code: Array(),
            "numpy._core.multiarray.scalar": self._scalar,
            "numpy._core.numeric._frombuffer": self._from_buffer,
            "_codecs.encode": self._encode,
            "collections.OrderedDict": self._ordered_dict,
            "builtins.tuple": lambda items: expect(items, tuple),
            "builtins.set": lambda items: self._fill(set(), self._spent(expect(items, list))),
            "builtins.bytes": lambda: b"",
            "builtins.complex": lambda real, imag: complex(expect(real, float), expect(imag, float)),
            "builtins.eval": self._dense_tensor,
        }

    def spend(self, nbytes: int) -> None:
        """The memo lets a small file ask for the same bytes any number of times."""
        self._allowance -= nbytes
        if self._allowance < 0:
            raise ValueError("its pickle describes more data than the file holds")

    def _spent(self, items: Any) -> Any:
        self.spend(len(items))
        return items

    def _key(self, value: Any) -> Any:
        for part in self._spent(value) if type(value) is tuple and len(value) <= 64 else (value,):
            if type(expect(part, _KEY_TYPES)) is int:
                self.spend(part.bit_length() // 64)  # its hash is computed anew each time
        return value

    def bytes_of(self, data: Any) -> bytes:
        if isinstance(data, Span):
            position = self._source.file.tell()
            self._source.file.seek(data.offset)
            content = self._source.read(len(self._spent(data)))
            self._source.file.seek(position)
            return content
        return self._encode(data, "latin1") if isinstance(data, str) else cast(bytes, expect(data, bytes))

    def _unread(self, array: Array) -> Unread:
        if (stored := array.stored) is None:
            raise ValueError("its pickle has an array with no contents")
        self.spend(stored.nbytes)

        def read() -> Tensor:
            if isinstance(array.data, Span):
                return self._source.tensor(stored, array.data.offset)
            return stored.read(io.BytesIO(array.data).readinto)

        if (axes := array.axes) is None:
            return Unread(stored.shape, stored.dtype, read)
        if sorted(axes) != list(range(len(stored.shape))):
            raise ValueError(f"its pickle orders the axes of an array of shape {stored.shape} as {axes}")
        shape = tuple(stored.shape[axis] for axis in axes)
        return Unread(shape, stored.dtype, lambda: _views.transpose(read(), axes))

    def describe(self, value: Any) -> Any:
        """What one of the values that `load` has given stands for."""
        match value:
            case Array():
                return self._unread(value)
            case Span():
                return self.bytes_of(value)
            case Global() | Dtype():
                raise ValueError("its pickle holds a class, a function or a dtype among its values")
        return value

    # What the allowed names stand for

    def _dtype(self, code: Any, align: Any = False, copy: Any = True) -> Dtype:
        if not re.fullmatch("b1|[iu][1248]|f[248]|c8|c16", expect(code, str)):
            raise ValueError(f"it holds an array of dtype {code[:20]!r}; only numbers are loaded, no objects")
        return Dtype(np.dtype(code))

    def _scalar(self, dtype: Any, data: Any) -> Any:
        dtype = expect(dtype, Dtype).dtype
        Stored(dtype, ()).check(len(data))
        return np.frombuffer(self.bytes_of(data), dtype)[0]

    def _from_buffer(self, data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
        array = Array(axes=None if axes is None else checked_shape(axes))
        return self._fill_array(array, shape, dtype, order == "F", data)

    def _fill_array(self, array: Array, shape: Any, dtype: Any, fortran: Any, data: Any) -> Array:
        array.stored = Stored(expect(dtype, Dtype).dtype, shape, bool(fortran))
        array.data = data if isinstance(data, Span) else self.bytes_of(data)
        array.stored.check(len(array.data))
        return array

    def _encode(self, text: Any, encoding: Any) -> bytes:
        if encoding != "latin1":
            raise ValueError("its pickle calls _codecs.encode for something other than bytes")
        return str.encode(self._spent(text), "latin1")

    def _ordered_dict(self, pairs: Any = ()) -> Any:
        pairs = self._spent(expect(pairs, list | tuple))
        return self._fill({}, [item for key, value in pairs for item in (key, value)])

    def _dense_tensor(self, *arguments: Any) -> Array:
        match arguments:
            case ("data", {"data": Array() as array}):
                return array
        raise ValueError("its pickle calls eval, and code from a file is never run")

    # The machine

    def _take(self, count: int | None) -> list[Any]:
        if count is None:
            items, self._stack = self._stack, self._outer_stacks.pop()
            return items
        return [self._stack.pop() for _ in range(count)][::-1]

    def _find(self, module: Any, name: Any) -> Global:
        full_name = f"{_MODULE_ALIASES.get(expect(module, str), module)}.{expect(name, str)}"
        if full_name not in self._functions:
            raise ValueError(
                f"its pickle names {full_name[:200]}, which is not allowed in a checkpoint: "
                "only dense tensors and plain data are loaded, as in a state_dict()"
            )
        return Global(full_name)

    def _call(self, callee: Any, arguments: Any) -> Any:
        function = self._functions[expect(callee, Global).name]
        if function is None:
            raise ValueError(f"its pickle calls {callee.name}, which is not allowed in a checkpoint")
        return function(*expect(arguments, tuple))

    def _build(self, target: Any, state: Any) -> None:
        match target, state:
            case Array(), (1, shape, dtype, fortran, data):
                self._fill_array(target, shape, dtype, fortran, data)
            case Dtype(), (3, "<" | ">" | "|" | "=" as order, None, None, None, -1, -1, 0):
                target.dtype = target.dtype.newbyteorder(order)
            case _:
                raise ValueError(f"its pickle sets a state that no {type(target).__name__} has")

    def _persistent(self, identity: Any) -> Any:
        raise ValueError("its pickle refers to data outside itself")

    def _fill(self, container: Any, items: list[Any]) -> Any:
        if isinstance(container, list):
            container.extend(items)
            return container
        is_dict = isinstance(container, dict)
        keys, values = (items[::2], items[1::2]) if is_dict else (items, [])
        # The allowed functions read only dicts with strings for keys.
        if is_dict and id(container) not in self._unfilled and all(type(key) is str for key in keys):
            container.update(zip(keys, values, strict=True))
        else:
            _, all_keys, all_values = self._unfilled.setdefault(id(container), (container, [], []))
            all_keys.extend(map(self._key, keys))
            all_values.extend(values)
        return container

    def _finish_filling(self) -> None:
        for container, keys, values in self._unfilled.values():
            self._checker.check([*container, *keys], type(container))
            container.update(zip(keys, values, strict=True) if isinstance(container, dict) else keys)
        self._unfilled = {}

    def _step(self, name: str, argument: Any) -> None:
        if name in _LITERALS or name in _LENGTH_BYTES:
            result = argument
        elif name in _MAKERS:
            result = _MAKERS[name]()
        elif name in _TUPLES:
            result = tuple(self._take(_TUPLES[name]))
        elif name in _FILLERS:
            kind, count = _FILLERS[name]
            items = self._take(count)
            result = self._fill(expect(self._stack.pop(), kind), items)
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            result = self._memo[str(len(self._memo) if argument is None else argument)] = self._stack.pop()
        elif name in ("BINGET", "LONG_BINGET"):
            result = self._memo[str(argument)]
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            result = self._find(*(self._take(2) if argument is None else argument))
        elif name in ("REDUCE", "NEWOBJ"):
            result = self._call(*self._take(2))
        elif name == "BINPERSID":
            result = self._persistent(self._stack.pop())
        elif name == "BUILD":
            result, state = self._take(2)
            self._build(result, state)
        else:
            raise ValueError(f"its pickle uses the opcode {name}, which is not allowed in a checkpoint")
        self._stack.append(result)

    def _next(self) -> tuple[str, Any]:
        source = self._source
        opcode = _OPCODES.get(source.read(1))
        if opcode is None:
            raise ValueError(f"its pickle is damaged at byte {source.file.tell() - 1:,}")
        # pickletools would decode escapes in these lines, and warn of bad ones.
        if opcode.name == "GLOBAL":
            return opcode.name, [source.readline()[:-1].decode() for _ in range(2)]
        if opcode.name in ("STRING", "PERSID", "INST"):
            return opcode.name, None
        if opcode.name not in _LENGTH_BYTES:
            return opcode.name, opcode.arg.reader(cast(Any, source)) if opcode.arg else None
        length = int.from_bytes(source.read(_LENGTH_BYTES[opcode.name]), "little")
        span = Span(source.file.tell(), length)
        source.require(span.offset + length)
        source.file.seek(span.offset + length)
        return opcode.name, span

    def load(self) -> Any:
        """The file's next pickled object, with an Array for each array and a Span for long bytes."""
        self._stack, self._outer_stacks, self._memo = [], [], {}
        try:
            while True:
                name, argument = self._next()
                if name == "STOP":
                    self._finish_filling()
                    return self._stack.pop()
                if name == "MARK":
                    self._outer_stacks.append(self._stack)
                    self._stack = []
                elif name == "FRAME":
                    self._source.require(self._source.file.tell() + argument)
                elif name != "PROTO":
                    self._step(name, argument)
        except (LookupError, TypeError, OverflowError) as error:
            raise ValueError(f"its pickle is malformed near byte {self._source.file.tell():,}") from error
