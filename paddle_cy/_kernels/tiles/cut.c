/* Orders and merges a pass's axes, and cuts them into tiles.
 *
 * With folds, the cut decides the order of the additions. So it follows from shapes, strides and dtypes alone. */
#include "job.h"

enum {
    LARGE_TILE = 32 << 10, /* bytes of a value that is passed over once, or that comes from a transpose */
    SMALL_TILE = 8 << 10,  /* of one among several, all of which are to stay in L1 */
    LONG_ROW = 256,        /* bytes; below it a call per row costs more than staging the tile */
    CROSSED_ROWS = 32,     /* enough to use the cache lines of a transposed operand whole */
    MIN_TILE = 256,        /* elements that repay the calls of a tile */
    STAGING_PAYS = 1024,   /* elements from which a gather and a vector loop beat a stepped loop */
    RUN = 8192,            /* elements of a row that are folded in one go: 16 leaves of 16 to a lane */
    DEPTH = 256,           /* rows that are folded into columns in one go */
    CHAIN_TILE = 2048,     /* elements */
    BAND = 16,             /* the same in a chain: fewer, and joining the tiles' totals costs as much as folding */
    PART = 64 << 10,       /* the fewest bytes that are worth a partial result of their own */
    ENOUGH_PIECES = 128,   /* to share out; not the thread count, on which no result may depend */
};

#define EACH_STEP(job, step) for (const pc_step *step = job->pass->steps; step < job->pass->steps + job->pass->count; step++)

static void move_axis(pc_job *job, int from, int to)
{
    for (int way = from < to ? 1 : -1; from != to; from += way)
        pc_swap_axes(from, from + way, job->grid.shape, job->operands, job->strides);
}

static void prepend_unit_axis(pc_job *job, int is_kept)
{
    int axis = job->grid.ndim++;
    job->grid.shape[axis] = 1;
    for (int k = 0; k < job->operands; k++)
        job->strides[k][axis] = k == PC_KEPT && is_kept;
    move_axis(job, axis, 0);
}

static int is_whole(const pc_pass *pass, const pc_step *step)
{
    for (int axis = 0; axis < pass->ndim; axis++)
        if (pass->shape[axis] > 1 && !step->strides[axis])
            return 0;
    return 1;
}

/* The walk follows what is written, or under a fold what is read. With neither, the axes stay as they are. */
static void load_axes(pc_job *job)
{
    const pc_pass *pass = job->pass;
    const pc_step *lead = NULL;
    int finds = 0, operand = PC_FIRST_STEP, ndim = pass->ndim;
    job->data = (char **)(job->strides + job->operands);
    job->loops = job->folds = job->reads_fold = 0;
    job->widest = 1;
    EACH_STEP(job, step) {
        job->loops += step->action == PC_LOOP || step->action == PC_CAST || step->action == PC_RETYPE;
        job->folds += step->action == PC_FOLD;
        finds |= step->action == PC_FOLD && step->reduction->fold == PC_FIND;
        if (step->action != PC_FOLD)
            job->widest = (int)pc_max(job->widest, pc_itemsize(step->dtype));
        for (int k = 0; k < pc_arity(step); k++)
            job->reads_fold |= pass->steps[step->inputs[k]].action == PC_FOLD;
        for (int k = 0; step->action == PC_LOOP && k <= step->loop->inputs; k++)
            job->widest = (int)pc_max(job->widest, pc_itemsize(step->loop->dtypes[k]));
    }
    EACH_STEP(job, step) {
        if (!step->data)
            continue;
        if (!lead && step->action == (job->folds ? PC_LOAD : PC_STORE) && (!job->loops || is_whole(pass, step)))
            lead = step;
        for (int axis = 0; axis < ndim; axis++)
            job->strides[operand][axis] = step->strides[axis];
        job->data[operand++] = step->data;
    }
    for (int axis = 0; axis < ndim; axis++) {
        int64_t side = job->grid.shape[axis] = pass->shape[axis], stride = lead ? lead->strides[axis] : 0;
        job->strides[PC_LEAD][axis] = pc_magnitude(stride);
        job->strides[PC_KEPT][axis] = job->folds && !(pass->reduced >> axis & 1);
        for (int k = PC_FIRST_STEP; stride < 0 && !finds && k < job->operands; k++) {
            job->data[k] += (side - 1) * job->strides[k][axis];
            job->strides[k][axis] *= -1;
        }
    }
    pc_sort_axes(ndim, job->grid.shape, job->operands, job->strides);
    for (int64_t axis = ndim - 1, stride = 1; axis >= 0; axis--)
        if (job->strides[PC_KEPT][axis])
            job->strides[PC_KEPT][axis] = stride, stride *= job->grid.shape[axis];
    job->grid.ndim = pc_merge_axes(ndim, job->grid.shape, job->operands, job->strides);
}

/* The axis along which an operand lies in memory, if the last one takes an element from each cache line; or -1. */
static int crossing_axis(const pc_job *job)
{
    int last = job->grid.ndim - 1;
    for (int k = PC_FIRST_STEP; k < job->operands; k++)
        for (int axis = last - 1; axis >= 0 && pc_magnitude(job->strides[k][last]) >= PC_LINE; axis--)
            if (job->strides[k][axis] && pc_magnitude(job->strides[k][axis]) < PC_LINE / 2 &&
                job->grid.shape[axis] >= 4)
                return axis;
    return -1;
}

/* An outer axis along which an operand stays within a cache line, as the channels of a pixel do; or -1. */
static int interleaved_axis(const pc_job *job)
{
    for (int k = PC_FIRST_STEP; k < job->operands; k++)
        for (int axis = 0; axis < job->grid.ndim - 1; axis++)
            if (job->strides[k][axis] && pc_magnitude(job->strides[k][axis]) < PC_LINE &&
                pc_magnitude(job->strides[k][axis]) < pc_magnitude(job->strides[k][job->grid.ndim - 1]))
                return axis;
    return -1;
}

/* Blocks of nearly one size, and of whole vectors if they are that long. */
static int64_t even_block(int64_t side, int64_t most)
{
    int64_t unit = most >= 4 * PC_LINE ? PC_LINE : 1;
    int64_t block = side <= most ? side : pc_divide_up(side, pc_divide_up(side, most) * unit) * unit;
    /* A chain needs a vector in every row. */
    for (int tries = 0; unit > 1 && tries < 2 && side % block && side % block < PC_MAX_LANES; tries++)
        block -= unit;
    return block;
}

static void cut_for_loops(pc_job *job, int shrink)
{
    pc_grid *grid = &job->grid;
    while (grid->ndim < 2)
        prepend_unit_axis(job, 0);
    int last = grid->ndim - 1, operand = PC_FIRST_STEP, is_lone = job->loops == 1, dense = 1, stepped_output = 0;
    const pc_step *store = job->pass->steps + job->pass->count - 1;
    const pc_loop *loop = job->pass->steps[store->inputs[0]].loop;
    EACH_STEP(job, step) {
        for (int k = 0; step->action == PC_LOOP && k <= step->loop->inputs; k++)
            is_lone &=
                step->loop->dtypes[k] == (k < step->loop->inputs ? job->pass->steps + step->inputs[k] : store)->dtype;
        if (step->data) {
            int64_t stride = job->strides[operand++][last];
            dense &= !(stepped_output = stride && stride != pc_itemsize(step->dtype));
        }
    }
    is_lone &= loop && store[-1].action == PC_LOOP && store[-1].dtype == store->dtype;
    job->is_flat = (grid->shape[last] * job->widest < LONG_ROW && grid->shape[last - 1] > 1) ||
                   (last > 1 && grid->shape[last] * grid->shape[last - 1] < MIN_TILE);
    int crossing = job->is_flat ? -1 : crossing_axis(job), channels = job->is_flat ? -1 : interleaved_axis(job);
    job->takes_any_step = is_lone && !loop->needs_dense && loop->cost == 1 && crossing < 0 && !job->is_flat &&
                          (pc_product(grid->ndim, grid->shape) < STAGING_PAYS || stepped_output);
    int64_t room =
        (crossing >= 0 || (is_lone && dense && !job->is_flat) ? LARGE_TILE : SMALL_TILE) / job->widest / shrink;

    int end = last; /* of the axes that a tile spans */
    if (crossing >= 0)
        move_axis(job, crossing, last - 1);
    else if (channels >= 0 && last > 1) /* its planes are visited in turn, while their source is in the cache */
        move_axis(job, channels, end--);
    else if (channels >= 0)
        crossing = channels;
    for (int axis = last; axis >= 0; axis--) {
        int64_t side = grid->shape[axis], most = axis > end || (axis < end - 1 && !job->is_flat) ? 1 : room;
        if (crossing >= 0 && axis == end)
            most = pc_max(1, room / pc_min(CROSSED_ROWS, grid->shape[axis - 1]));
        grid->block[axis] = most == 1 ? 1 : even_block(side, most);
        room = job->is_flat && grid->block[axis] < side ? 1 : pc_max(1, room / grid->block[axis]);
    }
    int first = end - 1;
    while (job->is_flat && first > 0 && grid->block[first - 1] > 1)
        first--;
    for (job->rank = 0; first <= end; first++)
        job->axes[job->rank++] = first;
}

enum { KEPT, REDUCED, EITHER };

/* The innermost axis of a kind that is at least `wanted` long, or else the longest; -1 if there is none. */
static int pick_axis(const pc_job *job, int kind, int64_t wanted)
{
    const int64_t *shape = job->grid.shape;
    int best = -1;
    for (int axis = job->grid.ndim - 1; axis >= 0 && (best < 0 || shape[best] < wanted); axis--)
        if ((kind == EITHER || kind == !job->strides[PC_KEPT][axis]) && (best < 0 || shape[axis] > shape[best]))
            best = axis;
    return best;
}

/* A tile spans one kept and one reduced axis. The walk turns the reduced axes first, so a result's tiles are
 * consecutive. */
static int cut_for_folds(pc_job *job, int shrink)
{
    pc_grid *grid = &job->grid;
    for (int kind = REDUCED; kind >= KEPT; kind--)
        if (pick_axis(job, kind, 0) < 0)
            prepend_unit_axis(job, kind == KEPT);
    int vector_axis = pick_axis(job, EITHER, PC_BLOCK), rows = job->along_rows = !job->strides[PC_KEPT][vector_axis];
    /* A chain of short rows takes enough of them to repay a tile's many calls. */
    int64_t wanted = job->loops && rows ? pc_max(8, CHAIN_TILE / grid->shape[vector_axis]) : 8;
    int cross_axis = pick_axis(job, !rows, wanted), last = grid->ndim - 1, kept = 0, passed = 0;
    for (int axis = cross_axis + 1; job->loops && rows && axis <= last; axis++)
        passed += job->strides[PC_KEPT][axis] != 0;
    move_axis(job, pc_max(vector_axis, cross_axis), last);
    move_axis(job, pc_min(vector_axis, cross_axis), last - 1);
    if (job->strides[PC_KEPT][last])
        move_axis(job, last, last - 1);
    for (int axis = 0; axis < last; axis++)
        if (job->strides[PC_KEPT][axis])
            move_axis(job, axis, kept++);
    for (int axis = 0; axis <= last; axis++)
        grid->block[axis] = 1;
    int along = rows ? last : kept - 1, other = rows ? kept - 1 : last;
    if (passed) /* the shorter kept axes within it turn first, while what they share is in the cache */
        move_axis(job, other, other - passed), other -= passed;
    job->kept_axis = rows ? other : along;
    job->rank = 2, job->axes[0] = other, job->axes[1] = along;
    job->is_flat = job->takes_any_step = 0;

    int64_t length = grid->shape[along], height = grid->shape[other], size = 1, bytes = 0;
    int is_chain = job->loops || job->reads_fold, staged = is_chain || length < PC_BLOCK, crossed = 0;
    int operand = PC_FIRST_STEP;
    EACH_STEP(job, step) {
        if (step->action == PC_FOLD) {
            int dtype = job->pass->steps[step->inputs[0]].dtype, format = pc_fold_format(step, dtype, length);
            staged |= !pc_cast_keeps_bits(format, dtype);
            size = pc_max(size, pc_max(pc_itemsize(format), is_chain ? job->widest : 0));
            bytes = pc_product(grid->ndim, grid->shape) * pc_itemsize(dtype);
            job->widest = (int)pc_max(job->widest, size);
        }
        if (step->data && step->action == PC_LOAD && (is_chain || operand == PC_FIRST_STEP || job->folds > 1)) {
            int64_t stride = job->strides[operand][along], pitch = job->strides[operand][other];
            staged |= stride != pc_itemsize(step->dtype);
            crossed |= pc_magnitude(pitch) < pc_magnitude(stride) && (pitch || !is_chain);
        }
        operand += step->data != NULL;
    }
    int64_t room = (is_chain ? SMALL_TILE * (rows ? 1 : 2) : LARGE_TILE) / shrink, limit = rows ? RUN : PC_MAX_KEPT;
    int64_t fewest = job->reads_fold && !rows ? height : crossed ? PC_BLOCK : is_chain && !rows ? BAND : 1;
    if (staged)
        limit = pc_min(limit, pc_max(1, room / size / pc_min(height, fewest) / PC_BLOCK) * PC_BLOCK);
    grid->block[along] = job->reads_fold && rows ? length : pc_min(length, limit);
    int64_t pitch = pc_max(grid->block[along], PC_BLOCK) * size;
    limit = job->reads_fold && !rows ? DEPTH : staged ? room / pitch : rows ? PART / pitch : DEPTH;
    grid->block[other] = pc_min(height, pc_max(1, pc_min(DEPTH, limit)));

    job->depth = job->per_piece = pc_count_blocks(grid, kept);
    if (job->depth > 1) {
        int64_t parts = pc_min(ENOUGH_PIECES, bytes / PART) / (pc_count_blocks(grid, 0) / job->depth);
        job->per_piece = pc_divide_up(job->depth, pc_max(parts, 1));
        job->parts = pc_divide_up(job->depth, job->per_piece);
    }
    return !job->reads_fold || job->depth == 1;
}

int pc_cut_tiles(pc_job *job, int shrink)
{
    load_axes(job);
    job->depth = job->per_piece = job->parts = 1;
    if (!job->folds)
        cut_for_loops(job, shrink);
    else if (!cut_for_folds(job, shrink))
        return 0;
    job->tiles = pc_count_blocks(&job->grid, 0);
    return 1;
}
