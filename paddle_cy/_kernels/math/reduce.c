/* Plans a reduction as tiles of one kept and one reduced axis, and combines the tiles' results. */
#include "reduce.h"

#include <math.h>
#include <stdlib.h>

#include "arithmetic_kernels.h"
#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

enum { IN, OUT, CENTRES, OPERANDS };

enum {
    STAGE = 32 << 10,
    RUN = 8192,          /* elements of a row that are folded in one go: 16 leaves of 16 to a lane */
    DEPTH = 256,         /* rows that are folded into columns in one go */
    PART = 64 << 10,     /* the fewest bytes that are worth a partial result of their own */
    ENOUGH_PIECES = 128, /* to share out; not the thread count, on which no result may depend */
};

/* The kept or the reduced axes. The last is the one that tiles span, `block` positions to a tile. */
typedef struct {
    int ndim;
    int64_t block, across, tiles; /* tiles along the last axis, and over all of them */
    int64_t shape[PC_MAX_RANK + 1], strides[PC_MAX_RANK + 1][OPERANDS];
} axis_group;

typedef struct {
    const pc_reduction *how;
    pc_fold_fn kernel;
    char *data[OPERANDS];
    int dtypes[OPERANDS];
    int format;      /* the dtype that the kernel reads */
    int along_rows;  /* vectors run along the reduced axis, and otherwise along the kept one */
    int staged;
    int is_final;    /* the kernel's results, in its own format, need nothing more */
    int64_t parts, per_part; /* each kept tile's reduced tiles are cut into parts */
    int64_t per_chunk;
    pc_total *partials; /* [kept tile][part][kept.block], when there are several parts */
    axis_group kept, reduced;
} job;

/* What a thread keeps in its workspace. */
typedef struct {
    char stage[2 * STAGE];
    pc_total totals[PC_MAX_KEPT], more[PC_MAX_KEPT], centres[PC_MAX_KEPT];
} scratch;
_Static_assert(sizeof(scratch) <= sizeof((pc_workspace *)0)->arithmetic, "room in the workspace");
_Static_assert(DEPTH * PC_BLOCK * sizeof(double) <= 2 * STAGE, "room for a tile of short rows");

/* Moves the pointers to a tile of the group, and returns its first position on the last axis. */
static inline int64_t seek(const axis_group *group, int64_t tile, char **pointers)
{
    int64_t first = 0;
    for (int axis = group->ndim - 1; tile; axis--) {
        int spanned = axis == group->ndim - 1;
        int64_t side = spanned ? group->across : group->shape[axis], index = tile % side;
        tile /= side;
        if (spanned)
            first = index *= group->block;
        for (int k = 0; k < OPERANDS; k++)
            pointers[k] += index * group->strides[axis][k];
    }
    return first;
}

static inline int64_t extent_at(const axis_group *group, int64_t first)
{
    return pc_min(group->block, group->shape[group->ndim - 1] - first);
}

static inline int64_t stride_of(const axis_group *group, int operand)
{
    return group->strides[group->ndim - 1][operand];
}

static void merge(const job *work, pc_total *restrict totals, const pc_total *restrict more, int64_t count)
{
#define MERGE_AS(fold)                                                                                       \
    for (int64_t k = 0; k < count; k++)                                                                      \
        totals[k].real = pc_combine(fold, totals[k].real, more[k].real)
    int fold = work->how->fold;
    if (work->format == PC_INT64)
        for (int64_t k = 0; k < count; k++)
            totals[k].integer += more[k].integer;
    else if (fold == PC_SUM || fold == PC_SQUARES)
        MERGE_AS(PC_SUM);
    else
        MERGE_AS(fold);
}

/* Copies `count` values between a dense array and a kept tile of the result or the centres. */
static void exchange(const job *work, int operand, char *tile, void *values, int dtype, int64_t count)
{
    int64_t size = pc_itemsize(dtype), stride = stride_of(&work->kept, operand);
    pc_layout dense = {values, &count, &size, 1, dtype}, actual = {tile, &count, &stride, 1, work->dtypes[operand]};
    pc_copy(operand == OUT ? &actual : &dense, operand == OUT ? &dense : &actual);
}

static void finish(const job *work, int64_t kept_tile, pc_total *totals)
{
    char *at[OPERANDS] = {work->data[IN], work->data[OUT], work->data[CENTRES]};
    int64_t count = extent_at(&work->kept, seek(&work->kept, kept_tile, at));
    double divisor = work->how->divisor;
    int dtype = work->is_final || work->format == PC_INT64 ? work->format : PC_FLOAT64;
    if (!work->is_final && dtype == PC_FLOAT64) {
        double *reals = &totals->real;
        for (int64_t k = 0; divisor != 1 && k < count; k++)
            reals[k] /= divisor;
        for (int64_t k = 0; work->how->takes_root && k < count; k++)
            reals[k] = sqrt(reals[k]);
        for (int64_t k = 0; k < count; k++) /* ISAs differ in the NaNs that they make */
            reals[k] = reals[k] == reals[k] ? reals[k] : NAN;
    }
    exchange(work, OUT, at[OUT], totals, dtype, count);
}

/* Rows shorter than a block are padded to one, since a kernel reads whole blocks. It ignores the padding. */
static void stage_tile(const job *work, pc_fold_tile *tile, char *stage)
{
    const axis_group *along = work->along_rows ? &work->reduced : &work->kept;
    int64_t size = pc_itemsize(work->format), shape[2] = {tile->rows, tile->columns};
    int64_t strides[2] = {tile->pitch, stride_of(along, IN)}, dense[2] = {pc_max(tile->columns, PC_BLOCK) * size, size};
    pc_copy(&(pc_layout){stage, shape, dense, 2, work->format},
            &(pc_layout){(char *)tile->data, shape, strides, 2, work->dtypes[IN]});
    tile->data = stage;
    tile->pitch = dense[0];
}

static void fold_part(const job *work, int64_t kept_tile, int64_t part, pc_total *totals, scratch *own)
{
    pc_total *more = own->more, *centres = own->centres;
    char *base[OPERANDS] = {work->data[IN], work->data[OUT], work->data[CENTRES]};
    int64_t kept = extent_at(&work->kept, seek(&work->kept, kept_tile, base));
    if (work->how->centres)
        exchange(work, CENTRES, base[CENTRES], centres, work->format == PC_FLOAT64 ? PC_FLOAT64 : PC_FLOAT32, kept);

    int64_t begin = part * work->per_part, end = pc_min(begin + work->per_part, work->reduced.tiles);
    for (int64_t index = begin; index < end; index++) {
        char *at[OPERANDS] = {base[IN], base[OUT], base[CENTRES]};
        int64_t first = seek(&work->reduced, index, at), reduced = extent_at(&work->reduced, first);
        pc_fold_tile tile = {at[IN], reduced, kept, stride_of(&work->reduced, IN), (const char *)centres, work->is_final};
        if (work->along_rows)
            tile.rows = kept, tile.columns = reduced, tile.pitch = stride_of(&work->kept, IN);
        if (work->staged || tile.columns < PC_BLOCK)
            stage_tile(work, &tile, own->stage);
        pc_total *results = index == begin ? totals : more;
        work->kernel(&tile, results);
        for (int64_t k = 0; work->how->fold == PC_FIND && k < kept; k++)
            results[k].real += (double)first;
        if (index != begin)
            merge(work, totals, more, kept);
    }
}

static void run_chunk(void *context, int64_t chunk)
{
    const job *work = context;
    scratch *own = (scratch *)pc_get_workspace()->arithmetic;
    int64_t first = chunk * work->per_chunk, end = pc_min(first + work->per_chunk, work->kept.tiles * work->parts);
    for (int64_t piece = first; piece < end; piece++) {
        if (work->partials) {
            fold_part(work, piece / work->parts, piece % work->parts, work->partials + piece * work->kept.block, own);
        } else {
            fold_part(work, piece, 0, own->totals, own);
            finish(work, piece, own->totals);
        }
    }
}

/* Combines each kept tile's parts pairwise. */
static void join_parts(const job *work)
{
    int64_t block = work->kept.block;
    for (int64_t tile = 0; tile < work->kept.tiles; tile++) {
        pc_total *parts = work->partials + tile * work->parts * block;
        int64_t count = extent_at(&work->kept, tile % work->kept.across * block);
        for (int64_t gap = 1; gap < work->parts; gap *= 2)
            for (int64_t part = 0; part + gap < work->parts; part += 2 * gap)
                merge(work, parts + part * block, parts + (part + gap) * block, count);
        finish(work, tile, parts);
    }
}

enum { KEPT, REDUCED, EITHER };

/* The innermost axis of a kind that is at least `wanted` long, or else the longest; -1 if there is none. */
static int pick_axis(int ndim, const int64_t *shape, pc_strides *strides, int kind, int64_t wanted)
{
    int best = -1;
    for (int axis = ndim - 1; axis >= 0 && (best < 0 || shape[best] < wanted); axis--)
        if ((kind == EITHER || kind == !strides[OUT][axis]) && (best < 0 || shape[axis] > shape[best]))
            best = axis;
    return best;
}

static void gather_group(axis_group *group, int ndim, const int64_t *shape, pc_strides *strides, int kind, int spanned)
{
    group->ndim = 0;
    for (int turn = 0; turn <= ndim; turn++) {
        int axis = turn < ndim ? turn : spanned;
        if (turn < ndim && (axis == spanned || kind != !strides[OUT][axis]))
            continue;
        for (int k = 0; k < OPERANDS; k++)
            group->strides[group->ndim][k] = axis < 0 ? 0 : strides[k][axis];
        group->shape[group->ndim++] = axis < 0 ? 1 : shape[axis];
    }
}

static void cut_group(axis_group *group, int64_t limit)
{
    int64_t side = group->shape[group->ndim - 1];
    group->block = pc_min(side, limit);
    group->across = side > limit ? pc_divide_up(side, limit) : 1;
    group->tiles = group->across;
    for (int axis = 0; axis < group->ndim - 1; axis++)
        group->tiles *= group->shape[axis];
}

static void plan_tiles(job *work, int ndim, const int64_t *shape, pc_strides *strides)
{
    int vector_axis = pick_axis(ndim, shape, strides, EITHER, PC_BLOCK);
    int rows = work->along_rows = vector_axis < 0 || !strides[OUT][vector_axis];
    axis_group *along = rows ? &work->reduced : &work->kept, *other = rows ? &work->kept : &work->reduced;
    gather_group(along, ndim, shape, strides, rows, vector_axis);
    gather_group(other, ndim, shape, strides, !rows, pick_axis(ndim, shape, strides, !rows, 8));

    int dtype = work->dtypes[IN], is_float = dtype >= PC_FLOAT16;
    int64_t length = along->shape[along->ndim - 1], height = other->shape[other->ndim - 1];
    work->format = is_float ? dtype : work->dtypes[OUT] >= PC_FLOAT16 ? PC_FLOAT64 : PC_INT64;
    work->staged = !pc_cast_keeps_bits(work->format, dtype) || length < PC_BLOCK || stride_of(along, IN) != pc_itemsize(dtype);
    if (dtype == PC_FLOAT32 && length < PC_BLOCK) /* free on the way, and short sums come out exact */
        work->format = PC_FLOAT64;

    int64_t size = pc_itemsize(work->format), limit = rows ? RUN : PC_MAX_KEPT;
    if (work->staged) {
        int crossed = pc_magnitude(stride_of(other, IN)) < pc_magnitude(stride_of(along, IN));
        limit = pc_min(limit, STAGE / size / (crossed ? pc_min(height, PC_BLOCK) : 1) / PC_BLOCK * PC_BLOCK);
    }
    cut_group(along, limit);
    int64_t pitch = pc_max(along->block, PC_BLOCK) * size;
    cut_group(other, pc_min(DEPTH, work->staged ? STAGE / pitch : rows ? pc_max(1, PART / pitch) : DEPTH));
    work->is_final = !rows && work->format >= PC_FLOAT32 && other->tiles == 1 && work->how->divisor == 1 &&
                     !work->how->takes_root;
    work->kernel = pc_current_arithmetic_kernels()->fold[work->format][work->how->fold][rows];
}

int pc_reduce(const pc_reduction *how, const pc_layout *out, const pc_layout *in)
{
    job work;
    const pc_layout *layouts[OPERANDS] = {in, out, how->centres ? how->centres : out};
    int64_t shape[PC_MAX_RANK], bytes = pc_itemsize(in->dtype);
    pc_strides strides[OPERANDS];
    if (!pc_get_workspace())
        return 0;
    work.how = how;
    for (int k = 0; k < OPERANDS; k++) {
        work.data[k] = layouts[k]->data;
        work.dtypes[k] = layouts[k]->dtype;
    }
    for (int axis = 0; axis < in->ndim; axis++) {
        bytes *= shape[axis] = in->shape[axis];
        int flips = in->strides[axis] < 0 && how->fold != PC_FIND;
        for (int k = 0; k < OPERANDS; k++) {
            int64_t stride = layouts[k]->shape[axis] == 1 ? 0 : layouts[k]->strides[axis];
            work.data[k] += flips ? (shape[axis] - 1) * stride : 0;
            strides[k][axis] = flips ? -stride : stride;
        }
    }
    pc_sort_axes(in->ndim, shape, OPERANDS, strides);
    plan_tiles(&work, pc_merge_axes(in->ndim, shape, OPERANDS, strides), shape, strides);

    work.parts = work.per_chunk = 1;
    work.per_part = work.reduced.tiles;
    work.partials = NULL;
    if (work.kept.tiles == 1 && bytes < PART) {
        run_chunk(&work, 0);
        return 1;
    }
    int64_t parts = pc_min(ENOUGH_PIECES, bytes / PART) / work.kept.tiles;
    work.per_part = pc_divide_up(work.reduced.tiles, pc_max(parts, 1));
    work.parts = pc_divide_up(work.reduced.tiles, work.per_part);
    int64_t pieces = work.kept.tiles * work.parts;
    if (work.parts > 1 && !(work.partials = malloc((size_t)(pieces * work.kept.block) * sizeof(pc_total))))
        return 0;
    work.per_chunk = pc_divide_up(pieces, pc_chunks_for(bytes * (work.staged ? 4 : 2)));
    pc_parallel_for(pc_divide_up(pieces, work.per_chunk), run_chunk, &work);
    if (work.partials)
        join_parts(&work);
    free(work.partials);
    return 1;
}
