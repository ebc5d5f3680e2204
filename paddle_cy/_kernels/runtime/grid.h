/* A shape cut into blocks, and a walk over them in which the last axis turns fastest. */
#ifndef PC_GRID_H
#define PC_GRID_H

#include "axes.h"

typedef struct {
    int ndim;
    int64_t shape[PC_MAX_RANK], block[PC_MAX_RANK];
} pc_grid;

/* The number of blocks over the axes from `first` on. */
static inline int64_t pc_count_blocks(const pc_grid *grid, int first)
{
    int64_t count = 1;
    for (int axis = first; axis < grid->ndim; axis++)
        count *= pc_divide_up(grid->shape[axis], grid->block[axis]);
    return count;
}

/* A block is known by its `corner`: the indices of its first element. */
static inline void pc_seek_block(const pc_grid *grid, int64_t *corner, int64_t number)
{
    for (int axis = grid->ndim - 1; axis >= 0; axis--) {
        corner[axis] = 0;
        if (number) {
            int64_t across = pc_divide_up(grid->shape[axis], grid->block[axis]);
            corner[axis] = number % across * grid->block[axis];
            number /= across;
        }
    }
}

static inline void pc_next_block(const pc_grid *grid, int64_t *corner)
{
    for (int axis = grid->ndim - 1; axis >= 0 && (corner[axis] += grid->block[axis]) >= grid->shape[axis]; axis--)
        corner[axis] = 0;
}

static inline int64_t pc_block_extent(const pc_grid *grid, const int64_t *corner, int axis)
{
    return pc_min(grid->block[axis], grid->shape[axis] - corner[axis]);
}

static inline int64_t pc_block_offset(const pc_grid *grid, const int64_t *corner, const int64_t *strides)
{
    int64_t offset = 0;
    for (int axis = 0; axis < grid->ndim; axis++)
        offset += corner[axis] * strides[axis];
    return offset;
}

#endif
