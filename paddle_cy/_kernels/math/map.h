/* Elementwise work over strided layouts: tiling, casting and threads around a one-dimensional loop. */
#ifndef PC_MAP_H
#define PC_MAP_H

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
    int cost;                    /* of an element, as a multiple of the time to move its bytes */
} pc_loop;

/* Runs the loop over operands of one shape, which are cast to and from its dtypes tile by tile. A broadcast
 * input has zero strides. An input is the output itself, or shares no byte with it.
 * Returns 0, with nothing written, if memory ran out. */
int pc_map(const pc_loop *loop, const pc_layout *const *operands);

#endif
