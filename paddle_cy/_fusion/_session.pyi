from typing import final

from paddle_cy._array._deferral import Deferral

@final
class Session(Deferral): ...

def set_fewest(count: int) -> int: ...
