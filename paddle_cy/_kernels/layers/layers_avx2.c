/* The layers' kernels for AVX2. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#include "math/vector.h"

#define fused(a, b, c) ((floats)_mm256_fmadd_ps(a, b, c))
#define at_most(a, limit) ((floats)_mm256_min_ps(limit, a))
#define at_least(a, limit) ((floats)_mm256_max_ps(limit, a))
#define look_up(table, index) ((floats)_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), (__m256i)(index)))

#define REGISTERS 16
#define TABLE pc_layers_avx2
#include "layers_body.h"
#endif
