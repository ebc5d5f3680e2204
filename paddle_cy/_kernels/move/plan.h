/* The copy planner: from two layouts to a kernel and a grid of tiles. plan.c decides, move.c runs. */
#ifndef PC_PLAN_H
#define PC_PLAN_H

#include "axes.h"
#include "cast/cast.h"
#include "move_kernels.h"

enum { PC_DST, PC_SRC };

enum {
    PC_ROW_STAGE = 8 << 10,      /* bytes of a tile that is passed over twice, and so must stay in L1 */
    PC_STREAM_TILE = 2 << 10,    /* the same when far from the cache, so that reads and writes overlap */
    PC_CROSSED_STAGE = 16 << 10, /* of a transposed tile that is cast or scattered afterwards */
    PC_SHARED_FROM = 384 << 10,  /* bytes of traffic, about 6 us, from which awake workers help */
    PC_STREAMED_RUN = 512,       /* bytes from which a run is worth writing past the cache */
    PC_STREAMED_RESULT = 4 << 20, /* bytes; a smaller one of a large pass is worth its place in the cache */
    PC_FEW_ELEMENTS = 128,       /* moved one by one in less time than a better kernel takes to set up */
    PC_MAX_LAYERS = 32,
    PC_MAX_SIDE = 512,           /* rows or columns of a transposed tile */
};

typedef enum { PC_STRIDED, PC_FILL, PC_SHUFFLE, PC_TRANSPOSE, PC_STEPPED_CAST } pc_kind;

/* Where a result is expected to be while it is written. A fresh page is in the cache, since the system
 * has only just cleared it. */
typedef enum { PC_IN_CORE, PC_IN_CACHE, PC_IN_MEMORY } pc_distance;

/* The rows or the columns of the tiles: `count` positions, `block` to a tile. In a transpose they may
 * run over several axes, which are then evenly spaced on one side only. */
typedef struct {
    int64_t count, block;
    int64_t strides[2]; /* of the innermost axis */
    int axis, ndim;     /* its place in the plan's shape; the outer ones follow it */
} pc_side;

typedef struct {
    _Alignas(PC_LINE) const pc_move_kernels *kernels;
    int64_t tiles, repeats;
    char *dst;
    const char *src;
    pc_kind kind;
    int streams;       /* the destination is written past the cache */
    int prefetches;
    int buffered;      /* a transposed tile's source is first copied to the workspace */
    int staged;        /* tiles are gathered in a buffer, and written or cast from there */
    pc_cast cast;      /* `first` is null for a plain move */
    int64_t items;     /* per element: a short contiguous run counts as one wide element */
    int64_t widths[2]; /* of an element */
    int64_t traffic;   /* an estimate of the bytes read and written, by whole cache lines */
    pc_side rows, columns;
    int ndim; /* axes outside the tiles; those of the sides are kept after them */
    /* Short axes between the rows and the columns. A tile is moved once at each pair of offsets. */
    int layers;
    int64_t layer_offsets[PC_MAX_LAYERS][2];
    int64_t shape[PC_MAX_RANK];
    pc_strides strides[2];
    pc_shuffle shuffle;
} pc_plan;

pc_distance pc_distance_of(const pc_layout *dst, int64_t bytes);

/* `distance` is that of the whole result, of which `dst` may be a part. A plan that is to run many times,
 * its `repeats`, can afford more preparation. Returns 0 if nothing is to move. */
int pc_plan_copy(pc_plan *plan, const pc_layout *dst, const pc_layout *src, pc_distance distance, int64_t repeats);
void pc_run_plan(const pc_plan *plan, int64_t chunks);

/* Runs the plan on this thread, for layouts that lie so many bytes from those that it was made for. */
void pc_repeat_plan(const pc_plan *plan, int64_t dst_shift, int64_t src_shift);

/* pc_copy for a part of a result. After its last part, a thread calls pc_end_stream. */
void pc_copy_part(const pc_layout *dst, const pc_layout *src, pc_distance distance, int may_share);
void pc_end_stream(pc_distance distance);

void pc_concat_at(const pc_layout *dst, const pc_layout *pieces, int64_t count, int axis, pc_distance distance);

/* The distance between buffered runs: an odd number of lines, which spreads them over the cache's sets. */
static inline int64_t pc_buffer_pitch(int64_t bytes)
{
    return (pc_divide_up(bytes, PC_LINE) | 1) * PC_LINE;
}

/* The rows that are written together from the buffer. */
static inline int64_t pc_buffer_band(int64_t width)
{
    return width == 1 ? PC_LANE : 8;
}

/* How many chunks work of this much traffic is worth cutting into; 1 means that threads would not pay.
 * It is never more than the threads that the work pays for, unless it pays for all. */
int64_t pc_chunks_for(int64_t traffic);

#endif
