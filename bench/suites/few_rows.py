"""A few rows times a large weight of narrow floats, against NumPy on aligned float32."""

from collections.abc import Iterator
from functools import partial

from bench.case import Case, Input, Suite, Target

# 45 to 50 million weights, [in, out]; the second has no side that a vector's length divides.
WEIGHTS = ((4096, 11008), (9001, 5003))
MISALIGN = "u = xp.empty(w.nbytes + 1, uint8)[1:].view(float32).reshape(w.shape); u[...] = w"


def _case(rows: int, dtype: str, turn: int) -> Case:
    """PyTorch is timed in bfloat16, its fastest narrow float, or else on aligned float32."""
    (depth, columns), transposed = WEIGHTS[turn // 2 % 2], ".T" * (turn % 2)
    shape = (columns, depth) if transposed else (depth, columns)
    inputs = {"x": Input((rows, depth), "float32"), "w": Input(shape, "float32")}
    plain, narrow = f"x @ w{transposed}", f"y @ u{transposed}"
    if dtype == "unaligned":
        setup = f"if xp.__name__ == 'paddle_cy': y = x; {MISALIGN}"
    else:
        wide = "bfloat16" if dtype.startswith("float8") else dtype
        setup = (
            f"if xp.__name__ == 'paddle_cy': y, u = x.astype('{wide}'), w.astype('{dtype}')\n"
            "if xp.__name__ == 'torch': y, u = x.bfloat16(), w.bfloat16()"
        )
    return Case(
        f"{plain}, {dtype}",
        inputs,
        plain,
        ours=narrow,
        torch=plain if dtype == "unaligned" else narrow,
        effect="value",
        name=f"{rows} by {depth} by {columns}",
        setup=setup,
        tolerance={"unaligned": 1e-4, "float8_e4m3fn": 0.1}.get(dtype, 0.02),  # the inputs are rounded
    )


def product_cases(counts: tuple[int, ...], dtypes: tuple[str, ...], nbytes: int, turn: int) -> Iterator[Case]:
    for first, dtype in enumerate(dtypes):
        for step, rows in enumerate(counts):
            yield _case(rows, dtype, first + step)


NARROW = ("bfloat16", "float16", "float8_e4m3fn")
SUITE = Suite(
    "A few rows times a narrow weight",
    partial(product_cases, (1, 1, 4, 8), NARROW),
    (Target("worst case", 1.5), Target("geometric mean", 1.0, "torch")),
    peers=("torch",),
)
