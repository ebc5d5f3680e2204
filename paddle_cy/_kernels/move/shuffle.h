/* Compiles a small repeating pattern of items into byte shuffles.
 *
 * The destination is a dense row of pixels, and a pixel is a few items from fixed offsets in one or more
 * sources. That one form covers reversal, small steps, channel picks and swaps, interleaving and
 * de-interleaving. A period is the fewest pixels that fill whole 16-byte vectors; each of its vectors
 * is the OR of a few terms, and a term is one shuffled 16-byte load. */
#ifndef PC_SHUFFLE_H
#define PC_SHUFFLE_H

#include "layout.h"

enum { PC_LANE = 16, PC_MAX_PIXEL = 128, PC_MAX_SOURCES = 16, PC_MAX_TERMS = 192, PC_MAX_MIX = 4 };

typedef struct {
    int item_size, items, sources;
    int64_t steps[PC_MAX_SOURCES]; /* from one pixel to the next */
    int64_t offsets[PC_MAX_PIXEL];
    uint8_t source_of[PC_MAX_PIXEL];
    int64_t rows, row_pitch; /* rows that are cut from the same source bytes, as planes from channels; or 0 */
} pc_pixel;

typedef struct {
    uint8_t picks[PC_LANE]; /* a byte of the load, or 0x80 and above for none */
    int64_t offset, step;
    int source;
} pc_term;

typedef struct {
    int period, vectors;
    uint8_t term_counts[PC_MAX_PIXEL];
    pc_term terms[PC_MAX_TERMS];
    /* A pattern that only rearranges 2 to 4 vectors, as for RGB, is also given as a square of terms
     * whose rows all use the same loads. Its results are a period's vectors, or one for each row. */
    int mix_size; /* or 0 */
    pc_term mix[PC_MAX_MIX][PC_MAX_MIX];
} pc_shuffle;

/* For `total` pixels in rows of `columns`. Fails, with 0, when a row is shorter than a period, a pixel would
 * take more than `max_loads` loads, or there are too few pixels to repay the compiling. No load leaves the
 * span of its period's items in its source. */
int pc_compile_shuffle(pc_shuffle *shuffle, const pc_pixel *pixel, int64_t columns, int64_t total, double max_loads);

#endif
