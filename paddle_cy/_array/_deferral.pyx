"""What `fuse` can do in place of a kernel. `_fusion` is the answer to this contract."""

import opcode
import sys
from contextvars import ContextVar

CURRENT = ContextVar("deferral", default=None)
cdef int STORE_SUBSCR = opcode.opmap["STORE_SUBSCR"]


cdef class Deferral:
    """Callers have checked the call. A method declines with None or False, and the caller then runs it."""

    cpdef bint is_strict(self) except -1:
        """Whether `np.errstate` asks for errors, which only NumPy's own kernels raise."""
        raise NotImplementedError

    cdef int check_cast(self, object value, int dtype) except -1:
        """If it is strict, raises what NumPy's cast would."""
        raise NotImplementedError

    cdef bint takes(self, const Layout *space, tuple operands) noexcept:
        """Whether work over this shape is worth deferring. It comes before `apply` and `fold`."""
        return False

    cdef Strided copy(self, Strided source, int dtype):
        raise NotImplementedError

    cdef bint assign(self, Strided target, Strided source) except -1:
        raise NotImplementedError

    cdef Strided concat(self, Layout *joined, tuple pieces, int axis):
        raise NotImplementedError

    cdef Strided apply(
        self, str name, const void *loop, object table, Layout *result, const Layout **inputs, tuple operands,
        Strided out,
    ):
        """A loop, which may need `table` alive. `inputs` are the operands as the result's shape sees them.

        On a device, `table` is the op as its back end's `run_pass` knows it; so it is for `fold`.
        """
        raise NotImplementedError

    cdef Strided fold(self, const void *reduction, object table, Layout *kept, Strided x, Strided centres):
        """A reduction of x over the axes on which `kept` has length 1."""
        raise NotImplementedError


cdef bint runs_numpy_code() except -1:
    cdef Deferral deferral = current_deferral()
    return deferral is not None and deferral.for_numpy


cdef int refuse_shuffle(Strided x, object row) except -1:
    """NumPy shuffles what is no ndarray by `x[i], x[j] = x[j], x[i]`, which duplicates rows that are views.

    No protocol tells us of it. Its mark is that compiled code, and no statement, assigns one row to another.
    """
    if isinstance(row, Strided) and (<Strided>row).storage is x.storage:
        frame = sys._getframe()
        code = frame.f_code
        if code.co_code[frame.f_lasti] != STORE_SUBSCR and "setitem" not in "".join(code.co_names):
            raise TypeError("NumPy would duplicate rows in shuffling a tensor; shuffle np.asarray(x) instead")
    return 0


cdef int check_assignment(Deferral deferral, Strided x, object key, object value) except -1:
    if deferral.for_numpy and x.layout.ndim > 1 and type(key) is int:
        refuse_shuffle(x, value)
    return deferral.check_cast(value, x.layout.dtype)


def is_strict():
    """Whether this code runs in a fused call, and NumPy is to raise floating-point errors."""
    cdef Deferral deferral = current_deferral()
    return deferral is not None and deferral.is_strict()
