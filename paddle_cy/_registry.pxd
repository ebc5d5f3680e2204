from paddle_cy._array._sharing cimport load
from paddle_cy._array._strided cimport Strided, has_grad_state


cdef Py_ssize_t live_modes
cdef dict ops, functions


cdef class Op:
    cdef readonly str name
    cdef readonly object infer
    cdef readonly object cpu
    cdef public object cuda
    cdef public object decompose
    cdef public object autocast
    cdef public object derivative
    cdef readonly bint views
    cdef readonly bint writes
    cdef readonly bint random
    cdef readonly bint reshapes
    cdef readonly bint invertible
    cdef public bint transparent
    cdef readonly bint detaches
    cdef public str order

    cpdef object apply(self, tuple inputs, dict attrs)
    cpdef object run(self, tuple inputs, dict attrs)


cdef bint has_mode() noexcept
cpdef bint any_traced(tuple operands) noexcept


cdef inline bint is_traced(Strided tensor) noexcept:
    """The one branch that users who never ask for a gradient pay."""
    return has_grad_state(tensor) or (load(&live_modes) != 0 and has_mode())
