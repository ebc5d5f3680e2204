from cpython.contextvars cimport get_value

from paddle_cy._array cimport _strided
from paddle_cy._array._layout cimport Layout
from paddle_cy._array._sharing cimport load
from paddle_cy._array._strided cimport Strided


cdef class Deferral:
    cdef bint is_open
    cdef bint for_numpy  # a user asked for it, so it raises where NumPy's result would differ silently

    cpdef bint is_strict(self) except -1
    cdef int check_cast(self, object value, int dtype) except -1
    cdef bint takes(self, const Layout *space, tuple operands) noexcept
    cdef Strided copy(self, Strided source, int dtype)
    cdef bint assign(self, Strided target, Strided source) except -1
    cdef Strided concat(self, Layout *joined, tuple pieces, int axis)
    cdef Strided apply(
        self, str name, const void *loop, object table, Layout *result, const Layout **inputs, tuple operands,
        Strided out,
    )
    cdef Strided fold(self, const void *reduction, object table, Layout *kept, Strided x, Strided centres)


cdef object CURRENT

cdef bint runs_numpy_code() except -1
cdef int check_assignment(Deferral deferral, Strided x, object key, object value) except -1


cdef inline Deferral current_deferral():
    """That of the fused call that this code runs in, or None."""
    if not _strided.is_watched():
        return None
    cdef Deferral deferral = <Deferral>get_value(CURRENT)
    return deferral if deferral is not None and load(&deferral.is_open) else None
