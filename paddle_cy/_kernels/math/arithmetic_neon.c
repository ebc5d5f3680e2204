/* The arithmetic kernels for NEON. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "vector.h"

SPECIALISED floats widen_float16(const char *address)
{
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const uint8_t *)address)));
}

SPECIALISED floats widen_bfloat16(const char *address)
{
    return (floats)vshll_n_u16(vreinterpret_u16_u8(vld1_u8((const uint8_t *)address)), 16);
}

SPECIALISED void narrow_float16(char *address, floats value)
{
    vst1_u8((uint8_t *)address, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)value)));
}

SPECIALISED void store_flags(char *address, shorts first, shorts second)
{
    store(address, (words)vuzp1q_u8((uint8x16_t)first, (uint8x16_t)second) & 0x01010101);
}

#include "folds_body.h"
#include "loops_body.h"

#define CHAIN_BLOCK 16
#include "chain_body.h"

SPECIALISED floats multiply_add(floats a, floats b, floats c)
{
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

#define PRODUCT_ROWS 8
#include "product_body.h"

const pc_arithmetic_kernels pc_arithmetic_neon = {ALL_LOOPS, ALL_FOLDS, ALL_PRODUCTS, .chain = &chain_kernels};
#endif
