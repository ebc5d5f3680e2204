/* The indexing loops that every ISA shares, compiled for the ISA of the including file.
 *
 * That file defines the three functions declared first, and lists its kernels with INDEX_KERNELS. */
#include <string.h>

#include "index_kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNALIGNED(type) __typeof__(type) __attribute__((aligned(1)))
#define BY_WIDTH(width, function, ...)                                                                       \
    ((width) == 1   ? function(__VA_ARGS__, 1)                                                               \
     : (width) == 2 ? function(__VA_ARGS__, 2)                                                               \
     : (width) == 4 ? function(__VA_ARGS__, 4)                                                               \
                    : function(__VA_ARGS__, 8))

/* Does as many leading indices of `locate` as suits it, and returns how many, or -1 for a bad one. */
INLINE int64_t locate_vectors(int64_t *offsets, const int64_t *before, pc_index_run run, int64_t count);
INLINE uint64_t pack_word(const char *flags);
INLINE void fill_word(char *dst, uint64_t value, uint64_t word, int width);

/* NumPy reads a uint64 index as int64. */
#define EACH_INDEX_TYPE(X)                                                                                   \
    X(PC_INT8, int8_t) X(PC_INT16, int16_t) X(PC_INT32, int32_t) X(PC_INT64, int64_t)                        \
    X(PC_UINT8, uint8_t) X(PC_UINT16, uint16_t) X(PC_UINT32, uint32_t) X(PC_UINT64, int64_t)

static int locate(int64_t *offsets, const int64_t *before, const pc_index_run *given, int64_t count)
{
    pc_index_run run = *given;
    int64_t i = locate_vectors(offsets, before, run, count);
    if (i < 0)
        return 0;
#define LOCATE(code, type)                                                                                   \
    case code:                                                                                               \
        for (; i < count; i++) {                                                                             \
            typedef UNALIGNED(type) item;                                                                    \
            int64_t index = *(const volatile item *)(run.data + i * run.step);                               \
            index += index >> 63 & run.length;                                                               \
            if ((uint64_t)index >= (uint64_t)run.length)                                                     \
                return 0;                                                                                    \
            offsets[i] = before[i] + index * run.stride;                                                     \
        }                                                                                                    \
        break;
    switch (run.dtype) { EACH_INDEX_TYPE(LOCATE) }
    return 1;
}

/* Moving cells */

enum { LINE = 64, WIDE = 0, LONG_CELL = 1024, CELLS_AHEAD = 8 };

INLINE char *cell_at(pc_cells cells, int listed, int64_t i)
{
    return cells.data + (listed ? cells.offsets[i] : i * cells.step);
}

INLINE void move_piece(char *dst, const char *src, int size)
{
    typedef char vector __attribute__((vector_size(32), aligned(1)));
    if (size == 32) /* GCC splits a memcpy of this size */
        *(vector *)dst = *(const vector *)src;
    else
        memcpy(dst, src, (size_t)size);
}

/* A cell is one piece, or two that overlap, or else WIDE. */
INLINE void move_cell(char *dst, const char *src, int64_t width, int piece, int twice)
{
    if (piece != WIDE) {
        move_piece(dst, src, piece);
        if (twice)
            move_piece(dst + width - piece, src + width - piece, piece);
    } else if (width >= LONG_CELL) {
        memcpy(dst, src, (size_t)width);
    } else {
        for (int64_t at = 0; at < width - 64; at += 64) {
            move_piece(dst + at, src + at, 32);
            move_piece(dst + at + 32, src + at + 32, 32);
            __asm__(""); /* or the loop becomes a call to memcpy */
        }
        move_piece(dst + width - 64, src + width - 64, 32);
        move_piece(dst + width - 32, src + width - 32, 32);
    }
}

/* The processor looks far enough ahead by itself only when a cell takes few instructions. */
INLINE void prefetch_cell(pc_cells cells, int64_t i, int64_t width)
{
    const char *cell = cell_at(cells, 1, i);
    for (int64_t at = 0; at < width && at < 8 * LINE; at += LINE)
        __builtin_prefetch(cell + at);
    __builtin_prefetch(cell + width - 1);
}

INLINE void move_loop(pc_cells dst, int dst_listed, pc_cells src, int src_listed, int64_t count,
                      int64_t width, int piece, int twice)
{
    int64_t i = 0;
    if (piece == WIDE) {
        for (; (dst_listed || src_listed) && i + CELLS_AHEAD < count; i++) {
            prefetch_cell(dst_listed ? dst : src, i + CELLS_AHEAD, width);
            move_cell(cell_at(dst, dst_listed, i), cell_at(src, src_listed, i), width, piece, twice);
        }
    } else {
        for (; i + 4 <= count; i += 4)
            for (int k = 0; k < 4; k++)
                move_cell(cell_at(dst, dst_listed, i + k), cell_at(src, src_listed, i + k), width, piece, twice);
    }
#pragma GCC unroll 1
    for (; i < count; i++)
        move_cell(cell_at(dst, dst_listed, i), cell_at(src, src_listed, i), width, piece, twice);
}

INLINE void move_as(pc_cells dst, pc_cells src, int64_t count, int64_t width, int piece, int twice)
{
    if (dst.offsets && src.offsets)
        move_loop(dst, 1, src, 1, count, width, piece, twice);
    else if (dst.offsets)
        move_loop(dst, 1, src, 0, count, width, piece, twice);
    else if (!src.offsets)
        move_loop(dst, 0, src, 0, count, width, piece, twice);
    else if (piece != WIDE && !twice && dst.step == piece)
        move_loop((pc_cells){dst.data, NULL, piece}, 0, src, 1, count, width, piece, twice);
    else
        move_loop(dst, 0, src, 1, count, width, piece, twice);
}

static void move(const pc_cells *dst, const pc_cells *src, int64_t count, int64_t width)
{
#define MOVE_FROM(piece)                                                                                     \
    if (width == piece)                                                                                      \
        move_as(*dst, *src, count, piece, piece, 0);                                                         \
    else if (piece > 1 && width <= 2 * piece - (piece < 32))                                                 \
        move_as(*dst, *src, count, width, piece, 1);                                                         \
    else
    MOVE_FROM(1) MOVE_FROM(2) MOVE_FROM(4) MOVE_FROM(8) MOVE_FROM(16) MOVE_FROM(32)
        move_as(*dst, *src, count, width, WIDE, 0);
}

/* Wrapping gives signed and unsigned sums the same bits, and a complex number is two reals. */
#define SUM(a, b) a + b
#define EITHER(a, b) (a | b) != 0
#define ADD(type, combine)                                                                                   \
    for (int64_t i = 0, items = width / (int64_t)sizeof(type); i < count; i++) {                             \
        typedef UNALIGNED(type) item;                                                                        \
        item *restrict to = (item *)cell_at(dst, dst.offsets != NULL, i);                                    \
        const item *restrict from = (const item *)cell_at(src, src.offsets != NULL, i);                      \
        if (items == 1) {                                                                                    \
            *to = combine(*to, *from);                                                                       \
            continue;                                                                                        \
        }                                                                                                    \
        if (dst.offsets && i + CELLS_AHEAD < count)                                                          \
            prefetch_cell(dst, i + CELLS_AHEAD, width);                                                      \
        for (int64_t k = 0; k < items; k++)                                                                  \
            to[k] = combine(to[k], from[k]);                                                                 \
    }                                                                                                        \
    break

static void add(const pc_cells *sums, const pc_cells *terms, int64_t count, int64_t width, int dtype)
{
    pc_cells dst = *sums, src = *terms;
    switch (dtype) {
    case PC_BOOL: ADD(uint8_t, EITHER);
    case PC_INT8: case PC_UINT8: ADD(uint8_t, SUM);
    case PC_INT16: case PC_UINT16: ADD(uint16_t, SUM);
    case PC_INT32: case PC_UINT32: ADD(uint32_t, SUM);
    case PC_INT64: case PC_UINT64: ADD(uint64_t, SUM);
    case PC_FLOAT32: case PC_COMPLEX64: ADD(float, SUM);
    case PC_FLOAT64: case PC_COMPLEX128: ADD(double, SUM);
    }
}

/* Masks */

static int64_t pack_bits(uint64_t *bits, const char *flags, int words)
{
    int64_t count = 0;
    for (int k = 0; k < words; k++)
        count += __builtin_popcountll(bits[k] = pack_word(flags + 64 * k));
    return count;
}

/* Four at a time whether or not there are as many, so that a sparse mask leaves no branch to guess. */
static void find_bits(int64_t *found, const uint64_t *bits, int64_t first, int64_t step)
{
    for (int k = 0; k < PC_BLOCK_WORDS; k++, first += 64 * step) {
        uint64_t word = bits[k];
        int64_t *next = found;
        found += __builtin_popcountll(word);
        do {
            for (int spare = 0; spare < 4; spare++, word &= word - 1) {
                int64_t position = __builtin_ctzll(word | 1ull << 63);
                __asm__("" : "+r"(position)); /* packing these into a vector costs more than four stores */
                *(volatile int64_t *)next++ = first + position * step;
            }
        } while (word);
    }
}

INLINE void fill_each(char *dst, uint64_t value, uint64_t word, int width)
{
    /* Storing twice in one cell is harmless, and makes the trip count easier to guess. */
    for (uint64_t last = word ? 1ull << (63 - __builtin_clzll(word)) : 0; word;)
        for (int k = 0; k < 8; k++, word &= word - 1)
            memcpy(dst + (int64_t)width * __builtin_ctzll(word | last), &value, (size_t)width);
}

INLINE void fill_block(char *dst, const char *cell, const uint64_t *bits, int width)
{
    uint64_t value = 0;
    memcpy(&value, cell, (size_t)width);
    for (int k = 0; k < PC_BLOCK_WORDS; k++)
        fill_word(dst + 64 * k * width, value, bits[k], width);
}

static void fill(char *dst, const char *value, const uint64_t *bits, int width)
{
    BY_WIDTH(width, fill_block, dst, value, bits);
}

/* Defines `compress` from `step(dst, src, flags, width)`, which packs `lanes` cells. */
#define DEFINE_COMPRESS(step, lanes)                                                                         \
    INLINE void compress_block(char *dst, const char *src, const uint64_t *bits, int width)                  \
    {                                                                                                        \
        for (int k = 0; k < PC_BLOCK_WORDS; k++) {                                                           \
            uint64_t word = bits[k];                                                                         \
            _Pragma("GCC unroll 16") for (int at = 0; at < 64; at += (lanes), src += (lanes) * width) {      \
                unsigned flags = word >> at & ((1u << (lanes)) - 1);                                         \
                step(dst, src, flags, width);                                                                \
                dst += (int64_t)width * __builtin_popcount(flags);                                           \
            }                                                                                                \
        }                                                                                                    \
    }                                                                                                        \
    static void compress(char *dst, const char *src, const uint64_t *bits, int width)                        \
    {                                                                                                        \
        BY_WIDTH(width, compress_block, dst, src, bits);                                                     \
    }

/* Select */

#define SELECT_LOOP(flag, first, second)                                                                     \
    for (int64_t i = 0; i < count; i++) {                                                                    \
        item chosen = (item) - (item)(flags[flag] != 0);                                                     \
        ((item *)dst)[i] = (*(const item *)(x + (first)) & chosen) | (*(const item *)(y + (second)) & ~chosen); \
    }

#define SELECT(type)                                                                                         \
    case sizeof(type): {                                                                                     \
        typedef UNALIGNED(type) item;                                                                        \
        int64_t size = sizeof(type);                                                                         \
        if (flag_step == 1 && x_step == size && y_step == size)                                              \
            SELECT_LOOP(i, i * size, i * size)                                                               \
        else if (flag_step == 1 && x_step == size && y_step == 0)                                            \
            SELECT_LOOP(i, i * size, 0)                                                                      \
        else if (flag_step == 1 && x_step == 0 && y_step == size)                                            \
            SELECT_LOOP(i, 0, i * size)                                                                      \
        else if (flag_step == 1 && x_step == 0 && y_step == 0)                                               \
            SELECT_LOOP(i, 0, 0)                                                                             \
        else                                                                                                 \
            for (int64_t i = 0; i < count; i++) {                                                            \
                const char *either[2] = {y + i * y_step, x + i * x_step};                                    \
                ((volatile item *)dst)[i] = *(const item *)either[flags[i * flag_step] != 0];                \
            }                                                                                                \
        break;                                                                                               \
    }

static void select_cells(char *restrict dst, const pc_cells *from, int64_t count, int width)
{
    const char *flags = from[0].data, *x = from[1].data, *y = from[2].data;
    int64_t flag_step = from[0].step, x_step = from[1].step, y_step = from[2].step;
    if (flag_step == 0 && count >= 8) {
        const pc_cells *chosen = &from[*flags ? 1 : 2];
        if (chosen->step == width)
            memcpy(dst, chosen->data, (size_t)(count * width));
        else
            move(&(pc_cells){dst, NULL, width}, chosen, count, width);
        return;
    }
    switch (width) { SELECT(uint8_t) SELECT(uint16_t) SELECT(uint32_t) SELECT(uint64_t) SELECT(__uint128_t) }
}

#define INDEX_KERNELS(compress) {locate, move, add, pack_bits, find_bits, compress, fill, select_cells}
