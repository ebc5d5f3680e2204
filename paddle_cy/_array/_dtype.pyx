"""The dtypes of _kernels/dtypes.h as NumPy's, and promotion. Below the public surface a dtype is its code."""

cimport numpy as cnp

import numpy as np

cnp.import_array()


cdef extern from *:
    int lowest_bit "__builtin_ctz"(unsigned int bits)


NAMES = tuple([rows[code].name.decode() for code in range(<int>DTYPE_COUNT)])
SAFETENSORS_NAMES = {name: rows[code].safetensors.decode() for code, name in enumerate(NAMES)}

# An add-on's entry stays None until it is needed, to keep ml_dtypes out of `import paddle_cy`.
cdef list dtypes = [None] * <int>DTYPE_COUNT
cdef unsigned int built_in = 0
cdef dict codes_by_spelling = {name: code for code, name in enumerate(NAMES)}
cdef dict promotions = {}
check_swapped = None
cdef tuple NUMBERS = (0.0, 0, False, 0j)  # by `number_code`

# Several type numbers can mean one dtype: `long` and `long long` are both int64.
cdef signed char codes_by_type_number[32]
codes_by_type_number[:] = [-1] * 32
for _each in map(np.dtype, "?bhilqBHILQefdFD"):
    _code = codes_by_type_number[_each.num] = codes_by_spelling[_each.type] = NAMES.index(_each.name)
    dtypes[_code] = np.dtype(_each.name)
    built_in |= 1 << _code


cdef bint is_add_on(int code) noexcept:
    """Whether the dtype is ml_dtypes', so that NumPy's protocols have no name for it."""
    return not built_in >> code & 1


ADD_ON_NAMES = tuple([name for code, name in enumerate(NAMES) if is_add_on(code)])


cpdef object dtype_of(int code):
    """The NumPy dtype in row `code`."""
    if not 0 <= code < DTYPE_COUNT:
        raise ValueError(f"{code} is not a dtype code")
    if dtypes[code] is None:
        import ml_dtypes
        scalar = getattr(ml_dtypes, NAMES[code])
        codes_by_spelling[scalar] = code  # first, for a thread that finds the row filled
        dtypes[code] = np.dtype(scalar)
    return dtypes[code]


cdef int find_code(object dtype) except -2:
    """The code of an np.dtype in either byte order, or -1 when it is not one of ours."""
    cdef int number = (<cnp.dtype>dtype).type_num
    if 0 <= number < 32:
        return codes_by_type_number[number]
    cls = <object>(<cnp.dtype>dtype).typeobj
    if cls not in codes_by_spelling and cls.__name__ in NAMES:
        dtype_of(NAMES.index(cls.__name__))
    return codes_by_spelling.get(cls, -1)


cpdef int code_of(object dtype) except -1:
    """The code of anything that names one of our dtypes. Raises TypeError for the rest."""
    if not isinstance(dtype, cnp.dtype):
        if isinstance(dtype, (str, type)) and dtype in codes_by_spelling:
            return codes_by_spelling[dtype]
        dtype = np.dtype(dtype)
    cdef int code = find_code(dtype)
    if code < 0:
        raise TypeError(f"dtype {dtype} is not supported; the supported ones are {', '.join(NAMES)}")
    if check_swapped is not None and not cnp.PyArray_ISNBO((<cnp.dtype>dtype).byteorder):
        check_swapped(dtype)
    return code


def as_dtype(dtype):
    """The native-order NumPy dtype that `dtype` names."""
    return dtype_of(code_of(dtype))


def kind_of(dtype):
    """One of "b", "i", "u", "f" and "c", as in NumPy, with "f" for every real float."""
    return chr(rows[code_of(dtype)].kind)


def compute_dtype(dtype):
    """The dtype in which values of `dtype` are computed and accumulated."""
    return dtype_of(rows[code_of(dtype)].compute)


cdef bint holds(int wider, int code) noexcept:
    """Whether ml_dtypes casts one narrow float safely to another, as it does each float8 to bfloat16."""
    return code == wider or (wider == BFLOAT16 and code != FLOAT16)


def apply_rule(rule, operands):
    """The dtypes that a promotion `rule` of NumPy's gives for a list of dtypes and numbers.

    A narrow float meets every other dtype as float16 does, which is the rule of ml_dtypes' ufuncs. Several
    of them meet in the one that holds the others, or else in float32.
    """
    codes = [code_of(each) if isinstance(each, cnp.dtype) else None for each in operands]
    narrow = {code for code in codes if code is not None and is_narrow(code)}
    holders = [wider for wider in narrow if all([holds(wider, code) for code in narrow])]
    stand_in = dtypes[FLOAT16 if holders else FLOAT32]
    answers = rule([stand_in if code in narrow else each for code, each in zip(codes, operands)])
    return [dtype_of(holders[0] if holders and each == stand_in else code_of(each)) for each in answers]


cdef int promote_codes(unsigned int codes) except -1:
    """The common dtype of a set of codes, given as bits. Folding pairs would depend on their order."""
    if codes and not codes & (codes - 1) and codes < 1u << DTYPE_COUNT:
        return lowest_bit(codes)
    if codes not in promotions:
        members = [dtype_of(code) for code in range(<int>DTYPE_COUNT) if codes >> code & 1]
        members += [number for code, number in enumerate(NUMBERS, DTYPE_COUNT) if codes >> code & 1]
        promotions[codes] = code_of(apply_rule(lambda given: [np.result_type(*given)], members)[0])
    return promotions[codes]


def promote(*operands):
    """NumPy 2's promotion of dtypes, arrays, and Python numbers, which add only their kind."""
    cdef unsigned int codes = 0
    cdef int code
    for each in operands:
        code = number_code(each)
        if code < 0:
            code = code_of(each if isinstance(each, type) else getattr(each, "dtype", each))
        codes |= 1u << code
    if len(operands) == 1 and codes >> DTYPE_COUNT:
        return as_dtype(np.result_type(operands[0]))  # alone, a large int is uint64
    return dtype_of(promote_codes(codes))


cdef bint castable(int source, int target, object casting) except -1:
    if source != target and is_narrow(source) and is_narrow(target):
        source, target = (FLOAT16, FLOAT32) if holds(target, source) else (FLOAT32, FLOAT16)
    return np.can_cast(*[dtypes[FLOAT16 if is_narrow(code) else code] for code in (source, target)], casting)


def can_cast(source, target, casting="safe"):
    """Whether NumPy's `casting` rule allows the cast."""
    return castable(code_of(source), code_of(target), casting)


cdef int check_cast(int source, int target, object casting) except -1:
    if not castable(source, target, casting):
        raise TypeError(f"cannot cast from {NAMES[source]} to {NAMES[target]} under the rule {casting!r}")
    return 0
