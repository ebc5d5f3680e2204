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

    ctypedef struct Row "pc_dtype_row":
        unsigned char itemsize, kind, compute, dlpack
        const char *name
        const char *safetensors

    const Row *rows "pc_dtypes"
    int itemsize_of "pc_itemsize"(int code)
    bint is_integer "pc_is_integer"(int code)
    bint is_real_float "pc_is_real_float"(int code)
    bint is_narrow "pc_is_narrow"(int code)


cdef inline bint is_complex(int code) noexcept nogil:
    return rows[code].kind == b"c"


cdef inline int number_code(object value) noexcept:
    """One of four codes after the dtypes' for a Python number, or -1. np.float64 has a dtype."""
    cdef type cls = type(value)
    cdef int position = 0 if cls is float else 1 if cls is int else 2 if cls is bool else 3
    return DTYPE_COUNT + position if position < 3 or cls is complex else -1


cdef object check_swapped  # None, or a callable that may refuse a byte-swapped dtype

cdef bint is_add_on(int code) noexcept
cdef int find_code(object dtype) except -2
cpdef int code_of(object dtype) except -1
cpdef object dtype_of(int code)
cdef int promote_codes(unsigned int codes) except -1
cdef int check_cast(int source, int target, object casting) except -1
