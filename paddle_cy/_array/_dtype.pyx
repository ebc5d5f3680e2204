"""The table of dtypes, and promotion. Below the public surface a dtype is its code: its row here."""

cimport numpy as cnp

import numpy as np

cnp.import_array()


cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned int bits)


NAMES = (
    "bool",
    "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
    "float16", "bfloat16", "float32", "float64",
    "complex64", "complex128",
)
cdef str KINDS = "biiiiuuuuffffcc"  # ml_dtypes gives bfloat16 the kind "V", so NumPy's can't be used

# bfloat16's row stays None until it is needed, to keep ml_dtypes out of `import paddle_cy`.
cdef list dtypes = [None if name == "bfloat16" else np.dtype(name) for name in NAMES]
cdef dict codes_by_spelling = {name: code for code, name in enumerate(NAMES)}
cdef dict promotions = {}

# Several type numbers can mean one dtype: `long` and `long long` are both int64.
cdef signed char codes_by_type_number[32]
codes_by_type_number[:] = [-1] * 32
for _builtin in map(np.dtype, "?bhilqBHILQefdFD"):
    codes_by_type_number[_builtin.num] = NAMES.index(_builtin.name)
    codes_by_spelling[_builtin.type] = NAMES.index(_builtin.name)


cpdef object dtype_of(int code):
    """The NumPy dtype in row `code`."""
    if not 0 <= code < DTYPE_COUNT:
        raise ValueError(f"{code} is not a dtype code")
    if dtypes[code] is None:
        import ml_dtypes
        dtypes[code] = np.dtype(ml_dtypes.bfloat16)
    return dtypes[code]


cdef int find_code(object dtype) except -2:
    """The code of an np.dtype in either byte order, or -1 when it is not one of ours."""
    cdef int number = (<cnp.dtype>dtype).type_num
    if 0 <= number < 32:
        return codes_by_type_number[number]
    if (<cnp.dtype>dtype).itemsize == 2 and (
        dtype is dtypes[BFLOAT16] or dtype.type is dtype_of(BFLOAT16).type
    ):
        return BFLOAT16
    return -1


cpdef int code_of(object dtype) except -1:
    """The code of anything that names one of our dtypes. Raises TypeError for the rest."""
    if not isinstance(dtype, cnp.dtype):
        if isinstance(dtype, (str, type)) and dtype in codes_by_spelling:
            return codes_by_spelling[dtype]
        dtype = np.dtype(dtype)
    cdef int code = find_code(dtype)
    if code < 0:
        raise TypeError(f"dtype {dtype} is not supported; the supported ones are {', '.join(NAMES)}")
    return code


def as_dtype(dtype):
    """The native-order NumPy dtype that `dtype` names."""
    return dtype_of(code_of(dtype))


def kind_of(dtype):
    """One of "b", "i", "u", "f" and "c", as in NumPy, with "f" for bfloat16."""
    return KINDS[code_of(dtype)]


cdef object stand_in(int code):
    """bfloat16 meets every other dtype as float16 does, which is the rule of ml_dtypes' ufuncs."""
    return dtypes[FLOAT16 if code == BFLOAT16 else code]


cdef int promote_codes(unsigned int codes) except -1:
    """The common dtype of a set of codes, given as bits. Folding pairs would depend on their order."""
    if codes and not codes & (codes - 1):
        return lowest_bit(codes)
    common = promotions.get(codes)
    if common is None:
        members = [stand_in(member) for member in range(<int>DTYPE_COUNT) if codes >> member & 1]
        common = find_code(np.result_type(*members))
        if common == FLOAT16 and codes >> BFLOAT16 & 1:
            common = FLOAT32 if codes >> FLOAT16 & 1 else BFLOAT16
        promotions[codes] = common
    return common


def promote(*operands):
    """The common dtype of one or more dtypes."""
    cdef unsigned int codes = 0
    for dtype in operands:
        codes |= 1u << code_of(dtype)
    return dtype_of(promote_codes(codes))


cdef bint castable(int source, int target, object casting) except -1:
    if source != target and is_half(source) and is_half(target):
        source = FLOAT32  # each loses something in the other, as float32 does in both
    return np.can_cast(stand_in(source), stand_in(target), casting)


def can_cast(source, target, casting="safe"):
    """Whether NumPy's `casting` rule allows the cast."""
    return castable(code_of(source), code_of(target), casting)


cdef int check_cast(int source, int target, object casting) except -1:
    if not castable(source, target, casting):
        raise TypeError(f"cannot cast from {NAMES[source]} to {NAMES[target]} under the rule {casting!r}")
    return 0
