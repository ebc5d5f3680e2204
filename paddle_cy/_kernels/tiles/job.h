/* A pass made ready to run. cut.c chooses its tiles, chain.c what stays in registers, and stage.c where the rest
 * lies. turns.c and program.c prepare the work on a tile, and walk.c and fold.c do it. */
#ifndef PC_JOB_H
#define PC_JOB_H

#include "math/arithmetic_kernels.h"
#include "move/plan.h"
#include "pass.h"
#include "runtime/grid.h"
#include "runtime/workspace.h"

/* A tile is rows of columns. What does not vary along one of the two is kept, and computed, only once along it. */
enum { PC_COLUMNS = 1, PC_ROWS = 2 };

enum { PC_PREFETCH_FROM = 4 << 20 }; /* bytes of operands, which then come from beyond the core's own caches */

enum { PC_SPREAD = PC_STORE + 1 }; /* the action that repeats a value into a stage, for a fold to read */

/* The first two rows of a job's strides: those of the operand that the axes are ordered by, and some that are 0 just
 * on the reduced axes. The steps' follow. */
enum { PC_LEAD, PC_KEPT, PC_FIRST_STEP };

/* How to make a value in tiles of one size. The last tile along the rows or the columns may be smaller. */
typedef struct {
    intptr_t count[2], steps[2 * PC_MAX_OPERANDS];
    const pc_plan *plan; /* of a load or a store, where it is worth keeping */
    const pc_instruction *program; /* of the chain that ends with the value; count[0] is its vectors */
    uint64_t even;
} pc_call;

/* What a step makes, or a cast or a spread that it needs. */
typedef struct pc_value {
    int action, dtype, spans, arity, inputs[PC_MAX_INPUTS];
    int in_place; /* it lies at `data`, and otherwise in a stage */
    int is_held;  /* neighbouring tiles load the same elements, so it keeps its stage */
    int chain;    /* the last value of the chain that makes it, which runs when that one's turn comes; or -1 */
    int is_wide;  /* that chain is of float64 */
    int leaves;   /* something other than a chain reads it; or, of a chain's value, other than its own */
    int is_put;   /* its chain writes it to memory */
    int streams;  /* it is stored past the cache */
    int from;     /* of a cast: the dtype that it reads */
    int last_use, last_chain; /* its last reader, and the turn of the last chain that reads it */
    int readers, stores, needs_stage, feeds_loop, shares_stage, is_phase;
    int64_t bytes; /* about how many of its operand's the pass touches */
    int planes, plane; /* of a store: how many it does at once; and which of them a value is made for */
    const struct pc_value *plane_of;
    int prefetches, prefetched; /* its next tile is worth asking for; and a chain does so */
    int runs;      /* to prefetch for a tile, one for each row or one in all, of `run_bytes` from `run_start` */
    int64_t run_start, run_bytes;
    int64_t stage; /* an offset into a thread's memory */
    char *data;
    const int64_t *strides;
    const pc_step *step;
    pc_call *calls; /* by pc_size_of_tile */
    pc_cast cast;
    struct {
        pc_fold_fn kernel;
        int format;         /* the dtype that the kernel reads */
        int is_final;       /* the kernel's results, in its own format, need nothing more */
        int64_t totals;     /* an offset into a thread's memory */
        pc_total *partials; /* a block for each piece, when a result has several */
    } fold;
} pc_value;

typedef struct {
    const pc_pass *pass;
    pc_workspace *workspace;
    void *overflow; /* a list of the blocks that the workspace had no room for */
    int operands;
    pc_strides *strides;
    char **data;
    pc_grid grid;
    /* The axes that a tile spans, outermost first: its rows and its columns, or if it `is_flat` those of one row. */
    int rank, axes[PC_MAX_RANK], is_flat;
    int loops, folds, reads_fold, widest;
    int turning; /* the axis that changes from one tile to the next */
    int takes_any_step;
    const pc_chain_kernels *chains;
    int has_chains;
    int chains_rows;                /* they go along the tile's last axis, and not through a flat tile as one run */
    int streams;
    /* A piece is the tiles that go into one partial result: `per_piece` of the `depth` that a result needs. */
    int along_rows, kept_axis;
    int64_t tiles, depth, per_piece, parts;
    int count;
    pc_value *values;
    int *turns, turn_count; /* the values that need something done for each tile */
    int phases;             /* those among them that take time, if the next tile is worth prefetching; or 0 */
    int64_t plane_pitch;
    int64_t footprint; /* the bytes of its operands */
    int64_t traffic, thread_bytes, spare; /* at the offset `spare`, a fold has room for a tile and its totals */
} pc_job;

/* Memory that lasts as long as the job; null if there is none. */
void *pc_take(pc_job *job, int64_t bytes);

/* `shrink` divides the usual size of a tile. These return 0 if the pass is too large. */
int pc_cut_tiles(pc_job *job, int shrink);
pc_outcome pc_stage_values(pc_job *job);
void pc_form_chains(pc_job *job);
int pc_chain_can_use(const pc_job *job, const pc_value *value); /* as vectors, where it lies */
int pc_chain_can_stream(const pc_job *job, const pc_value *store);
int pc_chain_widens(int to, int from);
int pc_compile_chains(pc_job *job, int size);
int pc_prepare_turns(pc_job *job, int *turns); /* `turns` is room for a list; these two return 0 without memory */
void pc_walk(const void *job, int64_t first_piece, int64_t end_piece);

/* The dtype in which a fold's kernel reads `dtype`, along runs of this length. */
int pc_fold_format(const pc_step *fold, int dtype, int64_t length);
void pc_fold_a_tile(const pc_job *job, const pc_value *fold, const pc_call *call, char **at, char *memory,
                    const int64_t *corner, pc_total *totals, int is_first);
void pc_finish_fold(const pc_job *job, const pc_value *fold, const int64_t *corner, pc_total *totals, char *stage);
/* What a pass of one tile would do with up to PC_SHORT_RUN adjacent elements, and no centre. */
enum { PC_SHORT_RUN = 1024 };
void pc_fold_run(const pc_step *fold, const char *data, int dtype, int64_t count);
void pc_join_parts(const pc_job *job, const pc_value *fold);

static inline int pc_arity(const pc_step *step)
{
    if (step->action == PC_FOLD)
        return 1 + (step->reduction->fold == PC_SQUARES || step->reduction->fold == PC_FIND);
    return step->action == PC_LOOP ? step->loop->inputs : step->action != PC_LOAD;
}

/* Runs a loop over count[1] rows. NumPy's loops may change the pointers that they are given. */
static inline void pc_run_loop(const pc_loop *loop, char **at, const intptr_t *count, const intptr_t *steps)
{
    if (count[1] == 1 || loop->takes_rows) {
        loop->run(at, count, steps, loop->data);
        return;
    }
    for (intptr_t row = 0; row < count[1]; row++) {
        char *starts[PC_MAX_OPERANDS];
        for (int k = 0; k <= loop->inputs; k++)
            starts[k] = at[k] + row * steps[PC_MAX_OPERANDS + k];
        loop->run(starts, count, steps, loop->data);
    }
}

/* A bit for the columns and one for the rows, set if the tile is short of them. */
static inline int pc_size_of_tile(const pc_job *job, const int64_t *corner)
{
    const pc_grid *grid = &job->grid;
    int rows = job->axes[0], columns = job->axes[job->rank - 1];
    return (corner[columns] + grid->block[columns] > grid->shape[columns]) * PC_COLUMNS |
           (corner[rows] + grid->block[rows] > grid->shape[rows]) * PC_ROWS;
}

static inline int pc_lanes(const pc_job *job, int is_wide)
{
    return job->chains->vector_bytes / (is_wide ? 8 : 4);
}

/* Its length along the k-th of its axes. */
static inline int64_t pc_extent_of(const pc_job *job, int k, int size)
{
    int axis = job->axes[k], is_short = (k == 0 && size & PC_ROWS) || (k == job->rank - 1 && size & PC_COLUMNS);
    return is_short ? job->grid.shape[axis] % job->grid.block[axis] : job->grid.block[axis];
}

/* The bits that some tile has in its size. */
static inline int pc_short_sides(const pc_job *job)
{
    return (pc_extent_of(job, job->rank - 1, PC_COLUMNS) ? PC_COLUMNS : 0) |
           (pc_extent_of(job, 0, PC_ROWS) ? PC_ROWS : 0);
}

/* The strides of a value's stage along the axes of a tile of that size. */
void pc_stage_strides(const pc_job *job, const pc_value *value, int size, int64_t *strides);

/* The two sides of a load or a store in a tile of that size, both at `data`. `room` is for 3 * (rank + 1) numbers. */
void pc_lay_out(const pc_job *job, const pc_value *value, int size, pc_layout *stage, pc_layout *actual, int64_t *room);

#endif
