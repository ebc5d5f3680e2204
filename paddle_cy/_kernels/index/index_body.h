/* The indexing loops that every ISA shares, compiled for the ISA of the including file.
 *
 * That file defines the three functions declared first, and lists its kernels with INDEX_KERNELS. */
#include <string.h>

#include "index_kernels.h"

#define INLINE static inline __attribute__((always_inline))
#undef UNALIGNED /* MinGW has one */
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

enum { LINE = 64, WIDE = 0, LONG_CELL = 32 * 1024, CELLS_AHEAD = 8 };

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
                move_cell(cell_at(dst, dst_listed, i + k), cell_at(src, src_listed, i + k), width, piece,
                          twice);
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

/* Calls function(..., width, piece, twice) for a cell of up to 64 bytes, and otherwise the next statement. */
#define IF_PIECE(piece, function, ...)                                                                       \
    if (width == piece)                                                                                      \
        function(__VA_ARGS__, piece, piece, 0);                                                              \
    else if (piece > 1 && width <= 2 * piece - (piece < 32))                                                 \
        function(__VA_ARGS__, width, piece, 1);                                                              \
    else
#define IF_NARROW(...)                                                                                       \
    IF_PIECE(1, __VA_ARGS__) IF_PIECE(2, __VA_ARGS__) IF_PIECE(4, __VA_ARGS__)                               \
    IF_PIECE(8, __VA_ARGS__) IF_PIECE(16, __VA_ARGS__) IF_PIECE(32, __VA_ARGS__)

static void move(const pc_cells *dst, const pc_cells *src, int64_t count, int64_t width)
{
    IF_NARROW(move_as, *dst, *src, count) move_as(*dst, *src, count, width, WIDE, 0);
}

INLINE int pick_loop(pc_cells dense, char *table, pc_index_run run, int64_t count, int index_size, int puts,
                     int64_t width, int piece, int twice)
{
    typedef UNALIGNED(int32_t) narrow;
    typedef UNALIGNED(int64_t) wide;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        const char *item = run.data + i * index_size;
        int64_t index = index_size == 4 ? *(const volatile narrow *)item : *(const volatile wide *)item;
        /* Negative indices are left to `locate`, which has no branch to guess wrong. */
        if (__builtin_expect((uint64_t)index >= (uint64_t)run.length, 0))
            return 0;
        if (puts)
            move_cell(table + index * run.stride, dense.data + i * dense.step, width, piece, twice);
        else
            move_cell(dense.data + i * width, table + index * run.stride, width, piece, twice);
    }
    return 1;
}

static int pick(const pc_cells *dst, char *table, const pc_index_run *run, int64_t count, int64_t width)
{
    if (run->step == 4) {
        IF_NARROW(return pick_loop, *dst, table, *run, count, 4, 0) return 0;
    }
    IF_NARROW(return pick_loop, *dst, table, *run, count, 8, 0) return 0;
}

INLINE int put_lanes(pc_cells src, char *table, pc_index_run run, int64_t count, int width)
{
    return run.step == 4 ? pick_loop(src, table, run, count, 4, 1, width, width, 0)
                         : pick_loop(src, table, run, count, 8, 1, width, width, 0);
}

static int put(const pc_cells *src, char *table, const pc_index_run *run, int64_t count, int64_t width)
{
    return pc_is_lane(width) && BY_WIDTH(width, put_lanes, *src, table, *run, count);
}

/* Eight offsets stay in registers over the rows. Stores that follow each other into one cache line retire
 * twice as fast as those that alternate between lines, so the barriers keep them in order. */
INLINE void pick_rows_of(char *dst, int64_t dst_pitch, pc_cells src, int64_t src_pitch, int64_t count,
                         int width)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        int64_t offsets[8];
        for (int k = 0; k < 8; k++)
            offsets[k] = ((const volatile int64_t *)src.offsets)[i + k];
        char *to = dst + i * width, *from = src.data;
        for (int row = 0; row < PC_PICKED_ROWS; row++, to += dst_pitch, from += src_pitch) {
            __asm__("" : "+r"(to), "+r"(from));
            for (int k = 0; k < 8; k++) {
                memcpy(to + k * width, from + offsets[k], (size_t)width);
                __asm__("" ::: "memory");
            }
        }
    }
    for (; i < count; i++)
        for (int row = 0; row < PC_PICKED_ROWS; row++)
            memcpy(dst + row * dst_pitch + i * width, src.data + row * src_pitch + src.offsets[i],
                   (size_t)width);
}

static void pick_rows(char *dst, int64_t dst_pitch, const pc_cells *src, int64_t src_pitch, int64_t count,
                      int width)
{
    BY_WIDTH(width, pick_rows_of, dst, dst_pitch, *src, src_pitch, count);
}

/* Wrapping gives signed and unsigned sums the same bits, and a complex number is two reals. */
#define SUM(a, b) a + b
#define EITHER(a, b) (a | b) != 0
#define ADD(type, combine)                                                                                   \
    if (width == sizeof(type) && dst.offsets && !src.offsets) {                                              \
        typedef UNALIGNED(type) item;                                                                        \
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) {                                        \
            item *to = (item *)cell_at(dst, 1, i);                                                           \
            *to = combine(*to, *(const item *)cell_at(src, 0, i));                                           \
        }                                                                                                    \
        break;                                                                                               \
    }                                                                                                        \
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

/* Anything for a word of zeros. */
INLINE int64_t lowest_bit(uint64_t word)
{
#if defined(__BMI__)
    return (int64_t)__tzcnt_u64(word);
#else
    return __builtin_ctzll(word | 1ull << 63);
#endif
}

/* A batch at a time whether or not there are as many, so that most words leave no branch to guess. */
INLINE void find_batches(int64_t *found, const uint64_t *bits, int64_t first, int64_t step, int batch)
{
    for (int k = 0; k < PC_BLOCK_WORDS; k++, first += 64 * step) {
        uint64_t word = bits[k];
        volatile int64_t *next = found; /* packing the stores into vectors costs more than it saves */
        found += __builtin_popcountll(word);
        do {
            for (int taken = 0; taken < batch; taken++, word &= word - 1)
                *next++ = first + lowest_bit(word) * step;
        } while (word);
    }
}

static void find_bits(int64_t *found, const uint64_t *bits, int64_t count, int64_t first, int64_t step)
{
    if (count <= PC_BLOCK_WORDS)
        find_batches(found, bits, first, step, 2);
    else if (count <= 3 * PC_BLOCK_WORDS)
        find_batches(found, bits, first, step, 4);
    else
        find_batches(found, bits, first, step, 8);
}

INLINE void fill_each(char *dst, uint64_t value, uint64_t word, int width)
{
    if (word == UINT64_MAX) {
        for (int k = 0; k < 64; k++)
            memcpy(dst + k * width, &value, (size_t)width);
        return;
    }
    /* Storing twice in one cell is harmless, and makes the trip count easier to guess. */
    for (uint64_t last = word ? 1ull << (63 - __builtin_clzll(word)) : 0; word;)
        for (int k = 0; k < 8; k++, word &= word - 1)
            memcpy(dst + (int64_t)width * lowest_bit(word | last), &value, (size_t)width);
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

#define INDEX_KERNELS(compress)                                                                              \
    {locate, move, add, pick, put, pick_rows, pack_bits, find_bits, compress, fill}
