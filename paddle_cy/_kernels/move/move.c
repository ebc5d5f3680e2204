/* Runs a plan: walks its tiles, and takes each through gather, cast and write. */
#include "move.h"

#include "kernels.h"
#include "plan.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

enum { CAST_STAGE = 4 << 10 };

/* Rows that are contiguous on both sides move as single wide elements, and adjacent ones as one. */
static inline void move_rows(const pc_plan *plan, pc_tile *tile)
{
    int64_t bytes = tile->columns * tile->width;
    if (tile->dst_step != tile->width || tile->src_step != tile->width) {
        plan->kernels->strided(tile);
        return;
    }
    if (tile->dst_pitch == bytes && tile->src_pitch == bytes)
        bytes *= tile->rows, tile->rows = 1;
    if (plan->streams && bytes >= 4 * PC_LINE) {
        tile->columns = bytes, tile->width = 1;
        plan->kernels->stream(tile);
    } else {
        plan->kernels->strided(
            &(pc_tile){tile->dst, tile->src, 1, tile->rows, bytes, 0, tile->dst_pitch, 0, tile->src_pitch});
    }
}

/* The source rows of `tile` are dense. Where the destination's are not, the cast goes through a buffer. */
static __attribute__((noinline)) void cast_rows(const pc_plan *plan, const pc_tile *tile)
{
    pc_tile t = *tile;
    int64_t width = plan->widths[PC_DST];
    int src_joins = t.src_pitch == t.columns * t.width;
    if (src_joins && t.dst_pitch == t.columns * t.dst_step)
        t.columns *= t.rows, t.rows = 1;
    int batches = src_joins && t.rows > 1 && t.columns * plan->items < 32 && t.columns * width < 2 * PC_LINE;
    if (t.dst_step == width && !plan->streams && !batches) {
        for (int64_t row = 0; row < t.rows; row++)
            pc_run_cast(&plan->cast, t.dst + row * t.dst_pitch, t.src + row * t.src_pitch, t.columns * plan->items);
        return;
    }
    _Alignas(PC_LINE) char stage[CAST_STAGE];
    int64_t room = CAST_STAGE / width, band = src_joins ? pc_max(1, room / t.columns) : 1;
    for (int64_t row = 0; row < t.rows; row += band) {
        for (int64_t column = 0; column < t.columns; column += room) {
            pc_tile part = {t.dst + row * t.dst_pitch + column * t.dst_step, stage, pc_min(band, t.rows - row),
                            pc_min(room, t.columns - column), width, t.dst_pitch, t.dst_step, t.columns * width, width};
            pc_run_cast(&plan->cast, stage, t.src + row * t.src_pitch + column * t.width,
                        part.rows * part.columns * plan->items);
            move_rows(plan, &part);
        }
    }
}

static inline void write_rows(const pc_plan *plan, pc_tile *tile)
{
    if (plan->cast.first)
        cast_rows(plan, tile);
    else
        move_rows(plan, tile);
}

static inline void gather_rows(const pc_plan *plan, const pc_tile *tile)
{
    if (plan->kind == PC_SHUFFLE && plan->streams && !plan->staged)
        plan->kernels->stream_shuffle(&plan->shuffle, tile);
    else if (plan->kind == PC_SHUFFLE)
        plan->kernels->shuffle(&plan->shuffle, tile, &tile->src);
    else if (plan->kind == PC_FILL)
        plan->kernels->fill(tile);
    else if (plan->kind == PC_STEPPED_CAST)
        for (int64_t row = 0; row < tile->rows; row++)
            plan->cast.stepped(tile->dst + row * tile->dst_pitch, tile->dst_step, tile->src + row * tile->src_pitch,
                               tile->src_step, tile->columns);
    else
        plan->kernels->strided(tile);
}

static __attribute__((noinline)) void stage_rows(const pc_plan *plan, pc_tile *tile)
{
    _Alignas(PC_LINE) char stage[PC_ROW_STAGE];
    pc_tile in = *tile;
    tile->src = in.dst = stage;
    tile->src_step = in.dst_step = tile->width;
    tile->src_pitch = in.dst_pitch = tile->columns * tile->width;
    gather_rows(plan, &in);
    /* The next tile's reads overlap this one's writes. */
    int64_t travel = in.columns * in.src_step;
    if (plan->prefetches && pc_magnitude(travel) <= 2 * PC_STREAM_TILE)
        for (int64_t at = 0; at < pc_magnitude(travel); at += PC_LINE)
            __builtin_prefetch(in.src + travel + (travel < 0 ? -at : at), 0, 2);
    write_rows(plan, tile);
}

static inline void run_row_tile(const pc_plan *plan, char *dst, const char *src, int64_t row, int64_t column)
{
    const pc_side *rows = &plan->rows, *columns = &plan->columns;
    /* A last block too short to shuffle starts early, and writes some bytes again with the same values. */
    if (plan->kind == PC_SHUFFLE)
        column = pc_min(column, columns->count - plan->shuffle.period);
    pc_tile tile = {dst + row * rows->strides[PC_DST] + column * columns->strides[PC_DST],
                    src + row * rows->strides[PC_SRC] + column * columns->strides[PC_SRC],
                    pc_min(rows->block, rows->count - row), pc_min(columns->block, columns->count - column),
                    plan->widths[PC_SRC], rows->strides[PC_DST], columns->strides[PC_DST],
                    rows->strides[PC_SRC], columns->strides[PC_SRC]};
    if (plan->staged)
        stage_rows(plan, &tile);
    else if (plan->kind == PC_STRIDED)
        write_rows(plan, &tile);
    else
        gather_rows(plan, &tile);
}

/* The offsets in one operand of a block of a side's positions. */
typedef struct {
    int64_t first, count, values[PC_MAX_SIDE];
} offset_table;

static void load_offsets(offset_table *table, const pc_plan *plan, const pc_side *side, int operand, int64_t first)
{
    if (table->first == first)
        return;
    table->first = first;
    table->count = pc_min(side->block, side->count - first);
    const int64_t *shape = plan->shape + side->axis, *strides = plan->strides[operand] + side->axis;
    int64_t index[PC_MAX_RANK], offset = 0, step = strides[0];
    index[0] = 0;
    for (int axis = 0; axis < side->ndim; first /= shape[axis++])
        offset += (index[axis] = first % shape[axis]) * strides[axis];
    for (int64_t at = 0;;) {
        for (int64_t end = pc_min(table->count, at + shape[0] - index[0]); at < end; at++, offset += step)
            table->values[at] = offset;
        if (at == table->count)
            return;
        index[0] = shape[0];
        for (int axis = 0; index[axis] == shape[axis]; index[++axis]++) {
            offset += strides[axis + 1] - shape[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}

static __attribute__((noinline)) void stage_crossed(const pc_plan *plan, const pc_crossed_tile *tile, int64_t first_row)
{
    _Alignas(PC_LINE) char stage[PC_CROSSED_STAGE * 3 / 2]; /* room for the padding */
    int64_t offsets[PC_MAX_SIDE], pitch = tile->columns * tile->width;
    if (pitch % (2 * PC_LINE) == 0) /* or the rows would crowd into a few cache sets */
        pitch += PC_LINE;
    if (tile->rows * pitch > (int64_t)sizeof stage)
        __builtin_trap();
    for (int64_t row = 0; row < tile->rows; row++)
        offsets[row] = row * pitch;
    pc_crossed_tile in = *tile;
    in.dst = stage;
    in.dst_rows = offsets;
    plan->kernels->transpose(&in);

    /* Rows are evenly spaced in the destination only until their innermost axis starts again. */
    int64_t side = plan->shape[plan->rows.axis], band = side - first_row % side;
    for (int64_t row = 0; row < tile->rows; row += band, band = side) {
        pc_tile out = {tile->dst + tile->dst_rows[row], stage + offsets[row], pc_min(band, tile->rows - row),
                       tile->columns, tile->width, plan->rows.strides[PC_DST], plan->columns.strides[PC_DST],
                       pitch, tile->width};
        write_rows(plan, &out);
    }
}

static void prefetch_rows(const pc_plan *plan, const pc_crossed_tile *tile)
{
    int64_t step = plan->columns.strides[PC_DST];
    for (int64_t row = 0; step <= PC_LINE && row < tile->rows; row++)
        for (int64_t at = (tile->columns - 1) * step; at > -PC_LINE; at -= PC_LINE)
            __builtin_prefetch(tile->dst + tile->next_rows[row] + pc_max(at, 0), 0, 2);
}

/* Reads each of the source's runs whole, and then writes a few rows at a time from start to end. So memory
 * sees long runs on both sides, and no line has to survive in a cache set that its neighbours crowd. */
static __attribute__((noinline)) void buffer_crossed(const pc_plan *plan, const pc_crossed_tile *tile, int64_t first_row)
{
    const pc_crossed_tile t = *tile;
    pc_workspace *workspace = pc_get_workspace();
    char *buffer = pc_borrow(workspace, PC_TRANSPOSE_ROOM);
    int64_t offsets[PC_MAX_SIDE], pitch = pc_buffer_pitch(t.rows * t.width);
    for (int64_t column = 0; column < t.columns; column++)
        offsets[column] = column * pitch;
    plan->kernels->fetch(tile, buffer, pitch);

    int64_t band = pc_min(t.rows, pc_buffer_band(t.width)), last = t.rows - band;
    for (int64_t next = 0; next < t.rows; next += band) {
        int64_t row = pc_min(next, last);
        const int64_t *next_rows = t.prefetches && row < last ? t.dst_rows + pc_min(row + band, last) : NULL;
        pc_crossed_tile part = {t.dst, buffer + row * t.width, t.dst_rows + row, offsets, band, t.columns,
                                t.width, t.width, next_rows && !plan->staged, next_rows};
        if (plan->staged && next_rows)
            prefetch_rows(plan, &part);
        if (plan->staged)
            stage_crossed(plan, &part, first_row + row);
        else
            plan->kernels->transpose(&part);
    }
    pc_give_back(workspace, buffer);
}

/* Where a walk over the tiles stands: columns turn fastest, then rows, then the outer axes. */
typedef struct {
    char *dst;
    const char *src;
    int64_t row, column, index[PC_MAX_RANK];
} cursor;

static inline void seek(cursor *at, const pc_plan *plan, int64_t tile)
{
    int64_t across = pc_divide_up(plan->columns.count, plan->columns.block);
    int64_t down = pc_divide_up(plan->rows.count, plan->rows.block);
    at->column = tile % across * plan->columns.block;
    at->row = tile / across % down * plan->rows.block;
    tile /= across * down;
    for (int axis = plan->ndim - 1; axis >= 0; tile /= plan->shape[axis--]) {
        at->index[axis] = tile % plan->shape[axis];
        at->dst += at->index[axis] * plan->strides[PC_DST][axis];
        at->src += at->index[axis] * plan->strides[PC_SRC][axis];
    }
}

static inline void advance(cursor *at, const pc_plan *plan)
{
    if ((at->column += plan->columns.block) < plan->columns.count)
        return;
    at->column = 0;
    if ((at->row += plan->rows.block) < plan->rows.count)
        return;
    at->row = 0;
    for (int axis = plan->ndim - 1; axis >= 0; axis--) {
        int64_t move = ++at->index[axis] < plan->shape[axis] ? 1 : 1 - plan->shape[axis];
        at->dst += move * plan->strides[PC_DST][axis];
        at->src += move * plan->strides[PC_SRC][axis];
        if (move == 1)
            return;
        at->index[axis] = 0;
    }
}

static __attribute__((noinline)) void run_crossed_tiles(const pc_plan *plan, cursor *at, int64_t count)
{
    offset_table rows, columns;
    rows.first = columns.first = -1;
    for (; count--; advance(at, plan)) {
        load_offsets(&rows, plan, &plan->rows, PC_DST, at->row);
        load_offsets(&columns, plan, &plan->columns, PC_SRC, at->column);
        pc_crossed_tile tile = {at->dst + at->column * plan->columns.strides[PC_DST],
                                at->src + at->row * plan->rows.strides[PC_SRC],
                                rows.values,
                                columns.values,
                                rows.count,
                                columns.count,
                                plan->widths[PC_SRC],
                                plan->rows.strides[PC_SRC],
                                plan->prefetches,
                                NULL};
        if (plan->buffered)
            buffer_crossed(plan, &tile, at->row);
        else if (plan->staged)
            stage_crossed(plan, &tile, at->row);
        else
            plan->kernels->transpose(&tile);
    }
}

static void run_tiles(const pc_plan *plan, char *dst, const char *src, int64_t first, int64_t count)
{
    cursor at;
    at.dst = dst, at.src = src;
    seek(&at, plan, first);
    if (plan->kind == PC_TRANSPOSE)
        run_crossed_tiles(plan, &at, count);
    else
        for (; count--; advance(&at, plan))
            for (int layer = 0; layer < plan->layers; layer++)
                run_row_tile(plan, at.dst + plan->layer_offsets[layer][PC_DST],
                             at.src + plan->layer_offsets[layer][PC_SRC], at.row, at.column);
}

static void run_range(const void *context, int64_t first, int64_t end)
{
    const pc_plan *plan = context;
    /* A worker would otherwise wait for these lines one after the other. */
    for (size_t at = 0; at <= offsetof(pc_plan, layer_offsets[1]); at += PC_LINE)
        __builtin_prefetch((const char *)plan + at);
    run_tiles(plan, plan->dst, plan->src, first, end - first);
    if (plan->streams)
        plan->kernels->end_stream();
}

void pc_repeat_plan(const pc_plan *plan, int64_t dst_shift, int64_t src_shift)
{
    if (plan->tiles == 1 && plan->layers == 1 && plan->kind != PC_TRANSPOSE)
        run_row_tile(plan, plan->dst + dst_shift, plan->src + src_shift, 0, 0);
    else
        run_tiles(plan, plan->dst + dst_shift, plan->src + src_shift, 0, plan->tiles);
}

void pc_run_plan(const pc_plan *plan, int64_t chunks)
{
    if (chunks == 1)
        pc_repeat_plan(plan, 0, 0);
    else
        pc_share_out(plan->tiles, chunks, run_range, plan);
}

void pc_end_stream(pc_distance distance)
{
    if (distance == PC_IN_MEMORY && pc_kernels()->move->end_stream)
        pc_kernels()->move->end_stream();
}

/* Small copies without a cast whose axes, as they stand, merge into two: no plan would repay its making. */
static inline int try_direct(const pc_layout *dst, const pc_layout *src, int64_t max_bytes)
{
    if (dst->dtype != src->dtype)
        return 0;
    pc_tile tile = {dst->data, src->data, 1, 1, pc_itemsize(dst->dtype), 0, 0, 0, 0};
    for (int axis = dst->ndim - 1; axis >= 0; axis--) {
        int64_t side = dst->shape[axis], to = dst->strides[axis], from = src->strides[axis];
        if (side == 1)
            continue;
        if (side == 0)
            return 1;
        if (tile.rows > 1)
            return 0;
        if (tile.columns == 1 && to == tile.width && from == tile.width)
            tile.width *= side;
        else if (tile.columns == 1)
            tile.columns = side, tile.dst_step = to, tile.src_step = from;
        else if (to == tile.columns * tile.dst_step && from == tile.columns * tile.src_step)
            tile.columns *= side;
        else
            tile.rows = side, tile.dst_pitch = to, tile.src_pitch = from;
    }
    int64_t elements = tile.rows * tile.columns;
    if (elements > PC_FEW_ELEMENTS || elements * tile.width > max_bytes)
        return 0;
    pc_kernels()->move->strided(&tile);
    return 1;
}

void pc_copy_part(const pc_layout *dst, const pc_layout *src, pc_distance distance, int may_share)
{
    pc_plan plan;
    if (try_direct(dst, src, distance == PC_IN_MEMORY ? PC_STREAMED_RUN : PC_SHARED_FROM / 8))
        return;
    if (pc_plan_copy(&plan, dst, src, distance, 1))
        pc_run_plan(&plan, may_share ? pc_chunks_for(plan.traffic) : 1);
}

void pc_copy(const pc_layout *dst, const pc_layout *src)
{
    pc_distance distance = pc_distance_of(dst, pc_product(dst->ndim, dst->shape) * pc_itemsize(dst->dtype));
    pc_copy_part(dst, src, distance, 1);
    pc_end_stream(distance);
}
