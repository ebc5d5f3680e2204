/* Joins pieces: side by side in blocks of rows, so that the result is written once and in order. */
#include "move.h"

#include <string.h>

#include "kernels.h"
#include "plan.h"
#include "runtime/grid.h"
#include "runtime/pool.h"

enum {
    SMALL_RESULT = 2 << 10, /* bytes below which any scheme costs more than it saves */
    LARGE_PIECE = 1 << 20,  /* bytes from which a piece keeps the threads busy by itself */
    WIDE_ROW = 2 << 10,     /* bytes from which writing a piece's rows alone wastes no cache lines */
    MIN_PART = 8 << 10,     /* bytes of one piece in one block, to repay its plan */
    MAX_GROUPS = 512,
    MAX_RUNS = 16,
    RUN_TRAFFIC = 32,        /* what starting one row of one piece is worth */
    PIECE_TRAFFIC = 1 << 10, /* what planning one piece is worth */
};

typedef struct {
    const pc_layout *dst, *pieces;
    int64_t count;
    int axis;
    int64_t bytes;       /* of the result */
    int64_t slice_bytes; /* per position along the axis */
    int64_t rows;        /* positions of the axes that lie outside it in memory */
    pc_distance distance;
} concat;

static int is_outer(const concat *c, int axis)
{
    return axis != c->axis && pc_magnitude(c->dst->strides[axis]) > pc_magnitude(c->dst->strides[c->axis]);
}

/* Narrow pieces of the result's dtype, each adding a few items to every pixel of dense rows. */
typedef struct {
    const concat *c;
    pc_grid grid;                           /* the last axis runs along the pixels */
    pc_strides strides[PC_MAX_SOURCES + 1]; /* the result's, then each piece's */
    int64_t pixel_bytes;
    pc_shuffle shuffle;
} weave;

static void weave_range(const void *context, int64_t first, int64_t end)
{
    const weave *w = context;
    int64_t corner[PC_MAX_RANK], inner = w->grid.ndim - 1;
    for (pc_seek_block(&w->grid, corner, first); first++ < end; pc_next_block(&w->grid, corner)) {
        /* A last block too short to shuffle starts early. */
        int64_t columns = pc_block_extent(&w->grid, corner, (int)inner), early = pc_max(0, w->shuffle.period - columns);
        char *starts[PC_MAX_SOURCES + 1];
        for (int k = 0; k <= w->c->count; k++)
            starts[k] = (k ? w->c->pieces[k - 1].data : w->c->dst->data) +
                        (pc_block_offset(&w->grid, corner, w->strides[k]) - early * w->strides[k][inner]);
        pc_tile part = {.dst = starts[0], .rows = 1, .columns = columns + early, .dst_step = w->pixel_bytes};
        pc_kernels()->move->shuffle(&w->shuffle, &part, (const char *const *)starts + 1);
    }
}

/* Whether the result is C-ordered from the axis inwards. */
static int has_dense_rows(const concat *c)
{
    int64_t bytes = pc_itemsize(c->dst->dtype);
    for (int axis = c->dst->ndim - 1; axis >= c->axis; bytes *= c->dst->shape[axis--])
        if (c->dst->shape[axis] > 1 && c->dst->strides[axis] != bytes)
            return 0;
    return bytes * c->rows == c->bytes;
}

static __attribute__((noinline)) int try_weave(const concat *c)
{
    weave w;
    pc_pixel pixel;
    w.c = c;
    w.pixel_bytes = c->bytes / c->rows;
    pixel.item_size = pc_itemsize(c->dst->dtype);
    pixel.sources = (int)c->count;
    pixel.items = 0;
    pixel.rows = 0;
    if (!pc_kernels()->move->shuffle || c->count > PC_MAX_SOURCES || w.pixel_bytes > PC_LINE ||
        pixel.item_size > 8 || c->rows < 128 || !has_dense_rows(c))
        return 0;
    memcpy(w.grid.shape, c->dst->shape, (size_t)c->axis * sizeof(int64_t));
    memcpy(w.strides[0], c->dst->strides, (size_t)c->axis * sizeof(int64_t));
    for (int k = 0; k < c->count; k++) {
        const pc_layout *piece = &c->pieces[k];
        if (!pc_cast_keeps_bits(c->dst->dtype, piece->dtype) || !piece->shape[c->axis])
            return 0;
        memcpy(w.strides[k + 1], piece->strides, (size_t)c->axis * sizeof(int64_t));
        int first = pixel.items++;
        pixel.offsets[first] = 0;
        for (int axis = piece->ndim - 1; axis >= c->axis; axis--)
            for (int inner = pixel.items - first; pixel.items < first + inner * piece->shape[axis]; pixel.items++)
                pixel.offsets[pixel.items] = pixel.offsets[pixel.items - inner] + piece->strides[axis];
        memset(pixel.source_of + first, k, (size_t)(pixel.items - first));
    }
    int inner = (w.grid.ndim = pc_merge_axes(c->axis, w.grid.shape, pixel.sources + 1, w.strides)) - 1;
    int64_t columns = w.grid.shape[inner];
    if (w.strides[0][inner] != w.pixel_bytes || columns < 32)
        return 0;
    for (int k = 0; k < c->count; k++) {
        pixel.steps[k] = w.strides[k + 1][inner];
        if (pc_magnitude(pixel.steps[k]) > PC_LINE)
            return 0;
    }
    if (!pc_compile_shuffle(&w.shuffle, &pixel, columns, c->rows, 2.0 * (double)c->count))
        return 0;
    int64_t bytes = w.shuffle.mix_size ? 4 * PC_ROW_STAGE : c->distance == PC_IN_MEMORY ? PC_STREAM_TILE : PC_ROW_STAGE;
    for (int axis = 0; axis <= inner; axis++)
        w.grid.block[axis] = axis < inner ? 1 : bytes / w.pixel_bytes / 32 * 32;
    pc_share_out(pc_count_blocks(&w.grid, 0), pc_chunks_for(2 * c->bytes), weave_range, &w);
    return 1;
}

/* Many narrow pieces, all contiguous and alike: the columns of a transpose, each in its own buffer. */
typedef struct {
    const concat *c;
    int64_t width, pitch, row_block, column_block, across;
} columns_job;

static void columns_range(const void *context, int64_t first, int64_t end)
{
    const columns_job *job = context;
    const concat *c = job->c;
    int64_t dst_rows[PC_MAX_SIDE], src_columns[PC_MAX_SIDE];
    for (int64_t row = 0; row < job->row_block; row++)
        dst_rows[row] = row * job->pitch;
    for (int64_t at = first; at < end; at++) {
        int64_t row = at / job->across * job->row_block, column = at % job->across * job->column_block;
        pc_crossed_tile tile = {c->dst->data + row * job->pitch + column * job->width,
                                c->pieces[column].data + row * job->width, dst_rows, src_columns,
                                pc_min(job->row_block, c->rows - row), pc_min(job->column_block, c->count - column),
                                job->width, job->width, c->distance != PC_IN_CORE, NULL};
        for (int64_t k = 0; k < tile.columns; k++)
            src_columns[k] = (intptr_t)c->pieces[column + k].data - (intptr_t)c->pieces[column].data;
        pc_kernels()->move->transpose(&tile);
    }
}

static int is_c_ordered(const pc_layout *layout)
{
    int64_t bytes = pc_itemsize(layout->dtype);
    for (int axis = layout->ndim - 1; axis >= 0; bytes *= layout->shape[axis--])
        if (layout->shape[axis] > 1 && layout->strides[axis] != bytes)
            return 0;
    return 1;
}

static int try_columns(const concat *c)
{
    int64_t pitch = c->bytes / c->rows, width = pitch / c->count;
    int64_t widest = c->count > MAX_RUNS ? 2 * PC_LINE : PC_LANE; /* few pieces do better as a braid */
    if (c->count < 4 || width > widest || !is_c_ordered(c->dst) || !has_dense_rows(c))
        return 0;
    for (const pc_layout *piece = c->pieces; piece < c->pieces + c->count; piece++)
        if (piece->dtype != c->dst->dtype || piece->shape[c->axis] != c->pieces->shape[c->axis] || !is_c_ordered(piece))
            return 0;
    columns_job job = {.c = c, .width = width, .pitch = pitch};
    job.column_block = pc_min(c->count, pc_max(16, 256 / width / 16 * 16));
    job.row_block = pc_min(PC_MAX_SIDE, pc_divide_up((16 << 10) / (job.column_block * width), 16) * 16);
    job.across = pc_divide_up(c->count, job.column_block);
    pc_share_out(job.across * pc_divide_up(c->rows, job.row_block), pc_chunks_for(2 * c->bytes), columns_range, &job);
    return 1;
}

/* Whether every piece is one run of bytes, and the result too. */
static int is_packed(const concat *c)
{
    for (const pc_layout *piece = c->pieces; piece < c->pieces + c->count; piece++)
        if (piece->dtype != c->dst->dtype || !is_c_ordered(piece))
            return 0;
    return is_c_ordered(c->dst);
}

static inline void move_bytes(const pc_move_kernels *kernels, char *dst, const char *src, int64_t bytes, int streams)
{
    if (bytes)
        (streams && bytes >= PC_STREAMED_RUN ? kernels->stream : kernels->strided)(
            &(pc_tile){.dst = dst, .src = src, .rows = 1, .columns = 1, .width = bytes});
}

/* Packed pieces that follow one another. Threads take equal spans of the result, wherever the pieces end. */
typedef struct {
    const concat *c;
    int64_t span;
    struct {
        int64_t piece, skip;
    } starts[MAX_GROUPS];
} chain;

static void chain_chunk(void *context, int64_t chunk)
{
    const chain *job = context;
    const concat c = *job->c;
    const pc_move_kernels *kernels = pc_kernels()->move;
    const pc_layout *piece = c.pieces + job->starts[chunk].piece;
    int streams = c.distance == PC_IN_MEMORY && kernels->stream;
    char *to = c.dst->data + chunk * job->span, *end = to + pc_min(job->span, c.bytes - chunk * job->span);
    for (int64_t skip = job->starts[chunk].skip; to < end; piece++, skip = 0) {
        int64_t bytes = pc_min(piece->shape[c.axis] * c.slice_bytes - skip, end - to);
        move_bytes(kernels, to, piece->data + skip, bytes, streams);
        to += bytes;
    }
    pc_end_stream(c.distance);
}

static __attribute__((noinline)) void run_chain(const concat *c)
{
    chain job;
    job.c = c;
    int64_t chunks = pc_min(MAX_GROUPS, pc_chunks_for(2 * c->bytes));
    job.span = pc_divide_up(c->bytes, chunks * PC_LINE) * PC_LINE;
    chunks = pc_divide_up(c->bytes, job.span);
    for (int64_t chunk = 0, piece = 0, skip = 0; chunk < chunks; chunk++, skip += job.span) {
        for (int64_t bytes; skip >= (bytes = c->pieces[piece].shape[c->axis] * c->slice_bytes); piece++)
            skip -= bytes;
        job.starts[chunk].piece = piece;
        job.starts[chunk].skip = skip;
    }
    pc_parallel_for(chunks, chain_chunk, &job);
}

/* A few packed pieces with short rows, written in the result's order. */
typedef struct {
    char *dst;
    int64_t pitch;
    int64_t margin; /* the rows at a chunk's end that leave no room for the kernel's excess */
    int count, streams;
    pc_run runs[MAX_RUNS];
} braid;

static void braid_range(const void *context, int64_t row, int64_t end)
{
    const braid *job = context;
    const pc_move_kernels *kernels = pc_kernels()->move;
    int64_t last = pc_max(row, end - job->margin);
    if (job->streams) {
        _Alignas(PC_LINE) char stage[PC_ROW_STAGE + PC_LINE];
        for (int64_t rows; row < last; row += rows) {
            rows = pc_min(last - row, pc_divide_up(PC_STREAM_TILE, job->pitch));
            kernels->join(stage, job->runs, job->count, row, row + rows);
            move_bytes(kernels, job->dst + row * job->pitch, stage, rows * job->pitch, 1);
        }
        kernels->end_stream();
    } else {
        kernels->join(job->dst + row * job->pitch, job->runs, job->count, row, last);
    }
    char *to = job->dst + last * job->pitch;
    for (const pc_run *run = job->runs; run < job->runs + job->count; to += run++->bytes)
        kernels->strided(&(pc_tile){to, run->src + last * run->bytes, 1, end - last, run->bytes, 0, job->pitch, 0,
                                    run->bytes});
}

static __attribute__((noinline)) int try_braid(const concat *c)
{
    braid job;
    job.dst = c->dst->data, job.pitch = c->bytes / c->rows;
    if (c->count > MAX_RUNS || job.pitch > pc_min(PC_ROW_STAGE, c->count * WIDE_ROW / 2) || !is_packed(c))
        return 0;
    job.count = 0, job.margin = 0;
    job.streams = c->distance == PC_IN_MEMORY && pc_kernels()->move->stream;
    for (const pc_layout *piece = c->pieces; piece < c->pieces + c->count; piece++) {
        int64_t bytes = piece->shape[c->axis] * c->slice_bytes / c->rows;
        if (bytes) {
            job.runs[job.count++] = (pc_run){piece->data, bytes};
            job.margin = pc_max(job.margin, pc_divide_up(PC_LINE, bytes));
        }
    }
    pc_share_out(c->rows, pc_chunks_for(2 * c->bytes + c->rows * c->count * RUN_TRAFFIC), braid_range, &job);
    return 1;
}

/* Any pieces: a grid of blocks of rows by groups of neighbouring pieces. */
typedef struct {
    const concat *c;
    pc_grid blocks;
    int64_t groups;
    struct {
        int64_t piece, position;
    } starts[MAX_GROUPS + 2];
} grid;

static int goes_alone(const concat *c, const pc_layout *piece)
{
    int64_t bytes = piece->shape[c->axis] * c->slice_bytes;
    return bytes >= LARGE_PIECE && bytes >= WIDE_ROW * c->rows;
}

static void grid_cell(const grid *g, int64_t block, int64_t group)
{
    const concat *c = g->c;
    int64_t shape[PC_MAX_RANK], corner[PC_MAX_RANK];
    pc_layout dst = *c->dst;
    pc_seek_block(&g->blocks, corner, block);
    for (int axis = 0; axis < dst.ndim; axis++)
        shape[axis] = pc_block_extent(&g->blocks, corner, axis);
    dst.shape = shape;
    dst.data += pc_block_offset(&g->blocks, corner, dst.strides) + g->starts[group].position * dst.strides[c->axis];
    for (int64_t k = g->starts[group].piece; k < g->starts[group + 1].piece; k++) {
        pc_layout src = c->pieces[k];
        shape[c->axis] = src.shape[c->axis];
        if (shape[c->axis] && !goes_alone(c, &src)) {
            src.data += pc_block_offset(&g->blocks, corner, src.strides);
            pc_copy_part(&dst, &src, c->distance, 0);
        }
        dst.data += shape[c->axis] * dst.strides[c->axis];
    }
}

static void grid_range(const void *context, int64_t first, int64_t end)
{
    const grid *g = context;
    for (int64_t cell = first; cell < end; cell++)
        grid_cell(g, cell / g->groups, cell % g->groups);
    pc_end_stream(g->c->distance);
}

/* Cuts the outer axes, from the innermost on, into blocks of about `rows` positions. */
static void cut_blocks(grid *g, int64_t rows)
{
    const pc_layout *dst = g->c->dst;
    g->blocks.ndim = dst->ndim;
    for (int axis = 0; axis < dst->ndim; axis++) {
        g->blocks.block[axis] = g->blocks.shape[axis] = dst->shape[axis];
        if (!is_outer(g->c, axis))
            continue;
        int64_t inside = 1;
        for (int other = 0; other < dst->ndim; other++)
            if (is_outer(g->c, other) && pc_magnitude(dst->strides[other]) < pc_magnitude(dst->strides[axis]))
                inside *= dst->shape[other];
        int64_t blocks = pc_divide_up(dst->shape[axis], pc_divide_up(rows, inside));
        g->blocks.block[axis] = pc_divide_up(dst->shape[axis], blocks);
    }
}

static __attribute__((noinline)) void run_grid(const concat *c)
{
    grid g;
    g.c = c;
    int64_t row_bytes = c->bytes / c->rows;
    /* Only narrow pieces need the block to stay in L1 until their neighbours complete its lines. */
    int64_t part = row_bytes >= 8 * PC_LINE * c->count ? 4 * MIN_PART : MIN_PART;
    int64_t rows = pc_max(1, part * c->count / row_bytes);
    /* A transposed piece needs enough rows to use the source's cache lines whole. */
    for (int64_t k = 0; k < pc_min(c->count, 16); k++)
        if (!is_c_ordered(&c->pieces[k]) && pc_magnitude(c->pieces[k].strides[c->dst->ndim - 1]) > PC_LINE)
            rows = pc_max(rows, 2 * PC_LINE);
    cut_blocks(&g, rows);

    int64_t total = 2 * c->bytes + c->count * PIECE_TRAFFIC, chunks = pc_chunks_for(total);
    int64_t blocks = pc_count_blocks(&g.blocks, 0);
    int64_t share = total / pc_min(MAX_GROUPS, pc_divide_up(chunks, blocks)) + 1;
    int64_t position = 0, traffic = 0, left_to_grid = 0;
    g.groups = 0;
    for (int64_t k = 0; k < c->count; k++) {
        const pc_layout *piece = &c->pieces[k];
        if (traffic >= g.groups * share) {
            g.starts[g.groups].piece = k;
            g.starts[g.groups++].position = position;
        }
        if (goes_alone(c, piece)) {
            pc_layout part = {c->dst->data + position * c->dst->strides[c->axis], piece->shape, c->dst->strides,
                              piece->ndim, c->dst->dtype};
            pc_copy_part(&part, piece, c->distance, 1);
            pc_end_stream(c->distance);
        } else {
            traffic += 2 * piece->shape[c->axis] * c->slice_bytes + PIECE_TRAFFIC;
            left_to_grid = 1;
        }
        position += piece->shape[c->axis];
    }
    g.starts[g.groups].piece = c->count;
    if (left_to_grid)
        pc_share_out(blocks * g.groups, chunks, grid_range, &g);
}

void pc_concat_at(const pc_layout *dst, const pc_layout *pieces, int64_t count, int axis, pc_distance distance)
{
    concat c = {dst, pieces, count, axis, 0, pc_itemsize(dst->dtype), 1, distance};
    for (int other = 0; other < dst->ndim; other++) {
        c.slice_bytes *= other == axis ? 1 : dst->shape[other];
        c.rows *= is_outer(&c, other) ? dst->shape[other] : 1;
    }
    c.bytes = c.slice_bytes * dst->shape[axis];
    if (c.bytes == 0)
        return;
    if (c.rows == 1 && c.bytes >= SMALL_RESULT && is_packed(&c)) {
        run_chain(&c);
    } else if (c.bytes < SMALL_RESULT || count == 1) {
        pc_layout part = *dst;
        for (const pc_layout *piece = pieces; piece < pieces + count; piece++) {
            part.shape = piece->shape;
            pc_copy_part(&part, piece, c.distance, count == 1);
            part.data += piece->shape[axis] * dst->strides[axis];
        }
        pc_end_stream(c.distance);
    } else if (c.rows == 1 || !(try_weave(&c) || try_columns(&c) || try_braid(&c))) {
        run_grid(&c);
    }
}

void pc_concat(const pc_layout *dst, const pc_layout *pieces, int64_t count, int axis)
{
    int64_t bytes = pc_product(dst->ndim, dst->shape) * pc_itemsize(dst->dtype);
    pc_concat_at(dst, pieces, count, axis, pc_distance_of(dst, bytes));
}
