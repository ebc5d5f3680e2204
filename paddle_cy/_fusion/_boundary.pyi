from typing import final

@final
class Boundary: ...
