"""Which parameters an optimiser trains, and with which settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from paddle_cy._array import _dtype
from paddle_cy._tensor import Tensor
from paddle_cy.nn._options import in_range
from paddle_cy.regularizer import WeightDecayRegularizer

# The settings by Paddle's names. "positions" says where the group's parameters stand among all, and "plain"
# whether they came as a plain list: as in Paddle, a group's rate and decay replace those of a ParamAttr.
Group = dict[str, Any]


def _decay(name: str, value: Any) -> WeightDecayRegularizer | float:
    return (
        value if isinstance(value, WeightDecayRegularizer) else in_range(name, 0 if value is None else value)
    )


def _clip(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise TypeError(f"{name} must be such as nn.ClipGradByGlobalNorm(1.0), got {value!r}")
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("learning_rate", "momentum", "epsilon"), in_range),
    "weight_decay": _decay,
    "grad_clip": _clip,
    "use_nesterov": lambda name, value: bool(value),
    "beta1": partial(in_range, below=1),
    "beta2": partial(in_range, below=1),
}


def _checked(settings: Mapping[str, Any]) -> Group:
    return {name: _CHECKS[name](name, value) for name, value in settings.items()}


def _listed(parameters: Any) -> list[Any]:
    if not isinstance(parameters, Iterable) or isinstance(parameters, Tensor | Mapping | set):
        raise TypeError(
            f"`parameters` must be a list of tensors or of groups, got {type(parameters).__name__}"
        )
    return list(parameters)


def _leaves(parameters: Any) -> list[Tensor]:
    distinct = list({id(each): each for each in _listed(parameters)}.values())
    for each in distinct:
        if not isinstance(each, Tensor):
            raise TypeError(f"expected only tensors or only groups of them, got a {type(each).__name__}")
        if not each.is_leaf:
            raise ValueError(
                f"only a leaf can be optimised, but the tensor of shape {each.shape} is a result"
            )
    return distinct


def grouped(parameters: Any, defaults: Mapping[str, Any]) -> tuple[list[Tensor], list[Group]]:
    """The floating parameters in order, and their groups. A plain list is one group.

    A group's "learning_rate" multiplies the optimiser's. A key that is no setting has no effect.
    """
    given, standard = _listed(parameters), _checked({"learning_rate": 1, **defaults})
    if plain := not (given and all(isinstance(each, Mapping) for each in given)):
        given = [{"params": given}]
    found: dict[int, Tensor] = {}
    groups, empty = [], True
    for group in given:
        if "params" not in group:
            raise ValueError(f"a group lists its parameters under 'params', but has only {list(group)}")
        if "lr" in group:
            raise ValueError("a group has no 'lr'; its 'learning_rate' multiplies the optimiser's")
        leaves = _leaves([group["params"]] if isinstance(group["params"], Tensor) else group["params"])
        if shared := [each.name for each in leaves if id(each) in found]:
            raise ValueError(f"{shared[0]} is in more than one group")
        start, empty = len(found), empty and not leaves
        found.update((id(each), each) for each in leaves if _dtype.kind_of(each.dtype) == "f")
        own = _checked({name: group[name] for name in standard if name in group})
        groups.append(standard | own | {"positions": list(range(start, len(found))), "plain": plain})
    if empty:
        raise ValueError("`parameters` is empty")
    return list(found.values()), groups
