"""NumPy's two dispatch protocols: a shortcut, or NumPy's code directly, or else the general routes.

Those are in `ufuncs` and `functions`, which load on first use.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_Call, PyTypeObject

from paddle_cy._array._strided cimport Strided
from paddle_cy._cpu._kernel cimport try_operator, try_unary
from paddle_cy._numpy._direct cimport pure_functions, run_in_numpy
from paddle_cy._numpy._shortcuts cimport operand, shortcuts, tensor_of
from paddle_cy._registry cimport Op, is_traced, ops

from functools import update_wrapper
from importlib import import_module

import numpy as np

from paddle_cy._tensor import Tensor
from paddle_cy.ops import elementwise

cnp.import_array()


cdef extern from "Python.h":
    """
    #define call_unbound(cls) ((cls)->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR)
    """
    void call_unbound(PyTypeObject *cls)
    object PyMethod_New(object function, object instance)


cdef object matmul = np.matmul
_ufunc_route = _function_route = None  # set on first use, which threads cannot do to a C global
cdef tuple REFUSALS = (TypeError, ValueError, IndexError, OverflowError)

cdef dict records = {
    **{
        getattr(np, name): ops[getattr(elementwise, name).__name__]
        for name in elementwise.__all__ if isinstance(getattr(np, name, None), np.ufunc)
    },
    matmul: ops["matmul"],
}
cdef dict reducers = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.logical_and: np.all, np.logical_or: np.any,
}


cdef inline object attempt(object shortcut, tuple arguments, dict keywords):
    try:
        return PyObject_Call(shortcut, arguments, keywords)
    except REFUSALS:
        return None


cdef inline object attempt_in_numpy(object function, tuple arguments, dict keywords):
    try:
        return run_in_numpy(function, arguments, keywords) if function in pure_functions else None
    except REFUSALS:
        return None


cdef object call_ufunc(object ufunc, tuple inputs, dict keywords):
    cdef Op record = records.get(ufunc)
    if record is None:
        return None if keywords else attempt_in_numpy(ufunc, inputs, keywords)
    if len(inputs) != (<cnp.ufunc>ufunc).nin:
        return None
    cdef Strided target = None
    if keywords:
        outputs = keywords.get("out")
        if len(keywords) > 1 or type(outputs) is not tuple or len(<tuple>outputs) != 1 or ufunc is matmul:
            return None
        out = (<tuple>outputs)[0]
        target = None if isinstance(out, cnp.generic) else tensor_of(out)
        if target is None:
            return None
    if len(inputs) == 1:
        first = tensor_of(inputs[0])
        if first is None:
            return None
        result = try_unary(record.name, first) if target is None else record.cpu.write((first,), target)
    else:
        first, second = operand(inputs[0]), operand(inputs[1])
        if first is None or second is None:
            return None
        result = try_operator(record.name, first, second, target)
    return result if result is None or target is None else out


@cython.binding(True)
def __array_ufunc__(self, ufunc, method, /, *inputs, **keywords):
    """Answers a ufunc that was given a tensor."""
    global _ufunc_route
    result = None
    if isinstance(self, Strided) and not is_traced(<Strided>self):
        if method == "__call__":
            result = call_ufunc(ufunc, inputs, keywords)
        elif method == "reduce" and ufunc in reducers:
            result = attempt(shortcuts[reducers[ufunc]], inputs, {"axis": 0, **keywords})
    if result is not None:
        return result
    if _ufunc_route is None:
        _ufunc_route = import_module("paddle_cy._numpy.ufuncs").array_ufunc
    return _ufunc_route(self, ufunc, method, *inputs, **keywords)


@cython.binding(True)
def __array_function__(self, function, types, arguments, keywords, /):
    """Answers a NumPy function that was given a tensor."""
    global _function_route
    if isinstance(self, Strided) and not is_traced(<Strided>self):
        shortcut = shortcuts.get(function)
        if type(arguments) is tuple and type(keywords) is dict:
            result = None if shortcut is None else attempt(shortcut, <tuple>arguments, <dict>keywords)
            if result is None:
                result = attempt_in_numpy(function, <tuple>arguments, <dict>keywords)
            if result is not None:
                return result
    if _function_route is None:
        _function_route = import_module("paddle_cy._numpy.functions").array_function
    return _function_route(self, function, types, arguments, keywords)


@cython.final
cdef class QuickMethod:
    """A method of Tensor that tries a shortcut first."""

    cdef object general, shortcut
    cdef dict __dict__

    def __cinit__(self, general, shortcut):
        self.general, self.shortcut = general, shortcut
        update_wrapper(self, general)

    def __get__(self, instance, owner):
        return self if instance is None else PyMethod_New(self, instance)

    def __call__(self, *arguments, **keywords):
        result = attempt(self.shortcut, arguments, keywords)
        return PyObject_Call(self.general, arguments, keywords) if result is None else result

    def __reduce__(self):
        return getattr, (Tensor, self.__name__)


call_unbound(<PyTypeObject *>QuickMethod)  # so that a call makes no bound method first
