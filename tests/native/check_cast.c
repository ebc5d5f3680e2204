/* Every cast against the rules. They are worked out without long double, which is only a double on Apple's CPUs
 * and with musl on POWER. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "runtime/isa.h"
#include "move/move.h"

static const struct {
    int exponent_bits, fraction_bits;
    int bias, nan; /* of a format with no infinity */
} formats[PC_DTYPE_COUNT] = {
    [PC_FLOAT16] = {5, 10}, [PC_BFLOAT16] = {8, 7}, [PC_FLOAT32] = {8, 23}, [PC_FLOAT64] = {11, 52},
    [PC_COMPLEX64] = {8, 23}, [PC_COMPLEX128] = {11, 52}, [PC_FLOAT8_E5M2] = {5, 2},
    [PC_FLOAT8_E4M3FN] = {4, 3, 7, 0x7f}, [PC_FLOAT8_E4M3FNUZ] = {4, 3, 8, 0x80},
    [PC_FLOAT8_E5M2FNUZ] = {5, 2, 16, 0x80}, [PC_FLOAT8_E8M0FNU] = {8, 0, 127, 0xff},
};

/* A pattern with no sign, as if none were NaN. */
static double finite_value(int dtype, int bits)
{
    int width = formats[dtype].fraction_bits, exponent = bits >> width, fraction = bits - (exponent << width);
    return ldexp(exponent || !width ? (1 << width) + fraction : 2 * fraction, exponent - formats[dtype].bias - width);
}

static double decode_finite(int dtype, int bits)
{
    int sign = formats[dtype].fraction_bits ? bits & 0x80 : 0;
    if (bits == formats[dtype].nan || bits - sign == formats[dtype].nan)
        return NAN;
    return (sign ? -1 : 1) * finite_value(dtype, bits - sign);
}

/* Searches for the nearest pattern. The one after the largest number is NaN. */
static uint64_t encode_finite(int dtype, double value)
{
    int nan = formats[dtype].nan, is_signed = formats[dtype].fraction_bits > 0, bits = 0;
    if (isnan(value) || (!is_signed && value <= 0))
        return (uint64_t)nan;
    for (int step = 128; step; step /= 2) {
        int next = bits + step;
        double middle = (finite_value(dtype, next - 1) + finite_value(dtype, next)) / 2;
        if (next <= nan && (fabs(value) > middle || (fabs(value) == middle && (!is_signed || next % 2 == 0))))
            bits = next;
    }
    return (uint64_t)(signbit(value) && (bits || nan != 0x80) ? bits | 0x80 : bits);
}

static int part_size(int dtype)
{
    return pc_itemsize(dtype) / (dtype >= PC_COMPLEX64 ? 2 : 1);
}

/* An integer or a bool in 64 bits, with its sign extended. */
static uint64_t extended(int dtype, const char *item)
{
    uint64_t bits = 0, sign = dtype <= PC_INT64 ? 1ULL << (8 * pc_itemsize(dtype) - 1) : 0;
    memcpy(&bits, item, (size_t)pc_itemsize(dtype));
    return dtype == PC_BOOL ? bits != 0 : (bits ^ sign) - sign;
}

/* Of more than 53 bits, the last stands for all the rest; so the result rounds to fewer as the integer does. */
static double decode_integer(int dtype, const char *item)
{
    uint64_t bits = extended(dtype, item);
    int is_negative = dtype <= PC_INT64 && bits >> 63, exponent = 0;
    for (bits = is_negative ? -bits : bits; bits >> 53; exponent++)
        bits = bits >> 1 | (bits & 1);
    return ldexp(is_negative ? -(double)bits : (double)bits, exponent);
}

static double decode(int dtype, const char *part)
{
    if (dtype <= PC_UINT64)
        return decode_integer(dtype, part);
    uint64_t bits = 0;
    int width = 8 * part_size(dtype), fraction_bits = formats[dtype].fraction_bits;
    memcpy(&bits, part, (size_t)width / 8);
    if (formats[dtype].nan)
        return decode_finite(dtype, (int)bits);
    int top = (1 << formats[dtype].exponent_bits) - 1, exponent = (int)(bits >> fraction_bits) & top;
    uint64_t one = 1ULL << fraction_bits, fraction = bits & (one - 1);
    double value = exponent == top
                            ? (fraction ? NAN : INFINITY)
                            : ldexp(exponent ? one + fraction : 2 * fraction, exponent - top / 2 - fraction_bits);
    return bits >> (width - 1) ? -value : value;
}

static uint64_t encode_float(int dtype, double value)
{
    if (formats[dtype].nan)
        return encode_finite(dtype, value);
    int fraction_bits = formats[dtype].fraction_bits, top = (1 << formats[dtype].exponent_bits) - 1;
    uint64_t infinity = (uint64_t)top << fraction_bits, bits = infinity;
    if (isnan(value))
        return infinity | 1;
    int exponent = value == 0 || ilogb(value) < 1 - top / 2 ? 1 - top / 2 : ilogb(value);
    if (exponent <= top / 2)
        bits = ((uint64_t)(exponent + top / 2 - 1) << fraction_bits) +
               (uint64_t)rint(ldexp(fabs(value), fraction_bits - exponent));
    return bits | (uint64_t)(signbit(value) != 0) << (8 * part_size(dtype) - 1);
}

static uint64_t saturated(int dtype, double value)
{
    int is_signed = dtype <= PC_INT64, digits = 8 * pc_itemsize(dtype) - is_signed;
    uint64_t most = UINT64_MAX >> (64 - digits);
    if (fabs(value) >= ldexp(1, digits))
        return value > 0 ? most : is_signed ? ~most : 0;
    return value > 0 ? (uint64_t)value : value < 0 && is_signed ? (uint64_t)(int64_t)value : 0;
}

void reference_cast(int to, char *dst, int from, const char *src)
{
    double real = decode(from, src), imaginary = from >= PC_COMPLEX64 ? decode(from, src + part_size(from)) : 0;
    uint64_t parts[2] = {real != 0 || imaginary != 0};
    if (from <= PC_UINT64 && formats[to].fraction_bits == 52)
        real = from == PC_UINT64 ? (double)extended(from, src) : (double)(int64_t)extended(from, src);
    if (to > PC_UINT64) {
        parts[0] = encode_float(to, real);
        parts[1] = encode_float(to, imaginary);
    } else if (to != PC_BOOL) {
        parts[0] = from > PC_UINT64 ? saturated(to, real) : extended(from, src);
    }
    for (int k = 0; k * part_size(to) < pc_itemsize(to); k++)
        memcpy(dst + k * part_size(to), &parts[k], (size_t)part_size(to));
}

/* Random bits, or a value at or next to a power of two or a tie of some narrower format. */
static void awkward_part(int dtype, char *part)
{
    uint64_t bits = random_bits();
    int kind = (int)random_below(8), scale = (int)RANDOM_OF(random_below(66), random_below(66), -random_below(150));
    if (kind > 1) {
        int digits = (int)RANDOM_OF(0, 1, 3, 4, 8, 11, 24, 53);
        uint64_t mantissa = 1ULL << digits | (bits & ((1ULL << digits) - 1)), sign = random_below(2) ? 1 : UINT64_MAX;
        double value = kind != 2 ? ldexp((double)mantissa, scale - digits) : random_below(2) ? 0 : INFINITY;
        if (dtype > PC_UINT64)
            bits = encode_float(dtype, sign == 1 ? value : -value);
        else
            bits = kind == 2 || scale < 0 || scale > 63 ? 0 : (mantissa << (63 - digits) >> (63 - scale)) * sign;
        bits += (uint64_t)(random_below(3) - 1);
    }
    memcpy(part, &bits, (size_t)part_size(dtype));
}

static void check_pair(int to, const array *src)
{
    int from = src->layout.dtype, isa = pc_get_isa(), size = part_size(to);
    array dst, portable;
    array_new(&dst, to, 1, src->shape, 0);
    array_new(&portable, to, 1, src->shape, 0);
    pc_copy(&dst.layout, &src->layout);
    pc_set_isa(PC_ISA_PORTABLE);
    pc_copy(&portable.layout, &src->layout);
    pc_set_isa(isa);
    REQUIRE(!memcmp(dst.buffer.bytes, portable.buffer.bytes, (size_t)dst.buffer.size), "ISAs differ, %d to %d",
            from, to);
    for (int64_t i = 0; i < src->shape[0]; i++) {
        char wanted[16], *got = element_at(&dst.layout, i), *input = element_at(&src->layout, i);
        reference_cast(to, wanted, from, input);
        for (int at = 0; at < pc_itemsize(to); at += size)
            REQUIRE(to == from ? !memcmp(got + at, input + at, (size_t)size)
                    : isnan(decode(to, wanted + at)) ? isnan(decode(to, got + at))
                                                     : !memcmp(got + at, wanted + at, (size_t)size),
                    "dtype %d to %d: %a became %a", from, to, decode(from, input), decode(to, got + at));
    }
    guarded_free(dst.buffer);
    guarded_free(portable.buffer);
}

CHECK(casts_follow_the_rules, EACH_ISA)
{
    for (int from = 0; from < PC_DTYPE_COUNT; from++) {
        for (int to = 0; to < PC_DTYPE_COUNT; to++) {
            array src;
            array_new(&src, from, 1, (int64_t[]){rounds + 1 + random_below(64)}, 0);
            for (int64_t at = 0; at < src.buffer.size; at += part_size(from))
                awkward_part(from, src.buffer.bytes + at);
            check_pair(to, &src);
            guarded_free(src.buffer);
        }
    }
}

CHECK(every_16_bit_float_casts_right, EACH_ISA)
{
    for (int from = PC_FLOAT16; from <= PC_BFLOAT16; from++) {
        array src;
        array_new(&src, from, 1, (int64_t[]){1 << 16}, 0);
        for (int bits = 0; bits < 1 << 16; bits++)
            memcpy(src.buffer.bytes + 2 * bits, &bits, 2);
        for (int to = PC_FLOAT8_E4M3FN; to <= PC_FLOAT32; to++)
            check_pair(to, &src);
        guarded_free(src.buffer);
    }
}
