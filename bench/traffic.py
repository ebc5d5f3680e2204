"""How much memory a case cannot avoid touching, which sizes the plain copy that is set beside it."""

import numpy as np

from bench.case import Array, Case

LINE = 64


def lines_of(view: Array) -> int:
    """The cache lines that hold a slice or a permutation of a C-ordered array."""
    first, span = np.array([np.lib.array_utils.byte_bounds(view)[0]]), view.itemsize
    for stride, side in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if first.size == 1 and stride - span < LINE:  # no line can lie wholly in the gaps
            span += (side - 1) * stride
        else:
            first = np.add.outer(stride * np.arange(side), first).reshape(-1)
    starts, ends = first // LINE, (first + span - 1) // LINE
    return int((ends - starts + 1).sum() - (starts[1:] == ends[:-1]).sum())


def plain_bytes(case: Case, data: dict[str, Array | list[Array]], result: Array) -> int:
    """The size of a contiguous copy that reads and writes as many cache lines as the case must."""
    if case.function:
        return (sum(np.asarray(value).nbytes for value in data.values()) + result.nbytes) // 2
    nbytes = case.moved or result.nbytes
    if case.part:
        part = eval(case.part, dict(data))
        nbytes += (LINE * lines_of(part) - part.nbytes) // 2
    return nbytes
