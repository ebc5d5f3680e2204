"""The functions of `bench.jobs` on large arrays. A size is that of the inputs together."""

import math
from collections.abc import Iterator

from bench import jobs
from bench.case import COMPILED, MIB, UNFUSED, Case, Function, Input, Shape, Suite, Target

SIZES = (MIB, 16 * MIB, 128 * MIB)
# For sums, whose order is each library's own.
REORDERED = 1e-5
# Peers contract and reorder, which can move a result by one step of its dtype.
ONE_STEP = {"uint8": 2**-7, "bfloat16": 2**-7, "float16": 2**-10, "float32": 1e-5, "float64": 1e-14}


def _job(
    family: str, function: Function, result: str, *arguments: Input | int, tolerance: float = 0.0
) -> Case:
    named = dict(zip(function.__code__.co_varnames, arguments, strict=False))
    inputs = {name: value for name, value in named.items() if isinstance(value, Input)}
    call = ", ".join(name if name in inputs else str(value) for name, value in named.items())
    return Case(
        family,
        inputs,
        f"{function.__name__}({call})",
        function=function,
        tolerance=tolerance,
        peer_tolerance=ONE_STEP[result],
    )


def build(nbytes: int, turn: int) -> Iterator[Case]:
    """Every job at one size, or on about 100 elements at size 0."""

    def shape(cell: int, large: Shape, small: Shape) -> Shape:
        """As many of `large` as fill the size, at `cell` bytes an element."""
        return (max(round(nbytes / cell / math.prod(large)), 1), *large) if nbytes else small

    def floats(*sides: int, below: int | None = None) -> Input:
        return Input(sides, "float32", below=below)

    images, channel = Input(shape(1, (256, 256, 3), (1, 6, 6, 3)), "uint8"), floats(3, 1, 1, below=1)
    margin = 16 if nbytes else 1
    yield _job("image to normalised CHW", jobs.prepare_images, "float16", images, channel, channel, margin)
    yield _job("RGB to grey", jobs.to_grey, "uint8", Input(shape(1, (1920, 3), (6, 6, 3)), "uint8"))
    rows, columns = shape(8, (2000,), (5, 10))
    yield _job("2x2 mean", jobs.halve, "float32", floats(2 * rows, columns))
    bands = Input(shape(2, (1000, 4), (5, 5, 4)), "int16", below=10_000)
    yield _job("ratio of bands", jobs.band_ratio, "float32", bands)
    rows, columns = shape(8, (1500,), (8, 10))
    yield _job("stencil", jobs.laplacian, "float64", Input((rows + 2, columns), "float64"))
    yield _job("stereo to mono", jobs.pre_emphasise, "float32", Input(shape(2, (2,), (50, 2)), "int16"))
    blocks = Input(shape(1, (32,), (3, 32)), "int8")
    yield _job("dequantisation", jobs.dequantise, "bfloat16", blocks, floats(blocks.shape[0], below=1))
    weights = Input(shape(4, (4096,), (10, 10)), "bfloat16")
    yield _job("bfloat16 blend", jobs.blend, "bfloat16", weights, weights)
    heads = floats(*shape(4, (256, 128), (3, 4, 8)))
    angles = floats(heads.shape[1], heads.shape[2] // 2, below=1)
    yield _job("rotary embedding", jobs.rotary_embedding, "float32", heads, angles, angles)
    x = floats(*shape(4, (4096,), (6, 16)))
    yield _job("RMS norm", jobs.rms_norm, "float32", x, floats(x.shape[1]), tolerance=REORDERED)
    x = floats(*shape(4, (1000,), (10, 10)))
    yield _job("softmax", jobs.softmax, "float32", x, tolerance=REORDERED)
    x = floats(*shape(5, (1000,), (10, 10)), below=1)
    valid = Input(x.shape, "bool", density=0.9)
    yield _job("masked sum", jobs.masked_sum, "float32", x, valid, tolerance=REORDERED)
    x = floats(*shape(4, (64,), (25, 4)))
    centres = floats(8, x.shape[1])
    yield _job("pairwise distances", jobs.pairwise_distances, "float32", x, centres, tolerance=REORDERED)
    images = floats(*shape(4, (3, 224, 224), (1, 3, 6, 6)))
    yield _job("patchify", jobs.patchify, "float32", images, 16 if nbytes else 2)


SUITE = Suite(
    "Jobs",
    build,
    (
        Target("geometric mean", 8.0, least_size=SIZES[1]),
        Target("geometric mean", 1.0, "jax", least_size=SIZES[1]),
        Target("worst case", 1.0, UNFUSED),
    ),
    SIZES,
    peers=("jax", "torch", COMPILED),
)
