from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

from paddle_cy._array._storage import Storage
from paddle_cy._place import Place

def check_process() -> None: ...
def watch_process() -> None: ...

@disjoint_base
class Context:
    primary: Any
    keeps: list[Any]
    def __new__(cls, driver: Any, primary: Any) -> Context: ...
    def __enter__(self) -> None: ...
    def __exit__(self, kind: object, error: object, traceback: object) -> None: ...

@disjoint_base
class DeviceStorage(Storage): ...

@disjoint_base
class PinnedStorage(Storage): ...

@disjoint_base
class BlockCache:
    limit: int
    def __new__(
        cls,
        place: Place,
        context: Context,
        obtain: Callable[[int], tuple[int, Any]],
        reclaim: Callable[[], None],
        limit: int,
    ) -> BlockCache: ...
    def allocate(self, nbytes: int) -> Storage: ...
    def trim(self, limit: int) -> None: ...
    def stats(self) -> dict[str, int]: ...
