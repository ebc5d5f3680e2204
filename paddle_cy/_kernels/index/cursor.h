/* Walks a shape in C order, one run along the last axis at a time. */
#ifndef PC_CURSOR_H
#define PC_CURSOR_H

#include "axes.h"

typedef struct {
    int last;
    const int64_t *shape;
    int64_t at[PC_MAX_RANK];
} pc_cursor;

/* pc_merge_axes, but a single element keeps one axis, which a cursor needs. */
static inline int pc_merge_to_runs(int ndim, int64_t *shape, int operands, pc_strides *strides)
{
    ndim = pc_merge_axes(ndim, shape, operands, strides);
    if (ndim)
        return ndim;
    shape[0] = 1;
    for (int k = 0; k < operands; k++)
        strides[k][0] = 0;
    return 1;
}

static inline void pc_cursor_start(pc_cursor *cursor, int ndim, const int64_t *shape, int64_t flat_index)
{
    cursor->last = ndim - 1;
    cursor->shape = shape;
    for (int axis = ndim - 1; axis > 0; flat_index /= shape[axis--])
        cursor->at[axis] = flat_index % shape[axis];
    cursor->at[0] = flat_index;
}

/* The elements left in this run, up to `limit`. */
static inline int64_t pc_cursor_run(const pc_cursor *cursor, int64_t limit)
{
    return pc_min(limit, cursor->shape[cursor->last] - cursor->at[cursor->last]);
}

static inline int64_t pc_cursor_offset(const pc_cursor *cursor, const int64_t *strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis <= cursor->last; axis++)
        offset += cursor->at[axis] * strides[axis];
    return offset;
}

/* `count` stays within the run. */
static inline void pc_cursor_advance(pc_cursor *cursor, int64_t count)
{
    int axis = cursor->last;
    for (cursor->at[axis] += count; axis > 0 && cursor->at[axis] == cursor->shape[axis]; cursor->at[--axis]++)
        cursor->at[axis] = 0;
}

#endif
