/* The casts that NEON has instructions for and the compiler does not find: float16's. */
#if defined(__aarch64__)
#include <arm_neon.h>

#include "cast_body.h"

static void FLOAT16_to_FLOAT32(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        float16x8_t halves = (float16x8_t)vld1q_u8((const uint8_t *)src + 2 * i);
        vst1q_u8((uint8_t *)dst + 4 * i, (uint8x16_t)vcvt_f32_f16(vget_low_f16(halves)));
        vst1q_u8((uint8_t *)dst + 4 * i + 16, (uint8x16_t)vcvt_high_f32_f16(halves));
    }
    for (; i < count; i++)
        ((FLOAT32_item *)dst)[i] = pc_float16_to_float(((const FLOAT16_item *)src)[i]);
}

static void FLOAT32_to_FLOAT16(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        float32x4_t low = (float32x4_t)vld1q_u8((const uint8_t *)src + 4 * i);
        float32x4_t high = (float32x4_t)vld1q_u8((const uint8_t *)src + 4 * i + 16);
        vst1q_u8((uint8_t *)dst + 2 * i, (uint8x16_t)vcvt_high_f16_f32(vcvt_f16_f32(low), high));
    }
    for (; i < count; i++)
        ((FLOAT16_item *)dst)[i] = pc_float_to_float16(((const FLOAT32_item *)src)[i]);
}

const pc_cast_kernels pc_casts_neon = {{CAST(FLOAT16, FLOAT32) CAST(FLOAT32, FLOAT16)}};
#endif
