/* The layers' kernels for AVX-512. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#include "math/vector.h"

SPECIALISED floats fused(floats a, floats b, floats c)
{
#if defined(PC_EMULATE_AVX512)
    for (int k = 0; k < 2; k++)
        ((__m256 *)&c)[k] = _mm256_fmadd_ps(((__m256 *)&a)[k], ((__m256 *)&b)[k], ((__m256 *)&c)[k]);
    return c;
#else
    return _mm512_fmadd_ps(a, b, c);
#endif
}

SPECIALISED floats look_up(const float *table, words index)
{
#if defined(PC_EMULATE_AVX512)
    floats found;
    for (int k = 0; k < FLOATS; k++)
        found[k] = table[index[k] & 7];
    return found;
#else
    return _mm512_permutexvar_ps((__m512i)index, _mm512_broadcast_f32x8(_mm256_loadu_ps(table)));
#endif
}

#if defined(PC_EMULATE_AVX512)
#define at_most(a, limit) ((floats)choose((words)((a) > (limit)), (words)(limit), (words)(a)))
#define at_least(a, limit) ((floats)choose((words)((a) < (limit)), (words)(limit), (words)(a)))
#else
#define at_most(a, limit) ((floats)_mm512_min_ps(limit, a))
#define at_least(a, limit) ((floats)_mm512_max_ps(limit, a))
#define SCALE _mm512_scalef_ps
#endif

#define REGISTERS 32
#define TABLE pc_layers_avx512
#include "layers_body.h"
#endif
