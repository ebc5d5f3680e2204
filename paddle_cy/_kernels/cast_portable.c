/* The cast loops for any CPU. */
#include "cast_body.h"

static void widen_float16(char *restrict dst, const char *restrict src, int64_t count)
{
    widen_each(dst, src, 0, count);
}

static void narrow_float16(char *restrict dst, const char *restrict src, int64_t count)
{
    narrow_each(dst, src, 0, count);
}

const pc_cast_table pc_casts_portable = {ALL_CASTS};
