/* What each ISA provides for the layers. */
#ifndef PC_LAYER_KERNELS_H
#define PC_LAYER_KERNELS_H

#include <stdint.h>

/* Each with the name of its op, and its cost as a loop. */
#define PC_EACH_FUNCTION(X)                                                                                  \
    X(vector_exp, 3) X(vector_tanh, 3) X(normal_cdf, 4) X(sigmoid, 3) X(log_one_plus_exp, 4)                 \
    X(relu, 1) X(gelu, 4) X(silu, 3) X(hardswish, 1)

#define PC_FUNCTION_CODE(name, cost) PC_FUNCTION_##name,
enum { PC_EACH_FUNCTION(PC_FUNCTION_CODE) PC_FUNCTION_COUNT };

enum {
    PC_MOST_FILTERS = 6, /* that a convolution keeps in registers */
    PC_RUN = 64,         /* positions that it takes at once, at most */
    PC_NORM_COLUMNS = 256,
};

/* Rows of floats. Steps and pitches count elements. */
typedef struct {
    float *data;
    int64_t step, pitch;
} pc_rows;

/* One group of a norm: `outer` runs of `inner` elements, `pitch` apart. */
typedef struct {
    int64_t outer, inner, pitch;
    double epsilon;
} pc_group;

typedef struct {
    float beta1, rest1, beta2, rest2, epsilon, rate;
} pc_adam_factors;

typedef struct pc_layer_kernels {
    void (*function[PC_FUNCTION_COUNT])(float *out, const float *in, int64_t count);
    void (*leaky_relu)(float *out, const float *in, int64_t count, float slope);

    void (*copy_rows)(pc_rows to, pc_rows from, int64_t rows, int64_t columns);
    /* In these two, `sums` is [filters, length], `weights` is [filters, taps], and tap k reads planes + offsets[k].
     * The length is a multiple of PC_RUN. The first sets the sums, and the second adds to the weights. */
    void (*correlate)(float *sums, const float *weights, const float *bias, int filters, const float *planes,
                      const int64_t *offsets, int64_t taps, int64_t length);
    void (*correlate_back)(float *weights, const float *sums, int filters, const float *planes, const int64_t *offsets,
                           int64_t taps, int64_t length);

    /* The weight and the bias are both null, or neither. */
    void (*standardize)(float *out, const float *in, const float *weight, const float *bias, const pc_group *group);
    void (*standardize_back)(float *out, const float *in, const float *grad, const pc_group *group);
    /* Either of those, by whether `grad` is null, for `count` neighbouring groups of at most PC_NORM_COLUMNS in all. */
    void (*standardize_columns)(float *out, const float *in, const float *grad, const pc_group *group, int64_t count);

    /* Finds the row's peak, and returns the sum of e^(in - peak). It stores the terms unless `powers` is null. */
    double (*exponentiate)(float *powers, const float *in, int64_t count, float *peak);

    void (*adam)(float *values, const float *grad, float *first, float *second, int64_t count, pc_adam_factors f);
} pc_layer_kernels;

extern const pc_layer_kernels pc_layers_portable, pc_layers_avx2, pc_layers_avx512, pc_layers_neon;

#endif
