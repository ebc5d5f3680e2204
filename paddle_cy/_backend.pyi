from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from paddle_cy._place import Place
from paddle_cy._storage import Storage
from paddle_cy._strided import Strided

@disjoint_base
class Backend:
    def allocate(self, nbytes: int, zeroed: bool) -> Storage: ...
    def copy(self, target: Strided, source: Strided) -> None: ...
    def concat(self, target: Strided, pieces: tuple[Strided, ...], axis: int) -> None: ...

def register_loader(place_type: type[Place], loader: Callable[[Any], Backend]) -> None: ...
def backend_for(place: Place) -> Backend: ...
