"""`__array_ufunc__`: a ufunc's call and methods go to our ops where those give NumPy's result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from paddle_cy._exchange._convert import as_tensor, as_tensors
from paddle_cy._numpy.arguments import are_operands, are_options, is_array, needs_ops
from paddle_cy._numpy.composites import like_a_ufunc_reduction
from paddle_cy._numpy.fallback import run_on_views
from paddle_cy._registry import FUNCTIONS, OPS
from paddle_cy._tensor import Tensor
from paddle_cy.ops import elementwise, indexing, products, reductions, scans
from paddle_cy.ops.operands import READY, deliver
from paddle_cy.ops.ufunc import Elementwise
from paddle_cy.tracer.autocast import uncast

_Table = dict[Any, Callable[..., Any]]

_ELEMENTWISE: _Table = {
    getattr(np, name): FUNCTIONS[name]
    for name in vars(elementwise)["__all__"]
    if isinstance(getattr(np, name, None), np.ufunc)
}
_CALLS: _Table = {
    **_ELEMENTWISE,
    np.matmul: products.matmul,
    np.vecdot: products.vecdot,
    np.divmod: lambda x1, x2: (elementwise.floor_divide(x1, x2), elementwise.remainder(x1, x2)),
}
_ARITHMETIC_OPTIONS = {"axis", "dtype", "out", "keepdims", "initial", "where"}
_REDUCTIONS = {
    ufunc: (like_a_ufunc_reduction(function), _ARITHMETIC_OPTIONS - lacking)
    for ufunc, function, lacking in (
        (np.add, reductions.sum, set()),
        (np.multiply, reductions.prod, set()),
        (np.maximum, reductions.max, {"dtype"}),
        (np.minimum, reductions.min, {"dtype"}),
        (np.logical_and, reductions.all, {"dtype", "initial"}),
        (np.logical_or, reductions.any, {"dtype", "initial"}),
    )
}
_SCANS: _Table = {np.add: scans.cumsum, np.multiply: scans.cumprod}
_DENSE = {op.ufunc for op in OPS.values() if isinstance(op, Elementwise) and op.dense}
_DEFAULTS = {"dtype": None, "where": True, "casting": "same_kind", "order": "K", "subok": True}


def _call(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not options:
        return _CALLS[ufunc](*inputs) if ufunc in _CALLS else NotImplemented
    if ufunc is np.matmul and options.keys() == {"out"}:
        return products.matmul(*inputs, **options)
    if ufunc is np.vecdot and options.keys() == {"axis"}:
        return products.vecdot(*inputs, **options)
    if ufunc not in _ELEMENTWISE or not options.keys() <= {"out", "where", "dtype"}:
        return NotImplemented
    # NumPy's `dtype` can also choose a loop whose inputs have another dtype, which ours cannot.
    if "dtype" in options and not needs_ops(inputs, options.get("out")):
        return NotImplemented
    return _ELEMENTWISE[ufunc](*inputs, **options)


def _outer(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc not in _ELEMENTWISE:
        return NotImplemented
    x1, x2 = as_tensors(inputs)
    return _call(ufunc, (x1.reshape(x1.shape + (1,) * x2.ndim), x2), options)


def _reduce(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc not in _REDUCTIONS or not options.keys() <= _REDUCTIONS[ufunc][1]:
        return NotImplemented
    return _REDUCTIONS[ufunc][0](*inputs, **{"axis": 0, **options})


def _accumulate(ufunc: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if ufunc not in _SCANS or not np.ndim(inputs[0]) or not isinstance(options.get("axis", 0), int):
        return NotImplemented
    return _SCANS[ufunc](*inputs, **{"axis": 0, **options})


_METHODS = {"__call__": _call, "outer": _outer, "reduce": _reduce, "accumulate": _accumulate}


def _is_foreign(value: Any) -> bool:
    """Whether `value` is another library's array, which gets its own turn."""
    handler = getattr(type(value), "__array_ufunc__", np.ndarray.__array_ufunc__)
    return handler is not np.ndarray.__array_ufunc__ and not isinstance(value, Tensor)


def _options(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords that differ from their defaults, with a lone `out` taken from its tuple."""
    options = {name: value for name, value in keywords.items() if not _is_default(name, value)}
    if len(options.get("out", ())) == 1:
        (options["out"],) = options["out"]
    return options


def _is_default(name: str, value: Any) -> bool:
    return name in _DEFAULTS and type(value) is type(_DEFAULTS[name]) and value == _DEFAULTS[name]


def array_ufunc(self: Tensor, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    """Answers a ufunc that was given a tensor."""
    if not keywords and method == "__call__" and ufunc in _CALLS and READY.issuperset(map(type, inputs)):
        return _CALLS[ufunc](*inputs)
    outputs = keywords.get("out", ())
    if any(map(_is_foreign, (*inputs, *outputs, keywords.get("where")))):
        return NotImplemented
    # NumPy leaves an operand that was given by name among the keywords too.
    keywords = {name: value for name, value in keywords.items() if name not in ("array", "indices")}
    options = _options(keywords)
    if method in _METHODS and are_operands(inputs) and are_options(options):
        result = _METHODS[method](ufunc, inputs, options)
        if result is not NotImplemented:
            return result
    if method == "at":
        outputs = inputs[:1]
        if ufunc is np.add and is_array(inputs[0]) and are_operands(inputs[2:]) and needs_ops(inputs):
            with uncast:
                deliver(indexing.scatter_add(as_tensor(inputs[0]), *inputs[1:]), inputs[0])
            return None
    elif "where" in keywords and method == "__call__":
        # NumPy drops an explicit `out=None`, and would warn of its absence.
        keywords.setdefault("out", (None,) * ufunc.nout)
    call: dict[Any, Any] = {**dict(enumerate(inputs)), **keywords}
    if ufunc in _DENSE and method == "__call__" and options.get("out") is not None:
        call["order"] = "C"  # so that its loop walks the packed destination in order
    return run_on_views(ufunc.__name__, getattr(ufunc, method), call, outputs, method=method)
