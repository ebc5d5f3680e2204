from typing import TypeGuard, final
from weakref import ref

from paddle_cy._tensor import Tensor
from paddle_cy.nn import Layer

@final
class Members:
    layers: list[Layer]
    state: list[Tensor]
    def __init__(self, layers: list[Layer], state: list[Tensor]) -> None: ...
    def are_unchanged(self) -> bool: ...

@final
class Conditions:
    def __init__(self, members: Members, inputs: list[Tensor], constants: list[ref[Tensor]]) -> None: ...
    def are_constants_frozen(self) -> bool: ...
    def hold_for(self, inputs: object) -> TypeGuard[list[Tensor]]: ...
