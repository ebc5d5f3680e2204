/* Moves elements row by row. */
#include "move.h"

#include <string.h>

#include "axes.h"
#include "cast.h"

void pc_copy(const pc_layout *dst, const pc_layout *src)
{
    int64_t shape[PC_MAX_RANK] = {1}, index[PC_MAX_RANK] = {0};
    pc_strides strides[2] = {{0}, {0}};
    for (int axis = 0; axis < dst->ndim; axis++) {
        if (!(shape[axis] = dst->shape[axis]))
            return;
        strides[0][axis] = dst->strides[axis];
        strides[1][axis] = src->strides[axis];
    }
    int ndim = pc_merge_axes(dst->ndim, shape, 2, strides), plain = pc_cast_keeps_bits(dst->dtype, src->dtype);
    int width = pc_itemsize(dst->dtype);
    pc_cast cast = plain ? (pc_cast){0} : pc_find_cast(dst->dtype, src->dtype);
    int64_t run = 1;
    if (ndim && strides[0][ndim - 1] == width && strides[1][ndim - 1] == pc_itemsize(src->dtype))
        run = shape[--ndim];
    char *to = dst->data;
    const char *from = src->data;
    for (;;) {
        if (plain)
            memcpy(to, from, (size_t)(run * width));
        else
            pc_run_cast(&cast, to, from, run);
        int axis = ndim - 1;
        for (; axis >= 0 && ++index[axis] == shape[axis]; axis--) {
            index[axis] = 0;
            to -= strides[0][axis] * (shape[axis] - 1);
            from -= strides[1][axis] * (shape[axis] - 1);
        }
        if (axis < 0)
            return;
        to += strides[0][axis];
        from += strides[1][axis];
    }
}

void pc_concat(const pc_layout *dst, const pc_layout *pieces, int64_t count, int axis)
{
    pc_layout part = *dst;
    for (int64_t k = 0; k < count; k++) {
        part.shape = pieces[k].shape;
        pc_copy(&part, &pieces[k]);
        part.data += pieces[k].shape[axis] * dst->strides[axis];
    }
}
