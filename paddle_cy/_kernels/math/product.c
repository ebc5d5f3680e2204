/* Cuts a product into ranges of columns for the threads, and each range into tiles for the kernels.
 *
 * The weight is read once, in the order in which it lies. A tile that no kernel can read there (a rare float8, spaced
 * elements, a ragged end) is first widened into a stage. */
#include "product.h"

#include <stdlib.h>
#include <string.h>

#include "arithmetic_kernels.h"
#include "axes.h"
#include "cast/cast.h"
#include "kernels.h"
#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"
#include "runtime/workspace.h"

enum {
    BLOCK = PC_PRODUCT_BLOCK,
    STAGE = 6144,         /* floats, which stay in L1 */
    DEEP = STAGE / BLOCK, /* lines of one block that fill the stage */
    MOST_SUMS = 49152,    /* of one thread at a time, which stay in L2 */
    STREAMED_ROWS = 64,   /* more repay staging every tile */
};

typedef struct {
    const pc_layout *out, *weight;
    const float *rows; /* each followed by zeros */
    int64_t count, rows_pitch;
    int by_columns; /* the weight's dense lines are its columns */
    pc_product_fn direct, staged;
    pc_cast cast; /* or none, if a line is not a run of another dtype */
} product;

static pc_layout matrix(const void *data, int dtype, int64_t *shape, int64_t *strides)
{
    return (pc_layout){(char *)data, shape, strides, 2, dtype};
}

/* Makes a tile's lines dense floats, in whole blocks. */
static void widen_tile(const product *job, pc_product_tile *tile, float *stage)
{
    int64_t length = pc_divide_up(tile->length, BLOCK) * BLOCK, pitch = length * sizeof(float);
    int64_t shape[] = {tile->lines, tile->length}, strides[] = {tile->pitch, job->weight->strides[!job->by_columns]};
    for (int64_t line = 0; line < tile->lines; line++) {
        memset(stage + line * length + length - BLOCK, 0, BLOCK * sizeof(float));
        if (!job->cast.first)
            continue;
        const char *run = tile->weight + line * tile->pitch;
        for (int64_t at = 0; at < tile->length * strides[1]; at += 64)
            __builtin_prefetch((void *)((uintptr_t)run + tile->ahead + at));
        pc_run_cast(&job->cast, (char *)stage + line * pitch, run, tile->length);
    }
    if (!job->cast.first) {
        pc_layout to = matrix(stage, PC_FLOAT32, shape, (int64_t[]){pitch, sizeof(float)});
        pc_layout from = matrix(tile->weight, job->weight->dtype, shape, strides);
        pc_copy(&to, &from);
    }
    tile->weight = (char *)stage, tile->length = length, tile->pitch = pitch, tile->ahead = 0;
}

static void add_products(const product *job, const char *weight, int64_t columns, float *sums, int64_t sums_pitch,
                         float *stage)
{
    int by_columns = job->by_columns;
    int64_t depth = job->weight->shape[0], lines = by_columns ? columns : depth, length = by_columns ? depth : columns;
    int64_t pitch = job->weight->strides[by_columns], step = job->weight->strides[!by_columns];
    /* Few lines at a time are few streams for the hardware to follow. Many rows take more, and shorter, to share
     * what they have read. */
    int many = job->count > 8;
    int64_t height = by_columns ? (many && job->direct ? 48 : 3) : many ? 32 : 8;
    int64_t width = !job->direct ? STAGE / height / BLOCK * BLOCK : many && by_columns ? 22 * BLOCK : length;
    for (int64_t line = 0; line < lines; line += height) {
        pc_product_tile tile;
        for (int64_t at = 0; at < length; at += tile.length) {
            tile = (pc_product_tile){
                .weight = weight + line * pitch + at * step,
                .lines = pc_min(height, lines - line),
                .length = pc_min(width, length - at),
                .pitch = pitch,
                .ahead = (by_columns ? 3 : height) * pitch,
                .rows = job->rows + (by_columns ? at : line),
                .count = job->count,
                .rows_pitch = job->rows_pitch,
                .sums = sums + (by_columns ? line : at),
                .sums_pitch = sums_pitch,
            };
            if (job->direct && tile.length >= BLOCK) {
                tile.length -= tile.length % BLOCK;
                job->direct(&tile);
            } else {
                widen_tile(job, &tile, stage);
                job->staged(&tile);
            }
        }
    }
}

/* Asks for a share of the runs of the tile at `weight`. */
static void fetch_share(const product *job, const char *weight, int64_t share, int64_t shares)
{
    const int64_t *strides = job->weight->strides;
    int by_columns = job->by_columns;
    int64_t runs = by_columns ? BLOCK : DEEP, bytes = (by_columns ? DEEP : BLOCK) * pc_itemsize(job->weight->dtype);
    for (int64_t run = share * runs / shares; run < (share + 1) * runs / shares; run++)
        for (int64_t at = 0; at < bytes + 63; at += 64)
            __builtin_prefetch((void *)((uintptr_t)weight + run * strides[by_columns] + pc_min(at, bytes - 1)), 0, 2);
}

/* Each tile is staged by rows, and all rows then find it in L1, while the next one is fetched. */
static void add_many_products(const product *job, const char *weight, int64_t columns, float *sums, int64_t sums_pitch,
                              float *stage)
{
    const int64_t *strides = job->weight->strides;
    int64_t depth = job->weight->shape[0], shares = pc_divide_up(job->count, 8);
    for (int64_t line = 0; line < depth; line += DEEP) {
        for (int64_t at = 0; at < columns; at += BLOCK) {
            int64_t shape[] = {pc_min(DEEP, depth - line), pc_min(BLOCK, columns - at)};
            const char *corner = weight + line * strides[0] + at * strides[1];
            const char *next = at + BLOCK < columns ? corner + BLOCK * strides[1] : weight + (line + DEEP) * strides[0];
            pc_layout to = matrix(stage, PC_FLOAT32, shape, (int64_t[]){BLOCK * sizeof(float), sizeof(float)});
            pc_layout from = matrix(corner, job->weight->dtype, shape, (int64_t *)strides);
            if (shape[1] < BLOCK)
                memset(stage, 0, STAGE * sizeof(float));
            pc_copy(&to, &from);
            for (int64_t share = 0, row = 0; share < shares; share++, row += 8) {
                fetch_share(job, next, share, shares);
                pc_kernels()->arithmetic->product[PC_FLOAT32][0](&(pc_product_tile){
                    (char *)stage, shape[0], BLOCK, BLOCK * sizeof(float), 0, job->rows + row * job->rows_pitch + line,
                    pc_min(8, job->count - row), job->rows_pitch, sums + row * sums_pitch + at, sums_pitch});
            }
        }
    }
}

static void multiply_blocks(const void *context, int64_t first, int64_t end)
{
    const product *job = context;
    const pc_layout *out = job->out;
    pc_workspace *workspace = pc_get_workspace();
    float *stage = pc_borrow(workspace, (STAGE + MOST_SUMS) * sizeof(float)), *sums = stage + STAGE;
    int64_t blocks = pc_divide_up(end - first, pc_divide_up(end - first, MOST_SUMS / BLOCK / job->count));
    for (int64_t at = first * BLOCK, stop = pc_min(end * BLOCK, out->shape[1]); at < stop; at += blocks * BLOCK) {
        int64_t shape[] = {job->count, pc_min(blocks * BLOCK, stop - at)};
        memset(sums, 0, job->count * blocks * BLOCK * sizeof(float));
        const char *weight = job->weight->data + at * job->weight->strides[1];
        if (job->count > STREAMED_ROWS)
            add_many_products(job, weight, shape[1], sums, blocks * BLOCK, stage);
        else
            add_products(job, weight, shape[1], sums, blocks * BLOCK, stage);
        pc_layout to = matrix(out->data + at * out->strides[1], out->dtype, shape, out->strides);
        pc_layout from = matrix(sums, PC_FLOAT32, shape, (int64_t[]){blocks * BLOCK * sizeof(float), sizeof(float)});
        pc_copy(&to, &from);
    }
    pc_give_back(workspace, stage);
}

int pc_multiply(const pc_layout *out, const pc_layout *rows, const pc_layout *weight)
{
    /* An odd number of cache lines keeps the rows out of one another's cache sets. */
    int64_t count = rows->shape[0], depth = rows->shape[1], pitch = (pc_divide_up(depth, BLOCK) * BLOCK) | 16;
    char *block = pc_get_workspace() ? calloc(count * pitch + 16, sizeof(float)) : NULL;
    if (!block)
        return 0;
    pc_layout wide = matrix(block + -(uintptr_t)block % 64, PC_FLOAT32, rows->shape,
                            (int64_t[]){pitch * sizeof(float), sizeof(float)});
    pc_copy(&wide, rows);

    int dtype = weight->dtype, by_columns = pc_magnitude(weight->strides[0]) < pc_magnitude(weight->strides[1]);
    product job = {.out = out, .weight = weight, .rows = (float *)wide.data, .count = count, .rows_pitch = pitch,
                   .by_columns = by_columns, .staged = pc_kernels()->arithmetic->product[PC_FLOAT32][by_columns]};
    if (weight->strides[!by_columns] == pc_itemsize(dtype)) {
        job.direct = pc_kernels()->arithmetic->product[dtype][by_columns];
        if (dtype != PC_FLOAT32)
            job.cast = pc_find_cast(PC_FLOAT32, dtype);
    }
    int64_t blocks = pc_divide_up(out->shape[1], BLOCK);
    int64_t chunks = pc_chunks_for(depth * out->shape[1] * (1 + pc_divide_up(count, 4)));
    /* Each range of a weight that lies by rows is a piece of every line, and long pieces are read faster. */
    if (!by_columns)
        chunks = pc_min(chunks, pc_get_num_threads());
    pc_share_out(blocks, pc_min(chunks, blocks), multiply_blocks, &job);
    free(block);
    return 1;
}
