/* Inner loops: NumPy's, and our own for what it lacks, runs one element at a time, or is slow to start. */
#ifndef PC_LOOPS_H
#define PC_LOOPS_H

#include "layout.h"

enum { PC_MAX_INPUTS = 3, PC_MAX_OPERANDS = PC_MAX_INPUTS + 1 };

/* The signature of NumPy's inner loops. The inputs come first, and the output last. */
typedef void (*pc_loop_fn)(char **operands, const intptr_t *count, const intptr_t *steps, void *data);

typedef struct {
    pc_loop_fn run;
    void *data;
    int inputs;
    int dtypes[PC_MAX_OPERANDS]; /* what it reads and writes; it is given aligned elements */
    int needs_dense;             /* it takes no steps but the item size and, for an input, 0 */
    int takes_rows;              /* it runs over count[1] rows, whose pitches are from steps[PC_MAX_OPERANDS] on */
    int cost;                    /* of an element, as a multiple of the time to move its bytes */
    int chain_op;                /* what a chain does in its place, from chain.h; or 0 */
} pc_loop;

/* Our loop for the op of this name on `dtype`, if there is one; otherwise only `chain_op` is set. Each computes as
 * in the dtype's compute dtype, and rounds once. Bit k of `numbers` says that input k is one number throughout,
 * which narrow arithmetic then takes as a float32. A square or a root takes its operand twice. */
pc_loop pc_find_loop(const char *name, int dtype, int numbers);

/* Looks each narrow float up among the results, of the same dtype, for every pattern of its bits. */
pc_loop pc_lookup_loop(int dtype, const void *table);

#endif
