/* Simplifies a copy's axes, and chooses its kernel and its tiles. */
#include "plan.h"

#include <string.h>

#include "kernels.h"
#include "runtime/pool.h"
#include "runtime/system.h"
#include "runtime/workspace.h"

enum {
    WIDE_RUN = 128,         /* bytes from which a contiguous run is a row, and no longer one element */
    PLAIN_TILE = 32 << 10,  /* bytes of a tile that is passed over once */
    WAKE_FROM = 2 << 20,    /* traffic of about 30 us, from which waking a worker pays */
    WORKER_PAY = WAKE_FROM / 2, /* so this much is what each thread has to get */
    MAX_CHUNK = 512 << 10,  /* the most traffic that a slow worker can hold up */
    CORE_CACHE = 3 << 20,   /* bytes of a result from which prefetching pays */
    LAST_CACHE = 20 << 20,  /* from which streaming does; measured with 32 MiB of L3 */
    REPLAN_FROM = 16 << 10, /* traffic from which a poor plan is worth making again */
    CROWDED_PITCH = 2048,   /* lines a multiple of this apart compete for a few cache sets */
};

/* Where one kernel overtakes another, in elements unless bytes are named. */
enum {
    BUFFERED_ROWS = 48,     /* from these sides on, a far transpose repays its extra pass through a buffer */
    BUFFERED_COLUMNS = 32,
    FAR_RUN = 2048,         /* bytes of a source run that memory serves at full speed; half that into a buffer */
    NEAR_RUN = 256,         /* bytes of a source run that leave a tile in L1 enough columns */
    FEW_ROWS = 8,           /* fewer do not repay starting a row tile or a stepped cast */
    SHORT_ROW = 64,         /* a shorter row finds its source lines in the cache, whatever the order */
    SHORT_SHUFFLE = 16,     /* the same for a shuffled row, whose loads are wider */
    PLAIN_ROW = 24,         /* from here rows in L1 move as fast as a transpose's tables would move them */
    TABLE_COLUMNS = 16,     /* fewer do not repay loading a table of offsets */
    SHORT_CAST = 32,        /* a shorter run does not repay starting a vector cast */
    WIDE_PIXEL = 12,        /* bytes from one pixel to the next, from which a vector's shuffles have too few of them */
    SHUFFLE_REPEATS = 32,   /* pixels that repay looking for a shuffle */
    SPLINTER = 64,          /* a smaller strided tile costs more to start than to move; a shuffled one, 3 times this */
};

int64_t pc_chunks_for(int64_t traffic)
{
    int threads = traffic < PC_SHARED_FROM ? 1 : pc_get_num_threads();
    if (threads == 1)
        return 1;
    int64_t paid = traffic / WORKER_PAY;
    if (paid >= threads)
        return pc_max(4 * threads, traffic / MAX_CHUNK);
    /* Brief work is cut once per thread that it pays for, and the others sleep on. In a burst a few more are
     * awake. A stolen chunk would have to come from another core's cache. */
    int64_t awake = pc_pool_is_warm() ? pc_min(traffic, WAKE_FROM) / (PC_SHARED_FROM / 2) : 1;
    return pc_min(pc_max(paid, awake), threads);
}

pc_distance pc_distance_of(const pc_layout *dst, int64_t bytes)
{
    if (bytes < LAST_CACHE || !pc_streaming_pays())
        return bytes < CORE_CACHE ? PC_IN_CORE : PC_IN_CACHE;
    char *middle = dst->data;
    for (int axis = 0; axis < dst->ndim; axis++)
        middle += dst->shape[axis] / 2 * dst->strides[axis];
    return pc_page_is_fresh(middle) ? PC_IN_CACHE : PC_IN_MEMORY;
}

static void flip(pc_plan *plan, int axis)
{
    int64_t last = plan->shape[axis] - 1;
    plan->dst += last * plan->strides[PC_DST][axis];
    plan->src += last * plan->strides[PC_SRC][axis];
    plan->strides[PC_DST][axis] *= -1;
    plan->strides[PC_SRC][axis] *= -1;
}

/* Leaves the axes merged and in the destination's order, running forwards in it. Returns the item count. */
static int64_t load_axes(pc_plan *plan, const pc_layout *dst, const pc_layout *src)
{
    int64_t items = 1;
    int ndim = 0;
    plan->dst = dst->data;
    plan->src = src->data;
    for (int axis = 0; axis < dst->ndim; axis++) {
        int64_t side = dst->shape[axis];
        if (side == 0)
            return 0;
        if (side == 1)
            continue;
        if (dst->strides[axis] == 0) { /* the last write would win */
            plan->src += (side - 1) * src->strides[axis];
            continue;
        }
        items *= plan->shape[ndim] = side;
        plan->strides[PC_DST][ndim] = dst->strides[axis];
        plan->strides[PC_SRC][ndim] = src->strides[axis];
        if (dst->strides[axis] < 0)
            flip(plan, ndim);
        ndim++;
    }
    pc_sort_axes(ndim, plan->shape, 2, plan->strides);
    plan->ndim = pc_merge_axes(ndim, plan->shape, 2, plan->strides);
    return items;
}

static int is_dense(const pc_plan *plan, int operand, int axis)
{
    return plan->strides[operand][axis] == plan->widths[operand];
}

static void widen_elements(pc_plan *plan, int64_t items)
{
    plan->items *= items;
    plan->widths[PC_DST] *= items;
    plan->widths[PC_SRC] *= items;
}

/* An element that lies far from its nearest neighbour costs a cache line, and so does each run of them. */
static int64_t estimate_traffic(const pc_plan *plan, int64_t elements)
{
    int64_t bytes = 0;
    for (int operand = 0; operand < 2; operand++) {
        int64_t nearest = INT64_MAX, side = 0;
        for (int axis = 0; axis < plan->ndim; axis++) {
            int64_t stride = pc_magnitude(plan->strides[operand][axis]);
            if (stride && stride < nearest)
                nearest = stride, side = plan->shape[axis];
        }
        if (side)
            bytes += pc_max(plan->widths[operand], pc_min(nearest, PC_LINE)) +
                     (side < PC_LINE ? PC_LINE / (int)side : 0);
    }
    return bytes * elements;
}

/* The axis along which the source moves least, among those with a clear bit in `taken`; or -1. */
static int nearest_source_axis(const pc_plan *plan, uint64_t taken)
{
    int best = -1;
    uint64_t least = UINT64_MAX;
    for (int axis = 0; axis < plan->ndim; axis++) {
        uint64_t gap = (uint64_t)pc_magnitude(plan->strides[PC_SRC][axis]) - 1; /* broadcast comes last */
        if (!(taken >> axis & 1) && gap <= least)
            best = axis, least = gap;
    }
    return best;
}

/* The outer axis along which the source moves less than along the innermost; or -1. */
static int crossing_axis(const pc_plan *plan)
{
    int inner = plan->ndim - 1, axis = nearest_source_axis(plan, (uint64_t)1 << inner);
    const int64_t *strides = plan->strides[PC_SRC];
    return axis >= 0 && strides[axis] && pc_magnitude(strides[axis]) < pc_magnitude(strides[inner]) ? axis : -1;
}

/* Makes a side of the axis, or of one position when it is -1, and moves it behind the outer axes. */
static void take_side(pc_plan *plan, pc_side *side, int axis)
{
    if (axis < 0) {
        *side = (pc_side){.count = 1, .block = 1, .strides = {plan->widths[PC_DST], plan->widths[PC_SRC]}};
        return;
    }
    for (plan->ndim--; axis < plan->ndim; axis++)
        pc_swap_axes(axis, axis + 1, plan->shape, 2, plan->strides);
    *side = (pc_side){plan->shape[axis], plan->shape[axis],
                      {plan->strides[PC_DST][axis], plan->strides[PC_SRC][axis]}, axis, 1};
}

/* Blocks of nearly one size, so that the last is no sliver. `most` is a multiple of `unit`. */
static void cut_side(pc_side *side, int64_t most, int64_t unit)
{
    side->block = side->count;
    if (side->count > most)
        side->block = pc_divide_up(side->count, pc_divide_up(side->count, most) * unit) * unit;
}

/* Tiles of about `bytes` over the innermost axis and `row_axis`. With `all_rows`, a tile takes as many
 * rows as it can, because they share the source's cache lines. */
static void tile_rows(pc_plan *plan, int row_axis, int all_rows, int64_t bytes)
{
    take_side(plan, &plan->columns, plan->ndim - 1);
    take_side(plan, &plan->rows, row_axis);
    int64_t width = pc_max(plan->widths[PC_DST], plan->widths[PC_SRC]);
    int64_t cost = pc_max(width, pc_min(pc_magnitude(plan->columns.strides[PC_SRC]), PC_LINE));
    if (all_rows && plan->rows.count <= PC_MAX_MIX)
        cost = pc_max(cost, plan->rows.count * width);
    if (plan->rows.count * plan->columns.count * cost <= bytes)
        return;
    /* Whole lines where the block is long, and never less than a shuffle's period. */
    int64_t most = pc_max(bytes / cost, PC_LINE), unit = most >= 4 * PC_LINE ? PC_LINE : PC_LANE;
    cut_side(&plan->columns, most / unit * unit, unit);
    cut_side(&plan->rows, pc_max(1, bytes / (plan->columns.block * (all_rows ? width : cost))), 1);
}

/* Looks for the smallest pixel, made of inner axes, that repeats often enough to repay its shuffles. */
static int try_shuffle(pc_plan *plan, int item_size, int64_t elements)
{
    if (!plan->kernels->shuffle || item_size > 8 || plan->widths[PC_SRC] > PC_MAX_PIXEL)
        return 0;
    pc_pixel pixel;
    pixel.item_size = item_size;
    pixel.items = (int)plan->items;
    pixel.sources = 1;
    memset(pixel.source_of, 0, sizeof pixel.source_of);
    for (int item = 0; item < pixel.items; item++)
        pixel.offsets[item] = item * item_size;

    int64_t width = plan->widths[PC_SRC], group = 1; /* elements per pixel */
    int odd = (width & (width - 1)) != 0;
    for (int axis = plan->ndim - 1; axis >= 0; axis--) {
        int64_t side = plan->shape[axis], step = plan->strides[PC_SRC][axis];
        if (plan->strides[PC_DST][axis] != group * plan->widths[PC_DST] ||
            elements * plan->repeats < SHUFFLE_REPEATS * group)
            return 0;
        int could_grow = axis > 0 && side * group * pc_max(width, plan->widths[PC_DST]) <= PC_MAX_PIXEL &&
                         plan->strides[PC_DST][axis - 1] == side * group * plan->widths[PC_DST];
        int crossing = group == 1 ? crossing_axis(plan) : -1;
        pixel.steps[0] = step;
        pixel.rows = crossing < 0 ? 0 : plan->shape[crossing];
        pixel.row_pitch = crossing < 0 ? 0 : plan->strides[PC_SRC][crossing];
        /* Shuffles pay when they load less often than moving each element would, or when they spare
         * many short rows; or when rows share their loads. */
        int shares = pixel.rows <= PC_MAX_MIX && pixel.rows * width == pc_magnitude(step) && step && !odd;
        double max_loads = shares || (group > 1 && group <= 4) ? (double)group : (odd ? 1.5 : 0.75) * (double)group;
        int too_far = !shares && pc_magnitude(step) + width > (odd ? 3 : 1) * PC_LANE;
        if ((group > 1 || (width < PC_LANE && !too_far)) && side * group * width >= (could_grow ? 4 : 1) * PC_LANE) {
            /* Each of a period's vectors takes a pass of its own over the row, which a short row does not repay. */
            if (pc_compile_shuffle(&plan->shuffle, &pixel, side, elements / group * plan->repeats, max_loads) &&
                (plan->shuffle.vectors == 1 || plan->shuffle.mix_size || side >= 4 * plan->shuffle.period)) {
                widen_elements(plan, group);
                plan->ndim = axis + 1;
                return 1;
            }
        }
        if (!could_grow)
            return 0;
        for (int item = pixel.items; item < pixel.items * side; item++)
            pixel.offsets[item] = pixel.offsets[item - pixel.items] + step;
        pixel.items *= (int)side;
        group *= side;
    }
    return 0;
}

/* Axes that one operand crosses with a single stride, the innermost first. */
typedef struct {
    int operand, ndim, axes[PC_MAX_RANK];
    int64_t count;
} axis_group;

static void add_axis(const pc_plan *plan, axis_group *group, int axis, uint64_t *taken)
{
    group->axes[group->ndim++] = axis;
    group->count *= plan->shape[axis];
    *taken |= (uint64_t)1 << axis;
}

static int grow_group(const pc_plan *plan, axis_group *group, uint64_t *taken)
{
    const int64_t *strides = plan->strides[group->operand];
    if (group->count >= PC_MAX_SIDE)
        return 0;
    for (int axis = 0; axis < plan->ndim; axis++) {
        if (!(*taken >> axis & 1) &&
            pc_magnitude(strides[axis]) == pc_magnitude(strides[group->axes[0]]) * group->count) {
            add_axis(plan, group, axis, taken);
            return 1;
        }
    }
    return 0;
}

/* Columns are what is contiguous in the destination, rows what is in the source; each takes further axes
 * while that holds. With `min_columns` the columns pick first, and the rows start at the next axis out. */
static void group_axes(const pc_plan *plan, axis_group *rows, axis_group *columns, int64_t min_columns)
{
    uint64_t taken = 0;
    rows->operand = PC_SRC, columns->operand = PC_DST;
    rows->ndim = columns->ndim = 0;
    rows->count = columns->count = 1;
    add_axis(plan, columns, plan->ndim - 1, &taken);
    while (columns->count < min_columns && columns->ndim < plan->ndim - 1 && grow_group(plan, columns, &taken)) {}
    add_axis(plan, rows,
             min_columns ? 63 - __builtin_clzll(~taken & (((uint64_t)1 << plan->ndim) - 1))
                         : nearest_source_axis(plan, taken),
             &taken);
    for (int grew = 1; grew;) {
        axis_group *small = rows->count < columns->count ? rows : columns, *large = small == rows ? columns : rows;
        grew = grow_group(plan, small, &taken) || grow_group(plan, large, &taken);
    }
}

static void take_groups(pc_plan *plan, const axis_group *rows, const axis_group *columns)
{
    for (int k = 0; k < rows->ndim; k++)
        if (plan->strides[PC_SRC][rows->axes[k]] < 0)
            flip(plan, rows->axes[k]);
    int order[PC_MAX_RANK], total = plan->ndim, at = total - rows->ndim - columns->ndim;
    uint64_t taken = 0;
    plan->ndim = at;
    for (const axis_group *group = rows; group; group = group == rows ? columns : NULL) {
        int inner = group->axes[0];
        *(group == rows ? &plan->rows : &plan->columns) = (pc_side){
            group->count, group->count, {plan->strides[PC_DST][inner], plan->strides[PC_SRC][inner]}, at, group->ndim};
        for (int k = 0; k < group->ndim; k++)
            taken |= (uint64_t)1 << (order[at++] = group->axes[k]);
    }
    for (int axis = 0, outer = 0; axis < total; axis++)
        if (!(taken >> axis & 1))
            order[outer++] = axis;
    for (int k = -1; k < 2; k++) {
        int64_t *values = k < 0 ? plan->shape : plan->strides[k], moved[PC_MAX_RANK];
        for (int axis = 0; axis < total; axis++)
            moved[axis] = values[order[axis]];
        memcpy(values, moved, (size_t)total * sizeof *values);
    }
}

/* The extra pass pays where both sides are long, and the runs lie far apart or crowd each other. */
static int gains_by_buffer(const pc_plan *plan, pc_distance distance)
{
    int64_t gap = pc_magnitude(plan->columns.strides[PC_SRC]);
    if (plan->rows.strides[PC_SRC] > PC_LINE) /* the columns are no runs, as when a table walks short axes */
        return 0;
    if (distance != PC_IN_CORE)
        return plan->rows.count >= BUFFERED_ROWS && plan->columns.count >= BUFFERED_COLUMNS &&
               (gap > CROWDED_PITCH / 2 || plan->rows.strides[PC_DST] % CROWDED_PITCH == 0);
    /* A band of bytes comes back to each of 64 source lines four times, and a crowded set has lost it by then. */
    return plan->widths[PC_SRC] == 1 && gap % (CROWDED_PITCH / 2) == 0 &&
           pc_min(plan->rows.count, plan->columns.count) >= PC_LINE;
}

static void cut_buffered(pc_plan *plan, int64_t unit)
{
    int64_t width = plan->widths[PC_SRC], run = FAR_RUN / (plan->staged ? 4 : 2);
    cut_side(&plan->rows, pc_min(PC_MAX_SIDE, pc_divide_up(run / width, unit) * unit), unit);
    int64_t most = PC_TRANSPOSE_ROOM / pc_buffer_pitch(plan->rows.block * width);
    if (plan->staged)
        most = pc_min(most, PC_CROSSED_STAGE / (pc_buffer_band(width) * width));
    cut_side(&plan->columns, pc_min(PC_MAX_SIDE, most / unit * unit), unit);
}

static void plan_transpose(pc_plan *plan, const axis_group *rows, const axis_group *columns, pc_distance distance)
{
    take_groups(plan, rows, columns);
    int64_t width = plan->widths[PC_SRC];
    plan->staged = plan->cast.first || plan->columns.strides[PC_DST] != plan->widths[PC_DST];
    int64_t unit = width <= 8 ? PC_LINE >> __builtin_ctzll((uint64_t)width) : 8;
    while (unit * unit * width > PC_CROSSED_STAGE) /* no side is cut shorter, and the tile must fit */
        unit /= 2;
    if ((plan->buffered = gains_by_buffer(plan, distance) && pc_get_workspace())) {
        plan->prefetches = distance != PC_IN_CORE;
        cut_buffered(plan, unit);
        return;
    }
    /* In a crowded cache set, a prefetched line is evicted before its use. */
    plan->prefetches = distance != PC_IN_CORE && plan->rows.strides[PC_DST] % CROWDED_PITCH &&
                       plan->columns.strides[PC_SRC] % CROWDED_PITCH;
    /* Memory wants long runs of the source; the cache, a tile that fits L1. */
    int far = distance != PC_IN_CORE && !plan->staged;
    int64_t room = (far ? MAX_CHUNK / 2 : PC_CROSSED_STAGE) / width;
    int64_t spacing = pc_max(width, pc_min(plan->rows.strides[PC_SRC], PC_LINE));
    int64_t run = !far ? NEAR_RUN / width : spacing > width ? FAR_RUN / 2 / spacing : FAR_RUN / width;
    cut_side(&plan->rows, pc_min(PC_MAX_SIDE, pc_divide_up(run, unit) * unit), unit);
    cut_side(&plan->columns, pc_min(PC_MAX_SIDE, pc_max(unit, room / plan->rows.block / unit * unit)), unit);
    cut_side(&plan->rows, pc_min(PC_MAX_SIDE, pc_max(unit, room / plan->columns.block / unit * unit)), unit);
}

/* Where the next axis out would make tiny tiles, takes the short ones as layers, up to a longer one. */
static void take_layers(pc_plan *plan)
{
    int inner = plan->ndim - 1, best = inner - 1;
    int64_t layers = 1;
    for (int axis = inner - 2; axis >= 0 && plan->shape[best] < FEW_ROWS; axis--) {
        if ((layers *= plan->shape[axis + 1]) > PC_MAX_LAYERS)
            break;
        if (plan->shape[axis] > plan->shape[best])
            best = axis;
    }
    for (int axis = inner - 1; axis > best; axis--) {
        pc_side side;
        take_side(plan, &side, axis);
        for (int layer = plan->layers; layer < plan->layers * side.count; layer++)
            for (int k = 0; k < 2; k++)
                plan->layer_offsets[layer][k] = plan->layer_offsets[layer - plan->layers][k] + side.strides[k];
        plan->layers *= (int)side.count;
    }
}

/* Completes a plan of any kind but a transpose. */
static void plan_rows(pc_plan *plan, pc_distance distance)
{
    int inner = plan->ndim - 1, crossing = crossing_axis(plan),
        casts = plan->cast.first && plan->kind != PC_STEPPED_CAST;
    int64_t width = plan->widths[PC_SRC], step = pc_magnitude(plan->strides[PC_SRC][inner]);
    int shuffles = plan->kind == PC_SHUFFLE, runs = plan->kind == PC_STRIDED && is_dense(plan, PC_SRC, inner);
    int simple = shuffles && plan->shuffle.vectors == 1 && plan->shuffle.term_counts[0] <= PC_MAX_MIX && crossing < 0;
    /* A shuffle that has to stream through a buffer loses when there is more to read than to write. */
    int gains = shuffles ? !casts && (simple || step <= width || crossing >= 0) : runs;
    gains |= plan->kind == PC_STRIDED && !casts && crossing < 0 && PC_LANE % width; /* pixels, moved one by one */
    plan->streams = distance == PC_IN_MEMORY && plan->kernels->stream && gains &&
                    is_dense(plan, PC_DST, inner) && plan->shape[inner] * plan->widths[PC_DST] >= PC_STREAMED_RUN;
    plan->staged = casts ? !runs : plan->streams && !runs && !simple;

    plan->prefetches = distance == PC_IN_MEMORY;
    int64_t bytes = PLAIN_TILE;
    int revisits = shuffles ? !plan->shuffle.mix_size && (crossing >= 0 || plan->shuffle.vectors > 1) : crossing >= 0;
    if (revisits || plan->staged || (casts && plan->streams))
        bytes = distance != PC_IN_MEMORY ? PC_ROW_STAGE : step > width && !casts ? 2 * PC_STREAM_TILE : PC_STREAM_TILE;
    /* A mix is compiled for its rows, however short. */
    int64_t short_row = !shuffles ? SHORT_ROW : plan->shuffle.mix_size ? 0 : SHORT_SHUFFLE;
    if (crossing >= 0 && plan->shape[crossing] < 4 + shuffles && plan->shape[inner] < short_row)
        crossing = -1;
    if (crossing < 0 && plan->shape[inner] * width <= 8 * PC_LINE)
        take_layers(plan);
    if (plan->layers > 1)
        bytes = pc_min(bytes, 2 * PC_ROW_STAGE / plan->layers);
    tile_rows(plan, crossing >= 0 ? crossing : plan->ndim - 2, crossing >= 0, bytes);
}

/* With many short axes, a transpose's table of offsets walks several of them at once. */
static int groups_short_axes(const pc_plan *plan, axis_group *rows, axis_group *columns, int64_t min_columns)
{
    if (plan->ndim < 3)
        return 0;
    group_axes(plan, rows, columns, min_columns);
    return columns->count >= TABLE_COLUMNS;
}

/* Sets the kind, and for a transpose the groups. Returns what an element costs the CPU, as traffic.
 * `by_table` says that rows have been tried, and made poor tiles. */
static int choose_kernel(pc_plan *plan, axis_group *rows, axis_group *columns, int item_size, int64_t elements,
                         pc_distance distance, int by_table)
{
    enum { IN_VECTORS = 5, ONE_BY_ONE = 24 }; /* bytes that could be copied in an element's time */
    int inner = plan->ndim - 1, dense = is_dense(plan, PC_DST, inner), crossing = crossing_axis(plan);
    int64_t width = plan->widths[PC_SRC], side = plan->shape[inner];
    if (dense && is_dense(plan, PC_SRC, inner)) {
        plan->kind = PC_STRIDED;
        return plan->cast.first ? IN_VECTORS : 0;
    }
    if (dense && plan->strides[PC_SRC][inner] == 0 && width <= PC_LANE &&
        side * width >= (PC_LANE % width ? PC_LINE : 2 * PC_LANE)) {
        plan->kind = PC_FILL;
        return 0;
    }
    plan->kind = PC_TRANSPOSE;
    int tiny = 0; /* tiles too small to repay starting a cast */
    if (crossing >= 0) {
        group_axes(plan, rows, columns, 0);
        tiny = plan->cast.first && inner >= 2 && side < SHORT_CAST && rows->count * columns->count < PC_FEW_ELEMENTS;
        if (!tiny && pc_magnitude(plan->strides[PC_SRC][crossing]) == width && PC_LANE % width == 0 &&
            pc_min(rows->count, columns->count) >= PC_LANE / width + width / 4 && /* below, shuffles win */
            rows->count * columns->count * width >= 4 * PC_LINE)
            return IN_VECTORS;
    }
    if (by_table && side < SPLINTER && groups_short_axes(plan, rows, columns, SPLINTER))
        return ONE_BY_ONE;
    /* A wide or spaced pixel takes one load and one store, which is less than its shuffles would. */
    int64_t spacing = pc_magnitude(plan->strides[PC_SRC][inner]);
    int moves_whole = dense && PC_LANE % width && crossing < 0 && side > SHORT_SHUFFLE && width > PC_LANE / 4 &&
                      spacing >= WIDE_PIXEL;
    if (!moves_whole && try_shuffle(plan, item_size, elements)) {
        plan->kind = PC_SHUFFLE;
        return IN_VECTORS;
    }
    /* Plain rows in small tiles need no tables, and do as well while the source's lines stay in L1. */
    int64_t step = pc_magnitude(plan->strides[PC_SRC][inner]);
    int rows_do = side >= PLAIN_ROW && PC_LANE % width == 0 &&
                  (step < PC_LINE || (distance == PC_IN_CORE && step % (CROWDED_PITCH / 4)));
    if (crossing >= 0 && !rows_do && rows->count >= FEW_ROWS / 2 && columns->count >= TABLE_COLUMNS / 2 &&
        rows->count * columns->count >= PC_FEW_ELEMENTS)
        return ONE_BY_ONE;
    if ((side < FEW_ROWS || tiny) && groups_short_axes(plan, rows, columns, SHORT_CAST))
        return ONE_BY_ONE;
    int steps_cast = plan->cast.first && plan->cast.stepped && plan->items == 1 && side >= FEW_ROWS;
    plan->kind = steps_cast ? PC_STEPPED_CAST : PC_STRIDED;
    return ONE_BY_ONE;
}

static int make_plan(pc_plan *plan, const pc_layout *dst, const pc_layout *src, pc_distance distance, int by_table)
{
    int64_t elements = load_axes(plan, dst, src);
    if (!elements)
        return 0;
    int item_size = pc_itemsize(src->dtype);
    plan->kernels = pc_kernels()->move;
    plan->kind = PC_STRIDED;
    plan->streams = plan->staged = plan->prefetches = plan->buffered = 0;
    plan->items = plan->layers = 1;
    plan->layer_offsets[0][PC_DST] = plan->layer_offsets[0][PC_SRC] = 0;
    plan->widths[PC_DST] = pc_itemsize(dst->dtype);
    plan->widths[PC_SRC] = item_size;
    plan->cast.first = NULL;
    if (!pc_cast_keeps_bits(dst->dtype, src->dtype))
        plan->cast = pc_find_cast(dst->dtype, src->dtype);

    int inner = plan->ndim - 1;
    if (inner > 0 && is_dense(plan, PC_DST, inner) && is_dense(plan, PC_SRC, inner) &&
        plan->shape[inner] * pc_max(item_size, plan->widths[PC_DST]) < WIDE_RUN) {
        widen_elements(plan, plan->shape[inner]);
        elements /= plan->shape[--plan->ndim];
    }
    if (elements < PC_FEW_ELEMENTS && elements * pc_max(plan->widths[PC_DST], plan->widths[PC_SRC]) <= PC_ROW_STAGE) {
        plan->traffic = 0;
        take_side(plan, &plan->columns, plan->ndim - 1);
        take_side(plan, &plan->rows, plan->ndim - 1);
        if (plan->cast.first && plan->cast.stepped && plan->items == 1 && plan->columns.count < SHORT_CAST / 2)
            plan->kind = PC_STEPPED_CAST;
        else
            plan->staged = plan->cast.first && plan->columns.strides[PC_SRC] != plan->widths[PC_SRC];
        return 1;
    }
    int64_t traffic = estimate_traffic(plan, elements);
    axis_group rows, columns;
    int cost = choose_kernel(plan, &rows, &columns, item_size, elements, distance, by_table);
    plan->traffic = pc_max(traffic, elements * cost);
    if (plan->kind == PC_TRANSPOSE)
        plan_transpose(plan, &rows, &columns, distance);
    else
        plan_rows(plan, distance);
    return 1;
}

/* Whether there are many row tiles, each with too few elements to repay its start. */
static int is_splintered(const pc_plan *plan)
{
    if (plan->traffic < REPLAN_FROM || plan->kind == PC_TRANSPOSE || plan->kind == PC_FILL)
        return 0;
    int64_t elements = plan->rows.block * plan->columns.block;
    if (plan->kind == PC_SHUFFLE)
        return elements * plan->items < 3 * SPLINTER;
    return elements < SPLINTER && plan->columns.strides[PC_SRC] != plan->widths[PC_SRC];
}

int pc_plan_copy(pc_plan *plan, const pc_layout *dst, const pc_layout *src, pc_distance distance, int64_t repeats)
{
    plan->repeats = repeats;
    if (!make_plan(plan, dst, src, distance, 0))
        return 0;
    if (is_splintered(plan))
        make_plan(plan, dst, src, distance, 1);
    plan->tiles = pc_product(plan->ndim, plan->shape) * pc_divide_up(plan->rows.count, plan->rows.block) *
                  pc_divide_up(plan->columns.count, plan->columns.block);
    return 1;
}
