/* The cast loops, written so that the compiler vectorises them for the ISA of the including file.
 *
 * That file fills its table from ALL_CASTS, and from HALF_CASTS, whose three loops it writes itself. */
#include "cast.h"
#include "half.h"

#undef UNALIGNED /* MinGW has one */
#define UNALIGNED(type, name) typedef type name __attribute__((aligned(1)))
UNALIGNED(uint8_t, BOOL_item);
UNALIGNED(int8_t, INT8_item);
UNALIGNED(int16_t, INT16_item);
UNALIGNED(int32_t, INT32_item);
UNALIGNED(int64_t, INT64_item);
UNALIGNED(uint8_t, UINT8_item);
UNALIGNED(uint16_t, UINT16_item);
UNALIGNED(uint32_t, UINT32_item);
UNALIGNED(uint64_t, UINT64_item);
UNALIGNED(uint16_t, FLOAT16_item);
UNALIGNED(uint16_t, BFLOAT16_item);
UNALIGNED(float, FLOAT32_item);
UNALIGNED(float, ODD_FLOAT32_item);
UNALIGNED(double, FLOAT64_item);
UNALIGNED(float, COMPLEX64_item);
UNALIGNED(double, COMPLEX128_item);

/* Element i of a source, by its kind. */
#define REAL_FLAG (in[i] != 0)
#define REAL_PLAIN in[i]
#define REAL_PAIR in[2 * i]
#define IMAG_FLAG 0
#define IMAG_PLAIN 0
#define IMAG_PAIR in[2 * i + 1]

/* `max` + 1 is a power of two, so unlike `max` it is exact in the source's type. */
#define SATURATE(type, value, min, max)                                                                      \
    __extension__({                                                                                          \
        __auto_type v = (value);                                                                             \
        __typeof__(v + 0) low = (min), beyond = (__typeof__(v + 0))((max) / 2 + 1) * 2;                      \
        __typeof__(v + 0) number = v == v ? v : 0, floored = number > low ? number : low;                    \
        sizeof(type) < 4   ? (type)(int32_t)(floored < (max) ? floored : (max))                              \
        : floored < beyond ? (type)floored                                                                   \
                           : (max);                                                                          \
    })

/* Folds the bits that a double has no room for into one sticky bit. */
#define STICKY(value, is_large) ((is_large) ? ((value) | (((value) & 0x7ff) ? 0x800 : 0)) & ~0x7ffLL : (value))

static inline double sticky_int64(int64_t value)
{
    return (double)STICKY(value, value >= 1LL << 53 || value <= -(1LL << 53));
}

static inline double sticky_uint64(uint64_t value)
{
    return (double)STICKY(value, value >> 53);
}

/* For AArch64 and POWER, Clang 20 takes vectors of 64-bit integers to float by way of double, and so rounds twice. */
#if defined(__clang__) && !defined(__x86_64__)
#define FOR_FLOAT(value) _Generic(value, int64_t: sticky_int64(value), uint64_t: sticky_uint64(value), default: value)
#else
#define FOR_FLOAT(value) value
#endif

#define PUT_TRUTH(kind) out[i] = (REAL_##kind != 0) | (IMAG_##kind != 0)
#define PUT_VALUE(kind) out[i] = REAL_##kind
#define PUT_PAIR(kind, real) out[2 * i] = real, out[2 * i + 1] = IMAG_##kind

/* Each list calls X(from, to, statement). */
#define TO_NON_INTEGERS(X, from, kind)                                                                       \
    X(from, BOOL, PUT_TRUTH(kind))                                                                           \
    X(from, FLOAT32, out[i] = FOR_FLOAT(REAL_##kind))                                                        \
    X(from, FLOAT64, PUT_VALUE(kind))                                                                        \
    X(from, COMPLEX64, PUT_PAIR(kind, FOR_FLOAT(REAL_##kind)))                                               \
    X(from, COMPLEX128, PUT_PAIR(kind, REAL_##kind))

/* Wrapping gives a signed and an unsigned result the same bits, so one loop serves both. */
#define FROM_INTEGER(X, WRAP, from, kind)                                                                    \
    TO_NON_INTEGERS(X, from, kind)                                                                           \
    WRAP(from, INT8, PUT_VALUE(kind))                                                                        \
    WRAP(from, INT16, PUT_VALUE(kind))                                                                       \
    WRAP(from, INT32, PUT_VALUE(kind))                                                                       \
    WRAP(from, INT64, PUT_VALUE(kind))

#define TO_WIDTH(X, from, kind, bits)                                                                        \
    X(from, INT##bits, out[i] = SATURATE(int##bits##_t, REAL_##kind, INT##bits##_MIN, INT##bits##_MAX))      \
    X(from, UINT##bits, out[i] = SATURATE(uint##bits##_t, REAL_##kind, 0, UINT##bits##_MAX))

#define FROM_FLOAT(X, from, kind)                                                                            \
    TO_NON_INTEGERS(X, from, kind)                                                                           \
    TO_WIDTH(X, from, kind, 8)                                                                               \
    TO_WIDTH(X, from, kind, 16)                                                                              \
    TO_WIDTH(X, from, kind, 32)                                                                              \
    TO_WIDTH(X, from, kind, 64)

#define FROM_INTEGERS(X, WRAP)                                                                               \
    FROM_INTEGER(X, WRAP, BOOL, FLAG)                                                                        \
    FROM_INTEGER(X, WRAP, INT8, PLAIN)                                                                       \
    FROM_INTEGER(X, WRAP, INT16, PLAIN)                                                                      \
    FROM_INTEGER(X, WRAP, INT32, PLAIN)                                                                      \
    FROM_INTEGER(X, WRAP, INT64, PLAIN)                                                                      \
    FROM_INTEGER(X, WRAP, UINT8, PLAIN)                                                                      \
    FROM_INTEGER(X, WRAP, UINT16, PLAIN)                                                                     \
    FROM_INTEGER(X, WRAP, UINT32, PLAIN)                                                                     \
    FROM_INTEGER(X, WRAP, UINT64, PLAIN)

#define EACH_CAST(X, WRAP)                                                                                   \
    FROM_INTEGERS(X, WRAP)                                                                                   \
    FROM_FLOAT(X, FLOAT32, PLAIN)                                                                            \
    FROM_FLOAT(X, FLOAT64, PLAIN)                                                                            \
    FROM_FLOAT(X, COMPLEX64, PAIR)                                                                           \
    FROM_FLOAT(X, COMPLEX128, PAIR)                                                                          \
    X(INT32, ODD_FLOAT32, out[i] = pc_round_to_odd(in[i]))                                                   \
    X(UINT32, ODD_FLOAT32, out[i] = pc_round_to_odd(in[i]))                                                  \
    X(INT64, ODD_FLOAT32, out[i] = pc_round_to_odd(sticky_int64(in[i])))                                     \
    X(UINT64, ODD_FLOAT32, out[i] = pc_round_to_odd(sticky_uint64(in[i])))                                   \
    X(FLOAT64, ODD_FLOAT32, out[i] = pc_round_to_odd(in[i]))                                                 \
    X(COMPLEX128, ODD_FLOAT32, out[i] = pc_round_to_odd(in[2 * i]))                                          \
    X(BFLOAT16, FLOAT32, out[i] = pc_bfloat16_to_float(in[i]))

/* A loop that the table leaves out is never compiled. */
#define DEFINE_CAST(from, to, statement)                                                                     \
    __attribute__((unused)) static inline void from##_to_##to(char *restrict dst, const char *restrict src,  \
                                                              int64_t count)                                 \
    {                                                                                                        \
        const from##_item *in = (const from##_item *)src;                                                    \
        to##_item *out = (to##_item *)dst;                                                                   \
        for (int64_t i = 0; i < count; i++)                                                                  \
            statement;                                                                                       \
    }
EACH_CAST(DEFINE_CAST, DEFINE_CAST)

#define DEFINE_FLOAT8(code, ...)                                                                             \
    typedef uint8_t code##_item;                                                                             \
    DEFINE_CAST(code, FLOAT32, out[i] = pc_float8_to_float(in[i], __VA_ARGS__))                              \
    DEFINE_CAST(FLOAT32, code, out[i] = pc_float_to_float8(in[i], __VA_ARGS__))
PC_EACH_FLOAT8(DEFINE_FLOAT8)

#define CAST(from, to) [PC_##from][PC_##to] = from##_to_##to,
#define LIST_CAST(from, to, statement) CAST(from, to)
#define LIST_WRAP(from, to, statement) CAST(from, to)[PC_##from][PC_U##to] = from##_to_##to,
#define LIST_FLOAT8(code, ...) CAST(code, FLOAT32) CAST(FLOAT32, code)
#define FLOAT8_CASTS PC_EACH_FLOAT8(LIST_FLOAT8)
#define ALL_CASTS EACH_CAST(LIST_CAST, LIST_WRAP) FLOAT8_CASTS
#define HALF_CASTS CAST(FLOAT16, FLOAT32) CAST(FLOAT32, FLOAT16) CAST(FLOAT32, BFLOAT16)
