/* Scanning a mask, and what a scan drives: nonzero, compress and expand. */
#include "mask.h"

#include <string.h>

#include "cursor.h"
#include "index_kernels.h"
#include "kernels.h"
#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"

enum {
    BLOCK = PC_INDEX_BLOCK,
    MAX_CELL = 64,
    SPARSE = BLOCK / 12, /* with fewer set in a block, visiting each beats shuffling all */
    FOUND_ROOM = BLOCK + PC_SPILL / 8,
};

struct pc_scan {
    int64_t size, count;
    uint64_t *bits;
    int64_t before[]; /* for each block and for the end, the bits set in the earlier blocks */
};

uint64_t pc_bit_positions[256];

__attribute__((constructor)) static void list_bit_positions(void)
{
    for (int byte = 1; byte < 256; byte++)
        pc_bit_positions[byte] =
            pc_bit_positions[byte & (byte - 1)] << 8 | (unsigned)__builtin_ctz((unsigned)byte);
}

typedef struct job job;
struct job {
    void (*body)(const job *, int64_t first, int64_t end); /* over a range of blocks */
    const pc_index_kernels *kernels;
    pc_scan *scan;
    int64_t blocks, chunk_blocks;
    char *table, *dense;
    int64_t width, dense_step;
    int ndim;
    int64_t shape[PC_MAX_RANK];
    pc_strides strides;
};

static int64_t blocks_of(int64_t size)
{
    return size / BLOCK + (size % BLOCK != 0);
}

static inline uint64_t *bits_of(const job *j, int64_t block)
{
    return j->scan->bits + block * PC_BLOCK_WORDS;
}

static void run_chunk(void *context, int64_t chunk)
{
    const job *j = context;
    j->body(j, chunk * j->chunk_blocks, pc_min((chunk + 1) * j->chunk_blocks, j->blocks));
}

/* `cost` is the work for an element of the mask, as bytes of a plain copy's traffic. */
static void run(job *j, const pc_scan *scan, void (*body)(const job *, int64_t, int64_t), int64_t cost)
{
    j->body = body;
    j->kernels = pc_kernels()->index;
    j->scan = (pc_scan *)scan;
    j->blocks = blocks_of(scan->size);
    int64_t chunks = pc_chunks_for(scan->size * cost);
    if (chunks == 1) {
        body(j, 0, j->blocks);
        return;
    }
    j->chunk_blocks = (j->blocks + chunks - 1) / chunks;
    pc_parallel_for((j->blocks + j->chunk_blocks - 1) / j->chunk_blocks, run_chunk, j);
}

/* Leaves each block's own count in `before`. */
static void scan_blocks(const job *j, int64_t first, int64_t end)
{
    for (int64_t at = first; at < end; at++) {
        uint64_t *bits = bits_of(j, at);
        const char *flags = j->table + at * BLOCK;
        int64_t left = j->scan->size - at * BLOCK;
        int words = (int)pc_min(left / 64, PC_BLOCK_WORDS);
        int64_t count = j->kernels->pack_bits(bits, flags, words);
        if (words < PC_BLOCK_WORDS) {
            char tail[64] = {0};
            memcpy(tail, flags + 64 * words, (size_t)(left % 64));
            memset(bits + words, 0, 8 * (size_t)(PC_BLOCK_WORDS - words));
            count += j->kernels->pack_bits(bits + words, tail, 1);
        }
        j->scan->before[at] = count;
    }
}

int64_t pc_scan_bytes(int64_t size)
{
    return (int64_t)sizeof(pc_scan) + 8 * (1 + blocks_of(size) * (1 + PC_BLOCK_WORDS));
}

int64_t pc_scan_mask(pc_scan *scan, const char *flags, int64_t size)
{
    job j;
    j.table = (char *)flags;
    scan->size = size;
    scan->bits = (uint64_t *)scan->before + blocks_of(size) + 1;
    run(&j, scan, scan_blocks, 2);
    int64_t count = 0;
    for (int64_t at = 0; at < j.blocks; at++) {
        int64_t own = scan->before[at];
        scan->before[at] = count;
        count += own;
    }
    return scan->count = scan->before[j.blocks] = count;
}

/* Divides flat positions by the side of an axis, leaving the coordinates on that axis in `remainders`. */
static void split(int64_t *restrict positions, int64_t *restrict remainders, int64_t count, int64_t side,
                  int64_t size)
{
    /* Multiplying by the rounded-up reciprocal is exact for numbers of 32 bits. */
    int multiplies = side > 1 && size <= UINT32_MAX;
    uint64_t reciprocal = UINT64_MAX / (uint64_t)side + 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = positions[i];
        positions[i] =
            multiplies ? (int64_t)((__uint128_t)reciprocal * (uint64_t)position >> 64) : position / side;
        remainders[i] = position - positions[i] * side;
    }
}

static void nonzero_blocks(const job *j, int64_t first, int64_t end)
{
    int64_t positions[FOUND_ROOM];
    for (int64_t at = first; at < end; at++) {
        const int64_t *before = j->scan->before;
        int64_t count = before[at + 1] - before[at], *out = (int64_t *)j->dense + before[at];
        if (!count)
            continue;
        int direct = before[end] - before[at + 1] >= PC_SPILL / 8;
        int64_t *found = direct ? out : positions;
        j->kernels->find_bits(found, bits_of(j, at), count, at * BLOCK, 1);
        for (int axis = j->ndim - 1; axis > 0; axis--)
            split(found, out + axis * j->scan->count, count, j->shape[axis], j->scan->size);
        if (!direct)
            memcpy(out, found, 8 * (size_t)count);
    }
}

void pc_nonzero(int64_t *coordinates, const pc_scan *scan, int ndim, const int64_t *shape)
{
    job j;
    j.dense = (char *)coordinates;
    j.ndim = ndim;
    memcpy(j.shape, shape, 8 * (size_t)ndim);
    run(&j, scan, nonzero_blocks, 2 + (scan->count ? 32 * ndim / (scan->size / scan->count) : 0));
}

/* The table's offsets of a block's selected cells. */
static void locate(const job *j, int64_t *offsets, int64_t at, int64_t count)
{
    const uint64_t *bits = bits_of(j, at);
    if (j->ndim == 1) {
        j->kernels->find_bits(offsets, bits, count, at * BLOCK * j->strides[0], j->strides[0]);
        return;
    }
    int64_t positions[FOUND_ROOM], coordinates[BLOCK];
    j->kernels->find_bits(positions, bits, count, at * BLOCK, 1);
    memset(offsets, 0, 8 * (size_t)count);
    for (int axis = j->ndim - 1; axis >= 0; axis--) {
        if (axis)
            split(positions, coordinates, count, j->shape[axis], j->scan->size);
        for (int64_t i = 0; i < count; i++)
            offsets[i] += (axis ? coordinates : positions)[i] * j->strides[axis];
    }
}

/* Whether a block is whole, and its cells are adjacent and of a size that vectors have lanes for. */
static int suits_vectors(const job *j, int64_t at)
{
    return j->ndim == 1 && j->strides[0] == j->width && pc_is_lane(j->width) &&
           (at + 1) * BLOCK <= j->scan->size;
}

static void compress_blocks(const job *j, int64_t first, int64_t end)
{
    _Alignas(64) int64_t scratch[FOUND_ROOM];
    for (int64_t at = first; at < end; at++) {
        const int64_t *before = j->scan->before;
        int64_t count = before[at + 1] - before[at], width = j->width;
        char *out = j->dense + before[at] * width;
        if (count >= SPARSE && j->kernels->compress && suits_vectors(j, at)) {
            /* What lies past this chunk's output is another thread's, or nobody's. */
            int direct = (before[end] - before[at + 1]) * width >= PC_SPILL;
            j->kernels->compress(direct ? out : (char *)scratch, j->table + at * BLOCK * width,
                                 bits_of(j, at), (int)width);
            if (!direct)
                memcpy(out, scratch, (size_t)(count * width));
        } else if (count) {
            locate(j, scratch, at, count);
            j->kernels->move(&(pc_cells){out, NULL, width}, &(pc_cells){j->table, scratch, 0}, count, width);
        }
    }
}

static void expand_blocks(const job *j, int64_t first, int64_t end)
{
    _Alignas(64) int64_t offsets[FOUND_ROOM];
    for (int64_t at = first; at < end; at++) {
        const int64_t *before = j->scan->before;
        int64_t count = before[at + 1] - before[at];
        if (count >= SPARSE && j->dense_step == 0 && suits_vectors(j, at)) {
            j->kernels->fill(j->table + at * BLOCK * j->width, j->dense, bits_of(j, at), (int)j->width);
        } else if (count) {
            locate(j, offsets, at, count);
            pc_cells values = {j->dense + before[at] * j->dense_step, NULL, j->dense_step};
            j->kernels->move(&(pc_cells){j->table, offsets, 0}, &values, count, j->width);
        }
    }
}

/* The bytes of the axes from `axis` on if they are one run, and otherwise 0. */
static int64_t cell_width(const pc_layout *layout, int axis)
{
    int64_t width = pc_itemsize(layout->dtype);
    for (int at = layout->ndim - 1; at >= axis; width *= layout->shape[at--])
        if (layout->shape[at] != 1 && layout->strides[at] != width)
            return 0;
    return width;
}

static int plan(job *j, const pc_layout *table, const pc_layout *dense, int ndim)
{
    j->table = table->data;
    j->dense = dense->data;
    j->dense_step = dense->shape[0] > 1 ? dense->strides[0] : 0;
    j->width = cell_width(table, ndim);
    for (int axis = 0; axis < ndim; axis++) {
        j->shape[axis] = table->shape[axis];
        j->strides[axis] = table->strides[axis];
    }
    j->ndim = pc_merge_to_runs(ndim, j->shape, 1, &j->strides);
    return j->width && j->width <= MAX_CELL;
}

int pc_compress(const pc_layout *dense, const pc_layout *table, const pc_scan *scan, int ndim)
{
    job j;
    if (!plan(&j, table, dense, ndim))
        return 0;
    run(&j, scan, compress_blocks, 2 * j.width + 2);
    return 1;
}

int pc_expand(const pc_layout *table, const pc_layout *dense, const pc_scan *scan, int ndim)
{
    job j;
    char cell[MAX_CELL];
    if (!plan(&j, table, dense, ndim))
        return 0;
    if (!cell_width(dense, 1)) {
        if (j.dense_step)
            return 0;
        int inner = dense->ndim - 1;
        pc_copy(&(pc_layout){cell, dense->shape + 1, table->strides + ndim, inner, dense->dtype},
                &(pc_layout){dense->data, dense->shape + 1, dense->strides + 1, inner, dense->dtype});
        j.dense = cell;
    }
    run(&j, scan, expand_blocks, 2 * j.width + 8);
    return 1;
}
