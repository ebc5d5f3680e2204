"""PyTorch's checkpoints: a pickle whose tensors are views of storages that lie elsewhere in the file.

Since PyTorch 1.6 the pickle and the storages are members of a zip archive. Before, they followed one another.
"""

from __future__ import annotations

import functools
import math
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from paddle_cy._array import _dtype, _movement
from paddle_cy._exchange import _convert, _export
from paddle_cy._tensor import Tensor
from paddle_cy.io import _zip
from paddle_cy.io._contents import Unread, converted, unreadable
from paddle_cy.io._source import Source, Span, Stored, checked_shape
from paddle_cy.io._unpickler import Global, Unpickler, expect

LEGACY_MAGIC = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")  # as a pickle spells the number
_LEGACY_VERSION = 1001
_STORAGE_DTYPES = {
    f"torch.{prefix}Storage": dtype
    for prefix, dtype in {
        "Bool": "bool",
        "Byte": "uint8",
        "Char": "int8",
        "Short": "int16",
        "Int": "int32",
        "Long": "int64",
        "Half": "float16",
        "BFloat16": "bfloat16",
        "Float": "float32",
        "Double": "float64",
        "ComplexFloat": "complex64",
        "ComplexDouble": "complex128",
        "storage.Untyped": "uint8",
        **{name: name.lower() for name in ("QInt8", "QInt32", "QUInt8", "QUInt4x2", "QUInt2x4")},
    }.items()
}
_OTHER_DTYPES = ("float4_e2m1fn_x2", "complex32", "bits8", "bits16", "bits1x8", "bits2x4", "bits4x2")
_DTYPES = {f"torch.{name}": name for name in (*_dtype.NAMES, *_STORAGE_DTYPES.values(), *_OTHER_DTYPES)}
_SCHEMES = ("torch.per_tensor_affine", "torch.per_channel_affine", "torch.per_channel_affine_float_qparams")
_SEPARATORS = {
    f"{module}.{kind}Path": separator
    for module in ("pathlib", "pathlib._local")  # Python 3.13 has the second
    for kind, separator in (("Posix", "/"), ("Windows", "\\"))
}
_DEFAULT_FACTORIES = [f"builtins.{name}" for name in ("list", "dict", "int", "long", "float")]


class _Namespace(dict[str, Any]):
    """A script's arguments, which training checkpoints often keep beside the weights."""


def _itemsize(dtype: str) -> int:
    """Of a storage's elements."""
    return _dtype.as_dtype(dtype).itemsize if dtype in _dtype.NAMES else 4 if dtype == "qint32" else 1


class _Block:
    """A storage's bytes. They are read once, for all the tensors that view them."""

    def __init__(self, source: Source, dtype: str, count: int) -> None:
        self.source, self.dtype, self.count = source, dtype, count
        self.nbytes, self.offset = count * _itemsize(dtype), 0

    @property
    def data(self) -> Tensor:
        return self.source.once(self._read)

    def _read(self) -> Tensor:
        return self.source.tensor(Stored(np.dtype(np.uint8), (self.nbytes,)), self.offset)


@dataclass
class _Storage:
    """Elements of a block. Before PyTorch 0.4.1 they could be a part of it."""

    block: _Block
    start: int
    count: int


def _may_overlap(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    reach = 0
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride <= reach:
            return True
        reach += stride * (length - 1)
    return False


class _TorchUnpickler(Unpickler):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.blocks: dict[str, _Block] = {}
        self._functions |= {
            **dict.fromkeys([*_STORAGE_DTYPES, *_DTYPES, *_SCHEMES, *_DEFAULT_FACTORIES, "torch.Tensor"]),
            "torch._utils._rebuild_tensor": self._tensor,
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_tensor_v3": self._tensor_with_dtype,
            "torch._utils._rebuild_qtensor": lambda *arguments: self._tensor(*arguments[:4]),
            "torch._utils._rebuild_parameter": self._parameter,
            "torch._utils._rebuild_parameter_with_state": self._parameter,
            "torch.nn.parameter.Parameter": self._parameter,
            "torch._tensor._rebuild_from_type_v2": self._with_attributes,
            "torch.Size": lambda lengths: expect(lengths, tuple),
            "torch.device": self._device,
            "collections.Counter": lambda counts: expect(counts, dict),
            "collections.defaultdict": lambda factory=None: {},
            "argparse.Namespace": lambda: _Namespace(),
            "types.SimpleNamespace": lambda: _Namespace(),
            "torch.torch_version.TorchVersion": lambda text: expect(text, str),
            **{name: functools.partial(self._path, separator) for name, separator in _SEPARATORS.items()},
        }

    # What the allowed names stand for

    def _tensor(
        self,
        storage: Any,
        offset: Any,
        shape: Any,
        strides: Any,
        requires_grad: Any = False,
        hooks: Any = None,
        flags: Any = None,
        *,
        dtype: str = "",
    ) -> Unread:
        block, shape, strides = expect(storage, _Storage).block, checked_shape(shape), checked_shape(strides)
        self.spend(len(shape))
        if (dtype := dtype or block.dtype) not in _dtype.NAMES:
            return unreadable(shape, dtype)
        stored, unit = Stored(_dtype.as_dtype(dtype), shape), _itemsize(block.dtype)
        size = stored.dtype.itemsize
        if len(strides) != len(shape) or math.prod(filter(None, shape)) * size >= 2**63:
            raise ValueError(f"a tensor has the impossible shape {shape} with the strides {strides}")
        if not stored.nbytes:
            return Unread(shape, stored.dtype, lambda: self._source.tensor(stored, 0))
        # Along an axis of one element a stride means nothing, so it may be anything.
        steps = tuple(size * stride * (length > 1) for length, stride in zip(shape, strides, strict=True))
        start = storage.start * unit + checked_shape([offset])[0] * size
        end = start + sum(step * (length - 1) for length, step in zip(shape, steps, strict=True)) + size
        if end > (storage.start + storage.count) * unit:
            raise ValueError(f"a tensor of shape {shape} reaches outside its storage")
        negated, conjugated = (bool(expect(flags or {}, dict).get(name)) for name in ("neg", "conj"))

        def read() -> Tensor:
            values = np.ndarray(shape, stored.dtype, _export.host_view(block.data), start, steps)
            values.flags.writeable = not _may_overlap(shape, steps)
            tensor = _convert.adopt_view(values, block.data)
            if negated or conjugated:  # PyTorch stores the values from before these operations
                self.spend(stored.nbytes)
                values = _export.host_view(tensor := _movement.copy(tensor))
                for function in [np.negative] * negated + [np.conjugate] * conjugated:
                    function(values, out=values)
            return tensor

        return Unread(shape, stored.dtype, read)

    def _tensor_with_dtype(self, *arguments: Any) -> Unread:
        dtype = _DTYPES[expect(arguments[6], Global).name]
        return self._tensor(*arguments[:6], *arguments[7:], dtype=dtype)

    def _parameter(self, tensor: Any, *ignored: Any) -> Any:
        return expect(tensor, Unread)

    def _with_attributes(self, function: Any, cls: Any, arguments: Any, attributes: Any) -> Any:
        if not expect(function, Global).name.startswith("torch._utils."):
            raise ValueError(f"its pickle makes a tensor with {function.name}")
        return self._call(function, arguments)

    def _device(self, kind: Any, index: Any = None) -> str:
        self.spend(len(expect(kind, str)))
        return str(kind) if index is None else f"{kind}:{checked_shape([index])[0]}"

    def _path(self, separator: str, *parts: Any) -> str:
        self.spend(sum(1 + len(expect(part, str)) for part in parts))
        return posixpath.join(*(part.replace(separator, "/") for part in parts or "."))

    # The machine

    def _build(self, target: Any, state: Any) -> None:
        if isinstance(target, _Namespace):
            self._fill(target, [part for pair in self._spent(expect(state, dict)).items() for part in pair])
        # A state dict has its modules' versions as an attribute.
        elif not (isinstance(target, dict) and isinstance(state, dict)):
            super()._build(target, state)

    def _persistent(self, identity: Any) -> _Storage:
        match identity:
            case ("storage", Global(name), str(key), _, int(count)):
                part = None
            case ("storage", Global(name), str(key), _, int(count), part):
                pass
            case ("module", *_):
                raise ValueError("it holds a whole module, which is code; save its state_dict() instead")
            case _:
                raise ValueError("its pickle refers to something other than a storage")
        _, start, length = part or (key, 0, count)
        checked_shape([count, start, length])
        block = self.blocks.setdefault(key, _Block(self._source, _STORAGE_DTYPES[name], count))
        # PyTorch lets only an empty storage be saved under several dtypes.
        if count != block.count or (count and block.dtype != _STORAGE_DTYPES[name]) or start + length > count:
            raise ValueError(f"its pickle is inconsistent about the storage {key[:40]!r}")
        return _Storage(block if count else _Block(self._source, _STORAGE_DTYPES[name], 0), start, length)

    def describe(self, value: Any) -> Any:
        if isinstance(value, _Storage):
            return self._tensor(value, 0, (value.count,), (1,))
        if isinstance(value, Global) and (name := _DTYPES.get(value.name)):
            return _dtype.as_dtype(name) if name in _dtype.NAMES else name
        return super().describe(value)


def folder_in(names: Iterable[str]) -> str | None:
    """The folder of an archive that holds PyTorch's files, if any does."""
    return next((name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")), None)


def _read_archive(source: Source, unpickler: _TorchUnpickler) -> Any:
    _, members = _zip.open_archive(source)
    folder = folder_in(members)

    def find(name: str) -> Span:
        if f"{folder}{name}" not in members:
            raise ValueError(f"its archive lacks {name[:40]!r}")
        return _zip.span_of(members[f"{folder}{name}"], source)

    if f"{folder}constants.pkl" in members:
        raise ValueError("it is a TorchScript program, which is code; save its state_dict() instead")
    if f"{folder}byteorder" in members and unpickler.bytes_of(find("byteorder")) != b"little":
        raise ValueError("it was not written on a little-endian machine")
    span = find("data.pkl")
    source.file.seek(span.offset)
    result = unpickler.load()
    source.require_end(span.offset + span.length)
    for key, block in unpickler.blocks.items():
        span = find(f"data/{key}")
        if span.length != block.nbytes:
            raise ValueError(f"the storage {key!r} should have {block.nbytes:,} bytes, not {span.length:,}")
        block.offset = span.offset
    return result


def _read_legacy(source: Source, unpickler: _TorchUnpickler) -> Any:
    _, version, _ = (unpickler.load() for _ in range(3))  # the magic number, and last the writer's machine
    if type(version) is not int or version != _LEGACY_VERSION:
        raise ValueError("its version of PyTorch's legacy format is unknown")
    result, keys = unpickler.load(), unpickler.load()
    named = {expect(key, str) for key in expect(keys, list)}
    if len(named) < len(keys) or named != unpickler.blocks.keys():
        raise ValueError("it is inconsistent: its storages are not those that its pickle names")
    for key in keys:
        block = unpickler.blocks[key]
        if int.from_bytes(source.read(8), "little") != block.count:
            raise ValueError(f"it is inconsistent about the size of the storage {key[:40]!r}")
        block.offset = source.file.tell()
        source.require(block.offset + block.nbytes)
        source.file.seek(block.offset + block.nbytes)
    source.require_end(source.size)
    return result


def describe(source: Source) -> Any:
    unpickler, is_archive = _TorchUnpickler(source), source.read(len(_zip.MAGIC)) == _zip.MAGIC
    source.file.seek(0)
    return converted(
        (_read_archive if is_archive else _read_legacy)(source, unpickler), unpickler.describe, {}
    )
