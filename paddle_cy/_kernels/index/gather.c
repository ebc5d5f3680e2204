/* Gather and scatter, as one loop over points and rows.
 *
 * A point is a position in the indices, and a row is a position on the other axes, less a contiguous last
 * one, which becomes the cell. A block of points is turned into offsets once, and serves many rows. */
#include "gather.h"

#include <stdatomic.h>

#include "cursor.h"
#include "index_kernels.h"
#include "kernels.h"
#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"

enum {
    /* Work is counted in bytes, with so many more for each cell. */
    CELL_COST = 8,
    CHUNK_COST = 64 * 1024,
    SHARED_ROWS = 16,        /* rows enough to make the cost of their offsets small */
    SHORT_LOOP = 8,          /* fewer turns than this don't pay for a call */
    SLAB_CELLS = 512,        /* from here, one point's cells pay for the copy planner */
    SLAB_BYTES = 512 * 1024, /* from here, the planner's threads serve a single point */
    STREAMED_CELL = 256,     /* from here, most of the cache lines that a cell touches are its own */
    FAR_TABLE = 4 << 20,     /* bytes from which a gather waits for memory, and two short loops beat `pick` */
    PATTERN_BYTES = 8192,
    MAX_OWNERS = 8,          /* each owner reads every index, */
    OWNED_COST = 40,         /* which pays only when a point costs this much */
};

enum { TABLE, DENSE };
typedef enum { GATHER, SCATTER, ADD } direction;
typedef enum { ALONG_POINTS, ALONG_ROWS, BY_SLABS } loop_order;

typedef struct {
    const pc_index_kernels *kernels;
    direction way;
    loop_order order;
    char *data[2];
    int dtype, count, point_ndim, row_ndim, owners;
    int64_t width, points, rows, chunk_points, chunk_rows, point_chunks;
    atomic_int failed;
    const pc_layout *indices;
    const int64_t *lengths, *strides; /* of the indexed axes */
    int64_t dense_step;               /* from point to point, if `evenly` */
    int evenly, picks;
    pc_distance distance; /* PC_IN_MEMORY if cells are written past the cache */
    int64_t row_shape[PC_MAX_RANK], point_shape[PC_MAX_RANK];
    pc_strides row_strides[2];
    pc_strides point_strides[1 + PC_MAX_RANK]; /* dense's, then each index's */
} job;

static int64_t chunks_of(int64_t total, int64_t size)
{
    return total <= size ? 1 : (total + size - 1) / size;
}

static int64_t at_least(int64_t lowest, int64_t value)
{
    return value > lowest ? value : lowest;
}

/* The table's offsets of a block of points, and dense's unless that is null. */
static int locate(job *j, int64_t *offsets, int64_t *dense_offsets, int64_t first, int64_t count)
{
    static const int64_t zeros[PC_INDEX_BLOCK];
    pc_cursor cursor;
    pc_cursor_start(&cursor, j->point_ndim, j->point_shape, first);
    for (int64_t done = 0, run; done < count; done += run, pc_cursor_advance(&cursor, run)) {
        run = pc_cursor_run(&cursor, count - done);
        for (int k = 0; k < j->count; k++) {
            const int64_t *steps = j->point_strides[1 + k];
            pc_index_run indices = {j->indices[k].data + pc_cursor_offset(&cursor, steps), steps[cursor.last],
                                    j->lengths[k], j->strides[k], j->indices[k].dtype};
            if (!j->kernels->locate(offsets + done, k ? offsets + done : zeros, &indices, run)) {
                atomic_store_explicit(&j->failed, 1, memory_order_relaxed);
                return 0;
            }
        }
        if (dense_offsets) {
            int64_t start = pc_cursor_offset(&cursor, j->point_strides[0]);
            int64_t step = j->point_strides[0][cursor.last];
            for (int64_t i = 0; i < run; i++)
                dense_offsets[done + i] = start + i * step;
        }
    }
    return 1;
}

/* Keeps the points on this owner's pages of the table, so that repeats meet in one thread, in order. */
static int64_t keep_own(int64_t *offsets, int64_t *dense_offsets, int64_t count, int owner, int owners)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t offset = offsets[i];
        uint32_t hash = (uint32_t)(offset >> 12) * 0x9e3779b1u;
        offsets[kept] = offset;
        dense_offsets[kept] = dense_offsets[i];
        kept += (int)((uint64_t)hash * (unsigned)owners >> 32) == owner;
    }
    return kept;
}

static inline char *point_at(const pc_cells *side, int64_t i)
{
    return side->data + (side->offsets ? side->offsets[i] : i * side->step);
}

static void stream_cells(const job *j, const pc_cells *dst, const pc_cells *src, int64_t count)
{
    void (*stream)(const pc_tile *) = pc_kernels()->move->stream;
    for (int64_t i = 0, ahead = 1 + 2048 / j->width; i < count; i++) {
        for (int64_t at = 0; src->offsets && i + ahead < count && at < pc_min(j->width, 1024);
             at += PC_LINE)
            __builtin_prefetch(point_at(src, i + ahead) + at);
        stream(&(pc_tile){point_at(dst, i), point_at(src, i), .rows = 1, .columns = j->width, .width = 1});
    }
    pc_end_stream(PC_IN_MEMORY);
}

static inline void transfer(const job *j, const pc_cells *sides, int64_t count)
{
    if (j->distance == PC_IN_MEMORY)
        stream_cells(j, &sides[j->way == GATHER], &sides[j->way != GATHER], count);
    else if (j->way == GATHER)
        j->kernels->move(&sides[DENSE], &sides[TABLE], count, j->width);
    else if (j->way == SCATTER)
        j->kernels->move(&sides[TABLE], &sides[DENSE], count, j->width);
    else
        j->kernels->add(&sides[TABLE], &sides[DENSE], count, j->width, j->dtype);
}

static void copy_slabs(job *j, const pc_cells *points, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        pc_layout slabs[2];
        for (int side = 0; side < 2; side++)
            slabs[side] = (pc_layout){point_at(&points[side], i), j->row_shape, j->row_strides[side],
                                      j->row_ndim, j->dtype};
        pc_copy(&slabs[j->way == GATHER], &slabs[j->way != GATHER]);
    }
}

/* Gathers the rows of a run in groups that share their offsets, and returns how many that served. */
static int64_t pick_rows(const job *j, const pc_cells *points, int64_t count, const int64_t *starts,
                         const int64_t *steps, int64_t rows)
{
    int64_t row = 0;
    for (; row + PC_PICKED_ROWS <= rows; row += PC_PICKED_ROWS) {
        pc_cells src = {points[TABLE].data + starts[TABLE] + row * steps[TABLE], points[TABLE].offsets, 0};
        j->kernels->pick_rows(points[DENSE].data + starts[DENSE] + row * steps[DENSE], steps[DENSE], &src,
                              steps[TABLE], count, (int)j->width);
    }
    return row;
}

static void run_tile(job *j, const pc_cells *points, int64_t count, int64_t first_row, int64_t rows)
{
    pc_cursor cursor;
    pc_cursor_start(&cursor, j->row_ndim, j->row_shape, first_row);
    for (int64_t run; rows > 0; rows -= run, pc_cursor_advance(&cursor, run)) {
        run = pc_cursor_run(&cursor, rows);
        int64_t starts[2], steps[2];
        for (int side = 0; side < 2; side++) {
            starts[side] = pc_cursor_offset(&cursor, j->row_strides[side]);
            steps[side] = j->row_strides[side][cursor.last];
        }
        int64_t i = 0;
        if (j->way == GATHER && j->order == ALONG_POINTS && !points[DENSE].offsets &&
            j->dense_step == j->width && pc_is_lane(j->width))
            i = pick_rows(j, points, count, starts, steps, run);
        for (; i < (j->order == ALONG_ROWS ? count : run); i++) {
            pc_cells sides[2] = {points[0], points[1]};
            for (int side = 0; side < 2; side++) {
                if (j->order == ALONG_ROWS)
                    sides[side] = (pc_cells){point_at(&points[side], i) + starts[side], NULL, steps[side]};
                else
                    sides[side].data += starts[side] + i * steps[side];
            }
            transfer(j, sides, j->order == ALONG_ROWS ? run : count);
        }
    }
}

static int pick(const job *j, int64_t first, int64_t count)
{
    int64_t step = j->point_strides[1][0];
    pc_index_run indices = {j->indices->data + first * step, step, j->lengths[0], j->strides[0],
                            j->indices->dtype};
    pc_cells dense = {j->data[DENSE] + first * j->dense_step, NULL, j->dense_step};
    return (j->way == GATHER ? j->kernels->pick : j->kernels->put)(&dense, j->data[TABLE], &indices, count,
                                                                   j->width);
}

static void run_chunk(void *context, int64_t chunk)
{
    job *j = context;
    _Alignas(64) int64_t offsets[PC_INDEX_BLOCK], dense_offsets[PC_INDEX_BLOCK];
    int64_t across = j->point_chunks * j->owners, part = chunk % across, row = chunk / across * j->chunk_rows;
    int64_t first = j->owners > 1 ? 0 : part * j->chunk_points;
    int64_t end = pc_min(first + j->chunk_points, j->points);
    int listed = !j->evenly || j->owners > 1, picks = j->picks && !listed;
    for (; first < end; first += PC_INDEX_BLOCK) {
        int64_t count = pc_min(PC_INDEX_BLOCK, end - first);
        if (picks && (picks = pick(j, first, count)))
            continue;
        if (!locate(j, offsets, listed ? dense_offsets : NULL, first, count))
            return;
        if (j->owners > 1)
            count = keep_own(offsets, dense_offsets, count, (int)part, j->owners);
        pc_cells points[2] = {{j->data[TABLE], offsets, 0}, {j->data[DENSE], dense_offsets, 0}};
        if (!listed)
            points[DENSE] = (pc_cells){j->data[DENSE] + first * j->dense_step, NULL, j->dense_step};
        if (j->order == BY_SLABS)
            copy_slabs(j, points, count);
        else
            run_tile(j, points, count, row, pc_min(j->chunk_rows, j->rows - row));
    }
}

enum { CHECKED_POINTS = 16 * PC_INDEX_BLOCK };

static void check_chunk(void *context, int64_t chunk)
{
    job *j = context;
    _Alignas(64) int64_t offsets[PC_INDEX_BLOCK];
    int64_t first = chunk * CHECKED_POINTS, end = pc_min(first + CHECKED_POINTS, j->points);
    while (first < end && locate(j, offsets, NULL, first, pc_min(PC_INDEX_BLOCK, end - first)))
        first += PC_INDEX_BLOCK;
}

static void plan_points(job *j, const pc_layout *dense, int axis)
{
    int ndim = j->indices[0].ndim;
    for (int at = 0; at < ndim; at++) {
        j->point_shape[at] = dense->shape[axis + at];
        j->point_strides[0][at] = dense->strides[axis + at];
        for (int k = 0; k < j->count; k++)
            j->point_strides[1 + k][at] = j->indices[k].strides[at];
    }
    j->point_ndim = ndim = pc_merge_to_runs(ndim, j->point_shape, 1 + j->count, j->point_strides);
    j->points = pc_product(ndim, j->point_shape);
    /* A gather may take its points in any order, so it avoids short runs. */
    if (j->way == GATHER && ndim > 1 &&
        j->point_shape[ndim - 1] < pc_min(SHORT_LOOP, j->point_shape[ndim - 2]))
        pc_swap_axes(ndim - 2, ndim - 1, j->point_shape, 1 + j->count, j->point_strides);
    j->dense_step = j->point_strides[0][ndim - 1];
    j->evenly = 1;
    for (int at = 1; at < ndim; at++)
        j->evenly &= j->point_strides[0][at - 1] == j->point_strides[0][at] * j->point_shape[at];
}

static void plan_rows(job *j, const pc_layout *table, const pc_layout *dense, int axis)
{
    int ndim = table->ndim - j->count;
    for (int at = 0; at < ndim; at++) {
        int in_table = at < axis ? at : at + j->count;
        j->row_shape[at] = table->shape[in_table];
        j->row_strides[TABLE][at] = table->strides[in_table];
        j->row_strides[DENSE][at] = dense->strides[at < axis ? at : at + j->indices[0].ndim];
    }
    if (j->way != GATHER)
        pc_sort_axes(ndim, j->row_shape, 2, j->row_strides);
    j->row_ndim = pc_merge_to_runs(ndim, j->row_shape, 2, j->row_strides);
    j->rows = pc_product(j->row_ndim, j->row_shape);
    j->width = pc_itemsize(j->dtype);
}

/* A value that is one number becomes a row of it, so that rows of the table are cells. */
static void spread_number(job *j, char *pattern)
{
    int last = j->row_ndim - 1, is_number = j->evenly && j->dense_step == 0;
    for (int at = 0; at <= last; at++)
        is_number &= j->row_strides[DENSE][at] == 0;
    int64_t side = j->row_shape[last];
    if (is_number && j->row_strides[TABLE][last] == j->width && side * j->width <= PATTERN_BYTES) {
        pc_copy(&(pc_layout){pattern, &side, &j->width, 1, j->dtype},
                &(pc_layout){j->data[DENSE], &side, &(int64_t){0}, 1, j->dtype});
        j->data[DENSE] = pattern;
        j->row_strides[DENSE][last] = j->width;
    }
}

/* Picks the cell, the inner loop, and the rows of a chunk. */
static void plan_order(job *j)
{
    int64_t nearest = INT64_MAX; /* the least that the table's offset changes with an index */
    for (int k = 0; k < j->count; k++)
        if (j->lengths[k] > 1)
            nearest = pc_min(nearest, pc_magnitude(j->strides[k]));
    int last = j->row_ndim - 1;
    int contiguous = j->row_strides[TABLE][last] == j->width && j->row_strides[DENSE][last] == j->width;
    int rows_inside =
        pc_magnitude(j->row_strides[TABLE][0]) < nearest &&
        (j->dense_step == 0 || pc_magnitude(j->row_strides[DENSE][0]) < pc_magnitude(j->dense_step));
    if (j->way != ADD && rows_inside &&
        (j->rows * j->width >= SLAB_BYTES || (!contiguous && j->rows >= SLAB_CELLS))) {
        j->order = BY_SLABS;
        j->chunk_rows = j->rows;
        return;
    }
    if (contiguous) {
        j->width *= j->row_shape[last];
        j->rows = pc_product(last, j->row_shape);
        j->row_shape[last] = 1;
        if (last > 0)
            j->row_ndim = last--;
    }
    j->order = ALONG_POINTS;
    j->chunk_rows = 1;
    if (j->rows == 1)
        return;
    int64_t run = j->row_shape[last], cells = at_least(1, CHUNK_COST / (j->width + CELL_COST));
    int in_table = pc_magnitude(j->row_strides[TABLE][last]) < nearest;
    int in_dense = pc_magnitude(j->row_strides[DENSE][last]) < pc_magnitude(j->dense_step);
    int along_rows = j->points < SHORT_LOOP ? run > j->points
                                            : run >= SHORT_LOOP && (j->way == GATHER ? in_dense : in_table);
    j->order = along_rows ? ALONG_ROWS : ALONG_POINTS;
    /* Rows that are near each other on one side only are a transpose, and a chunk takes a cache line of
     * them. It takes several if that side is written, or threads would fight over most lines. */
    int64_t lines = (j->way == GATHER ? in_dense : in_table) ? 4 : in_table || in_dense;
    int64_t wanted = in_table && (in_dense || j->dense_step == 0)
                         ? cells
                         : at_least(SHARED_ROWS, lines * PC_LINE / j->width);
    j->chunk_rows = pc_min(j->rows, at_least(wanted, cells / j->points));
}

/* Turns on the loops that serve special cases. */
static void plan_shortcuts(job *j, const pc_layout *written)
{
    int dtype = j->indices->dtype;
    int64_t bytes = j->points * j->rows * j->width, span = j->lengths[0] * pc_magnitude(j->strides[0]);
    /* `put` writes before it has seen the whole block, so it needs the indices checked beforehand. */
    j->picks = (j->way == GATHER || (j->way == SCATTER && j->points > PC_INDEX_BLOCK)) && j->rows == 1 &&
               j->count == 1 && j->point_ndim == 1 && (j->way == SCATTER || span < FAR_TABLE) &&
               (dtype == PC_INT32 || dtype == PC_INT64) && j->point_strides[1][0] == pc_itemsize(dtype);
    int64_t table_bytes = pc_product(j->count, j->lengths) * j->rows * j->width;
    j->distance = PC_IN_CORE;
    if (j->way != ADD && j->order != BY_SLABS && j->width >= STREAMED_CELL && bytes > CHUNK_COST &&
        pc_kernels()->move->stream)
        j->distance = pc_distance_of(written, j->way == GATHER ? bytes : pc_min(2 * bytes, table_bytes));
}

/* Cuts the points up if threads would pay, and returns how many would. */
static int64_t plan_chunks(job *j, int64_t row_chunks)
{
    int64_t cell_cost = j->width + (j->order == BY_SLABS ? 1 : CELL_COST);
    int64_t point_cost = j->chunk_rows * cell_cost, cells = j->points * j->rows;
    j->owners = 1;
    j->chunk_points = j->points;
    if (j->order == BY_SLABS && point_cost >= SLAB_BYTES)
        return 1;
    int64_t threads = pc_chunks_for(2 * pc_min(cells, INT32_MAX) * cell_cost);
    if (threads == 1)
        return 1;
    threads = pc_min(threads, pc_get_num_threads());
    if (j->way == GATHER) {
        int shares_offsets = j->rows > 1 && j->order != BY_SLABS;
        /* Where there are rows enough, the chunk that has fetched some is the one to use them up. */
        if (row_chunks < 4 * threads)
            j->chunk_points = at_least(shares_offsets ? PC_INDEX_BLOCK : 1, CHUNK_COST / point_cost);
    } else if (row_chunks < threads && point_cost >= OWNED_COST) {
        j->owners = (int)pc_min(threads, MAX_OWNERS);
    }
    return threads;
}

static int run(job *j, const pc_layout *table, const pc_layout *dense, const pc_layout *indices, int count,
               int axis)
{
    _Alignas(64) char pattern[PATTERN_BYTES];
    j->kernels = pc_kernels()->index;
    j->data[TABLE] = table->data, j->data[DENSE] = dense->data, j->dtype = table->dtype;
    j->indices = indices, j->count = count;
    j->lengths = table->shape + axis, j->strides = table->strides + axis;
    atomic_init(&j->failed, 0);
    plan_points(j, dense, axis);
    plan_rows(j, table, dense, axis);
    if (j->way != GATHER)
        spread_number(j, pattern);
    plan_order(j);
    plan_shortcuts(j, j->way == GATHER ? dense : table);

    /* A single block is checked as it is located, before its first write. */
    if (j->way != GATHER && j->points > PC_INDEX_BLOCK) {
        int64_t threads = pc_chunks_for(16 * pc_min(j->points, INT32_MAX) * count);
        pc_parallel_among(threads, chunks_of(j->points, CHECKED_POINTS), check_chunk, j);
        if (atomic_load(&j->failed))
            return 0;
    }
    int64_t row_chunks = chunks_of(j->rows, j->chunk_rows);
    int64_t threads = plan_chunks(j, row_chunks);
    j->point_chunks = chunks_of(j->points, j->chunk_points);
    pc_parallel_among(threads, row_chunks * j->point_chunks * j->owners, run_chunk, j);
    return !atomic_load(&j->failed);
}

int pc_gather(const pc_layout *dense, const pc_layout *table, const pc_layout *indices, int count, int axis)
{
    job j;
    j.way = GATHER;
    return run(&j, table, dense, indices, count, axis);
}

int pc_scatter(const pc_layout *table, const pc_layout *dense, const pc_layout *indices, int count, int axis,
               int add)
{
    job j;
    j.way = add ? ADD : SCATTER;
    return run(&j, table, dense, indices, count, axis);
}
