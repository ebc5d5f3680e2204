/* The layers' kernels for NEON. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_BYTES 16
#include "math/vector.h"

#define fused(a, b, c) ((floats)vfmaq_f32((float32x4_t)(c), (float32x4_t)(a), (float32x4_t)(b)))
#define at_most(a, limit) ((floats)vminq_f32((float32x4_t)(a), (float32x4_t)(limit)))
#define at_least(a, limit) ((floats)vmaxq_f32((float32x4_t)(a), (float32x4_t)(limit)))

SPECIALISED floats look_up(const float *table, words index)
{
    uint8x16x2_t bytes = {{(uint8x16_t)load(table), (uint8x16_t)load(table + 4)}};
    return (floats)vqtbl2q_u8(bytes, (uint8x16_t)((index & 7) * 0x04040404 + 0x03020100));
}

#define REGISTERS 32
#define TABLE pc_layers_neon
#include "layers_body.h"
#endif
