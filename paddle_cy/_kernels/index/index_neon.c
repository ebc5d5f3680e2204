/* The indexing loops for NEON. */
#if defined(__aarch64__)
#include <arm_neon.h>

#include "index_body.h"

/* NEON cannot multiply lanes of 64 bits, and two lanes gain nothing over the plain loop. */
INLINE int64_t locate_vectors(int64_t *offsets, const int64_t *before, pc_index_run run, int64_t count)
{
    (void)offsets, (void)before, (void)run, (void)count;
    return 0;
}

INLINE uint64_t pack_word(const char *flags)
{
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    uint8x16_t parts[4];
    for (int k = 0; k < 4; k++) {
        uint8x16_t bytes = vld1q_u8((const uint8_t *)flags + 16 * k);
        parts[k] = vandq_u8(vtstq_u8(bytes, bytes), weights);
    }
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(parts[0], parts[1]), vpaddq_u8(parts[2], parts[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

INLINE void fill_word(char *dst, uint64_t value, uint64_t word, int width)
{
    fill_each(dst, value, word, width);
}

INLINE void compress_step(char *dst, const char *src, unsigned flags, int width)
{
    const uint8x16_t bytes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    uint8x8_t positions = vld1_u8((const uint8_t *)&pc_bit_positions[flags]);
    if (width == 1) {
        vst1_u8((uint8_t *)dst, vtbl1_u8(vld1_u8((const uint8_t *)src), positions));
        return;
    }
    uint8x16_t cells = vqtbl1q_u8(vcombine_u8(positions, positions), bytes / (uint8_t)width);
    uint8x16_t order = cells * (uint8_t)width + bytes % (uint8_t)width;
    vst1q_u8((uint8_t *)dst, vqtbl1q_u8(vld1q_u8((const uint8_t *)src), order));
}

DEFINE_COMPRESS(compress_step, width == 1 ? 8 : 16 / width)

const pc_index_kernels pc_index_neon = INDEX_KERNELS(compress);
#endif
