"""Layer: a function with parameters, buffers and sublayers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self, TypeVar

from paddle_cy._array import _dtype, _movement
from paddle_cy._place import Place, PlaceLike
from paddle_cy._program.persistence import mark_persistent
from paddle_cy._tensor import Tensor
from paddle_cy._typing import ArrayLike, DType, DTypeLike, ShapeLike
from paddle_cy.nn._modes import bookkeeping
from paddle_cy.nn._parameter import AttrLike, Fill, Parameter, as_attr, unique_name
from paddle_cy.nn.initializer import Constant, XavierUniform
from paddle_cy.ops.creation import zeros
from paddle_cy.ops.members import fitted
from paddle_cy.tracer.observers import unobserved
from paddle_cy.tracer.tracer import usable_place

_Member = TypeVar("_Member")

_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct(pairs: Iterable[tuple[str, _Member]]) -> Iterator[tuple[str, _Member]]:
    seen = set()
    for name, member in pairs:
        if id(member) not in seen:
            seen.add(id(member))
            yield name, member


def _floating(dtype: DTypeLike) -> DType:
    found = _dtype.as_dtype(dtype)
    if _dtype.kind_of(found) != "f":
        raise TypeError(f"a layer's dtype must be a real floating one, got {found}")
    return found


class Layer:
    """The base of all layers. Parameters and layers register when they are assigned to an attribute.

    >>> class Scale(pc.nn.Layer):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.factor = pc.nn.Parameter([2.0])
    ...
    ...     def forward(self, x):
    ...         return x * self.factor
    >>> Scale()(3), list(Scale().state_dict())
    (Tensor([6.], dtype=float32, stop_gradient=False), ['factor'])
    """

    # The members are plain attributes, found by their type, so reading one costs nothing extra.

    def __init__(
        self, dtype: DTypeLike = "float32", name: str | None = None, name_scope: str | None = None
    ) -> None:
        self.training = True
        try:
            self._dtype = _floating("float32" if dtype is None else dtype)
        except TypeError as error:
            error.add_note("A Layer's first argument is its dtype. For a name, write name_scope=.")
            raise
        self._full_name = unique_name(name or name_scope or _WORD_START.sub("_", type(self).__name__).lower())
        self._persistable: dict[str, bool] = {}  # for each buffer
        self._built = False

    def __setattr__(self, name: str, value: Any) -> None:
        members = vars(self)
        if isinstance(value, Parameter | Layer) and "_built" not in members:
            raise ValueError(f"call super().__init__() before assigning {type(self).__name__}.{name}")
        old = members.get(name)
        for each in (Parameter, Layer):
            # Anything else would silently drop out of training and of the state.
            if value is not None and isinstance(old, each) and not isinstance(value, each):
                raise TypeError(f"{name} must stay a {each.__name__} or be None, got {type(value).__name__}")
        if value is not None and name in members.get("_persistable", ()):
            if not isinstance(value, Tensor):
                raise TypeError(f"the buffer {name} must be a tensor or None, got {type(value).__name__}")
            mark_persistent(value)
        object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._persistable.pop(name, None)

    # Calling

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        if self._built:
            return self.forward(*inputs, **keywords)
        with unobserved():
            self._build_once(*inputs)
        outputs = self.forward(*inputs, **keywords)
        self._built = True
        return outputs

    def _build_once(self, *inputs: Any) -> None:
        """Runs before each call until one has succeeded. It can make parameters that fit the inputs."""

    forward: Callable[..., Any]

    def forward(self, *inputs: Any, **keywords: Any) -> Any:  # type: ignore[no-redef]
        """What a call computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def backward(self, *inputs: Any) -> NoReturn:
        raise ValueError(
            "a Layer has no backward of its own; call backward() on its result, or use a PyLayer"
        )

    # Members

    def full_name(self) -> str:
        """The unique name that starts the names of the parameters, such as `linear_0`."""
        return self._full_name

    def create_parameter(
        self,
        shape: ShapeLike,
        attr: AttrLike = None,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Fill | None = None,
    ) -> Parameter:
        """A new parameter in the layer's dtype: zeros for a bias, and otherwise Xavier's uniform values."""
        given, values = as_attr(attr), zeros(shape, self._dtype if dtype is None else dtype)
        floating = _dtype.kind_of(values.dtype) == "f"
        standard = XavierUniform() if floating and not is_bias else Constant()
        with bookkeeping, unobserved():
            (given.initializer or default_initializer or standard)(values)
        name = given.name or unique_name(f"{self._full_name}.{'b' if is_bias else 'w'}")
        return given._make(values, name)

    def _check_member(self, name: str, member: Any, kind: type) -> None:
        if not isinstance(name, str) or not isinstance(member, kind | None):
            raise TypeError(
                f"expected a name and a {kind.__name__}, got {name!r} and {type(member).__name__}"
            )
        taken = hasattr(self, name) and not isinstance(vars(self).get(name, 0), kind | None)
        if not name or "." in name or taken:
            raise KeyError(f"{name!r} is empty, holds a dot, or names another attribute of the layer")

    def _add(self, name: str, member: Any, kind: type) -> None:
        self._check_member(name, member, kind)
        setattr(self, name, member)

    def add_parameter(self, name: str, parameter: Parameter) -> Parameter:
        """Assigns a parameter under a computed name, and returns it."""
        self._add(name, parameter, Parameter)
        return parameter

    def add_sublayer(self, name: str, sublayer: Layer) -> Layer:
        """Assigns a layer under a computed name, and returns it."""
        self._add(name, sublayer, Layer)
        return sublayer

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Adds a tensor that moves with the layer but is not trained. It is saved if `persistable`."""
        if isinstance(tensor, Parameter):
            raise TypeError(f"the buffer {name} cannot be a Parameter")
        self._add(name, tensor, Tensor)
        self._persistable[name] = bool(persistable)
        if tensor is not None:
            mark_persistent(tensor)

    def _own(self, kind: type[_Member]) -> list[tuple[str, _Member]]:
        return [(name, member) for name, member in vars(self).items() if isinstance(member, kind)]

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        tensors = self._own(Tensor)
        return [
            pair for pair in tensors if pair[0] in self._persistable and not isinstance(pair[1], Parameter)
        ]

    def _walk(
        self, prefix: str, deep: bool = True, above: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, Layer]]:
        """This layer and those below it, a shared one under each of its names. It follows no cycle."""
        yield prefix, self
        above = (*above, id(self))
        for name, child in self._own(Layer) if deep else ():
            if id(child) not in above:
                yield from child._walk(_joined(prefix, name), True, above)

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """The layers directly below this one."""
        return _distinct(self._own(Layer))

    def children(self) -> Iterator[Layer]:
        return (child for _, child in self.named_children())

    def named_sublayers(self, prefix: str = "", include_self: bool = False) -> Iterator[tuple[str, Layer]]:
        """Each layer below this one, once, with its dotted path."""
        return (pair for pair in _distinct(self._walk(prefix)) if include_self or pair[1] is not self)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        return [layer for _, layer in self.named_sublayers("", include_self)]

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter, once, with its dotted path."""
        layers = self._walk(prefix, include_sublayers)
        return _distinct(
            (_joined(path, name), p) for path, layer in layers for name, p in layer._own(Parameter)
        )

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters("", include_sublayers)]

    def named_buffers(self, prefix: str = "", include_sublayers: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, once, with its dotted path."""
        layers = self._walk(prefix, include_sublayers)
        return _distinct(
            (_joined(path, name), b) for path, layer in layers for name, b in layer._own_buffers()
        )

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers("", include_sublayers)]

    # State

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistable buffers themselves, by path. A shared one is under each of its."""
        state: dict[str, Tensor] = {}
        for path, layer in self._walk(""):
            buffers = [pair for pair in layer._own_buffers() if layer._persistable[pair[0]]]
            state.update((_joined(path, name), each) for name, each in (*layer._own(Parameter), *buffers))
        return state

    def set_state_dict(self, state_dict: Mapping[str, ArrayLike]) -> tuple[list[str], list[str]]:
        """Copies values in, and returns the missing and the unexpected keys. An error changes nothing."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"a state dict maps names to tensors, got {type(state_dict).__name__}")
        own, updates = self.state_dict(), []
        for key in own.keys() & state_dict.keys():
            # A copy, since a value may be one of the tensors that are about to be overwritten.
            values = _movement.copy(fitted(state_dict[key], own[key], key), own[key].dtype, own[key].place)
            updates.append((key, values))
        with bookkeeping:
            for key, values in sorted(updates, key=lambda update: update[0]):
                own[key][...] = values
        return [key for key in own if key not in state_dict], [key for key in state_dict if key not in own]

    def train(self) -> Self:
        """Puts this layer and all below it in training mode, which dropout and batch norm follow."""
        return self._set_mode(True)

    def eval(self) -> Self:
        """Puts this layer and all below it in inference mode. Gradients are still recorded."""
        return self._set_mode(False)

    def _set_mode(self, training: bool) -> Self:
        for layer in self.sublayers(True):
            layer.training = training
        return self

    def apply(self, fn: Callable[[Layer], object]) -> Self:
        """Calls `fn` once on this layer and on each below it, children before their parent."""
        self._apply_once(fn, {})
        return self

    def _apply_once(self, fn: Callable[[Layer], object], seen: dict[int, Layer]) -> None:
        seen[id(self)] = self
        for child in self.children():
            if id(child) not in seen:
                child._apply_once(fn, seen)
        fn(self)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Zeroes the gradient of each parameter, or with False sets it to None."""
        for parameter in self.parameters():
            if set_to_zero:
                parameter._clear_gradient()
            else:
                parameter._clear_gradient(False)

    def to(self, device: PlaceLike | None = None, dtype: DTypeLike = None) -> Self:
        """Moves the parameters, their gradients and the buffers, and casts the floating ones.

        Each parameter stays the same object, so an optimiser made earlier still trains it. No other thread
        may use the layer meanwhile.
        """
        place = None if device is None else usable_place(device)
        convert(self.sublayers(True), None if dtype is None else _floating(dtype), place)
        return self

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        return self._describe(())

    def _describe(self, above: tuple[int, ...]) -> str:
        if id(self) in above:
            return "..."
        lines = [f"({name}): {child._describe((*above, id(self)))}" for name, child in self._own(Layer)]
        body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ") + "\n" * bool(lines)
        return f"{type(self).__name__}({self.extra_repr()}{body})"


def convert(layers: list[Layer], dtype: DType | None, place: Place | None, widest: int = 8) -> None:
    """Casts and moves these layers' own tensors. All are copied first, so an error changes nothing.

    Floats of more than `widest` bytes keep their dtype.
    """
    copies: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}
    for layer in layers:
        for _, old in (*layer._own(Parameter), *layer._own_buffers()):
            casts = dtype is not None and _dtype.kind_of(old.dtype) == "f" and old.itemsize <= widest
            target = dtype if casts else old.dtype, place or old.place
            if target != (old.dtype, old.place) and id(old) not in copies:
                grad = None if old.grad is None else _movement.copy(old.grad, *target)
                copies[id(old)] = old, _movement.copy(old, *target), grad
    for old, new, grad in copies.values():
        if isinstance(old, Parameter):
            old._become(new, grad)
        else:
            new.name, new.stop_gradient, new.grad = old.name, old.stop_gradient, grad
    for layer in layers:
        layer._dtype = layer._dtype if dtype is None or layer._dtype.itemsize > widest else dtype
        for name, old in layer._own_buffers():
            if id(old) in copies:
                setattr(layer, name, copies[id(old)][1])
