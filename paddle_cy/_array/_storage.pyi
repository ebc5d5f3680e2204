from collections.abc import Callable
from typing import Any, SupportsIndex

from typing_extensions import disjoint_base

from paddle_cy._place import Place

@disjoint_base
class Storage:
    nbytes: int
    place: Place
    owner: Any
    seal: Callable[[], None] | None
    fence: Callable[[], None] | None
    version: int
    exports: int
    saves: int
    on_host: bool
    readonly: bool
    borrowed: bool
    def note_write(self) -> None: ...
    def keep_exported(self) -> None: ...
    def replace_seal(self, old: Callable[[], None] | None, new: Callable[[], None] | None) -> bool: ...

class CpuStorage(Storage): ...
class BorrowedStorage(Storage): ...

def memory_stats() -> dict[str, int]: ...
def empty_cache() -> None: ...
def set_cache_limit(nbytes: SupportsIndex) -> None: ...
