/* Vector types of VECTOR_BYTES, which the including ISA file defines first. */
#include "arithmetic_kernels.h"
#include "half.h"

/* On POWER, Clang warns at each comparison of vectors, though only AltiVec's own types compare differently. */
#if defined(__clang__) && defined(__ALTIVEC__)
#pragma clang diagnostic ignored "-Wdeprecated-altivec-src-compat"
#endif

#define VECTOR_OF(type, name) typedef type name __attribute__((vector_size(VECTOR_BYTES)))
VECTOR_OF(float, floats);
VECTOR_OF(double, doubles);
VECTOR_OF(int16_t, shorts);
VECTOR_OF(int32_t, ints);
VECTOR_OF(uint32_t, words);
VECTOR_OF(uint64_t, longs);
VECTOR_OF(int64_t, signed_longs);

/* For functions whose `op`, `fold` and `format` are constants, so that one branch of each is compiled. */
#define SPECIALISED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { FLOATS = VECTOR_BYTES / sizeof(float) };

SPECIALISED words load(const void *address)
{
    words value;
    memcpy(&value, address, sizeof value);
    return value;
}

SPECIALISED void store(void *address, words value)
{
    memcpy(address, &value, sizeof value);
}

SPECIALISED words choose(words mask, words yes, words no)
{
    return (yes & mask) | (no & ~mask);
}

/* Subtracting zero keeps the sign of a zero, which adding it would not. */
SPECIALISED floats repeat(float value)
{
    return value - (floats){0};
}

SPECIALISED float add_lanes(floats value)
{
    typedef float quad __attribute__((vector_size(16)));
    union {
        floats whole;
        quad parts[FLOATS / 4];
    } lanes = {value};
    quad sum = lanes.parts[0];
    for (int k = 1; k < FLOATS / 4; k++)
        sum += lanes.parts[k];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}
