/* Our own inner loops for pc_map: the ones that NumPy lacks, or runs one element at a time. */
#ifndef PC_LOOPS_H
#define PC_LOOPS_H

#include "map.h"

typedef enum {
    PC_SQRT, /* of the left input */
    PC_ADD, PC_SUBTRACT, PC_MULTIPLY, PC_DIVIDE,
    PC_MAXIMUM, PC_MINIMUM,
    PC_LESS, PC_LESS_EQUAL, PC_GREATER, PC_GREATER_EQUAL, PC_EQUAL, PC_NOT_EQUAL,
    PC_HALF_OP_COUNT
} pc_half_op;

/* A binary op on one 16-bit format, computed as in float32 and rounded once. Up to PC_DIVIDE, one of the
 * two dtypes may be float32 instead, for an input that is the same number throughout. */
pc_loop pc_half_loop(int op, int left, int right);

/* -x or abs(x) of a 16-bit format. */
pc_loop pc_sign_loop(int dtype, int negates);

/* Looks each 16-bit element up among 65,536 results of the same dtype. */
pc_loop pc_lookup_loop(int dtype, const uint16_t *table);

#endif
