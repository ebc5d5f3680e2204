from libc.stdint cimport int64_t

from paddle_cy._array._dtype cimport itemsize_of
from paddle_cy._array._layout cimport Layout


cdef inline bint has_aligned_elements(const Layout *layout) noexcept:
    """A device cannot read an element at an odd address, which `view` and other libraries can produce."""
    cdef int64_t bits = <size_t>layout.data
    cdef int axis
    for axis in range(layout.ndim):
        bits |= layout.strides[axis]
    return not bits & (itemsize_of(layout.dtype) - 1)
