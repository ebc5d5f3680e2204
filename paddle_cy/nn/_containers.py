"""Layers that hold a sequence of other layers."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self, overload

from paddle_cy.nn._layer import Layer
from paddle_cy.tracer.lists import all_of

_checked = partial(all_of, Layer, what="a container")


class _Container(Layer):
    def __iter__(self) -> Iterator[Layer]:
        return iter([member for member in vars(self).values() if isinstance(member, Layer)])

    def __len__(self) -> int:
        return len(self._own(Layer))

    def _name_at(self, key: int | str) -> str:
        names = [name for name, _ in self._own(Layer)]
        if isinstance(key, str):
            if key not in names:
                raise KeyError(key)
            return key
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

    def _renumber(self, layers: list[Layer]) -> None:
        for name, _ in self._own(Layer):
            delattr(self, name)
        self.extend(layers)

    def __delitem__(self, key: int | slice) -> None:
        layers = list(self)
        del layers[key]
        self._renumber(layers)

    def insert(self, index: int, sublayer: Layer) -> None:
        """Adds a layer before the one at `index`."""
        layers = list(self)
        layers.insert(index, sublayer)
        self._renumber(_checked(layers))
