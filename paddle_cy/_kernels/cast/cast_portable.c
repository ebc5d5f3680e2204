/* The cast loops for any CPU. On AArch64 the compiler makes NEON code of them. */
#include "cast_body.h"

DEFINE_CAST(FLOAT16, FLOAT32, out[i] = pc_float16_to_float(in[i]))
DEFINE_CAST(FLOAT32, FLOAT16, out[i] = pc_float_to_float16(in[i]))
DEFINE_CAST(FLOAT32, BFLOAT16, out[i] = pc_float_to_bfloat16(in[i]))

const pc_cast_kernels pc_casts_portable = {{ALL_CASTS HALF_CASTS}};
