/* Shares a norm's groups among the threads. */
#include "axes.h"
#include "kernels.h"
#include "layer_kernels.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/pool.h"

enum { SHORTEST_RUN = 16 }; /* that fills a vector */

typedef struct {
    const pc_layout *operands;
    pc_group group;
    const float *weight, *bias, *grad;
} job;

static void run_groups(const void *context, int64_t first, int64_t end)
{
    const job *work = context;
    const pc_layer_kernels *kernels = pc_kernels()->layers;
    float *out = (float *)work->operands[0].data, *in = (float *)work->operands[1].data;
    for (int64_t at = first * work->group.inner; at < end * work->group.inner; at += work->group.inner) {
        if (work->grad)
            kernels->standardize_back(out + at, in + at, work->grad + at, &work->group);
        else
            kernels->standardize(out + at, in + at, work->weight, work->bias, &work->group);
    }
}

static void run_columns(const void *context, int64_t first, int64_t end)
{
    const job *work = context;
    float *out = (float *)work->operands[0].data, *in = (float *)work->operands[1].data;
    for (int64_t most = PC_NORM_COLUMNS / work->group.inner; first < end; first += most) {
        int64_t at = first * work->group.inner;
        pc_kernels()->layers->standardize_columns(out + at, in + at, work->grad ? work->grad + at : NULL, &work->group,
                                                  pc_min(most, end - first));
    }
}

static int run(job work, double epsilon)
{
    const int64_t *shape = work.operands->shape;
    work.group = (pc_group){shape[0], shape[2], shape[1] * shape[2], epsilon};
    int64_t chunks = pc_chunks_for(3 * sizeof(float) * pc_product(3, shape));
    if (shape[0] > 1 && shape[2] < SHORTEST_RUN && !work.weight)
        pc_share_out(shape[1], pc_min(chunks, pc_divide_up(work.group.pitch, PC_NORM_COLUMNS)), run_columns, &work);
    else
        pc_share_out(shape[1], chunks, run_groups, &work);
    return 1;
}

int pc_standardize(const pc_layout *operands, const double *settings)
{
    job work = {.operands = operands};
    if (settings[1])
        work.weight = (const float *)operands[2].data, work.bias = (const float *)operands[3].data;
    return run(work, settings[0]);
}

int pc_standardize_back(const pc_layout *operands, const double *settings)
{
    return run((job){operands, .grad = (const float *)operands[2].data}, settings[0]);
}
