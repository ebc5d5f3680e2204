from paddle_cy._array._strided import Strided

def try_update(
    values: Strided,
    grad: Strided,
    first: Strided,
    second: Strided,
    beta1: float,
    beta2: float,
    epsilon: float,
    rate: float,
) -> bool: ...
