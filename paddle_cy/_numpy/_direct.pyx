"""NumPy's own code for the functions that have no op, without the general route's bookkeeping.

That is for writes, narrow floats, views and the tracer, so this declines them all, by raising.
NumPy sees read-only views, and a result is taken only if nothing else can reach its memory.
"""

cimport numpy as cnp
from cpython.object cimport PyObject, PyObject_Call

from paddle_cy._array._dtype cimport find_code
from paddle_cy._array._element cimport is_python_number
from paddle_cy._array._strided cimport Strided, is_scalar
from paddle_cy._exchange._convert cimport adopt
from paddle_cy._exchange._export cimport host_view
from paddle_cy._numpy._shortcuts cimport are_axes, suits_numpy, tensor_of

import numpy as np

cnp.import_array()


cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject *instance)
    Py_ssize_t Py_SIZE(PyObject *instance)
    PyObject **PySequence_Fast_ITEMS(object sequence)


# These have no effect but their result, so the general route can run one again.
pure_functions = {
    *[
        each for each in vars(np).values()
        if isinstance(each, np.ufunc) and each.nout == 1 and each.signature is None
    ],
    np.allclose, np.argpartition, np.argwhere, np.array_equal, np.average, np.bincount, np.convolve,
    np.corrcoef, np.correlate, np.cov, np.digitize, np.einsum, np.flatnonzero, np.histogram, np.interp,
    np.isclose, np.linalg.norm, np.median, np.nanargmax, np.nanargmin, np.nanmax, np.nanmean, np.nanmin,
    np.nanstd, np.nanvar, np.partition, np.percentile, np.quantile, np.unique,
}


# These size their result, or bound their loops, by one reading of an array, and then trust a second.
cdef set reading_twice = {np.argpartition, np.argwhere, np.bincount, np.flatnonzero}


cdef bint is_unshared(PyObject *value) noexcept:
    """Whether `value` is an array, and one reference is the only way to its memory."""
    while value != NULL and Py_REFCNT(value) == 1 and cnp.PyArray_CheckExact(<object>value):
        if cnp.PyArray_CHKFLAGS(<cnp.ndarray>value, cnp.NPY_ARRAY_OWNDATA):
            return True
        value = cnp.PyArray_BASE(<cnp.ndarray>value)
    return False


def unshared_arrays(list results not None):
    """The ids of the arrays in `results`, or nested there, whose memory nothing else can reach."""
    cdef set found = set()
    find_unshared(results, found, 4)
    return found


cdef int find_unshared(object items, set found, int depth) except -1:
    cdef Py_ssize_t position
    cdef PyObject *item
    for position in range(Py_SIZE(<PyObject *>items)):
        item = PySequence_Fast_ITEMS(items)[position]
        if is_unshared(item):
            found.add(<size_t>item)
        elif depth and Py_REFCNT(item) == 1 and isinstance(<object>item, (list, tuple)):
            find_unshared(<object>item, found, depth - 1)
    return 0


cdef object to_argument(object value, bint copies):
    if is_python_number(value) or are_axes(value):
        return value
    cdef Strided tensor = tensor_of(value)
    if not suits_numpy(tensor):
        raise TypeError
    array = host_view(tensor)
    if is_scalar(tensor):
        return array[()]
    if copies:
        array = cnp.PyArray_NewCopy(array, cnp.NPY_KEEPORDER)
    cnp.PyArray_CLEARFLAGS(<cnp.ndarray>array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef object to_result(PyObject *value):
    cdef Py_ssize_t position
    if type(<object>value) is bool:
        return <object>value
    if type(<object>value) is tuple:
        return tuple([
            to_result(PySequence_Fast_ITEMS(<object>value)[position]) for position in range(Py_SIZE(value))
        ])
    if not (is_unshared(value) or isinstance(<object>value, cnp.generic)):
        raise TypeError
    if find_code((<object>value).dtype) < 0:
        raise TypeError
    return adopt(<object>value)


cdef object run_in_numpy(object function, tuple arguments, dict keywords):
    # A string comes first only as `einsum`'s subscripts. Elsewhere it could name a narrow dtype.
    cdef Py_ssize_t start = len(arguments) > 0 and type(arguments[0]) is str
    cdef bint copies = function in reading_twice
    arrays = arguments[:start] + tuple([to_argument(value, copies) for value in arguments[start:]])
    options = {name: to_argument(value, copies) for name, value in keywords.items()}
    result = PyObject_Call(function, arrays, options)
    return to_result(<PyObject *>result)
