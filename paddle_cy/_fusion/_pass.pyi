from typing import final

@final
class Goal: ...

@final
class Pass: ...
