"""`__array_function__`: the table of NumPy's functions that our ops answer, and the general route to them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection
from functools import cache, wraps
from typing import Any

import numpy as np

from paddle_cy import fft, linalg
from paddle_cy._exchange._convert import as_tensor
from paddle_cy._exchange._export import host_view
from paddle_cy._numpy import composites
from paddle_cy._numpy.arguments import NO_VALUE, are_operands, are_options, is_array, needs_ops
from paddle_cy._numpy.fallback import positions_in, rebuilt, run_function, words
from paddle_cy._registry import FUNCTIONS
from paddle_cy._tensor import Tensor
from paddle_cy.ops.operands import is_recorded
from paddle_cy.ops.views import phantom

_Function = Callable[..., Any]
_Arguments = tuple[Any, ...]
_Parameter = inspect.Parameter
_NAMED = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)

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
    """How a call of NumPy's function becomes a call of ours, by the two signatures.

    Our positional-only parameters are the operands, which both take first. The others go by NumPy's names,
    and one that we lack must have a neutral value.
    """

    def __init__(self, theirs: Any, ours: _Function, lacking: Collection[str] = ()) -> None:
        parameters = inspect.signature(ours).parameters.values()
        kinds = [each.kind for each in parameters]
        self.function, self.positional = ours, tuple(positions_in(theirs))
        self.count = kinds.count(_Parameter.POSITIONAL_ONLY)
        if _Parameter.VAR_POSITIONAL in kinds:
            self.count, self.positional = sys.maxsize, ()
        self.accepted = {each.name for each in parameters if each.kind in _NAMED}.difference(lacking)
        self.accepts_all = _Parameter.VAR_KEYWORD in kinds

    def __call__(self, arguments: _Arguments, keywords: dict[str, Any]) -> Any:
        if len(arguments) == self.count and not keywords:
            return self.function(*arguments) if are_operands(arguments) else NotImplemented
        operands = arguments[: self.count]
        given = dict(zip(self.positional[self.count :], arguments[self.count :], strict=False), **keywords)
        for name in self.positional[len(operands) : self.count]:
            operands += (given.pop(name, None),)
        options = {}
        for name, value in given.items():
            if self.accepts_all or name in self.accepted:
                if value is not NO_VALUE:
                    options[name] = value
            elif value is not NO_VALUE and not _is_neutral(name, value):
                return NotImplemented
        if are_operands(operands) and are_options(options):
            return self.function(*operands, **options)
        return NotImplemented


def _is_neutral(name: str, value: Any) -> bool:
    return value is None or (isinstance(value, str | int) and value in _NEUTRAL.get(name, ()))


def _on_tensor(function: _Function) -> _Function:
    return wraps(function)(lambda x, **options: function(as_tensor(x), **options))


def _if_needed(function: _Function) -> _Function:
    """For a function that NumPy does as well, with its own warnings and in fewer passes."""

    @wraps(function)
    def call(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if needs_ops(operands, *options.values()) else NotImplemented

    return call


def _if_recorded(function: _Function) -> _Function:
    return lambda x, /: function(x) if is_recorded(x) else NotImplemented


def _astype(x: Any, /, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    return FUNCTIONS["astype"](x, dtype, copy=copy, device=device)


def _namesakes(theirs: Any, ours: dict[str, Any], names: str) -> dict[Any, _Function]:
    return {getattr(theirs, name): ours[name] for name in words(names)}


def _adapted(adapter: Callable[[Any], _Function], table: dict[Any, _Function]) -> dict[Any, _Function]:
    return {theirs: adapter(ours) for theirs, ours in table.items()}


_SAME = """
argmax argmin broadcast_arrays broadcast_to concatenate copy count_nonzero cumprod cumsum cumulative_prod
cumulative_sum diagonal diff dot expand_dims flip imag isin matrix_transpose mean meshgrid moveaxis nonzero
outer ravel real repeat reshape roll round searchsorted split squeeze stack std swapaxes take take_along_axis
tile trace transpose tril triu unstack var empty_like zeros_like ones_like full_like
"""
_SAME_IN_LINALG = """
cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_transpose outer slogdet
solve svdvals trace vecdot vector_norm
"""
_COMPOSITES = """
append can_cast clip column_stack common_type copyto dstack hstack inner kron pad ptp tensordot vdot vstack
"""

# What answers each of NumPy's functions.
_ANSWERS: dict[Any, _Function] = {
    **_namesakes(np, FUNCTIONS, _SAME),
    **_namesakes(np.linalg, vars(linalg), _SAME_IN_LINALG),
    **_namesakes(np.fft, vars(fft), "fft ifft rfft irfft hfft ihfft fftshift ifftshift"),
    **_namesakes(np, vars(composites), _COMPOSITES),
    **_namesakes(np.linalg, vars(composites), "pinv qr svd tensordot"),
    **_adapted(composites.like_a_ufunc_reduction, _namesakes(np, FUNCTIONS, "sum prod max min all any")),
    **_adapted(composites.like_a_ufunc_reduction, {np.amax: FUNCTIONS["max"], np.amin: FUNCTIONS["min"]}),
    **_adapted(composites.unstable_by_default, _namesakes(np, FUNCTIONS, "sort argsort")),
    **_adapted(
        composites.in_numpys_words, _namesakes(np, vars(np), "array_split dsplit hsplit vsplit rollaxis")
    ),
    **_adapted(
        _if_recorded, _namesakes(np, FUNCTIONS, "unique_all unique_counts unique_inverse unique_values")
    ),
    **_adapted(_if_needed, _namesakes(np.fft, vars(fft), "fftn ifftn rfftn irfftn")),
    **_adapted(_on_tensor, _namesakes(np, vars(composites), "nan_to_num rot90")),
    **_adapted(
        _if_needed, _adapted(_on_tensor, _namesakes(np, vars(composites), "average diag nanmean nansum"))
    ),
    np.around: FUNCTIONS["round"],
    np.astype: _astype,
    np.atleast_1d: composites.at_least(1),
    np.atleast_2d: composites.at_least(2),
    np.atleast_3d: composites.at_least(3),
    np.fliplr: composites.flip_along(1),
    np.flipud: composites.flip_along(0),
    np.where: lambda *operands: FUNCTIONS["where"](*operands),  # it takes one or three
    np.linspace: _if_needed(FUNCTIONS["linspace"]),
    np.linalg.norm: _if_needed(_on_tensor(composites.norm)),
}

# Functions that meet a tensor only as `like=`. Their results go to its place.
_CREATORS = {
    **_namesakes(np, FUNCTIONS, "array asarray arange empty zeros ones full"),
    np.asanyarray: FUNCTIONS["asarray"],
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


@cache
def _translation(function: Any) -> _Translation:
    """Made on first use, since reading every signature would take milliseconds."""
    if function in _CREATORS:
        return _Translation(function, _CREATORS[function], lacking=("order", "device"))
    return _Translation(function, _ANSWERS[function])


def _by_ops(function: Any, arguments: _Arguments, keywords: dict[str, Any]) -> Any:
    if function in _ANSWERS:
        return _translation(function)(arguments, keywords)
    if function is np.einsum and are_options(keywords):
        return composites.einsum(*arguments, **keywords)
    return composites.result_type(*arguments) if function is np.result_type else NotImplemented


def _stand_in(value: Any) -> Any:
    return host_view(phantom(value)) if isinstance(value, Tensor) else value


def _addresses(value: Any) -> Any:
    return host_view(value) if isinstance(value, Tensor) else value


def _create(like: Tensor, function: Any, arguments: _Arguments, keywords: dict[str, Any]) -> Any:
    # `asarray` must honour an explicit order, where the others make C order anyway.
    ordered = function in (np.asarray, np.asanyarray) and "C" in (keywords.get("order"), *arguments[2:3])
    if function in _CREATORS and not ordered:
        result = _translation(function)(arguments, {**keywords, "place": like.place})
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
    if (result := _by_ops(function, arguments, keywords)) is not NotImplemented:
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
