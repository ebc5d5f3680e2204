cdef extern from "layout.h" nogil:
    enum:
        BOOL "PC_BOOL"
        INT8 "PC_INT8"
        INT16 "PC_INT16"
        INT32 "PC_INT32"
        INT64 "PC_INT64"
        UINT8 "PC_UINT8"
        UINT16 "PC_UINT16"
        UINT32 "PC_UINT32"
        UINT64 "PC_UINT64"
        FLOAT16 "PC_FLOAT16"
        BFLOAT16 "PC_BFLOAT16"
        FLOAT32 "PC_FLOAT32"
        FLOAT64 "PC_FLOAT64"
        COMPLEX64 "PC_COMPLEX64"
        COMPLEX128 "PC_COMPLEX128"
        DTYPE_COUNT "PC_DTYPE_COUNT"

    int itemsize_of "pc_itemsize"(int code)


cdef inline bint is_integer(int code) noexcept nogil:
    return INT8 <= code <= UINT64


cdef inline bint is_half(int code) noexcept nogil:
    return code == FLOAT16 or code == BFLOAT16


cdef inline bint is_real_float(int code) noexcept nogil:
    return FLOAT16 <= code <= FLOAT64


cdef inline bint is_complex(int code) noexcept nogil:
    return code >= COMPLEX64


cdef int find_code(object dtype) except -2
cpdef int code_of(object dtype) except -1
cpdef object dtype_of(int code)
cdef int promote_codes(unsigned int codes) except -1
cdef int check_cast(int source, int target, object casting) except -1
