"""One element in host memory, to and from a Python number. Addresses need no alignment."""

from cpython.complex cimport PyComplex_AsCComplex, PyComplex_FromDoubles, Py_complex
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from paddle_cy._array cimport _dtype as dt

from paddle_cy._array._dtype import NAMES as _NAMES


cdef extern from "half.h" nogil:
    float pc_round_to_odd(double value)
    float pc_narrow_to_float(int dtype, uint16_t bits)
    uint16_t pc_float_to_narrow(int dtype, float value)


cdef union Element:
    int8_t i8
    int16_t i16
    int32_t i32
    int64_t i64
    uint8_t u8
    uint16_t u16
    uint32_t u32
    uint64_t u64
    float f32[2]
    double f64[2]


cdef object read_element(const char *address, int code):
    cdef Element element
    element.u16 = 0
    move_element(&element, address, dt.itemsize_of(code))
    if code == dt.BOOL:
        return element.u8 != 0
    elif code == dt.INT8:
        return element.i8
    elif code == dt.INT16:
        return element.i16
    elif code == dt.INT32:
        return element.i32
    elif code == dt.INT64:
        return element.i64
    elif code == dt.UINT8:
        return element.u8
    elif code == dt.UINT16:
        return element.u16
    elif code == dt.UINT32:
        return element.u32
    elif code == dt.UINT64:
        return element.u64
    elif code == dt.FLOAT32:
        return element.f32[0]
    elif code == dt.FLOAT64:
        return element.f64[0]
    elif code == dt.COMPLEX64:
        return PyComplex_FromDoubles(element.f32[0], element.f32[1])
    elif code == dt.COMPLEX128:
        return PyComplex_FromDoubles(element.f64[0], element.f64[1])
    return pc_narrow_to_float(code, element.u16)


cdef int pack_integer(Element *element, int code, object value) except -1:
    cdef int overflow, spare_bits = 64 - 8 * dt.itemsize_of(code)
    cdef bint fits
    if type(value) is not int:
        value = int(value)
    # Both supported architectures are little-endian, so the narrower members are the low bytes.
    element.i64 = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow:
        fits = code == dt.UINT64 and overflow > 0 and value.bit_length() == 64
        if fits:
            element.u64 = value
    elif dt.rows[code].kind == b"u":
        fits = element.i64 >= 0 and element.u64 << spare_bits >> spare_bits == element.u64
    else:
        fits = <int64_t>(element.u64 << spare_bits) >> spare_bits == element.i64
    if not fits:
        raise OverflowError(f"Python integer {value} out of bounds for {_NAMES[code]}")
    return 0


cdef double rounded_to_odd(object integer) except? -1:
    """An int as a double that keeps a trace of the bits it drops, so that rounding it again is exact."""
    magnitude = abs(integer)
    dropped = max(magnitude.bit_length() - 53, 0)
    kept = magnitude >> dropped
    kept = (kept | (kept << dropped != magnitude)) << dropped
    return -kept if integer < 0 else kept


cdef int write_element(char *address, int code, object value) except -1:
    """Stores a Python number by NumPy's rules. When it raises, nothing is written."""
    cdef Element element
    cdef Py_complex pair
    cdef double real
    if code == dt.BOOL:
        element.u8 = 1 if value else 0
    elif dt.is_integer(code):
        pack_integer(&element, code, value)
    elif dt.is_complex(code):
        pair = PyComplex_AsCComplex(complex(value))
        if code == dt.COMPLEX64:
            element.f32[0], element.f32[1] = <float>pair.real, <float>pair.imag
        else:
            element.f64[0], element.f64[1] = pair.real, pair.imag
    else:
        real = value
        if code == dt.FLOAT64:
            element.f64[0] = real
        elif code == dt.FLOAT32:
            element.f32[0] = <float>real
        else:
            if type(value) is int and abs(real) >= 2.0 ** 53:
                real = rounded_to_odd(value)
            element.u16 = pc_float_to_narrow(code, pc_round_to_odd(real))
    move_element(address, &element, dt.itemsize_of(code))
    return 0
