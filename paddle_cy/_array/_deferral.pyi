from typing_extensions import disjoint_base

@disjoint_base
class Deferral:
    def is_strict(self) -> bool: ...

def is_strict() -> bool: ...
