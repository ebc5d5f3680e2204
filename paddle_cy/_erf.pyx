"""The error function, which NumPy lacks, as a ufunc over the C library's."""

cimport cython
from libc cimport math


@cython.ufunc
cdef cython.floating erf(cython.floating x) noexcept nogil:
    if cython.floating is float:
        return math.erff(x)
    else:
        return math.erf(x)
