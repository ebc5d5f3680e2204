/* The tile driver. A pass visits a shape once, in tiles that fit the cache, and takes each tile through a list of
 * steps. One elementwise op, `where`, a reduction and a fused chain are all passes. None needs the GIL. */
#ifndef PC_PASS_H
#define PC_PASS_H

#include "math/folds.h"
#include "math/loops.h"

typedef enum {
    PC_LOAD,  /* the elements at `data` */
    PC_CAST,  /* input 0 in another dtype */
    PC_RETYPE, /* its bits as another dtype of their width */
    PC_LOOP,  /* of its inputs, which are cast to the loop's dtypes, as its result is from there */
    PC_FOLD,  /* of input 0 over the reduced axes, around the centre in input 1; stored at `data` unless that is null */
    PC_STORE, /* input 0, cast, at `data` */
} pc_action;

typedef struct {
    int action;
    int dtype;                 /* of what it makes or stores */
    int inputs[PC_MAX_INPUTS]; /* the positions of earlier steps */
    char *data;
    const int64_t *strides; /* one for each axis of the pass; 0 where the operand is broadcast or reduced */
    const pc_loop *loop;
    const pc_reduction *reduction;
} pc_step;

/* Stores come last. What is stored to shares no byte with another operand, unless it is a load's very elements.
 * A step may read a fold's result if a tile can span the reduced axes, which have to merge into one. */
typedef struct {
    int ndim, count;
    const int64_t *shape;
    const pc_step *steps;
    uint64_t reduced; /* a bit for each axis that the folds reduce */
} pc_pass;

/* Unless it is done, nothing has been written. A pass is too large if a tile's values do not fit the stages. */
typedef enum { PC_NO_MEMORY, PC_DONE, PC_TOO_LARGE } pc_outcome;

pc_outcome pc_run_pass(const pc_pass *pass);

/* The pass of one loop, over operands of one shape with the output last. */
pc_outcome pc_map(const pc_loop *loop, const pc_layout *const *operands);

/* The pass of one fold of a real input that is not empty. `out` and any `centres` have its rank, and length 1 on
 * the reduced axes. */
pc_outcome pc_reduce(const pc_reduction *how, const pc_layout *out, const pc_layout *in, const pc_layout *centres);

#endif
