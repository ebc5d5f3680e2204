/* What a reduction does with its elements.
 *
 * The order of the operations follows from the shape and the strides alone, so a result has the same bits
 * on every ISA and thread count. Floats of up to 32 bits are accumulated in float32 lanes, a few dozen to a
 * lane, and the lanes' results in float64; so the error does not grow with the length. */
#ifndef PC_FOLDS_H
#define PC_FOLDS_H

typedef enum {
    PC_SUM,     /* in int64 if the result is an integer */
    PC_MAX,
    PC_MIN,
    PC_SQUARES, /* the sum of squared distances from the centre */
    PC_PRODUCT, /* of 16-bit floats, or of integers */
    PC_FIND,    /* the first position, along one axis, of the centre or a NaN */
    PC_FOLD_COUNT
} pc_fold;

typedef struct {
    int fold;
    double divisor; /* of a float total */
    int takes_root; /* of the quotient */
} pc_reduction;

#endif
