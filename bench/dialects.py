"""Run a NumPy function's own text in a peer, respelling only what the peer does not accept."""

import inspect
from types import ModuleType

from bench.case import Function

RESPELLINGS = {
    "jax.numpy": {', order="C"': ""},  # its results always are
    "torch": {
        ".astype(": ".to(",
        'order="C"': "memory_format=np.contiguous_format",
        ".transpose(": ".permute(",
        ".max(": ".amax(",
        "[:, :, ::-1]": ".flip(2)",
    },
}


def translate(module: ModuleType, function: Function) -> Function:
    """The function with `module` as its `np`."""
    text = inspect.getsource(function)
    for ours, theirs in RESPELLINGS[module.__name__].items():
        text = text.replace(ours, theirs)
    names = {**function.__globals__, "__name__": __name__, "np": module, "bfloat16": module.bfloat16}
    exec(text, names)
    translated: Function = names[function.__name__]
    return translated
