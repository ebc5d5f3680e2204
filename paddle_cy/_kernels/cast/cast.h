/* Casts between contiguous runs of any two dtypes, at any alignment. */
#ifndef PC_CAST_H
#define PC_CAST_H

#include "layout.h"

typedef void (*pc_cast_fn)(char *restrict dst, const char *restrict src, int64_t count);

typedef void (*pc_stepped_cast_fn)(char *dst, int64_t dst_step, const char *src, int64_t src_step, int64_t count);

/* A cast with a narrow float on one side takes two steps, through float32. */
typedef struct {
    pc_cast_fn first, second;
    pc_stepped_cast_fn stepped; /* or null */
    int dst_size, src_size;
} pc_cast;

/* Whether the cast is a plain move: the same dtype, or integers of one width. */
static inline int pc_cast_keeps_bits(int to, int from)
{
    return to == from || (pc_is_integer(to) && pc_is_integer(from) && pc_itemsize(to) == pc_itemsize(from));
}

pc_cast pc_find_cast(int to, int from); /* for the ISA in use; the dtypes differ */
void pc_run_cast(const pc_cast *cast, char *dst, const char *src, int64_t count);

/* What each ISA provides, as table[from][to]. A null entry falls back on the next ISA down. The extra
 * column is float32 rounded to odd, from which a narrow float is rounded as if directly. */
enum { PC_ODD_FLOAT32 = PC_DTYPE_COUNT };
typedef struct pc_cast_kernels {
    pc_cast_fn loops[PC_DTYPE_COUNT][PC_DTYPE_COUNT + 1];
} pc_cast_kernels;
extern const pc_cast_kernels pc_casts_portable, pc_casts_avx2, pc_casts_avx512, pc_casts_neon;

/* Loops over spaced items, for the casts so cheap that gathering first would cost more than vectors save. */
extern const pc_stepped_cast_fn pc_stepped_casts[PC_DTYPE_COUNT][PC_DTYPE_COUNT];

#endif
