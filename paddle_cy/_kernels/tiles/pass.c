/* Takes a pass from its steps to the threads. */
#include <stdlib.h>

#include "job.h"
#include "runtime/pool.h"

enum {
    SMALL = 8192,      /* elements that one call of a loop does in less time than planning and threads would save */
    SMALL_ROWS = 1024, /* the same, for operands that are no single run */
    MAX_SHRINK = 64,
};

void *pc_take(pc_job *job, int64_t bytes)
{
    if (job->workspace->used + bytes <= PC_PLANNING_ROOM)
        return pc_borrow(job->workspace, bytes);
    void **block = malloc((size_t)(pc_divide_up(bytes, PC_LINE) + 1) * PC_LINE); /* Windows has no aligned_alloc */
    if (!block)
        return NULL;
    *block = job->overflow;
    job->overflow = block;
    return (char *)block + PC_LINE - (uintptr_t)block % PC_LINE;
}

pc_outcome pc_run_pass(const pc_pass *pass)
{
    pc_job job;
    job.pass = pass;
    job.overflow = NULL;
    if (!pc_product(pass->ndim, pass->shape))
        return PC_DONE;
    if (!(job.workspace = pc_get_workspace()))
        return PC_NO_MEMORY;
    void *start = pc_borrow(job.workspace, 0);
    job.operands = PC_FIRST_STEP;
    for (int k = 0; k < pass->count; k++)
        job.operands += pass->steps[k].data != NULL;
    job.strides = pc_take(&job, job.operands * (int64_t)(sizeof(pc_strides) + sizeof(char *)));
    pc_outcome outcome = job.strides ? PC_TOO_LARGE : PC_NO_MEMORY;
    for (int shrink = 1; outcome == PC_TOO_LARGE && shrink <= MAX_SHRINK && pc_cut_tiles(&job, shrink); shrink *= 4)
        outcome = pc_stage_values(&job);
    if (outcome == PC_DONE) {
        int64_t pieces = job.folds ? job.tiles / job.depth * job.parts : job.tiles;
        pc_share_out(pieces, pieces > 1 ? pc_chunks_for(job.traffic) : 1, pc_walk, &job);
        for (int k = 0; job.parts > 1 && k < job.count; k++)
            if (job.values[k].action == PC_FOLD)
                pc_join_parts(&job, &job.values[k]);
    }
    for (void *block; (block = job.overflow); free(block))
        job.overflow = *(void **)block;
    pc_give_back(job.workspace, start);
    return outcome;
}

/* Planning costs more than small work. This does it if the operands, as they lie, are a few rows for the loop. */
static inline int run_small(const pc_loop *loop, const pc_layout *const *operands)
{
    const pc_layout *out = operands[loop->inputs];
    char *at[PC_MAX_OPERANDS];
    intptr_t count[2] = {1, 1}, steps[2 * PC_MAX_OPERANDS] = {0}, *pitches = steps + PC_MAX_OPERANDS;
    for (int axis = out->ndim - 1; axis >= 0; axis--) {
        if (out->shape[axis] == 1)
            continue;
        int is_first = count[0] == 1, merges = 1;
        if (count[1] != 1 || !out->shape[axis])
            return 0;
        for (int k = 0; k <= loop->inputs; k++) {
            (is_first ? steps : pitches)[k] = operands[k]->strides[axis];
            merges &= is_first || pitches[k] == count[0] * steps[k];
        }
        count[!merges] *= out->shape[axis];
    }
    int dense = 1;
    for (int k = 0; k <= loop->inputs; k++) {
        intptr_t size = pc_itemsize(loop->dtypes[k]);
        at[k] = operands[k]->data;
        if (operands[k]->dtype != loop->dtypes[k] || ((intptr_t)at[k] | steps[k] | pitches[k]) & (size - 1))
            return 0;
        steps[k] = count[0] == 1 && k == loop->inputs ? size : steps[k];
        dense &= steps[k] == size || !steps[k];
        if (steps[k] < 0 && loop->cost > 1) /* NumPy would leave its vector code, whose last bits are others */
            return 0;
    }
    if (count[0] * count[1] > (dense && count[1] == 1 ? SMALL : SMALL_ROWS) || (loop->needs_dense && !dense) ||
        count[1] > (loop->takes_rows ? 32 : 8))
        return 0;
    pc_run_loop(loop, at, count, steps);
    return 1;
}

static __attribute__((noinline)) pc_outcome run_loop_pass(const pc_loop *loop, const pc_layout *const *operands)
{
    pc_step steps[PC_MAX_OPERANDS + 1];
    int last = loop->inputs;
    const pc_layout *out = operands[last];
    for (int k = 0; k < last; k++)
        steps[k] = (pc_step){PC_LOAD, operands[k]->dtype, .data = operands[k]->data, operands[k]->strides};
    steps[last] = (pc_step){PC_LOOP, out->dtype, {0, 1, 2}, .loop = loop};
    steps[last + 1] = (pc_step){PC_STORE, out->dtype, {last}, .data = out->data, out->strides};
    return pc_run_pass(&(pc_pass){out->ndim, last + 2, out->shape, steps, 0});
}

pc_outcome pc_map(const pc_loop *loop, const pc_layout *const *operands)
{
    return run_small(loop, operands) ? PC_DONE : run_loop_pass(loop, operands);
}

pc_outcome pc_reduce(const pc_reduction *how, const pc_layout *out, const pc_layout *in, const pc_layout *centres)
{
    int64_t run = 1, width = pc_itemsize(in->dtype);
    for (int axis = in->ndim - 1; axis >= 0; axis--)
        run = out->shape[axis] == 1 && (in->strides[axis] == run * width || in->shape[axis] == 1)
                  ? run * in->shape[axis]
                  : 0;
    if (run > 1 && run <= PC_SHORT_RUN && !centres) {
        pc_fold_run(&(pc_step){PC_FOLD, out->dtype, .data = out->data, .reduction = how}, in->data, in->dtype, run);
        return PC_DONE;
    }
    pc_strides strides[2];
    uint64_t reduced = 0;
    for (int axis = 0; axis < in->ndim; axis++) {
        reduced |= (uint64_t)(out->shape[axis] == 1) << axis;
        strides[0][axis] = out->shape[axis] == 1 ? 0 : out->strides[axis];
        strides[1][axis] = out->shape[axis] == 1 || !centres ? 0 : centres->strides[axis];
    }
    pc_step steps[3];
    int count = 0;
    steps[count++] = (pc_step){PC_LOAD, in->dtype, .data = in->data, in->strides};
    if (centres)
        steps[count++] = (pc_step){PC_LOAD, centres->dtype, .data = centres->data, strides[1]};
    steps[count++] = (pc_step){PC_FOLD, out->dtype, {0, 1}, .data = out->data, strides[0], .reduction = how};
    return pc_run_pass(&(pc_pass){in->ndim, count, in->shape, steps, reduced});
}
