"""Layers that hold other layers, in order or by name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self, TypeAlias, overload

from paddle_cy.nn._layer import Layer
from paddle_cy.tracer.lists import all_of

_checked = partial(all_of, Layer, what="a container")
_Named: TypeAlias = "Mapping[str, Layer] | LayerDict | Iterable[tuple[str, Layer]]"


class _Listing(Layer):
    """Keeps the names of its sublayers at hand, so that a lookup costs the same however many there are."""

    __slots__ = ("_listed",)  # outside `vars`, and so no part of a pickle or a copy
    _listed: list[str] | None

    def _names(self) -> list[str]:
        if (names := getattr(self, "_listed", None)) is None:
            names = [name for name, _ in self._own(Layer)]
            object.__setattr__(self, "_listed", names)
        return names

    def _holds(self, name: object) -> bool:
        return isinstance(name, str) and isinstance(vars(self).get(name), Layer)

    def __setattr__(self, name: str, value: Any) -> None:
        names, is_new, held = self._names(), name not in vars(self), self._holds(name)
        super().__setattr__(name, value)
        if is_new and self._holds(name):
            names.append(name)
        elif held != self._holds(name):
            object.__setattr__(self, "_listed", None)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        object.__setattr__(self, "_listed", None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __len__(self) -> int:
        return len(self._names())


class _Container(_Listing):
    def __iter__(self) -> Iterator[Layer]:
        return iter(list(map(vars(self).__getitem__, self._names())))

    def _name_at(self, key: int | str) -> str:
        if isinstance(key, str):
            if not self._holds(key):
                raise KeyError(key)
            return key
        names = self._names()
        if not -len(names) <= operator.index(key) < len(names):
            raise IndexError(f"index {key} is out of range for {len(names)} layers")
        return names[key]

    @overload
    def __getitem__(self, key: int | str) -> Layer: ...
    @overload
    def __getitem__(self, key: slice) -> Self: ...
    def __getitem__(self, key: int | str | slice) -> Layer:
        if not isinstance(key, slice):
            layer: Layer = getattr(self, self._name_at(key))
            return layer
        return self._sliced(key)

    def _sliced(self, key: slice) -> Layer:
        raise NotImplementedError

    def __setitem__(self, key: int | str, layer: Layer) -> None:
        setattr(self, self._name_at(key), *_checked([layer]))

    def append(self, layer: Layer) -> Self:
        """Adds a layer at the end."""
        return self.extend([layer])

    def extend(self, layers: Iterable[Layer]) -> Self:
        """Adds layers at the end."""
        number = len(self)
        for layer in _checked(layers):
            while hasattr(self, str(number)):
                number += 1
            setattr(self, str(number), layer)
        return self

    def _renumber(self, layers: list[Layer]) -> None:
        for name in self._names():
            delattr(self, name)
        self.extend(layers)

    def insert(self, index: int, sublayer: Layer) -> None:
        """Adds a layer before the one at `index`. All are then named by their positions."""
        layers = list(self)
        layers.insert(index, sublayer)
        self._renumber(_checked(layers))


class Sequential(_Container):
    """Calls layers one after another. They are given as they are, as (name, layer) pairs, or as a dict.

    >>> pc.nn.Sequential(pc.nn.Linear(4, 2), pc.nn.ReLU())
    Sequential(
      (0): Linear(in_features=4, out_features=2)
      (1): ReLU()
    )
    """

    def __init__(self, *layers: Layer | tuple[str, Layer] | Mapping[str, Layer]) -> None:
        super().__init__()
        given: Any = layers[0].items() if len(layers) == 1 and isinstance(layers[0], Mapping) else layers
        for each in given:
            if isinstance(each, tuple | list) and len(each) == 2 and isinstance(each[0], str):
                if each[0] in vars(self):
                    raise KeyError(f"the name {each[0]!r} is taken")
                self.add_sublayer(each[0], *_checked(each[1:]))
            else:
                self.append(each)

    def _sliced(self, key: slice) -> Layer:
        return Sequential(*self._own(Layer)[key])

    def __delitem__(self, key: int | str) -> None:
        delattr(self, self._name_at(key))

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class LayerList(_Container):
    """A list whose layers are registered under their positions."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(() if sublayers is None else sublayers)

    def _sliced(self, key: slice) -> Layer:
        return LayerList(list(self)[key])

    def __delitem__(self, key: int | slice) -> None:
        layers = list(self)
        del layers[key]
        self._renumber(layers)


class LayerDict(_Listing):
    """A dict whose layers are registered under their keys, which cannot be the names of its methods."""

    def __init__(self, sublayers: _Named | None = None) -> None:
        super().__init__()
        self.update(() if sublayers is None else sublayers)

    def __getitem__(self, key: str) -> Layer:
        if not self._holds(key):
            raise KeyError(key)
        layer: Layer = vars(self)[key]
        return layer

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, *_checked([sublayer]))

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, key: object) -> bool:
        return self._holds(key)

    def keys(self) -> list[str]:
        return list(self._names())

    def values(self) -> list[Layer]:
        return [self[key] for key in self]

    def items(self) -> list[tuple[str, Layer]]:
        return self._own(Layer)

    def pop(self, key: str) -> Layer:
        """Removes a layer and returns it."""
        layer = self[key]
        delattr(self, key)
        return layer

    def clear(self) -> None:
        for key in self:
            delattr(self, key)

    def update(self, sublayers: _Named) -> None:
        """Adds or replaces layers, from a dict or from (key, layer) pairs. An error changes nothing."""
        given = dict(sublayers)
        for key, layer in zip(given, _checked(given.values()), strict=True):
            self._check_member(key, layer, Layer)
        for key, layer in given.items():
            setattr(self, key, layer)
