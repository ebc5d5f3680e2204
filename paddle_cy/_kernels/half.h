/* Scalar conversions for the narrow floats. Each narrowing rounds once, to nearest even. */
#ifndef PC_HALF_H
#define PC_HALF_H

#include <stdint.h>
#include <string.h>

#include "layout.h"

static inline uint32_t pc_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float pc_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds toward zero and sets the last bit when inexact. Rounding this float again, to a format at
 * least two bits shorter, gives what one rounding of the double would. */
static inline float pc_round_to_odd(double value)
{
    float nearest = (float)value;
    double back = nearest;
    uint32_t inexact = back < value || back > value;
    uint32_t away = __builtin_fabs(back) > __builtin_fabs(value);
    return pc_bits_float((pc_float_bits(nearest) - away) | inexact);
}

static inline float pc_bfloat16_to_float(uint16_t bits)
{
    return pc_bits_float((uint32_t)bits << 16);
}

static inline uint16_t pc_float_to_bfloat16(float value)
{
    uint32_t bits = pc_float_bits(value);
    uint32_t rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    return (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? (bits >> 16) | 0x40 : rounded);
}

/* NaNs come out quiet with their payload, as from the F16C and NEON instructions. */
static inline float pc_float16_to_float(uint16_t bits)
{
    uint32_t magnitude = bits & 0x7fff;
    uint32_t normal = (magnitude << 13) + (112u << 23);
    uint32_t special = (magnitude << 13) | 0x7f800000 | (magnitude > 0x7c00 ? 0x400000 : 0);
    uint32_t subnormal = pc_float_bits((float)(int32_t)magnitude * 0x1p-24f);
    uint32_t result = magnitude >= 0x7c00 ? special : magnitude < 0x400 ? subnormal : normal;
    return pc_bits_float(result | (uint32_t)(bits & 0x8000) << 16);
}

static inline uint16_t pc_float_to_float16(float value)
{
    uint32_t bits = pc_float_bits(value), magnitude = bits & 0x7fffffff;
    uint32_t normal = (magnitude - (112u << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    /* The floats next to 0.5 are 2^-24 apart, as the subnormals are, so the addition rounds for us. */
    uint32_t subnormal = pc_float_bits(pc_bits_float(magnitude) + 0.5f) - 0x3f000000;
    uint32_t special = magnitude > 0x7f800000 ? 0x7e00 | ((magnitude >> 13) & 0x3ff) : 0x7c00;
    uint32_t result = magnitude >= 0x47800000 ? special : magnitude < 0x38800000 ? subnormal : normal;
    return (uint16_t)(result | ((bits >> 16) & 0x8000));
}

#define PC_FLOAT8_INLINE static inline __attribute__((always_inline))
#include "float8.h"

static inline float pc_narrow_to_float(int dtype, uint16_t bits)
{
#define PC_WIDEN(code, ...) dtype == PC_##code ? pc_float8_to_float((uint8_t)bits, __VA_ARGS__):
    return PC_EACH_FLOAT8(PC_WIDEN) dtype == PC_FLOAT16 ? pc_float16_to_float(bits) : pc_bfloat16_to_float(bits);
}

static inline uint16_t pc_float_to_narrow(int dtype, float value)
{
#define PC_NARROW(code, ...) dtype == PC_##code ? pc_float_to_float8(value, __VA_ARGS__):
    return PC_EACH_FLOAT8(PC_NARROW) dtype == PC_FLOAT16 ? pc_float_to_float16(value) : pc_float_to_bfloat16(value);
}

#endif
