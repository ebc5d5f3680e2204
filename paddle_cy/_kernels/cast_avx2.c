/* The cast loops for AVX2, with F16C for float16. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "cast_body.h"

static void widen_float16(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps((float *)(dst + 4 * i), _mm256_cvtph_ps(_mm_loadu_si128((const void *)(src + 2 * i))));
    for (; i < count; i++)
        ((FLOAT32_item *)dst)[i] = _cvtsh_ss(((const UINT16_item *)src)[i]);
}

static void narrow_float16(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(dst + 2 * i),
                         _mm256_cvtps_ph(_mm256_loadu_ps((const float *)(src + 4 * i)), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        ((UINT16_item *)dst)[i] = _cvtss_sh(((const FLOAT32_item *)src)[i], _MM_FROUND_TO_NEAREST_INT);
}

const pc_cast_table pc_casts_avx2 = {ALL_CASTS};
#endif
