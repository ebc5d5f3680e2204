/* Simplifies the axes of a loop over several operands of one shape. Stateless, and knows no memory.
 *
 * The functions work in place on `shape[axis]` and `strides[operand][axis]`. */
#ifndef PC_AXES_H
#define PC_AXES_H

#include "layout.h"

typedef int64_t pc_strides[PC_MAX_RANK];

static inline int64_t pc_magnitude(int64_t stride)
{
    return stride < 0 ? -stride : stride;
}

static inline int64_t pc_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t pc_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t pc_divide_up(int64_t count, int64_t block)
{
    return count <= block ? 1 : (count + block - 1) / block;
}

static inline int64_t pc_product(int ndim, const int64_t *shape)
{
    int64_t size = 1;
    for (int axis = 0; axis < ndim; axis++)
        size *= shape[axis];
    return size;
}

/* Drops unit axes and merges the neighbours that every operand crosses with one stride. The order of
 * the elements stays. Returns the new rank, which is 0 for a single element. No side may be 0. */
static inline int pc_merge_axes(int ndim, int64_t *shape, int operands, pc_strides *strides)
{
    int kept = 0;
    for (int axis = 0; axis < ndim; axis++) {
        int64_t side = shape[axis];
        if (side == 1)
            continue;
        int merges = kept > 0;
        for (int k = 0; merges && k < operands; k++)
            merges = strides[k][kept - 1] == strides[k][axis] * side;
        if (merges)
            shape[kept - 1] *= side;
        else
            shape[kept++] = side;
        for (int k = 0; k < operands; k++)
            strides[k][kept - 1] = strides[k][axis];
    }
    return kept;
}

static inline void pc_swap_axes(int a, int b, int64_t *shape, int operands, pc_strides *strides)
{
    for (int k = -1; k < operands; k++) {
        int64_t *values = k < 0 ? shape : strides[k], first = values[a];
        values[a] = values[b];
        values[b] = first;
    }
}

/* Orders the axes as operand 0 lies in memory, the largest stride first. For loops whose order is
 * free, this before pc_merge_axes finds every merge. */
static inline void pc_sort_axes(int ndim, int64_t *shape, int operands, pc_strides *strides)
{
    for (int next = 1; next < ndim; next++)
        for (int at = next; at > 0 && pc_magnitude(strides[0][at - 1]) < pc_magnitude(strides[0][at]); at--)
            pc_swap_axes(at - 1, at, shape, operands, strides);
}

#endif
