/* The cross entropy of rows of logits with class numbers, and its gradient. */
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "kernels.h"
#include "layer_kernels.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/pool.h"

typedef struct {
    const pc_layout *operands;
    int64_t ignored;
    const float *grad; /* null on the way forward */
    atomic_int *has_bad_label;
} job;

static void run_rows(const void *context, int64_t row, int64_t end)
{
    const job *work = context;
    int64_t classes = work->operands[1].shape[1];
    for (; row < end; row++) {
        const float *logits = (const float *)work->operands[1].data + row * classes;
        float *out = (float *)work->operands[0].data + (work->grad ? row * classes : row), peak;
        int64_t label = ((const volatile int64_t *)work->operands[2].data)[row];
        if (label == work->ignored) {
            memset(out, 0, (size_t)(work->grad ? classes : 1) * sizeof(float));
        } else if (label < 0 || label >= classes) {
            *work->has_bad_label = 1;
        } else if (!work->grad) {
            double total = pc_kernels()->layers->exponentiate(NULL, logits, classes, &peak);
            *out = (float)(log(total) + ((double)peak - logits[label]));
        } else {
            double total = pc_kernels()->layers->exponentiate(out, logits, classes, &peak);
            float factor = (float)(work->grad[row] / total), own = (float)((out[label] / total - 1) * work->grad[row]);
            for (int64_t k = 0; k < classes; k++)
                out[k] *= factor;
            out[label] = own;
        }
    }
}

static int run(const pc_layout *operands, const double *settings, const float *grad)
{
    atomic_int has_bad_label = 0;
    const int64_t *shape = operands[1].shape;
    job work = {operands, (int64_t)settings[0], grad, &has_bad_label};
    pc_share_out(shape[0], pc_chunks_for(4 * sizeof(float) * shape[0] * shape[1]), run_rows, &work);
    return has_bad_label ? PC_DECLINED : 1;
}

int pc_class_losses(const pc_layout *operands, const double *settings)
{
    return run(operands, settings, NULL);
}

int pc_class_losses_back(const pc_layout *operands, const double *settings)
{
    return run(operands, settings, (const float *)operands[3].data);
}
