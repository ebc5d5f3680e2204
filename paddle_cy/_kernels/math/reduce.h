/* Reductions over any axes of a strided layout.
 *
 * The order of the operations follows from the shape and the strides alone, so a result has the same bits
 * on every ISA and thread count. Floats of up to 32 bits are accumulated in float32 lanes, a few dozen to a
 * lane, and the lanes' results in float64; so the error does not grow with the length. */
#ifndef PC_REDUCE_H
#define PC_REDUCE_H

#include "layout.h"

typedef enum {
    PC_SUM,     /* in int64 if the result is an integer */
    PC_MAX,
    PC_MIN,
    PC_SQUARES, /* the sum of squared distances from the centre */
    PC_PRODUCT, /* of 16-bit floats */
    PC_FIND,    /* the first position, along one axis of 16-bit floats, of the centre or a NaN */
    PC_FOLD_COUNT
} pc_fold;

typedef struct {
    int fold;
    const pc_layout *centres; /* for PC_SQUARES and PC_FIND, with the result's shape */
    double divisor;           /* of a float total */
    int takes_root;           /* of the quotient */
} pc_reduction;

/* `out` has the rank of `in`, and length 1 on the reduced axes. `in` is real and not empty, and the two
 * share no byte. Returns 0 if memory ran out. */
int pc_reduce(const pc_reduction *how, const pc_layout *out, const pc_layout *in);

#endif
