/* What each ISA provides for arithmetic. The kernels work on whole blocks, at any alignment. */
#ifndef PC_ARITHMETIC_KERNELS_H
#define PC_ARITHMETIC_KERNELS_H

#include "chain.h"
#include "folds.h"
#include "loops.h"
#include "product.h"

enum {
    PC_SQRT, /* of the left input */
    PC_ADD, PC_SUBTRACT, PC_MULTIPLY, PC_DIVIDE,
    PC_MAXIMUM, PC_MINIMUM,
    PC_LESS, PC_LESS_EQUAL, PC_GREATER, PC_GREATER_EQUAL, PC_EQUAL, PC_NOT_EQUAL,
    PC_NEGATIVE, PC_ABS, PC_WHERE, PC_RSQRT, PC_FLOOR_DIVIDE, PC_CLIP,
    PC_OP_COUNT
};

#define PC_PLAIN(op, itemsize) (17 * (op) + (itemsize))

enum {
    PC_BLOCK = 32,      /* elements */
    PC_MAX_KEPT = 2048, /* results of one tile of a reduction */
};

/* With a `step` of 0 bytes from block to block, every element is `number`. */
typedef struct {
    const char *data;
    int32_t step;
    float number;
} pc_half_input;

typedef void (*pc_half_fn)(char *out, pc_half_input left, pc_half_input right, int64_t blocks);

typedef union {
    double real;
    uint64_t integer;
} pc_total;

/* Dense rows, of each of which at least a block can be read. */
typedef struct {
    const char *data;
    int64_t rows, columns, pitch;
    const char *centres; /* one for each result: doubles for float64, and otherwise floats */
    int keeps_floats;    /* the results of float32 columns are written as floats */
} pc_fold_tile;

typedef void (*pc_fold_fn)(const pc_fold_tile *tile, pc_total *results);

typedef struct pc_arithmetic_kernels {
    pc_loop_fn plain[PC_PLAIN(PC_OP_COUNT, 0)];        /* on float32 and float64, and `where` on any bits */
    pc_half_fn half[PC_OP_COUNT][2];                   /* float16, bfloat16; "greater" is "less", swapped */
    pc_fold_fn fold[PC_DTYPE_COUNT][PC_FOLD_COUNT][2]; /* a result per column, a result per row */
    const pc_chain_kernels *chain;
    pc_product_fn product[PC_DTYPE_COUNT][2];
} pc_arithmetic_kernels;

extern const pc_arithmetic_kernels pc_arithmetic_portable, pc_arithmetic_avx2, pc_arithmetic_avx512, pc_arithmetic_neon;

/* Joins two partial results of a fold. */
static inline double pc_combine(int fold, double a, double b)
{
    switch (fold) {
    case PC_MAX:
        return a != a ? a : a > b ? a : b;
    case PC_MIN:
    case PC_FIND:
        return a != a ? a : a < b ? a : b;
    case PC_PRODUCT:
        return a * b;
    default:
        return a + b;
    }
}

#endif
