from libc.string cimport memcpy


cdef object read_element(const char *address, int code)
cdef int write_element(char *address, int code, object value) except -1


cdef inline bint is_python_number(object value) noexcept:
    """Exact types only: np.float64 is a float too, but it has a dtype of its own."""
    return type(value) is float or type(value) is int or type(value) is bool or type(value) is complex


cdef inline void move_element(void *target, const void *source, int width) noexcept:
    # A constant size turns memcpy into one instruction.
    if width == 4:
        memcpy(target, source, 4)
    elif width == 8:
        memcpy(target, source, 8)
    elif width == 1:
        memcpy(target, source, 1)
    elif width == 2:
        memcpy(target, source, 2)
    else:
        memcpy(target, source, 16)
