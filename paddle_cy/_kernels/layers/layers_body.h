/* The layers' kernels, as the table that TABLE names. The including file has defined these for its vectors:
 *
 * fused(a, b, c)        a * b + c, rounded once
 * at_most(a, limit)     the smaller one, or `a` if that is NaN
 * look_up(table, index) each lane's among eight floats
 * REGISTERS             how many vectors the processor holds */
#include "layer_kernels.h"

#include "convolution_body.h"
#include "functions_body.h"
#include "norm_body.h"

#define LIST_FUNCTION(name) name##_of_run,
const pc_layer_kernels TABLE = {
    {PC_EACH_FUNCTION(LIST_FUNCTION)}, copy_rows, correlate, correlate_back, standardize, standardize_back,
};
