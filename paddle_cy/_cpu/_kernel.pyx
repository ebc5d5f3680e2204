"""A record's native kernel: the way through an op on the CPU that has no Python code on it.

It answers the calls that it can, and leaves the rest, bad arguments included, to its `fallback`; so the rules
and the error messages have one home.
"""

cimport numpy as cnp
from cpython.object cimport PyObject_Call

from paddle_cy._array._dtype cimport find_code
from paddle_cy._cpu._backend cimport LoopFunction
from paddle_cy._registry cimport Op, is_traced, ops

import numpy as np


cdef inline bint is_plain(object operand) noexcept:
    return not (isinstance(operand, Strided) and is_traced(<Strided>operand))


cdef class Kernel:
    cdef Strided compute(self, tuple operands, Strided out):
        return None

    def __call__(self, *operands, out=None):
        result = self.compute(operands, out)
        if result is not None:
            return result
        return PyObject_Call(self.fallback, operands, {} if out is None else {"out": out})

    def write(self, tuple operands not None, out):
        """`out` once it holds the result. None, with nothing written, unless it is untraced and fits."""
        for operand in operands:
            if not is_plain(operand):
                return None
        return self.compute(operands, out) if isinstance(out, Strided) and not is_traced(out) else None


cdef bint find_loop(Loop *loop, object ufunc) except -1:
    """Fills in NumPy's inner loop for the loop's dtypes, if it has one."""
    cdef cnp.ufunc table = ufunc
    wanted = [loop.dtypes[k] for k in range(loop.inputs + 1)]
    for index, letters in enumerate(ufunc.types):
        if [find_code(np.dtype(letter)) for letter in letters.replace("->", "")] == wanted:
            loop.run = <LoopFunction><void *>table.functions[<int>index]
            loop.data = NULL if table.data == NULL else table.data[<int>index]
            return loop.run != NULL
    return False


cdef Kernel kernel_of(str name):
    return <Kernel>(<Op>ops[name]).cpu


# For Tensor's operators. Each gives None unless it has the result and the tracer has no interest.

cdef Strided try_operator(str name, object left, object right, Strided out):
    return kernel_of(name).compute((left, right), out) if is_plain(left) and is_plain(right) else None


cdef Strided try_unary(str name, Strided x):
    return None if is_traced(x) else kernel_of(name).compute((x,), None)
