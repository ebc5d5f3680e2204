/* Cuts elementwise work into tiles, stages the operands that the loop cannot take, and shares the tiles out. */
#include "map.h"

#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

enum {
    STAGE = 32 << 10,    /* bytes of an operand's tile */
    ROW_STAGE = 8 << 10, /* when staged along rows, so that all stages stay in L1 */
    LONG_ROW = 256,      /* bytes; below it a call per row costs more than staging the tile */
    CROSSED_ROWS = 32,
    LINE = 64,
};

typedef struct {
    const pc_loop *loop;
    int operands, ndim;
    int by_rows; /* the loop runs once per row of a tile, and otherwise once over the whole tile */
    struct {
        char *data;
        int dtype, staged;
        intptr_t step;
    } of[PC_MAX_OPERANDS]; /* the output first, as pc_sort_axes wants it */
    int64_t tiles, per_chunk;
    int64_t shape[PC_MAX_RANK], block[PC_MAX_RANK];
    pc_strides strides[PC_MAX_OPERANDS];
} job;

/* Where the loop has the job's operand k. */
static inline int slot_of(const job *work, int k)
{
    return k ? k - 1 : work->operands - 1;
}

/* Moves a tile of operand k into its dense stage, or out of it for the output. */
static void transfer(const job *work, int k, char *tile, int64_t *extent, char *stage)
{
    int dtype = work->loop->dtypes[slot_of(work, k)];
    int64_t dense[PC_MAX_RANK], stride = pc_itemsize(dtype);
    for (int axis = work->ndim - 1; axis >= 0; stride *= extent[axis--])
        dense[axis] = stride;
    pc_layout staged = {stage, extent, dense, work->ndim, dtype};
    pc_layout actual = {tile, extent, (int64_t *)work->strides[k], work->ndim, work->of[k].dtype};
    pc_copy(k ? &staged : &actual, k ? &actual : &staged);
}

static void run_chunk(void *context, int64_t chunk)
{
    const job *work = context;
    pc_workspace *workspace = pc_get_workspace();
    char(*stages)[STAGE + 5 * LINE] = (void *)workspace->arithmetic; /* not a multiple of 4 KiB apart */
    _Static_assert(PC_MAX_OPERANDS * sizeof *stages <= sizeof workspace->arithmetic, "room for every stage");
    struct {
        const char *tile;
        int64_t rows, count;
    } held[PC_MAX_OPERANDS] = {0}; /* a broadcast input is staged once, not once per tile */
    int last = work->ndim - 1;
    int64_t first = chunk * work->per_chunk, start[PC_MAX_RANK], extent[PC_MAX_RANK];
    for (int64_t axis = last, rest = first; axis >= 0; axis--) {
        start[axis] = 0;
        if (rest) {
            int64_t across = pc_divide_up(work->shape[axis], work->block[axis]);
            start[axis] = rest % across * work->block[axis];
            rest /= across;
        }
    }

    for (int64_t left = pc_min(work->per_chunk, work->tiles - first); left--;) {
        int64_t rows = 1, pitches[PC_MAX_OPERANDS];
        intptr_t count = 1, steps[PC_MAX_OPERANDS];
        for (int axis = 0; axis <= last; axis++) {
            extent[axis] = pc_min(work->block[axis], work->shape[axis] - start[axis]);
            if (work->by_rows && axis < last)
                rows *= extent[axis];
            else
                count *= extent[axis];
        }
        char *tiles[PC_MAX_OPERANDS], *pointers[PC_MAX_OPERANDS];
        for (int k = 0; k < work->operands; k++) {
            int slot = slot_of(work, k), staged = work->of[k].staged;
            tiles[k] = work->of[k].data;
            for (int axis = 0; axis <= last; axis++)
                tiles[k] += start[axis] * work->strides[k][axis];
            pointers[slot] = staged ? stages[k] : tiles[k];
            steps[slot] = work->of[k].step;
            pitches[slot] = staged || !last ? count * steps[slot] : work->strides[k][last - 1];
            if (staged && k && (held[k].tile != tiles[k] || held[k].rows != rows || held[k].count != count)) {
                transfer(work, k, tiles[k], extent, stages[k]);
                held[k].tile = tiles[k], held[k].rows = rows, held[k].count = count;
            }
        }
        for (int64_t row = 0; row < rows; row++) {
            char *operands[PC_MAX_OPERANDS];
            for (int slot = 0; slot < work->operands; slot++)
                operands[slot] = pointers[slot] + row * pitches[slot];
            work->loop->run(operands, &count, steps, work->loop->data);
        }
        if (work->of[0].staged)
            transfer(work, 0, tiles[0], extent, stages[0]);
        for (int axis = last; axis >= 0 && (start[axis] += work->block[axis]) >= work->shape[axis]; axis--)
            start[axis] = 0;
    }
}

/* The axis along which operand k lies in memory if its rows would take one element per cache line, or -1. */
static int crossing_axis(const job *work, int k)
{
    if (pc_magnitude(work->strides[k][work->ndim - 1]) >= LINE)
        for (int axis = work->ndim - 2; axis >= 0; axis--)
            if (work->strides[k][axis] && pc_magnitude(work->strides[k][axis]) < LINE / 2 && work->shape[axis] >= 4)
                return axis;
    return -1;
}

/* Whether the loop can take operand k where it lies, when one call covers the axes from `first` on. */
static int is_direct(const job *work, int k, int first)
{
    int dtype = work->loop->dtypes[slot_of(work, k)], size = pc_itemsize(dtype), last = work->ndim - 1;
    const int64_t *strides = work->strides[k];
    uintptr_t bits = (uintptr_t)work->of[k].data;
    for (int axis = 0; axis <= last; axis++) {
        bits |= (uintptr_t)strides[axis];
        if (axis >= first && axis < last && strides[axis] != strides[axis + 1] * work->shape[axis + 1])
            return 0;
    }
    return dtype == work->of[k].dtype && !(bits & (uintptr_t)(size - 1)) &&
           (!work->loop->needs_dense || strides[last] == size || (k && strides[last] == 0));
}

/* Gives the innermost axes from `first` on as much of `room` elements as they can use, and returns the
 * outermost one that a tile spans. */
static int fill_block(job *work, int first, int64_t room)
{
    int spanned = work->ndim - 1;
    work->tiles = 1;
    for (int axis = spanned; axis >= 0; axis--) {
        int64_t side = work->shape[axis], block = axis < first ? 1 : pc_min(side, room);
        if (block < side)
            work->tiles *= pc_divide_up(side, block);
        room = block < side ? 1 : room / side;
        work->block[axis] = block;
        spanned = block > 1 ? axis : spanned;
    }
    return spanned;
}

static void plan_tiles(job *work, int widest)
{
    int last = work->ndim - 1, crossed = 0, first = last;
    work->by_rows = last > 0 && work->shape[last] * widest >= LONG_ROW;
    for (int k = 1; work->by_rows && k < work->operands; k++) {
        int axis = crossing_axis(work, k);
        if (axis >= 0 && !crossed)
            pc_swap_axes(axis, last - 1, work->shape, work->operands, work->strides);
        crossed |= (axis >= 0) << k;
    }
    if (!work->by_rows)
        first = fill_block(work, 0, ROW_STAGE / widest);

    int any_staged = 0;
    for (int k = 0; k < work->operands; k++) {
        any_staged |= work->of[k].staged = crossed >> k & 1 || !is_direct(work, k, first);
        work->of[k].step = work->of[k].staged ? pc_itemsize(work->loop->dtypes[slot_of(work, k)])
                                              : work->strides[k][last];
    }
    if (crossed) {
        work->tiles = 1;
        for (int axis = 0; axis <= last; axis++) {
            int64_t block = axis == last ? STAGE / CROSSED_ROWS / widest : axis == last - 1 ? CROSSED_ROWS : 1;
            work->tiles *= pc_divide_up(work->shape[axis], work->block[axis] = block);
        }
    } else if (work->by_rows || (!last && !any_staged)) {
        fill_block(work, last - 1, (any_staged ? ROW_STAGE : STAGE) / widest);
    }
}

/* Planning costs more than small work. This does it if every operand is packed in C order or one number. */
static inline int run_flat(const pc_loop *loop, const pc_layout *const *operands)
{
    char *pointers[PC_MAX_OPERANDS];
    intptr_t steps[PC_MAX_OPERANDS], count = 0;
    for (int k = 0; k <= loop->inputs; k++) {
        const pc_layout *operand = operands[k];
        int64_t size = pc_itemsize(operand->dtype), moves = k == loop->inputs, gaps = 0;
        count = 1;
        for (int axis = operand->ndim - 1; axis >= 0; count *= operand->shape[axis--]) {
            if (operand->shape[axis] != 1) {
                moves |= operand->strides[axis];
                gaps |= operand->strides[axis] - count * size;
            }
        }
        if ((moves && gaps) || operand->dtype != loop->dtypes[k] || (uintptr_t)operand->data & (uintptr_t)(size - 1) ||
            !count || count > STAGE / 4)
            return 0;
        pointers[k] = operand->data;
        steps[k] = moves ? size : 0;
    }
    loop->run(pointers, &count, steps, loop->data);
    return 1;
}

static __attribute__((noinline)) void run_tiled(const pc_loop *loop, const pc_layout *const *operands)
{
    job work;
    const pc_layout *out = operands[loop->inputs];
    int widest = 1;
    int64_t size = 1, bytes = 0;
    work.loop = loop;
    work.operands = loop->inputs + 1;
    for (int axis = 0; axis < out->ndim; axis++)
        size *= work.shape[axis] = out->shape[axis];
    if (!size)
        return;
    for (int k = 0; k < work.operands; k++) {
        const pc_layout *operand = operands[slot_of(&work, k)];
        work.of[k].data = operand->data;
        work.of[k].dtype = operand->dtype;
        work.strides[k][0] = 0;
        for (int axis = 0; axis < out->ndim; axis++)
            work.strides[k][axis] = operand->strides[axis];
        widest = (int)pc_max(widest, pc_itemsize(loop->dtypes[k]));
        bytes += pc_itemsize(loop->dtypes[k]);
    }
    pc_sort_axes(out->ndim, work.shape, work.operands, work.strides);
    work.ndim = pc_merge_axes(out->ndim, work.shape, work.operands, work.strides);
    if (!work.ndim) {
        work.ndim = work.shape[0] = 1;
        for (int k = 0; k < work.operands; k++)
            work.strides[k][0] = k ? 0 : pc_itemsize(out->dtype);
    }
    plan_tiles(&work, widest);

    work.per_chunk = work.tiles;
    if (work.tiles == 1) {
        run_chunk(&work, 0);
        return;
    }
    work.per_chunk = pc_divide_up(work.tiles, pc_chunks_for(size * bytes * loop->cost));
    pc_parallel_for(pc_divide_up(work.tiles, work.per_chunk), run_chunk, &work);
}

int pc_map(const pc_loop *loop, const pc_layout *const *operands)
{
    if (run_flat(loop, operands))
        return 1;
    if (!pc_get_workspace())
        return 0;
    run_tiled(loop, operands);
    return 1;
}
