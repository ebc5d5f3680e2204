from typing import final

from paddle_cy._array._storage import CpuStorage

@final
class Graph: ...

@final
class Node: ...

@final
class Pending(CpuStorage): ...
