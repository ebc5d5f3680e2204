/* The arithmetic kernels for AVX2, with F16C for float16. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#include "vector.h"

SPECIALISED floats widen_float16(const char *address)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)address));
}

SPECIALISED floats widen_bfloat16(const char *address)
{
    return (floats)((words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)address)) << 16);
}

SPECIALISED void narrow_float16(char *address, floats value)
{
    _mm_storeu_si128((void *)address, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

SPECIALISED void store_flags(char *address, shorts first, shorts second)
{
    __m256i packed = _mm256_packs_epi16((__m256i)first, (__m256i)second);
    store(address, (words)_mm256_permute4x64_epi64(packed, 0xd8) & 0x01010101);
}

/* The mask of an unordered comparison is itself a NaN. */
#define HAS_EXTREME
SPECIALISED words extreme(int format, int greater, words a, words b)
{
    if (format == PC_FLOAT64) {
        doubles x = (doubles)a, y = (doubles)b;
        return (words)(greater ? _mm256_max_pd(x, y) : _mm256_min_pd(x, y)) | (words)_mm256_cmp_pd(x, y, _CMP_UNORD_Q);
    }
    floats x = (floats)a, y = (floats)b;
    return (words)(greater ? _mm256_max_ps(x, y) : _mm256_min_ps(x, y)) | (words)_mm256_cmp_ps(x, y, _CMP_UNORD_Q);
}

#include "folds_body.h"
#include "loops_body.h"

const pc_arithmetic_kernels pc_arithmetic_avx2 = {ALL_LOOPS, ALL_FOLDS};
#endif
