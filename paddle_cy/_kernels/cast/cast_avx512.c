/* The casts that AVX2 must do one element at a time, or in several steps, for want of an instruction:
 * those between floats and 64-bit or unsigned integers. And float8's, which are bound by arithmetic.
 * The rest already run at the speed of the cache. */
#if defined(__x86_64__)
#include "cast_body.h"

#define BOTH_WAYS(integer) CAST(integer, FLOAT32) CAST(integer, FLOAT64) CAST(FLOAT32, integer) CAST(FLOAT64, integer)

const pc_cast_kernels pc_casts_avx512 = {{BOTH_WAYS(INT64) BOTH_WAYS(UINT64) BOTH_WAYS(UINT32)
                                           CAST(INT64, ODD_FLOAT32) CAST(UINT64, ODD_FLOAT32) FLOAT8_CASTS}};
#endif
