/* What each ISA provides to the copy planner. The kernels know element widths, not dtypes. */
#ifndef PC_MOVE_KERNELS_H
#define PC_MOVE_KERNELS_H

#include "shuffle.h"

enum { PC_LINE = 64 }; /* bytes in a cache line */

/* Rows of elements that are `width` bytes each. A step goes to the next element, a pitch to the next row. */
typedef struct {
    char *dst;
    const char *src;
    int64_t rows, columns, width;
    int64_t dst_pitch, dst_step, src_pitch, src_step;
} pc_tile;

/* Element (r, c) moves from src + src_columns[c] + r * src_pitch to dst + dst_rows[r] + c * width. */
typedef struct {
    char *dst;
    const char *src;
    const int64_t *dst_rows, *src_columns;
    int64_t rows, columns, width, src_pitch;
    int prefetches;
    const int64_t *next_rows; /* as many `dst_rows` again, to prefetch instead of the next columns; or null */
} pc_crossed_tile;

/* One of several sources whose rows, `bytes` long and adjacent, are laid side by side. */
typedef struct {
    const char *src;
    int64_t bytes;
} pc_run;

typedef struct pc_move_kernels {
    void (*strided)(const pc_tile *tile); /* any steps */
    void (*fill)(const pc_tile *tile);    /* dense destination rows, src_step 0, width at most 16 */
    void (*transpose)(const pc_crossed_tile *tile);
    /* Packs each column of the tile's source into a run of the buffer. The runs are `pitch` bytes apart. */
    void (*fetch)(const pc_crossed_tile *tile, char *buffer, int64_t pitch);
    /* Rows from `first` to `end`. Reads and writes up to PC_LINE bytes past the last of them. */
    void (*join)(char *dst, const pc_run *runs, int count, int64_t first, int64_t end);
    /* The rest are null where the ISA lacks the instruction. */
    void (*shuffle)(const pc_shuffle *shuffle, const pc_tile *tile, const char *const *sources);
    /* The same past the cache, from one source, for a period that is one vector of at most four terms. */
    void (*stream_shuffle)(const pc_shuffle *shuffle, const pc_tile *tile);
    void (*stream)(const pc_tile *tile); /* dense rows of 8 bytes or more, written past the cache */
    void (*end_stream)(void);            /* before another thread may read what was streamed */
} pc_move_kernels;

extern const pc_move_kernels pc_move_portable, pc_move_avx2, pc_move_avx512, pc_move_neon;

#endif
