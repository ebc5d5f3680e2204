"""`__array_function__`: the table of NumPy's functions that our ops answer, and with which arguments."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from paddle_cy import fft, linalg
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._exchange._export import host_view
from paddle_cy._numpy import composites
from paddle_cy._numpy.arguments import are_operands, are_options, is_array, needs_ops
from paddle_cy._numpy.fallback import rebuilt, run_function, words
from paddle_cy._registry import FUNCTIONS
from paddle_cy._tensor import Tensor
from paddle_cy.ops.operands import is_recorded
from paddle_cy.ops.views import phantom

_Function = Callable[..., Any]
_Arguments = tuple[Any, ...]

_NO_VALUE = vars(np)["_NoValue"]

# The values under which one of NumPy's parameters changes nothing, so that our function may lack it.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "order": (None, "C", "K"),
    "subok": (False, True),
    "axis": (0,),
    "hermitian": (False,),
    "retstep": (False,),
    "returned": (False,),
}


class _Translation:
    """How a call in NumPy's parameters becomes a call of `function`."""

    def __init__(self, function: _Function, parameters: str) -> None:
        """`parameters` is NumPy's in order: the operands, a slash, and the rest. "-" marks those we lack."""
        operands, options = map(words, parameters.split("/"))
        self.function = function
        self.operands = operands  # passed on by position
        self.accepted = frozenset(options)  # passed on by name
        self.positional = (*operands, *(name.lstrip("-") for name in options))

    def __call__(self, arguments: _Arguments, keywords: dict[str, Any]) -> Any:
        count = len(self.operands)
        if len(arguments) == count and not keywords:
            return self.function(*arguments) if are_operands(arguments) else NotImplemented
        if self.operands == ("*",):
            operands, given = arguments, keywords
        else:
            given = dict(zip(self.positional, arguments, strict=False), **keywords)
            operands = tuple([given.pop(name, None) for name in self.operands])
        options = {}
        for name, value in given.items():
            if name in self.accepted:
                if value is not _NO_VALUE:
                    options[name] = value
            elif value is not _NO_VALUE and not _is_neutral(name, value):
                return NotImplemented
        if are_operands(operands) and are_options(options):
            return self.function(*operands, **options)
        return NotImplemented


def _is_neutral(name: str, value: Any) -> bool:
    return value is None or (isinstance(value, str | int) and value in _NEUTRAL.get(name, ()))


def _on_tensor(function: _Function) -> _Function:
    return lambda x, **options: function(as_tensor(x), **options)


def _if_needed(function: _Function) -> _Function:
    """For a function that NumPy does as well, with its own warnings and in fewer passes."""

    def call(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if needs_ops(operands, *options.values()) else NotImplemented

    return call


def _if_recorded(function: _Function) -> _Function:
    return lambda x: function(x) if is_recorded(x) else NotImplemented


def _astype(x: Any, dtype: Any, **options: Any) -> Any:
    return FUNCTIONS["astype"](x, dtype, **options)


_TOTAL = "a / axis dtype out keepdims initial where"
_EXTREME = "a / axis out keepdims initial where"
_LIKE = "dtype order -subok shape device"

# NumPy's names and parameters, where the namespace has the same function under the same name.
_SAME = {
    "argmax argmin": "a / axis out keepdims",
    "broadcast_arrays": "* / -subok",
    "broadcast_to": "array / shape -subok",
    "concatenate stack": "arrays / axis out dtype casting",
    "copy": "a / order -subok",
    "count_nonzero": "a / axis keepdims",
    "cumprod cumsum": "a / axis dtype out",
    "cumulative_prod cumulative_sum": "x / axis dtype out include_initial",
    "diagonal": "a / offset axis1 axis2",
    "diff": "a / n axis prepend append",
    "dot outer": "a b / out",
    "expand_dims squeeze": "a / axis",
    "flip": "m / axis",
    "imag real": "val /",
    "isin": "element test_elements / assume_unique invert -kind",
    "matrix_transpose": "x /",
    "mean": "a / axis dtype out keepdims where",
    "meshgrid": "* / copy sparse indexing",
    "moveaxis": "a source destination /",
    "nonzero": "a /",
    "ravel": "a / order",
    "repeat": "a repeats / axis",
    "reshape": "a / shape order copy",
    "roll": "a shift / axis",
    "round": "a / decimals out",
    "searchsorted": "a v / side sorter",
    "split": "ary indices_or_sections / axis",
    "std var": "a / axis dtype out ddof keepdims where mean correction",
    "swapaxes": "a / axis1 axis2",
    "take": "a indices / axis out mode",
    "take_along_axis": "arr indices / axis",
    "tile": "A reps /",
    "trace": "a / offset axis1 axis2 dtype out",
    "transpose": "a / axes",
    "tril triu": "m / k",
    "unstack": "x / axis",
    "where": "* /",
}
_SAME_IN_LINALG = {
    "cholesky": "a / upper",
    "cross vecdot": "x1 x2 / axis",
    "det inv slogdet": "a /",
    "diagonal": "x / offset",
    "eigh eigvalsh": "a / UPLO",
    "matmul outer": "x1 x2 /",
    "matrix_norm": "x / keepdims ord",
    "matrix_power": "a n /",
    "matrix_transpose svdvals": "x /",
    "solve": "a b /",
    "trace": "x / offset dtype",
    "vector_norm": "x / axis keepdims ord",
}
_SAME_IN_FFT = {
    "fft ifft rfft irfft hfft ihfft": "a / n axis norm out",
    "fftshift ifftshift": "x / axes",
}

# NumPy's function, what answers it, and its parameters.
_ADAPTED: list[tuple[Any, _Function, str]] = [
    *(
        (getattr(np, name), composites.like_a_ufunc_reduction(FUNCTIONS[ours]), parameters)
        for name, ours, parameters in (
            ("sum", "sum", _TOTAL),
            ("prod", "prod", _TOTAL),
            ("max", "max", _EXTREME),
            ("amax", "max", _EXTREME),
            ("min", "min", _EXTREME),
            ("amin", "min", _EXTREME),
            ("all", "all", "a / axis out keepdims where"),
            ("any", "any", "a / axis out keepdims where"),
        )
    ),
    *(
        (getattr(np, name), composites.in_numpys_words(getattr(np, name)), parameters)
        for name, parameters in (
            ("array_split", "ary indices_or_sections / axis"),
            ("dsplit", "ary indices_or_sections /"),
            ("hsplit", "ary indices_or_sections /"),
            ("vsplit", "ary indices_or_sections /"),
            ("rollaxis", "a / axis start"),
        )
    ),
    *(
        (getattr(np, name), _if_recorded(FUNCTIONS[name]), "x /")
        for name in words("unique_all unique_counts unique_inverse unique_values")
    ),
    (np.append, composites.append, "arr values / axis"),
    (np.argsort, composites.unstable_by_default(FUNCTIONS["argsort"]), "a / axis kind -order stable"),
    (np.around, FUNCTIONS["round"], "a / decimals out"),
    (np.astype, _astype, "x / dtype copy device"),
    (np.atleast_1d, composites.at_least(1), "* /"),
    (np.atleast_2d, composites.at_least(2), "* /"),
    (np.atleast_3d, composites.at_least(3), "* /"),
    (np.average, _if_needed(_on_tensor(composites.average)), "a / axis weights -returned keepdims"),
    (np.can_cast, composites.can_cast, "from_ / to casting"),
    (np.clip, composites.clip, "a / a_min a_max out min max"),
    (np.column_stack, composites.column_stack, "tup /"),
    (np.common_type, composites.common_type, "* /"),
    (np.copyto, composites.copyto, "dst src / casting where"),
    (np.diag, _if_needed(_on_tensor(composites.diag)), "v / k"),
    (np.dstack, composites.dstack, "tup /"),
    (np.empty_like, composites.made_like("empty_like"), f"prototype / {_LIKE}"),
    (np.fliplr, composites.flip_along(1), "m /"),
    (np.flipud, composites.flip_along(0), "m /"),
    (np.full_like, composites.made_like("full_like"), f"a fill_value / {_LIKE}"),
    (np.hstack, composites.hstack, "tup / dtype casting"),
    (np.inner, composites.inner, "a b /"),
    (np.kron, composites.kron, "a b /"),
    (np.linspace, _if_needed(FUNCTIONS["linspace"]), "start stop / num endpoint -retstep dtype -axis device"),
    (np.nan_to_num, _on_tensor(composites.nan_to_num), "x / copy nan posinf neginf"),
    (np.nanmean, _if_needed(_on_tensor(composites.nanmean)), "a / axis dtype out keepdims"),
    (np.nansum, _if_needed(_on_tensor(composites.nansum)), _TOTAL),
    (np.ones_like, composites.made_like("ones_like"), f"a / {_LIKE}"),
    (np.pad, composites.pad, "array / pad_width mode constant_values"),
    (np.ptp, composites.ptp, "a / axis out keepdims"),
    (np.rot90, _on_tensor(composites.rot90), "m / k axes"),
    (np.sort, composites.unstable_by_default(FUNCTIONS["sort"]), "a / axis kind -order stable"),
    (np.tensordot, composites.tensordot, "a b / axes"),
    (np.vdot, composites.vdot, "a b /"),
    (np.vstack, composites.vstack, "tup / dtype casting"),
    (np.zeros_like, composites.made_like("zeros_like"), f"a / {_LIKE}"),
    (np.linalg.norm, _if_needed(_on_tensor(composites.norm)), "x / ord axis keepdims"),
    (np.linalg.pinv, composites.pinv, "a / -rcond -hermitian"),
    (np.linalg.qr, composites.qr, "a / mode"),
    (np.linalg.svd, composites.svd, "a / full_matrices compute_uv -hermitian"),
    (np.linalg.tensordot, composites.tensordot, "x1 x2 / axes"),
    *(
        (getattr(np.fft, name), _if_needed(getattr(fft, name)), "a / s axes norm out")
        for name in words("fftn ifftn rfftn irfftn")
    ),
]

_ROUTES: dict[Any, _Function] = {
    **{
        getattr(theirs, name): _Translation(ours[name], parameters)
        for theirs, ours, rows in (
            (np, FUNCTIONS, _SAME),
            (np.linalg, vars(linalg), _SAME_IN_LINALG),
            (np.fft, vars(fft), _SAME_IN_FFT),
        )
        for names, parameters in rows.items()
        for name in words(names)
    },
    **{theirs: _Translation(ours, parameters) for theirs, ours, parameters in _ADAPTED},
    np.einsum: lambda arguments, keywords: (
        composites.einsum(*arguments, **keywords) if are_options(keywords) else NotImplemented
    ),
    np.result_type: lambda arguments, keywords: composites.result_type(*arguments),
}

# Functions that meet a tensor only as `like=`. Their results go to its place.
_CREATORS = {
    getattr(np, name): _Translation(FUNCTIONS[ours], f"{parameters} place")
    for name, ours, parameters in (
        ("array", "array", "object / dtype copy -order -subok ndmin"),
        ("asarray", "asarray", "a / dtype -order copy"),
        ("asanyarray", "asarray", "a / dtype -order copy"),
        ("arange", "arange", "start / stop step dtype"),
        ("empty", "empty", "shape / dtype -order"),
        ("zeros", "zeros", "shape / dtype -order"),
        ("ones", "ones", "shape / dtype -order"),
        ("full", "full", "shape fill_value / dtype -order"),
    )
}
_OTHER_CREATORS = {
    getattr(np, name)
    for name in words("""
    ascontiguousarray asfortranarray eye frombuffer fromfile fromfunction fromiter fromstring genfromtxt
    identity loadtxt require tri
    """)
}

# These read no values, so NumPy gets stand-ins that no place or tracer minds.
_SHAPE_ONLY = {
    getattr(np, name)
    for name in words("""
    shape ndim size iscomplexobj isrealobj can_cast result_type common_type einsum_path
    empty_like zeros_like ones_like diag_indices_from tril_indices_from triu_indices_from
    """)
}
_ADDRESS_ONLY = {np.may_share_memory, np.shares_memory}


def _stand_in(value: Any) -> Any:
    return host_view(phantom(value)) if isinstance(value, Tensor) else value


def _addresses(value: Any) -> Any:
    return host_view(value) if isinstance(value, Tensor) else value


def _create(like: Tensor, function: Any, arguments: _Arguments, keywords: dict[str, Any]) -> Any:
    # `asarray` must honour an explicit order, where the others make C order anyway.
    ordered = function in (np.asarray, np.asanyarray) and "C" in (keywords.get("order"), *arguments[2:3])
    if function in _CREATORS and not ordered:
        result = _CREATORS[function](arguments, {**keywords, "place": like.place})
        if result is not NotImplemented:
            return result
    result = run_function(function, arguments, keywords)
    return rebuilt(result, lambda each: each.to_device(like.place) if isinstance(each, Tensor) else each)


def array_function(
    self: Tensor, function: Any, types: Collection[type], arguments: _Arguments, keywords: dict[str, Any], /
) -> Any:
    """Answers a NumPy function that was given a tensor."""
    for kind in types:
        handler = getattr(kind, "__array_function__", None)
        if not issubclass(kind, Tensor) and handler is not np.ndarray.__array_function__:
            return NotImplemented
    route = _ROUTES.get(function)
    if route is not None and (result := route(arguments, keywords)) is not NotImplemented:
        return result
    if function in _CREATORS or function in _OTHER_CREATORS:
        return _create(self, function, arguments, keywords)
    if function in _SHAPE_ONLY or function in _ADDRESS_ONLY:
        change = _stand_in if function in _SHAPE_ONLY else _addresses
        options = {name: rebuilt(value, change) for name, value in keywords.items()}
        result = function.__wrapped__(*rebuilt(arguments, change), **options)
        return rebuilt(result, lambda each: as_tensor(each) if is_array(each) else each)
    if function is np.full_like and arguments:
        arguments = (_stand_in(arguments[0]), *arguments[1:])
    return run_function(function, arguments, keywords)
