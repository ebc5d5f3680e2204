/* Finds the layers' kernels by name, and fits their functions to the signature of an inner loop. */
#include <string.h>

#include "axes.h"
#include "kernels.h"
#include "layer_kernels.h"
#include "layers.h"

enum { BATCH = 256 }; /* elements with steps that are gathered at once */

static void run_function(char **operands, const intptr_t *count, const intptr_t *steps, void *code)
{
    void (*function)(float *, const float *, int64_t) = pc_kernels()->layers->function[(intptr_t)code];
    if (steps[0] == sizeof(float) && steps[1] == sizeof(float)) {
        function((float *)operands[1], (const float *)operands[0], *count);
        return;
    }
    float values[BATCH];
    for (int64_t first = 0; first < *count; first += BATCH) {
        int64_t length = pc_min(BATCH, *count - first);
        for (int64_t k = 0; k < length; k++)
            values[k] = *(const float *)(operands[0] + (first + k) * steps[0]);
        function(values, values, length);
        for (int64_t k = 0; k < length; k++)
            *(float *)(operands[1] + (first + k) * steps[1]) = values[k];
    }
}

/* The slope is one number throughout. */
static void run_leaky_relu(char **operands, const intptr_t *count, const intptr_t *steps, void *unused)
{
    (void)unused;
    int64_t length = steps[0] == sizeof(float) && steps[2] == sizeof(float) ? *count : 1;
    for (int64_t k = 0; k < *count; k += length)
        pc_kernels()->layers->leaky_relu((float *)(operands[2] + k * steps[2]), (float *)(operands[0] + k * steps[0]),
                                         length, *(float *)operands[1]);
}

#define NAME(name, cost) #name,
#define COST(name, cost) cost,

pc_loop pc_find_function(const char *name, int dtype)
{
    static const char *const names[] = {PC_EACH_FUNCTION(NAME)};
    static const int costs[] = {PC_EACH_FUNCTION(COST)};
    for (intptr_t code = 0; code < PC_FUNCTION_COUNT; code++)
        if (pc_dtypes[dtype].compute == PC_FLOAT32 && !strcmp(name, names[code]))
            return (pc_loop){run_function, (void *)code, 1, {PC_FLOAT32, PC_FLOAT32}, .cost = costs[code]};
    if (dtype == PC_FLOAT32 && !strcmp(name, "leaky_relu"))
        return (pc_loop){run_leaky_relu, NULL, 2, {dtype, dtype, dtype}, .needs_dense = 1, .cost = 1};
    return (pc_loop){0};
}

pc_layer_fn pc_find_layer_kernel(const char *name)
{
#define FIND(kernel) !strcmp(name, #kernel) ? pc_##kernel:
    return FIND(convolve) FIND(convolve_weight) FIND(max_pool) FIND(max_pool_back) FIND(standardize)
        FIND(standardize_back) FIND(class_losses) FIND(class_losses_back) FIND(adam) NULL;
}
