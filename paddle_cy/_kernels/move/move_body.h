/* The movement kernels, over the vector type of the including file.
 *
 * That file defines LANES (16-byte lanes per vector: 1 or 2), the type `vector`, and load_lanes,
 * store_lanes and zip. Edges are handled by stepping back and moving some elements twice, so there are
 * few scalar tails and no access past a row. */
#include <string.h>

#include "axes.h"
#include "move_kernels.h"

#define INLINE static inline __attribute__((always_inline))
#if defined(PC_SANITIZED) /* with a check on every access, the unrolled loops take minutes to compile */
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
enum { VECTOR = LANES * PC_LANE, STRIP = 8 };

INLINE vector load(const char *from)
{
    vector value;
    memcpy(&value, from, VECTOR);
    return value;
}

INLINE void store(char *to, vector value)
{
    memcpy(to, &value, VECTOR);
}

/* For two vectors or more. The stores between the first and the last are aligned. */
INLINE void move_run(char *to, const char *from, int64_t bytes)
{
    store(to, load(from));
    int64_t at = VECTOR - (int64_t)((uintptr_t)to % VECTOR);
    for (; at + 4 * VECTOR <= bytes; at += 4 * VECTOR) {
        vector a = load(from + at), b = load(from + at + VECTOR);
        vector c = load(from + at + 2 * VECTOR), d = load(from + at + 3 * VECTOR);
        store(to + at, a), store(to + at + VECTOR, b);
        store(to + at + 2 * VECTOR, c), store(to + at + 3 * VECTOR, d);
    }
    UNROLL for (int k = 0; k < 3; k++, at += VECTOR)
        if (at + VECTOR < bytes)
            store(to + at, load(from + at));
    store(to + bytes - VECTOR, load(from + bytes - VECTOR));
}

/* Moves an element as one `part`, as two that overlap, or as a run when `part` is 0. */
INLINE void move_element(char *to, const char *from, int64_t width, int part, int parts)
{
    if (!part) {
        move_run(to, from, width);
    } else if (part == VECTOR) {
        store(to, load(from));
        if (parts == 2)
            store(to + width - part, load(from + width - part));
    } else {
        memcpy(to, from, (size_t)part);
        if (parts == 2)
            memcpy(to + width - part, from + width - part, (size_t)part);
    }
}

/* Calls body(tile, part, parts) with the constants that suit the tile's width. */
#define BY_WIDTH(body, tile)                                                                                 \
    do {                                                                                                     \
        int64_t width = (tile)->width;                                                                       \
        if (width == 4) body(tile, 4, 1);                                                                    \
        else if (width == 8) body(tile, 8, 1);                                                               \
        else if (width == 1) body(tile, 1, 1);                                                               \
        else if (width == 2) body(tile, 2, 1);                                                               \
        else if (width == 16) body(tile, 16, 1);                                                             \
        else if (width < 4) body(tile, 2, 2);                                                                \
        else if (width < 8) body(tile, 4, 2);                                                                \
        else if (width < 16) body(tile, 8, 2);                                                               \
        else if (width <= 32) body(tile, 16, 2);                                                             \
        else if (width <= 2 * VECTOR) body(tile, VECTOR, 2);                                                 \
        else body(tile, 0, 0);                                                                               \
    } while (0)

/* Four spaced elements in one store. */
#define GATHER_FOUR(type, to, from, step)                                                                    \
    do {                                                                                                     \
        type items[4];                                                                                       \
        UNROLL for (int k = 0; k < 4; k++) memcpy(&items[k], (from) + k * (step), sizeof(type));             \
        type __attribute__((vector_size(4 * sizeof(type)))) four = {items[0], items[1], items[2], items[3]}; \
        memcpy(to, &four, sizeof four);                                                                      \
    } while (0)

INLINE void strided_by(const pc_tile *tile, int part, int parts)
{
    const pc_tile t = *tile;
    for (int64_t row = 0; row < t.rows; row++) {
        char *to = t.dst + row * t.dst_pitch;
        const char *from = t.src + row * t.src_pitch;
        int64_t left = t.columns;
        if (parts == 1 && (part == 4 || part == 8) && t.dst_step == part) {
            for (; left >= 4; left -= 4, to += 4 * part, from += 4 * t.src_step) {
                if (part == 4)
                    GATHER_FOUR(uint32_t, to, from, t.src_step);
                else
                    GATHER_FOUR(uint64_t, to, from, t.src_step);
            }
        }
        /* An odd element moves as one larger part. Its excess comes from within the row, and falls on the next. */
        int is_odd = parts == 2 && 2 * part <= VECTOR && t.dst_step == t.width;
        if (is_odd && pc_magnitude(t.src_step) >= t.width && left > 8) {
            move_element(to, from, t.width, part, parts);
            left--, to += t.width, from += t.src_step;
            for (; left > 4; left -= 4, to += 4 * t.width, from += 4 * t.src_step) {
                __builtin_prefetch(from + 128 * t.src_step);
                UNROLL for (int k = 0; k < 4; k++)
                    move_element(to + k * t.width, from + k * t.src_step, 0, 2 * part, 1);
            }
        }
        for (; part && left >= 4; left -= 4, to += 4 * t.dst_step, from += 4 * t.src_step)
            UNROLL for (int k = 0; k < 4; k++)
                move_element(to + k * t.dst_step, from + k * t.src_step, t.width, part, parts);
        for (; left; left--, to += t.dst_step, from += t.src_step) {
            move_element(to, from, t.width, part, parts);
            __asm__(""); /* keeps the compiler from vectorising a loop of at most three turns */
        }
    }
}

static void strided(const pc_tile *tile)
{
    BY_WIDTH(strided_by, tile);
}

/* Each run moves in whole steps. The excess falls on bytes that are written later. */
INLINE void join_by(char *to, const pc_run *runs, int count, int64_t row, int64_t end, int vectors, int loops)
{
    for (; row < end; row++) {
        for (int k = 0; k < count; k++) {
            const int64_t bytes = runs[k].bytes;
            const char *from = runs[k].src + row * bytes;
            int64_t at = 0;
            do {
                UNROLL for (int part = 0; part < vectors; part++, at += VECTOR)
                    store(to + at, load(from + at));
            } while (loops && at < bytes);
            to += bytes;
        }
    }
}

static void join(char *dst, const pc_run *runs, int count, int64_t first, int64_t end)
{
    int64_t longest = 0;
    for (int k = 0; k < count; k++)
        longest = pc_max(longest, runs[k].bytes);
    if (longest <= VECTOR)
        join_by(dst, runs, count, first, end, 1, 0);
    else if (longest <= PC_LINE)
        join_by(dst, runs, count, first, end, PC_LINE / VECTOR, 0);
    else
        join_by(dst, runs, count, first, end, PC_LINE / VECTOR, 1);
}

/* A vector of copies of one element, the last perhaps cut short. */
INLINE vector repeat(const char *element, int64_t width)
{
#define REPEAT(type)                                                                                         \
    if (width == sizeof(type)) {                                                                             \
        typedef type items __attribute__((vector_size(VECTOR)));                                             \
        type item;                                                                                           \
        memcpy(&item, element, sizeof item);                                                                 \
        return (vector)((items){0} + item);                                                                  \
    }
    REPEAT(uint32_t) REPEAT(uint64_t) REPEAT(uint8_t) REPEAT(uint16_t)
    if (width == PC_LANE)
        return load_lanes(element, element);
    char bytes[VECTOR];
    for (int at = 0, from = 0; at < VECTOR; at++, from = from + 1 == width ? 0 : from + 1)
        bytes[at] = element[from];
    return load(bytes);
}

static void fill(const pc_tile *tile)
{
    const pc_tile t = *tile;
    int64_t bytes = t.columns * t.width, whole = VECTOR / t.width * t.width;
    if (bytes < (whole == VECTOR ? PC_LANE : 2 * VECTOR)) {
        strided(tile);
        return;
    }
    for (int64_t row = 0; row < t.rows; row++) {
        char *to = t.dst + row * t.dst_pitch;
        vector pattern = repeat(t.src + row * t.src_pitch, t.width);
        if (bytes < VECTOR) {
            store_lanes(to, to + bytes - PC_LANE, pattern);
            continue;
        }
        store(to, pattern);
        int64_t at = whole == VECTOR ? (VECTOR - (int64_t)((uintptr_t)to % VECTOR)) & -t.width : whole;
        _Pragma("GCC unroll 4") for (; at + VECTOR <= bytes; at += whole)
            store(to + at, pattern);
        if (whole == VECTOR) {
            store(to + bytes - VECTOR, pattern);
        } else {
            store(to + bytes - whole - t.width, pattern);
            memcpy(to + bytes - t.width, t.src + row * t.src_pitch, (size_t)t.width);
        }
    }
}

/* Transposes a square of 16 bytes a side in each lane. The second lane's is `gap` columns on. */
INLINE void transpose_squares(vector *v, const char *from, const int64_t *columns, int64_t gap, int width)
{
    const int side = PC_LANE / width;
    vector zipped[PC_LANE];
    UNROLL for (int k = 0; k < side; k++)
        v[k] = load_lanes(from + columns[k], from + columns[gap + k]);
    UNROLL for (int round = 0; round < __builtin_ctz(side); round++) {
        UNROLL for (int k = 0; k < side; k++)
            zipped[k] = zip(v[k / 2], v[k / 2 + side / 2], width, k % 2);
        UNROLL for (int k = 0; k < side; k++)
            v[k] = zipped[k];
    }
}

/* Reads the table ahead of the stores, so that none of them waits for its address. */
INLINE void find_rows(char **to, const pc_crossed_tile *t, int64_t row, int count, int64_t offset)
{
    UNROLL for (int k = 0; k < count; k++)
        to[k] = t->dst + offset + t->dst_rows[row + k];
}

/* Walks down the source's rows with `parts` vectors across. Writing each cache line in one go is what
 * keeps a pitch of 2^n, whose lines all compete for one cache set, from costing twice the time. */
INLINE void transpose_bands(const pc_crossed_tile *tile, int width, int parts)
{
    const pc_crossed_tile t = *tile;
    const int side = PC_LANE / width, span = LANES * side, band = parts * span, line = PC_LINE / width;
    const int height = side < 8 ? side : 8; /* row addresses that fit in registers */
    for (int64_t next = 0; next < t.columns; next += band) {
        int64_t column = pc_min(next, t.columns - band);
        const int64_t *ahead = t.src_columns + pc_min(next + band, t.columns - band);
        for (int64_t step = 0; step < t.rows; step += side) {
            int64_t row = pc_min(step, t.rows - side);
            if (__builtin_expect(t.prefetches, 0) && tile->next_rows)
                UNROLL for (int k = 0; k < side; k++)
                    __builtin_prefetch(t.dst + (column + band) * width - 1 + tile->next_rows[row + k], 0, 2);
            else if (t.prefetches && step % line < band)
                UNROLL for (int k = 0; k < side; k++) {
                    __builtin_prefetch(t.src + step / line * PC_LINE + ahead[step % line + k], 0, 2);
                    __builtin_prefetch(t.dst + t.dst_rows[row + k] + column * width + 2 * PC_LINE, 0, 2);
                }
            vector v[PC_LINE / VECTOR][PC_LANE];
            UNROLL for (int part = 0; part < parts; part++) transpose_squares(
                v[part], t.src + row * width, t.src_columns + column + part * span, span - side, width);
            UNROLL for (int top = 0; top < side; top += height) {
                char *to[PC_LANE];
                find_rows(to, &t, row + top, height, column * width);
                UNROLL for (int k = 0; k < height * parts; k++)
                    store(to[k / parts] + k % parts * VECTOR, v[k % parts][top + k / parts]);
            }
        }
    }
}

INLINE void transpose_vectors(const pc_crossed_tile *tile, int width)
{
    const pc_crossed_tile t = *tile;
    const int side = PC_LANE / width;
    if (t.columns * width >= PC_LINE) {
        transpose_bands(tile, width, PC_LINE / VECTOR);
    } else if (t.columns * width >= VECTOR) {
        transpose_bands(tile, width, 1);
    } else {
        for (int64_t step = 0; step < t.rows; step += side) {
            int64_t row = pc_min(step, t.rows - side), gap = t.columns - side;
            vector v[PC_LANE];
            transpose_squares(v, t.src + row * width, t.src_columns, gap, width);
            char *to[PC_LANE];
            find_rows(to, &t, row, side, 0);
            UNROLL for (int k = 0; k < side; k++)
                store_lanes(to[k], to[k] + gap * width, v[k]);
        }
    }
}

/* Fetches what a few rows from `row` on will need for the columns from `first` to `end`. */
static void prefetch_strip(const pc_crossed_tile *t, int64_t row, int64_t first, int64_t end)
{
    int64_t stop = pc_min(t->rows, row + STRIP), start = row * t->src_pitch;
    for (; row < stop; row++)
        for (int64_t at = first * t->width; at < end * t->width; at += PC_LINE)
            __builtin_prefetch(t->dst + t->dst_rows[row] + at, 0, 2);
    for (int64_t at = start + (-start & (PC_LINE - 1)); at < stop * t->src_pitch; at += pc_max(t->src_pitch, PC_LINE))
        for (int64_t column = first; column < end; column++)
            __builtin_prefetch(t->src + t->src_columns[column] + at, 0, 2);
}

/* One element at a time, in the destination's order: stores that hop between lines are the slower evil. */
INLINE void transpose_by(const pc_crossed_tile *tile, int part, int parts)
{
    const pc_crossed_tile t = *tile;
    const int64_t width = parts == 1 ? part : t.width, band = width < 8 ? 32 : 16;
    /* An odd element moves as one larger part, where the excess falls on neighbours that come later. */
    const int64_t padded_rows = parts == 2 && part < VECTOR && t.src_pitch >= width ? t.rows - 1 : 0;
    for (int64_t first = 0, end; first < t.columns; first = end) {
        end = t.columns - first < band + band / 2 ? t.columns : first + band;
        for (int64_t row = 0; row < t.rows; row++) {
            if (t.prefetches && tile->next_rows)
                for (int64_t at = end * width - 1; at >= first * width; at -= PC_LINE)
                    __builtin_prefetch(t.dst + tile->next_rows[row] + at, 0, 2);
            else if (t.prefetches && row % STRIP == 0)
                prefetch_strip(tile, row, end, pc_min(t.columns, end + band));
            char *to = t.dst + t.dst_rows[row] + first * width;
            const char *from = t.src + row * t.src_pitch;
            const int64_t *column = t.src_columns + first, *stop = t.src_columns + end;
            for (; row < padded_rows && stop - column > 4; column += 4, to += 4 * width)
                UNROLL for (int k = 0; k < 4; k++)
                    move_element(to + k * width, from + column[k], width, 2 * part, 1);
            for (; part && stop - column >= 4; column += 4, to += 4 * width)
                UNROLL for (int k = 0; k < 4; k++)
                    move_element(to + k * width, from + column[k], width, part, parts);
            for (; column < stop; column++, to += width) {
                move_element(to, from + *column, width, part, parts);
                __asm__("");
            }
        }
    }
}

static void fetch(const pc_crossed_tile *tile, char *buffer, int64_t pitch)
{
    const pc_crossed_tile t = *tile;
    const int64_t span = (t.rows - 1) * t.src_pitch + t.width, lead = pc_divide_up(2048, span);
    const int is_dense = t.src_pitch == t.width && span >= PC_LINE;
    for (int64_t column = 0; column < t.columns; column++, buffer += pitch) {
        const char *from = t.src + t.src_columns[column];
        const char *ahead = t.prefetches ? t.src + t.src_columns[pc_min(column + lead, t.columns - 1)] : from;
        if (is_dense) {
            for (int64_t next = 0; next < span; next += PC_LINE) {
                int64_t at = pc_min(next, span - PC_LINE);
                __builtin_prefetch(ahead + next, 0, 2);
                UNROLL for (int k = 0; k < PC_LINE; k += VECTOR) store(buffer + at + k, load(from + at + k));
            }
        } else {
            for (int64_t at = 0; at < span; at += pc_max(PC_LINE, t.src_pitch))
                __builtin_prefetch(ahead + at, 0, 2);
            strided(&(pc_tile){buffer, from, 1, t.rows, t.width, 0, t.width, 0, t.src_pitch});
        }
        __builtin_prefetch(ahead + span - 1, 0, 2);
    }
}

static void transpose(const pc_crossed_tile *tile)
{
    int fits = tile->src_pitch == tile->width && pc_min(tile->rows, tile->columns) * tile->width >= PC_LANE;
    switch (fits ? tile->width : 0) {
    case 1: transpose_vectors(tile, 1); break;
    case 2: transpose_vectors(tile, 2); break;
    case 4: transpose_vectors(tile, 4); break;
    case 8: transpose_vectors(tile, 8); break;
    default:
        if (tile->width == 3) { /* RGB bytes; faster when the compiler knows the width */
            pc_crossed_tile pixels = *tile;
            pixels.width = 3;
            transpose_by(&pixels, 2, 2);
        } else {
            BY_WIDTH(transpose_by, tile);
        }
    }
}
