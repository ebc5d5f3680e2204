/* Cuts a select into chunks for the threads, and those into runs for the kernel. */
#include "select.h"

#include "cursor.h"
#include "index_kernels.h"
#include "runtime/pool.h"

enum { OPERANDS = 3, CHUNK_BYTES = 64 * 1024 };

typedef struct {
    const pc_index_kernels *kernels;
    char *dst, *data[OPERANDS];
    int ndim, width;
    int64_t size, chunk_size, shape[PC_MAX_RANK];
    pc_strides strides[OPERANDS];
} job;

static void run_chunk(void *context, int64_t chunk)
{
    const job *j = context;
    int64_t at = chunk * j->chunk_size, end = pc_least(at + j->chunk_size, j->size);
    pc_cursor cursor;
    pc_cursor_start(&cursor, j->ndim, j->shape, at);
    for (int64_t run; at < end; at += run, pc_cursor_advance(&cursor, run)) {
        run = pc_cursor_run(&cursor, end - at);
        pc_cells from[OPERANDS];
        for (int k = 0; k < OPERANDS; k++)
            from[k] = (pc_cells){j->data[k] + pc_cursor_offset(&cursor, j->strides[k]), NULL,
                                 j->strides[k][cursor.last]};
        j->kernels->select(j->dst + at * j->width, from, run, j->width);
    }
}

void pc_select(const pc_layout *dst, const pc_layout *condition, const pc_layout *x, const pc_layout *y)
{
    const pc_layout *operands[OPERANDS] = {condition, x, y};
    job j;
    j.kernels = pc_find_index_kernels();
    j.dst = dst->data;
    j.width = pc_itemsize(dst->dtype);
    for (int k = 0; k < OPERANDS; k++) {
        j.data[k] = operands[k]->data;
        for (int axis = 0; axis < dst->ndim; axis++) {
            j.shape[axis] = dst->shape[axis];
            j.strides[k][axis] = operands[k]->strides[axis];
        }
    }
    j.ndim = pc_merge_to_runs(dst->ndim, j.shape, OPERANDS, j.strides);
    j.size = pc_product(j.ndim, j.shape);
    j.chunk_size = j.size * j.width < 2 * CHUNK_BYTES ? j.size : CHUNK_BYTES / j.width;
    pc_parallel_for((j.size + j.chunk_size - 1) / j.chunk_size, run_chunk, &j);
}
