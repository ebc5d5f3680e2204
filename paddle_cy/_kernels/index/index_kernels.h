/* The inner loops of gather, scatter and masks: what each ISA provides. */
#ifndef PC_INDEX_KERNELS_H
#define PC_INDEX_KERNELS_H

#include "layout.h"

enum {
    PC_INDEX_BLOCK = 1024, /* indices or mask elements in hand at once; their offsets stay in the L1 cache */
    PC_BLOCK_WORDS = PC_INDEX_BLOCK / 64,
    PC_PICKED_ROWS = 4,
    PC_SPILL = 64, /* bytes that `compress` and `find_bits` may write past their last result */
};

static inline int pc_is_lane(int64_t width)
{
    return width == 1 || width == 2 || width == 4 || width == 8;
}

/* A cell is a run of bytes that moves as one. Cell i is at data + offsets[i], or without offsets at
 * data + i * step. */
typedef struct {
    char *data;
    const int64_t *offsets;
    int64_t step;
} pc_cells;

/* Indices into an axis of `length` elements that lie `stride` bytes apart. */
typedef struct {
    const char *data;
    int64_t step, length, stride;
    int dtype;
} pc_index_run;

typedef struct pc_index_kernels {
    /* offsets[i] = before[i] + the offset of index i. Returns 0 if one is out of range. Each index is read
     * once, so what is checked is what is used, whatever other threads write meanwhile. */
    int (*locate)(int64_t *offsets, const int64_t *before, const pc_index_run *run, int64_t count);

    /* dst[i] = src[i], and dst[i] += src[i], in order, for cells of `width` bytes. */
    void (*move)(const pc_cells *dst, const pc_cells *src, int64_t count, int64_t width);
    void (*add)(const pc_cells *dst, const pc_cells *src, int64_t count, int64_t width, int dtype);

    /* `locate` and `move` in one loop, for adjacent int32 or int64 indices: up to 40% less time while the
     * table is in the cache. `pick` gathers into adjacent cells, and `put` scatters. They give up, returning
     * 0, at a wide cell or at an index that is negative or too large. */
    int (*pick)(const pc_cells *dst, char *table, const pc_index_run *run, int64_t count, int64_t width);
    int (*put)(const pc_cells *src, char *table, const pc_index_run *run, int64_t count, int64_t width);

    /* `move` from listed cells of 1, 2, 4 or 8 bytes to adjacent ones, for PC_PICKED_ROWS rows at once. */
    void (*pick_rows)(char *dst, int64_t dst_pitch, const pc_cells *src, int64_t src_pitch, int64_t count,
                      int width);

    /* One bit for each of 64 * words bytes. Returns how many are set. */
    int64_t (*pack_bits)(uint64_t *bits, const char *flags, int words);

    /* first + step * the position of each set bit of a block, which has `count` of them. */
    void (*find_bits)(int64_t *found, const uint64_t *bits, int64_t count, int64_t first, int64_t step);

    /* For a whole block of adjacent cells of 1, 2, 4 or 8 bytes: packs those whose bit is set (null where
     * the ISA has no shuffle), and stores `value` in those whose bit is set, touching no other. */
    void (*compress)(char *dst, const char *src, const uint64_t *bits, int width);
    void (*fill)(char *dst, const char *value, const uint64_t *bits, int width);
} pc_index_kernels;

extern const pc_index_kernels pc_index_portable, pc_index_avx2, pc_index_avx512, pc_index_neon;

/* For each byte, the positions of its set bits, lowest first, as the bytes of a word. */
extern uint64_t pc_bit_positions[256];

#endif
