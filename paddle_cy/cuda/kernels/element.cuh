// Reads, writes and casts elements by the CPU's rules. With a constant dtype, each switch folds to one case.
#include <cuda_fp16.h>
#include "loop.cuh"
#include "../../_kernels/dtypes.h"

#define CODE(code, ...) code,
#define BYTES(code, name, bytes, ...) dtype == code ? bytes :
#define KIND(code, name, bytes, kind, ...) dtype == code ? kind :
#define COMPUTE(code, name, bytes, kind, compute, ...) dtype == code ? compute :
enum { PC_EACH_DTYPE(CODE) };
INLINE constexpr int itemsize_of(int dtype) { return PC_EACH_DTYPE(BYTES) 0; }
INLINE constexpr char kind_of(int dtype) { return PC_EACH_DTYPE(KIND) 0; }
INLINE constexpr bool is_narrow(int dtype) { return (PC_EACH_DTYPE(COMPUTE) BOOL) != dtype; }

template <class T> constexpr bool is_float = T(0.5) != T(0) && T(0.5) != T(1);

INLINE unsigned pc_float_bits(float value) { return __float_as_uint(value); }
INLINE float pc_bits_float(unsigned bits) { return __uint_as_float(bits); }
#define PC_FLOAT8_INLINE INLINE
#include "../../_kernels/float8.h"

// The formats share one body, which keeps a kernel small when it learns its dtypes only as it runs.
#define IS_FLOAT8(code, ...) dtype == code ||
#define FRACTION(code, fraction_bits, ...) dtype == code ? fraction_bits :
#define BIAS(code, fraction_bits, bias, style) dtype == code ? bias :
#define STYLE(code, fraction_bits, bias, style) dtype == code ? style :
#define FLOAT8_FORMAT PC_EACH_FLOAT8(FRACTION) 0, PC_EACH_FLOAT8(BIAS) 0, PC_EACH_FLOAT8(STYLE) PC_POWERS
INLINE constexpr bool is_float8(int dtype) { return PC_EACH_FLOAT8(IS_FLOAT8) false; }

// A complex element gives its real part.
template <class T> INLINE T load(const void *source, int dtype) {
    switch (dtype) {
    case BOOL: return T(at<unsigned char>(source) != 0);
    case INT8: return T(at<signed char>(source));
    case INT16: return T(at<short>(source));
    case INT32: return T(at<int>(source));
    case INT64: return T(at<i64>(source));
    case UINT8: return T(at<unsigned char>(source));
    case UINT16: return T(at<unsigned short>(source));
    case UINT32: return T(at<unsigned>(source));
    case UINT64: return T(at<u64>(source));
    case FLOAT16: return T(__half2float(at<__half>(source)));
    case BFLOAT16: return T(__uint_as_float(unsigned(at<unsigned short>(source)) << 16));
    case FLOAT32: case COMPLEX64: return T(at<float>(source));
    case FLOAT64: case COMPLEX128: return T(at<double>(source));
    default: return T(pc_float8_to_float(at<unsigned char>(source), FLOAT8_FORMAT));
    }
}

// A float that rounds to a narrow dtype as the value itself would: toward zero, with the last bit set if inexact.
INLINE float round_to_odd(float value) { return value; }
INLINE float round_to_odd(bool value) { return value; }
INLINE float round_to_odd(double value) {
    float nearest = float(value);
    double back = nearest;
    unsigned away = fabs(back) > fabs(value), inexact = back < value || back > value;
    return __uint_as_float((__float_as_uint(nearest) - away) | inexact);
}
INLINE float round_to_odd(u64 value) {
    // The bits that a double has no room for fold into one.
    return round_to_odd(double(value >> 53 ? (value | (value & 0x7ff ? 0x800 : 0)) & ~0x7ffULL : value));
}
INLINE float round_to_odd(i64 value) {
    return value < 0 ? -round_to_odd(0 - u64(value)) : round_to_odd(u64(value));
}

INLINE unsigned short bfloat16_bits(float value) {
    unsigned bits = __float_as_uint(value);
    return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// The bits of a value in an integer dtype. Integers wrap; floats saturate, and NaN gives 0.
template <class T> INLINE u64 integer_bits(T value, int dtype) {
    if constexpr (is_float<T>) {
        bool is_signed = kind_of(dtype) == 'i';
        u64 highest = ~0ULL >> (64 - 8 * itemsize_of(dtype) + is_signed);
        T beyond = T(highest / 2 + 1) * 2;  // a power of two, so exact
        if (value >= beyond)
            return highest;
        if (is_signed && value <= -beyond)
            return ~highest;
        return value > 0 ? u64(value) : is_signed && value < 0 ? u64(i64(value)) : 0;
    } else {
        return u64(value);
    }
}

// A complex element gets its real part.
template <class T> INLINE void store(void *target, int dtype, T value) {
    if (dtype == BOOL) {
        at<unsigned char>(target) = value != T(0);
    } else if (kind_of(dtype) == 'i' || kind_of(dtype) == 'u') {
        u64 bits = integer_bits(value, dtype);
        switch (itemsize_of(dtype)) {
        case 1: at<unsigned char>(target) = bits; break;
        case 2: at<unsigned short>(target) = bits; break;
        case 4: at<unsigned>(target) = bits; break;
        default: at<u64>(target) = bits;
        }
    } else if (is_narrow(dtype)) {
        float odd = round_to_odd(value);
        if (is_float8(dtype))
            at<unsigned char>(target) = pc_float_to_float8(odd, FLOAT8_FORMAT);
        else if (dtype == FLOAT16)
            at<__half>(target) = __float2half_rn(odd);
        else
            at<unsigned short>(target) = bfloat16_bits(odd);
    } else if (dtype == FLOAT32 || dtype == COMPLEX64) {
        at<float>(target) = float(value);
    } else {
        at<double>(target) = double(value);
    }
}

INLINE void cast(char *target, int to, const char *source, int from) {
    double imaginary = kind_of(from) == 'c' ? load<double>(source + itemsize_of(from) / 2, from) : 0;
    if (to == BOOL && imaginary != 0)
        at<unsigned char>(target) = 1;
    else if (from == UINT64)
        store(target, to, at<u64>(source));
    else if (kind_of(from) != 'f' && kind_of(from) != 'c')
        store(target, to, load<i64>(source, from));
    else if (from == FLOAT64 || from == COMPLEX128)
        store(target, to, at<double>(source));
    else
        store(target, to, load<float>(source, from));
    if (to == COMPLEX64)
        at<float>(target + 4) = float(imaginary);
    if (to == COMPLEX128)
        at<double>(target + 8) = imaginary;
}

// What happens to one item: `width` bytes move as they are, or with no width, it is cast.
struct Move {
    i64 width, target_dtype, source_dtype;

    INLINE void operator()(void *target, const void *source) const {
        if (width)
            move_word(target, source, width);
        else
            cast((char *)target, target_dtype, (const char *)source, source_dtype);
    }
};
