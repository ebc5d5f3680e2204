/* Folds a tile into the totals of its results, and makes the results of the totals. */
#include <math.h>
#include <string.h>

#include "job.h"
#include "kernels.h"
#include "move/move.h"

int pc_fold_format(const pc_step *fold, int dtype, int64_t length)
{
    int how = fold->reduction->fold;
    if ((dtype == PC_BOOL || dtype == PC_UINT8) && (how == PC_SUM || how == PC_MAX || how == PC_MIN))
        return dtype;
    if (!pc_is_real_float(dtype) &&
        (how == PC_MAX || how == PC_MIN || how == PC_FIND)) /* one that holds them exactly */
        return pc_itemsize(dtype) <= 2 ? PC_FLOAT32 : pc_itemsize(dtype) == 4 ? PC_FLOAT64 : PC_INT64;
    if (!pc_is_real_float(dtype))
        return pc_is_real_float(fold->dtype) ? PC_FLOAT64 : PC_INT64;
    if (pc_is_narrow(dtype))
        return pc_is_half(dtype) ? dtype : pc_dtypes[dtype].compute;
    return dtype == PC_FLOAT32 && length < PC_BLOCK ? PC_FLOAT64 : dtype; /* so that short sums come out exact */
}

static void merge(const pc_value *value, pc_total *restrict totals, const pc_total *restrict more, int64_t count)
{
#define MERGE_AS(fold)                                                                                       \
    for (int64_t k = 0; k < count; k++)                                                                      \
        totals[k].real = pc_combine(fold, totals[k].real, more[k].real)
    int fold = value->step->reduction->fold;
    if (!pc_is_real_float(value->fold.format) && fold == PC_SUM)
        for (int64_t k = 0; k < count; k++)
            totals[k].integer += more[k].integer;
    else if (!pc_is_real_float(value->fold.format))
        for (int64_t k = 0; k < count; k++) {
            uint64_t a = totals[k].integer, b = more[k].integer;
            totals[k].integer = fold == PC_PRODUCT ? a * b : ((int64_t)a > (int64_t)b) == (fold == PC_MAX) ? a : b;
        }
    else if (fold == PC_SUM || fold == PC_SQUARES)
        MERGE_AS(PC_SUM);
    else
        MERGE_AS(fold);
}

void pc_fold_a_tile(const pc_job *job, const pc_value *value, const pc_call *call, char **at, char *memory,
                    const int64_t *corner, pc_total *totals, int is_first)
{
    pc_total *more = (pc_total *)(memory + job->spare), *results = is_first ? totals : more;
    pc_fold_tile tile = {at[0], call->count[1],      call->count[0], call->steps[PC_MAX_OPERANDS],
                         at[1], value->fold.is_final};
    /* A kernel reads a whole block of each row, and ignores the excess. Only a stage has room for that. */
    if (tile.columns < PC_BLOCK && job->values[value->inputs[0]].in_place) {
        int64_t bytes = tile.columns * call->steps[0], joins = tile.pitch == bytes;
        for (int64_t row = 0; row < (joins ? 1 : tile.rows); row++)
            memcpy((char *)(more + PC_MAX_KEPT) + row * bytes, at[0] + row * tile.pitch,
                   (size_t)(joins ? tile.rows * bytes : bytes));
        tile.data = (char *)(more + PC_MAX_KEPT), tile.pitch = bytes;
    }
    value->fold.kernel(&tile, results);
    int64_t count = job->along_rows ? tile.rows : tile.columns;
    for (int64_t k = 0; value->step->reduction->fold == PC_FIND && k < count; k++)
        results[k].real += (double)corner[job->grid.ndim - 1];
    if (!is_first)
        merge(value, totals, more, count);
}

/* Makes dense results of totals that a kernel has left in `format`. */
static inline void make_results(const pc_step *fold, int format, int is_final, pc_total *totals, int64_t count,
                                char *results)
{
    const pc_reduction *how = fold->reduction;
    int is_whole = !pc_is_real_float(format), is_real = pc_is_real_float(fold->dtype);
    int dtype = is_final ? format : is_whole && !is_real ? PC_INT64 : PC_FLOAT64;
    for (int64_t k = 0; is_whole && is_real && k < count; k++)
        totals[k].real = (double)(int64_t)totals[k].integer;
    if (!is_final && dtype == PC_FLOAT64) {
        double *reals = &totals->real, divisor = how->divisor;
        for (int64_t k = 0; divisor != 1 && k < count; k++)
            reals[k] /= divisor;
        for (int64_t k = 0; how->takes_root && k < count; k++)
            reals[k] = sqrt(reals[k]);
        for (int64_t k = 0; k < count; k++) /* ISAs differ in the NaNs that they make */
            reals[k] = reals[k] == reals[k] ? reals[k] : NAN;
    }
    if (pc_cast_keeps_bits(fold->dtype, dtype)) {
        memcpy(results, totals, (size_t)(count * pc_itemsize(dtype)));
    } else {
        pc_cast cast = pc_find_cast(fold->dtype, dtype);
        pc_run_cast(&cast, results, (char *)totals, count);
    }
}

/* Stores the results, and leaves them in the stage for any steps that read them. */
void pc_finish_fold(const pc_job *job, const pc_value *value, const int64_t *corner, pc_total *totals, char *stage)
{
    int64_t count = pc_block_extent(&job->grid, corner, job->kept_axis);
    int64_t size = pc_itemsize(value->dtype), stride = value->data ? value->strides[job->kept_axis] : 0;
    char *out = value->data ? value->data + pc_block_offset(&job->grid, corner, value->strides) : NULL;
    int goes_straight = out && !job->reads_fold && (stride == size || count == 1);
    make_results(value->step, value->fold.format, value->fold.is_final, totals, count, goes_straight ? out : stage);
    if (out && !goes_straight)
        pc_copy(&(pc_layout){out, &count, &stride, 1, value->dtype},
                &(pc_layout){stage, &count, &size, 1, value->dtype});
}

void pc_fold_run(const pc_step *fold, const char *data, int dtype, int64_t count)
{
    _Alignas(PC_LINE) pc_total stage[PC_SHORT_RUN], total;
    int format = pc_fold_format(fold, dtype, count);
    if (!pc_cast_keeps_bits(format, dtype)) {
        pc_cast cast = pc_find_cast(format, dtype);
        pc_run_cast(&cast, (char *)stage, data, count);
        data = (char *)stage;
    } else if (count < PC_BLOCK) {
        data = memcpy(stage, data, (size_t)(count * pc_itemsize(dtype)));
    }
    PC_BEST(arithmetic->fold[format][fold->reduction->fold][1])(&(pc_fold_tile){data, 1, count, 0, NULL, 0}, &total);
    make_results(fold, format, 0, &total, 1, fold->data);
}

/* Combines the pieces of each result pairwise. */
void pc_join_parts(const pc_job *job, const pc_value *value)
{
    int64_t block = job->grid.block[job->kept_axis], corner[PC_MAX_RANK];
    char *stage = pc_borrow(job->workspace, block * pc_itemsize(value->dtype));
    for (int64_t tile = 0; tile < job->tiles / job->depth; tile++) {
        pc_total *parts = value->fold.partials + tile * job->parts * block;
        pc_seek_block(&job->grid, corner, tile * job->depth);
        int64_t count = pc_block_extent(&job->grid, corner, job->kept_axis);
        for (int64_t gap = 1; gap < job->parts; gap *= 2)
            for (int64_t part = 0; part + gap < job->parts; part += 2 * gap)
                merge(value, parts + part * block, parts + (part + gap) * block, count);
        pc_finish_fold(job, value, corner, parts, stage);
    }
    pc_give_back(job->workspace, stage);
}
