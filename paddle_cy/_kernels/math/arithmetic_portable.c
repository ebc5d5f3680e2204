/* The arithmetic kernels for any CPU. */
#define VECTOR_BYTES 16
#include "vector.h"

typedef uint16_t four_halves __attribute__((vector_size(8), aligned(1)));
typedef int8_t eight_flags __attribute__((vector_size(8), aligned(1)));

/* The float16 conversions are long, and inlining them would triple the time to compile. */
static __attribute__((noinline)) floats widen_float16(const char *address)
{
    four_halves bits = *(const four_halves *)address;
    floats value;
    for (int k = 0; k < FLOATS; k++)
        value[k] = pc_float16_to_float(bits[k]);
    return value;
}

static __attribute__((noinline)) void narrow_float16(char *address, floats value)
{
    for (int k = 0; k < FLOATS; k++)
        (*(four_halves *)address)[k] = pc_float_to_float16(value[k]);
}

SPECIALISED floats widen_bfloat16(const char *address)
{
    return (floats)(__builtin_convertvector(*(const four_halves *)address, words) << 16);
}

SPECIALISED void store_flags(char *address, shorts first, shorts second)
{
    ((eight_flags *)address)[0] = __builtin_convertvector(first & 1, eight_flags);
    ((eight_flags *)address)[1] = __builtin_convertvector(second & 1, eight_flags);
}

#include "folds_body.h"
#include "loops_body.h"

#define CHAIN_BLOCK 8
#include "chain_body.h"

SPECIALISED floats multiply_add(floats a, floats b, floats c)
{
    return a * b + c;
}

#define PRODUCT_ROWS 4
#define PRODUCT_STAGES_FLOAT8
#include "product_body.h"

const pc_arithmetic_kernels pc_arithmetic_portable = {ALL_LOOPS, ALL_FOLDS, ALL_PRODUCTS, .chain = &chain_kernels};
