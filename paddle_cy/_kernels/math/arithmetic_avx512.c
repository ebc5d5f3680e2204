/* The elementwise arithmetic for AVX-512. Comparisons of narrow floats, and reductions, are AVX2's. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#include "vector.h"

SPECIALISED floats widen_float16(const char *address)
{
#if defined(PC_EMULATE_AVX512)
    const __m128i_u *halves = (const void *)address;
    return (floats)load((__m256[]){_mm256_cvtph_ps(halves[0]), _mm256_cvtph_ps(halves[1])});
#else
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)address));
#endif
}

SPECIALISED void narrow_float16(char *address, floats value)
{
#if defined(PC_EMULATE_AVX512)
    for (int k = 0; k < 2; k++)
        ((__m128i_u *)address)[k] = _mm256_cvtps_ph(((__m256 *)&value)[k], _MM_FROUND_TO_NEAREST_INT);
#else
    _mm256_storeu_si256((void *)address, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#endif
}

#include "loops_body.h"

const pc_arithmetic_kernels pc_arithmetic_avx512 = {ALL_LOOPS};
#endif
