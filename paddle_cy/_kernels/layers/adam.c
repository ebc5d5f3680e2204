/* Shares the elements of Adam's update among the threads. */
#include "axes.h"
#include "kernels.h"
#include "layer_kernels.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/pool.h"

typedef struct {
    const pc_layout *operands;
    pc_adam_factors factors;
} job;

static void run_range(const void *context, int64_t first, int64_t end)
{
    const job *work = context;
    float *at[4];
    for (int k = 0; k < 4; k++)
        at[k] = (float *)work->operands[k].data + first;
    pc_kernels()->layers->adam(at[0], at[1], at[2], at[3], end - first, work->factors);
}

int pc_adam(const pc_layout *operands, const double *settings)
{
    job work = {operands, {settings[0], 1 - settings[0], settings[1], 1 - settings[1], settings[2], settings[3]}};
    int64_t count = pc_product(operands->ndim, operands->shape);
    pc_share_out(count, pc_chunks_for(4 * sizeof(float) * count), run_range, &work);
    return 1;
}
