"""The op table: a row for every registered op, and for every function that is made of them."""

import math
from functools import partial

import numpy as np

import paddle_cy as pc
from paddle_cy._registry import OPS
from paddle_cy.ops.indexing import scatter, scatter_add
from tests.ops.layer_rows import LAYER_ROWS
from tests.ops.rows import Call, DType, Row, T

POSITIVE, UNIT = {"low": 0.5, "high": 3}, {"low": -0.9, "high": 0.9}
X, CUBE, EMPTY, SCALAR = T(3, 4), T(2, 3, 4), T(0, 3), T()
AxisError, LinAlgError = np.exceptions.AxisError, np.linalg.LinAlgError


def mask(*shape):
    return T(*shape, dtype=bool)


def positions(*shape, below):
    return T(*shape, low=-below, high=below - 1, dtype=np.int64)


# Elementwise


def unary(name, kinds="biufc", domain=None, **fields):
    t = partial(T, **domain or {})
    calls = [Call(t(3, 4)), Call(t()), Call(t(0, 2))]
    return Row(name, calls, kinds, [(Call("text"), TypeError)], **{"out": True, **fields})


def binary(name, kinds="biufc", first=None, second=None, **fields):
    a, b = partial(T, **first or {}), partial(T, **second or {})
    calls = [Call(a(3, 4), b(3, 4)), Call(a(2, 1, 3), b(4, 1)), Call(a(), b()), Call(a(0, 3), b(3))]
    calls += [Call(a(5), 2), Call(2, b(5)), Call(a(5), b(5, dtype=np.uint8))]
    bad = [(Call(a(3), b(4)), ValueError), (Call(a(3), None), TypeError)]
    return Row(name, calls, kinds, bad, out=True, **fields)


def erf(x, function=math.erf):
    return np.vectorize(function, [float])(x).astype(np.cbrt(x).dtype)


def rsqrt(x):
    return (1 / np.sqrt(x.astype(np.result_type(x, float)))).astype(np.sqrt(x).dtype)


def each(make, names, *args, **fields):
    return [make(name, *args, **fields) for name in names.split()]


ELEMENTWISE = [
    *each(unary, "abs conj square exp expm1 sin cos atan sinh cosh tanh asinh"),
    *each(unary, "rint isfinite isinf isnan logical_not", exact=True),
    *each(unary, "negative positive sign", "iufc"),
    *each(unary, "sqrt log log1p log2 log10", domain=POSITIVE),
    *each(unary, "tan asin acos atanh", domain=UNIT),
    *each(unary, "ceil floor trunc signbit", "biuf", exact=True),
    *each(unary, "real imag", out=False, exact=True, view=None),
    unary("reciprocal", domain=POSITIVE),
    unary("acosh", domain={"low": 1.2}),
    unary("rsqrt", domain=POSITIVE, reference=rsqrt),
    unary("erf", "biuf", reference=erf),
    Row(
        "erfc",
        [Call(X)],
        "biuf",
        reference=partial(erf, function=math.erfc),
        function=lambda x: OPS["erfc"](x),
    ),
    unary("bitwise_invert", "biu"),
    *each(binary, "add multiply maximum minimum"),
    *each(binary, "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"),
    *each(binary, "atan2 hypot logaddexp copysign", "biuf"),
    *each(binary, "floor_divide remainder", "biuf", second=POSITIVE),
    *each(binary, "bitwise_and bitwise_or bitwise_xor", "biu"),
    *each(binary, "bitwise_left_shift bitwise_right_shift", "biu", second={"low": 0}),
    binary("subtract", "iufc"),
    binary("divide", second=POSITIVE),
    binary("pow", first=POSITIVE, second={"low": 0}),
    Row("nextafter", [Call(X, X), Call(SCALAR, T(3))], "biuf", out=True, exact=True, widens=False),
    Row("round", [Call(X), Call(X, 1), Call(T(5, high=99), -1), Call(EMPTY)], "iufc", out=True),
    Row(
        "clip",
        [
            Call(X, 1, 2),
            Call(X, T(4), T(3, 1)),
            Call(X, min=1),
            Call(X, a_min=None, a_max=T(4)),
            Call(X),
            Call(EMPTY, 0, 1),
        ],
        "iuf",
        [(Call(X, T(3), 1), ValueError)],
        out=True,
        exact=True,
    ),
]

# Reductions and scans


def reduction(name, *more, picks=False, **fields):
    calls = [Call(CUBE), Call(CUBE, 1), Call(CUBE, -1, keepdims=True), Call(SCALAR), Call(EMPTY, 1), *more]
    calls += [] if picks else [Call(EMPTY, 0)]
    calls += [] if name.startswith("arg") else [Call(CUBE, (2, 0)), Call(X, ())]
    bad = [(Call(X, 2), AxisError), (Call(X, 1.0), TypeError), (Call(X, (0, 0)), (ValueError, TypeError))]
    bad += [(Call(EMPTY, 0), ValueError), (Call(EMPTY), ValueError)] * picks
    return Row(name, calls, bad=bad, **{"out": True, **fields})


def scan(name, *more, bad=()):
    calls = [
        Call(T(5)),
        Call(CUBE, axis=1),
        Call(EMPTY, axis=0),
        Call(X, axis=-1, dtype=np.complex128),
        *more,
    ]
    return Row(name, calls, bad=[(Call(X, axis=2), AxisError), *bad], out=True, device=False)


MASKED = Call(CUBE, (0, 2), where=T(3, 4, dtype=bool, then=lambda flags: flags | np.eye(3, 4, dtype=int)))

REDUCTIONS = [
    *each(reduction, "sum prod", Call(X, 0, DType()), Call(X, initial=1), MASKED),
    *each(reduction, "max min", Call(X, 1, initial=1, where=mask(4)), Call(EMPTY, initial=1), picks=True),
    *each(reduction, "argmax argmin", Call(X, keepdims=True), picks=True),
    *each(reduction, "any all mean", MASKED),
    *each(reduction, "var std", Call(X, 0, ddof=1), Call(X, correction=1.5), Call(T(1), ddof=1), MASKED),
    reduction("count_nonzero", out=False),
    *each(
        scan,
        "cumulative_sum cumulative_prod",
        Call(X, axis=1, include_initial=True),
        bad=[(Call(X), ValueError)],
    ),
    *each(scan, "cumsum cumprod", Call(T(2, 3)), Call(SCALAR)),
    Row(
        "diff",
        [
            Call(X),
            Call(X, 2, 0),
            Call(X, 9),
            Call(X, 0),
            Call(X, prepend=SCALAR, append=T(3, 2)),
            Call(EMPTY),
        ],
        bad=[(Call(X, -1), ValueError), (Call(SCALAR), ValueError)],
        view=None,
    ),
]

# Products

EINSUMS = [
    Call("ij,jk->ik", X, T(4, 2)),
    Call("...ij,...j", CUBE, T(1, 4)),
    Call("ii", T(3, 3)),
    Call("iji->ji", T(3, 2, 3)),
    Call("ji", X),
    Call("i,j,->ji", T(2), T(3), SCALAR),
    Call("ab,bc,ca->", T(2, 3), T(1, 2), T(2, 2)),
    Call("ij,jk", T(2, 0), EMPTY),
    Call(X, [0, 1], T(4), [1], [..., 0]),
]

PRODUCTS = [
    Row(
        "matmul",
        [
            Call(X, T(4, 2)),
            Call(T(3), CUBE),
            Call(CUBE, T(4)),
            Call(T(4), T(4)),
            Call(T(2, 0), EMPTY),
            Call(T(2, 1, 2, 3), T(3, 3, 2)),
            Call(X, T(4, 2, dtype=np.int8)),
        ],
        bad=[(Call(X, X), ValueError), (Call(X, 2), ValueError), (Call(CUBE, T(3, 4, 2)), ValueError)],
        out=True,
    ),
    Row(
        "dot", [Call(X, T(4)), Call(T(2, 3), CUBE), Call(X, SCALAR)], bad=[(Call(X, X), ValueError)], out=True
    ),
    Row(
        "tensordot",
        [Call(CUBE, X), Call(X, T(2), 0), Call(CUBE, T(4, 2), ([0, -1], [1, 0])), Call(EMPTY, X, (1, 0))],
        bad=[(Call(X, T(4, 3)), ValueError)],
    ),
    Row("vecdot", [Call(CUBE, T(4)), Call(X, T(3, 1), axis=0)], bad=[(Call(X, T(1)), ValueError)]),
    Row("outer", [Call(T(3), X), Call(EMPTY, SCALAR)], out=True),
    Row(
        "einsum",
        EINSUMS,
        bad=[
            (Call(text, X, X), ValueError)
            for text in ("ij", "ij,jk", "i,ij", "ij,ij->k", "ii,ij", "i.j,ij", "ij,ij->ii")
        ],
        out=True,
    ),
]

# Views and copies


def moves(name, calls, bad=(), **fields):
    return Row(name, calls, bad=list(bad), exact=True, widens=False, **fields)


views = partial(moves, view=True)


def method(name):
    return dict.fromkeys(("function", "reference"), lambda x, *args: getattr(x, name)(*args))


def fill(x, value):
    x = x.copy()
    x.fill(value)
    return x


PIECES = [Call([X, X]), Call([X, X, X], -1), Call([EMPTY, EMPTY], 1)]
NO_AXIS = [(Call(X, 3), AxisError)]

MOVEMENT = [
    views("reshape", [Call(X, (2, -1)), Call(SCALAR, (1, 1)), Call(EMPTY, 0)], [(Call(X, 5), ValueError)]),
    views("transpose", [Call(CUBE), Call(CUBE, (1, -1, 0)), Call(SCALAR)], [(Call(X, (0, 0)), ValueError)]),
    views("squeeze", [Call(T(1, 3, 1)), Call(T(1, 3, 1), -1)], [(Call(X, 0), ValueError)]),
    views("expand_dims", [Call(X, 1), Call(SCALAR, (0, 1))], NO_AXIS),
    views("unsqueeze", [Call(X, 1), Call(X, [0, -1])], NO_AXIS, reference=np.expand_dims),
    views("flip", [Call(X), Call(CUBE, (0, 2)), Call(EMPTY)], NO_AXIS),
    views("broadcast_to", [Call(T(3, 1), (2, 3, 4)), Call(SCALAR, 0)], [(Call(X, 4), ValueError)]),
    views(
        "view",
        [Call(X, np.uint8)],
        [(Call(T(3), object), TypeError)],
        smooth=False,
        function=lambda x, dtype: x.contiguous().view(dtype),
        reference=np.ndarray.view,
    ),
    views("moveaxis", [Call(CUBE, 0, -1), Call(CUBE, (0, 1), (2, 0))], [(Call(X, (0, 1), 0), ValueError)]),
    views("swapaxes", [Call(CUBE, 0, -1), Call(X, 1, 1)], [(Call(X, 0, 2), AxisError)]),
    views("matrix_transpose", [Call(CUBE), Call(EMPTY)], [(Call(T(3)), ValueError)]),
    views("split", [Call(X, 2, 1), Call(X, [1, 9])], [(Call(X, 2), ValueError)]),
    views("unstack", [Call(T(3)), Call(CUBE, axis=-2)], [(Call(SCALAR), ValueError)]),
    views("broadcast_arrays", [Call(T(3, 1), T(4), SCALAR)], [(Call(X, T(3)), ValueError)]),
    views("ravel", [Call(CUBE), Call(T(3), "F"), Call(SCALAR), Call(EMPTY)], [(Call(X, "Z"), ValueError)]),
    views(
        "diagonal",
        [Call(X), Call(X, 2), Call(X, -1), Call(X, 7), Call(X, -7), Call(CUBE, 1, 2, 0), Call(EMPTY)],
        [(Call(T(3)), ValueError), (Call(X, 0, 1, 1), ValueError)],
    ),
    moves("flatten", [Call(CUBE), Call(CUBE, "F"), Call(SCALAR)], **method("flatten")),
    moves(
        "fill", [Call(X, 1), Call(X, SCALAR)], [(Call(X, T(4)), ValueError)], function=fill, reference=fill
    ),
    moves("copy", [Call(X), Call(X, "F"), Call(SCALAR), Call(EMPTY)], [(Call(X, "Z"), ValueError)]),
    moves("clone", [Call(X)], reference=np.copy),
    moves("numel", [Call(X), Call(SCALAR)], reference=np.size),
    moves("astype", [Call(X, DType()), Call(X, np.complex128), Call(X, bool)], [(Call(X, str), TypeError)]),
    moves("cast", [Call(X, "float64")], kinds="biuf", reference=np.ndarray.astype),
    moves("concat", [*PIECES, Call([X, T(2)], None)], [(Call([X, CUBE]), ValueError)], out=True),
    moves("stack", [*PIECES, Call([SCALAR, SCALAR])], [(Call([]), ValueError)], out=True),
    moves(
        "meshgrid",
        [Call(T(2), T(3), T(4)), Call(T(2), T(3), indexing="ij", sparse=True), Call(T(2))],
        [(Call(T(2), indexing="yx"), ValueError)],
    ),
    *each(moves, "tril triu", [Call(X), Call(CUBE, 1), Call(X, -2), Call(X, 9), Call(T(3)), Call(EMPTY)]),
    Row(
        "trace",
        [Call(X), Call(CUBE, 1, -1, 1), Call(X, dtype=DType())],
        bad=[(Call(T(3)), ValueError)],
        out=True,
    ),
]

# Indexing


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def added_at(x, key, values):
    x = x.copy()
    np.add.at(x, key, values)
    return x


KEYS = [
    1,
    (slice(None, None, -1), slice(1, 3)),
    (..., None, 2),
    (1, 2),
    ([2, 0], slice(None)),
    ([0, 1], [3, 1]),
]

INDEXING = [
    Row(
        "scatter_add",
        [
            Call(X, ([0, 2, 0],), T(3, 4)),
            Call(X, (slice(None), positions(5, below=4)), SCALAR),
            Call(X, 1, T(4)),
        ],
        bad=[(Call(X, [3], 1), IndexError)],
        function=scatter_add,
        reference=added_at,
    ),
    moves(
        "where",
        [
            Call(mask(3, 4), X, X),
            Call(mask(3, 1), T(4), 1),
            Call(mask(), 0, SCALAR),
            Call(mask(3), EMPTY, T(3)),
        ],
        [(Call(mask(3), X, X), ValueError)],
    ),
    moves(
        "nonzero", [Call(T(3, 4, then=np.round)), Call(EMPTY)], [(Call(SCALAR), ValueError)], inferred=False
    ),
    moves(
        "take",
        [Call(X, positions(5, below=3), axis=0), Call(X, positions(2, 2, below=12)), Call(X, 1, 1)],
        [(Call(X, [4], 1), IndexError), (Call(X, [0], 2), AxisError)],
    ),
    moves(
        "take_along_axis", [Call(X, positions(3, 2, below=4), axis=1)], [(Call(X, T(3, 1), 1), IndexError)]
    ),
    moves("roll", [Call(X, 5), Call(CUBE, (1, -1), (0, 2)), Call(EMPTY, 1, 0)], [(Call(X, 1, 2), AxisError)]),
    moves(
        "tile", [Call(X, 2), Call(T(3), (2, 1, 2)), Call(X, 0), Call(SCALAR, 2)], [(Call(X, -1), ValueError)]
    ),
    moves("repeat", [Call(X, 2), Call(X, [1, 0, 2], axis=0), Call(EMPTY, 2, 1)], [(Call(X, -1), ValueError)]),
    moves(
        "pad",
        [Call(X, 1), Call(X, ((0, 1), (2, 0)), constant_values=1), Call(EMPTY, 2)],
        [(Call(X, -1), ValueError)],
    ),
    moves(
        "getitem",
        [Call(X, key) for key in KEYS],
        [(Call(X, 3), IndexError)],
        view=None,
        **method("__getitem__"),
    ),
    moves(
        "setitem",
        [*(Call(X, key, SCALAR) for key in KEYS), Call(X, slice(1, None), T(4)), Call(X, 0, 1)],
        [(Call(X, 3, 0), IndexError), (Call(X, 0, T(3)), ValueError)],
        function=assigned,
        reference=assigned,
    ),
    moves(
        "scatter",
        [Call(X, key, SCALAR) for key in KEYS] + [Call(T(4), [1, 3, 1], T(3))],
        function=scatter,
        reference=assigned,
    ),
    moves("detach", [Call(X)], function=pc.Tensor.detach, reference=np.asarray, view=True, smooth=False),
]

# Creation


def drawn(name):
    calls = [Call((3, 4), DType()), Call([], DType()), Call([0, 2], DType())]
    bad = [(Call((-1,)), ValueError), (Call(3, "int32"), TypeError)]
    return Row(name, calls, "f", bad, np.empty, random=True)


CREATION = [
    *each(moves, "zeros_like ones_like", [Call(X), Call(SCALAR, np.int8), Call(X, shape=2)], smooth=False),
    moves("empty_like", [Call(X), Call(EMPTY, np.int8)], random=True, smooth=False),
    moves("full_like", [Call(X, 1), Call(X, T(4))], [(Call(X, T(3)), ValueError)], smooth=False),
    moves(
        "eye",
        [Call(3, dtype=DType()), Call(2, 4, 1), Call(4, 2, -1), Call(2, k=5), Call(0)],
        [(Call(-1), ValueError)],
    ),
    Row(
        "linspace",
        [
            Call(0, 1, 5, dtype=DType()),
            Call(-1.5, 2, 4, False),
            Call(0, 1j, 1),
            Call(0, 1, 0),
            Call(T(2), T(3, 1), 4),
            Call(1, SCALAR, 3, False),
            Call(SCALAR, SCALAR, 1),
        ],
        "iufc",
        [(Call(0, 1, -1), ValueError), (Call(0, 1, 2.5), TypeError)],
    ),
    *each(drawn, "rand randn"),
]

# Sorting and sets


def argsort(x, axis=-1, descending=False):
    if descending:  # by rank, which can be negated in every dtype
        x = -np.unique_inverse(x).inverse_indices
    return np.argsort(x, axis, stable=True)


def sort(x, axis=-1, descending=False):
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


on_host = partial(Row, device=False)
ORDERS = [Call(CUBE), Call(CUBE, 0), Call(X, None), Call(T(2, 40), descending=True), Call(EMPTY)]
SETS = [Call(T(3, 4, then=np.round)), Call(SCALAR), Call(EMPTY)]
ASCENDING = T(6, low=0, then=lambda values: np.sort(values.real))

SORTING = [
    on_host("sort", ORDERS, bad=[*NO_AXIS, (Call(X, kind="best"), ValueError)], reference=sort, exact=True),
    on_host("argsort", ORDERS, bad=NO_AXIS, reference=argsort),
    on_host(
        "searchsorted",
        [
            Call(ASCENDING, X),
            Call(ASCENDING, 1, "right"),
            Call(ASCENDING, X, sorter=list(range(6))),
            Call(T(0), X),
        ],
        bad=[
            (Call(X, 1), ValueError),
            (Call(T(3), 1, "up"), ValueError),
            (Call(T(3), 1, sorter=[0]), ValueError),
        ],
    ),
    on_host("isin", [Call(SETS[0].args[0], [0, 1]), Call(X, 1, invert=True), Call(1, X), Call(X, EMPTY)]),
    *each(on_host, "unique_all unique_counts unique_inverse", SETS, inferred=False, smooth=False),
    on_host("unique_values", SETS, reference=np.unique, inferred=False, smooth=False),
]

# Linear algebra and Fourier transforms


def definite(*batch):
    """Hermitian with a dominant diagonal, so that every dtype keeps it positive definite."""
    return T(*batch, 3, 3, low=0, high=1, then=lambda a: a + a.conj().swapaxes(-1, -2) + 7 * np.eye(3))


def linalg(name, calls, bad=None, **fields):
    bad = [(Call(T(3)), ValueError)] if bad is None else bad
    return Row(f"linalg.{name}", calls, "iufc", bad, **{"device": False, "smooth": False, **fields})


def as_complex(function):
    def reference(x):
        found = function(x)
        promote = lambda array: array.astype(np.result_type(array, 1j))  # noqa: E731
        return tuple(map(promote, found)) if isinstance(found, tuple) else promote(found)

    return reference


def fft(name, kinds="biufc"):
    if name.endswith("n"):
        calls = [
            Call(CUBE),
            Call(CUBE, (5, 2), (0, 2), "ortho"),
            Call(X, (-1, 3), (1, 0)),
            Call(EMPTY, axes=(1,)),
        ]
        bad = [(Call(X, (2,), (0, 1)), ValueError), (Call(X, axes=(2,)), AxisError)]
    else:
        calls = [Call(X), Call(CUBE, 5, 1, "forward"), Call(X, 2), Call(EMPTY)]
        bad = [(Call(X, 0), ValueError), (Call(X, axis=2), AxisError)]
    return on_host(
        f"fft.{name}", calls, kinds, [*bad, (Call(X, norm="no"), ValueError)], out=True, smooth=False
    )


SQUARES = [Call(definite()), Call(definite(2)), Call(definite(0))]
NOT_SQUARE = [(Call(X), LinAlgError), (Call(T(3)), LinAlgError)]
SINGULAR = (Call(T(2, 2, then=np.zeros_like)), LinAlgError)
OBLONGS = [Call(X), Call(T(2, 4, 2))]
PURE = {"smooth": True, "device": True}  # made of ops from outside linalg

LINALG = [
    *each(linalg, "det slogdet eigh eigvalsh", SQUARES, NOT_SQUARE),
    linalg("inv", SQUARES, [*NOT_SQUARE, SINGULAR]),
    linalg("cholesky", [*SQUARES, Call(definite(), upper=True)], [*NOT_SQUARE, SINGULAR]),
    linalg("eig", [Call(T(3, 3)), *SQUARES], NOT_SQUARE, reference=as_complex(np.linalg.eig)),
    linalg("eigvals", [Call(T(3, 3)), *SQUARES], NOT_SQUARE, reference=as_complex(np.linalg.eigvals)),
    linalg("svdvals", OBLONGS),
    linalg("svd", [*OBLONGS, Call(X, False), Call(T(4, 2), False), Call(X, compute_uv=False)]),
    linalg("qr", [*OBLONGS, Call(T(4, 2), "complete"), Call(X, "r")], [(Call(X, "thin"), ValueError)]),
    linalg("pinv", [*SQUARES, Call(X, rtol=0.5), Call(CUBE, rtol=T(2, low=0.1, high=0.5, dtype=float))]),
    linalg(
        "matrix_rank",
        [*OBLONGS, Call(T(3, 3, then=np.ones_like)), Call(CUBE, rtol=0.5), Call(X, 2.0), Call(T(3))],
        [],
    ),
    linalg(
        "solve",
        [Call(definite(), T(3)), Call(definite(2), T(3)), Call(definite(2, 1), CUBE)],
        [(Call(definite(), T(4)), ValueError), (Call(X, T(3)), LinAlgError)],
    ),
    linalg(
        "matrix_power",
        [Call(definite(2), n) for n in (0, 1, 2, 5, -2)],
        [(Call(X, 2), LinAlgError)],
        view=None,
    ),
    linalg(
        "vector_norm",
        [Call(X), Call(CUBE, axis=(0, 2), keepdims=True), Call(EMPTY, axis=0), Call(SCALAR)]
        + [Call(X, axis=1, ord=order) for order in (0, 1, 3, -2, math.inf, -math.inf)],
        [(Call(X, axis=2), AxisError)],
        **PURE,
    ),
    linalg(
        "matrix_norm",
        [
            Call(CUBE, ord=order, keepdims=order in (1, "fro"))
            for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
        ],
        [(Call(X, ord=3), ValueError), (Call(T(3)), ValueError)],
    ),
    linalg(
        "norm",
        [Call(CUBE), Call(X, 1), Call(T(4), 1), Call(CUBE, 3, 1), Call(CUBE, math.inf, (2, 0), True)],
        [(Call(CUBE, 1), ValueError), (Call(T(3), "fro"), ValueError)],
    ),
    linalg("cross", [Call(T(2, 3), T(3)), Call(X, T(3, 1), axis=0)], [(Call(X, X), ValueError)], **PURE),
    linalg("diagonal", [Call(CUBE, offset=1)], view=True, **PURE),
    linalg("trace", [Call(CUBE, offset=-1)], **PURE),
    linalg("outer", [Call(T(2), T(3))], [(Call(X, X), ValueError)], **PURE),
    *each(fft, "fft ifft irfft hfft fftn ifftn irfftn"),
    *each(fft, "rfft ihfft rfftn", "biuf"),
    *each(moves, "fft.fftshift fft.ifftshift", [Call(X), Call(CUBE, 1), Call(CUBE, (0, -1))], NO_AXIS),
    *each(Row, "fft.fftfreq fft.rfftfreq", [Call(5), Call(4, 0.25)], "f", [(Call(4, dtype=int), TypeError)]),
]

ROWS = [*ELEMENTWISE, *REDUCTIONS, *PRODUCTS, *MOVEMENT, *INDEXING, *CREATION, *SORTING, *LINALG, *LAYER_ROWS]
