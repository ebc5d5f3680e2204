/* The layers' kernels, as the table that TABLE names. The including file has defined these for its vectors:
 *
 * fused(a, b, c)        a * b + c, rounded once
 * at_most(a, limit)     the smaller one, or `a` if that is NaN
 * at_least(a, limit)    the larger one, likewise
 * look_up(table, index) each lane's among eight floats, by the index's low three bits
 * REGISTERS             how many vectors the processor holds */
#include "layer_kernels.h"

#include "convolution_body.h"
#include "functions_body.h"
#include "loss_body.h"
#include "norm_body.h"

/* Each product and sum is rounded, so it gives the bits of the twelve ops in optimizer/_rules.py. */
static void adam(float *restrict values, const float *restrict grad, float *restrict first, float *restrict second,
                 int64_t count, pc_adam_factors f)
{
    for (int64_t k = 0; k < count; k++) {
        first[k] = first[k] * f.beta1 + grad[k] * f.rest1;
        second[k] = second[k] * f.beta2 + grad[k] * f.rest2 * grad[k];
        values[k] -= first[k] / (__builtin_sqrtf(second[k]) + f.epsilon) * f.rate;
    }
}

#define LIST_FUNCTION(name, cost) name##_of_run,
const pc_layer_kernels TABLE = {
    {PC_EACH_FUNCTION(LIST_FUNCTION)}, leaky_relu, copy_rows, correlate, correlate_back, standardize, standardize_back,
    standardize_columns, exponentiate,
    .adam = adam,
};
