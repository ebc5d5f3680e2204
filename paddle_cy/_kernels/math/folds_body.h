/* The reduction kernels, for the ISA of the including file.
 *
 * They accumulate in 128 bytes of lanes, however many vectors that takes, so every ISA does the same
 * operations in the same order. The including file defines `widen_float16` and `widen_bfloat16` for one
 * vector of floats, and may define `extreme`. */

enum {
    LANE_BYTES = 128,
    VECTORS = LANE_BYTES / VECTOR_BYTES,
    LEAF = 16,    /* terms of a row that a lane takes before it is added to the lane's total */
    SHORT = 8,    /* terms to a lane in a row for which leaves and prefetches would cost as much as the fold */
    TALLIED = 224, /* whole vectors of flags, whose count fits in a byte */
    BAND = 8,     /* rows that are read side by side */
    AHEAD = 1024, /* bytes */
};

#define EACH_VECTOR(k) UNROLLED for (int k = 0; k < VECTORS; k++)

SPECIALISED int is_wide(int format)
{
    return format == PC_FLOAT64 || format == PC_INT64;
}

SPECIALISED int lane_size(int format)
{
    return is_wide(format) ? 8 : 4;
}

SPECIALISED int item_size(int format)
{
    return format == PC_FLOAT16 || format == PC_BFLOAT16 ? 2 : lane_size(format);
}

/* An operator on lanes of the format's accumulator. */
#define LANEWISE(format, a, operator, b)                                                                     \
    ((format) == PC_INT64     ? (words)((longs)(a) operator(longs)(b))                                       \
     : (format) == PC_FLOAT64 ? (words)((doubles)(a) operator(doubles)(b))                                   \
                              : (words)((floats)(a) operator(floats)(b)))

#ifndef HAS_EXTREME
/* The greater or the lesser lanes, `b` at a tie, and NaN where either is. */
SPECIALISED words extreme(int format, int greater, words a, words b)
{
    words takes_a = greater ? LANEWISE(format, a, >, b) : LANEWISE(format, a, <, b);
    return choose(takes_a | LANEWISE(format, a, !=, a), a, b);
}
#endif

SPECIALISED int picks(int fold)
{
    return fold == PC_MAX || fold == PC_MIN || fold == PC_FIND;
}

SPECIALISED words combine(int fold, int format, words a, words b)
{
    if (picks(fold) && format == PC_INT64)
        return choose(fold == PC_MAX ? (words)((signed_longs)a > (signed_longs)b)
                                     : (words)((signed_longs)a < (signed_longs)b),
                      a, b);
    if (picks(fold))
        return extreme(format, fold == PC_MAX, a, b);
    return fold == PC_PRODUCT ? LANEWISE(format, a, *, b) : LANEWISE(format, a, +, b);
}

SPECIALISED words identity(int fold, int format)
{
    if (format == PC_INT64)
        return (words)((signed_longs){0} + (fold == PC_MAX   ? INT64_MIN
                                            : fold == PC_MIN ? INT64_MAX
                                                             : fold == PC_PRODUCT));
    float infinity = __builtin_inff();
    float value = fold == PC_MAX ? -infinity : fold == PC_MIN || fold == PC_FIND ? infinity : fold == PC_PRODUCT;
    return is_wide(format) ? (words)((double)value - (doubles){0}) : (words)repeat(value);
}

/* What vector k of the lanes at `address` adds to the fold. */
SPECIALISED words term(int fold, int format, const char *address, int k, words centres, floats positions)
{
    address += k * VECTOR_BYTES / lane_size(format) * item_size(format);
    words x = format == PC_FLOAT16    ? (words)widen_float16(address)
              : format == PC_BFLOAT16 ? (words)widen_bfloat16(address)
                                      : load(address);
    if (fold == PC_FIND) {
        doubles wide = {0};
        UNROLLED for (int lane = 0; lane < FLOATS / 2; lane++)
            wide[lane] = positions[2 * lane];
        return choose(LANEWISE(format, x, ==, centres) | LANEWISE(format, x, !=, x),
                      is_wide(format) ? (words)wide : (words)positions, identity(fold, format));
    }
    if (fold == PC_SQUARES) {
        x = LANEWISE(format, x, -, centres);
        return LANEWISE(format, x, *, x);
    }
    return x;
}

/* The position of the lane that each four bytes of vector k belong to. */
SPECIALISED floats lane_positions(int format, int k)
{
    static const float positions[2][LANE_BYTES / 4] = {
        {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
         16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
        {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 9, 9, 10, 10, 11, 11, 12, 12, 13, 13, 14, 14, 15, 15},
    };
    return (floats)load(positions[is_wide(format)] + k * FLOATS);
}

SPECIALISED pc_total lane_at(int format, const words *lanes, int64_t position)
{
    if (is_wide(format))
        return ((const pc_total *)lanes)[position];
    return (pc_total){.real = ((const float *)lanes)[position]};
}

/* The last additions of a sum cost the most accuracy, so these carry their rounding errors along. */
static inline double add_compensated(const pc_total *terms, int count)
{
    double sum = terms[0].real, error = 0;
    for (int k = 1; k < count; k++) {
        double next = sum + terms[k].real, taken = next - sum;
        error += (sum - (next - taken)) + (terms[k].real - taken);
        sum = next;
    }
    return error == error ? sum + error : sum;
}

SPECIALISED words swap_words(words value, int distance)
{
    words swapped;
    UNROLLED for (int k = 0; k < FLOATS; k++)
        swapped[k] = value[k ^ distance];
    return swapped;
}

/* Halves the lanes down to one. Sums and products go on in float64 from 32 bytes. */
SPECIALISED pc_total fold_lanes(int fold, int format, words *lanes)
{
    UNROLLED for (int half = VECTORS / 2; half * VECTOR_BYTES >= 32; half /= 2)
        UNROLLED for (int k = 0; k < half; k++)
            lanes[k] = combine(fold, format, lanes[k], lanes[k + half]);
    words last[32 / VECTOR_BYTES];
    UNROLLED for (int k = 0; k < 32 / VECTOR_BYTES; k++)
        last[k] = lanes[k];
    if (picks(fold)) {
        if (VECTOR_BYTES == 16)
            last[0] = combine(fold, format, lanes[0], lanes[1]);
        UNROLLED for (int distance = FLOATS / 2; distance * 4 >= lane_size(format); distance /= 2)
            last[0] = combine(fold, format, last[0], swap_words(last[0], distance));
        return lane_at(format, last, 0);
    }
    if (!is_wide(format) && fold != PC_PRODUCT) { /* the same additions as below, four at a time */
        typedef float four __attribute__((vector_size(16)));
        typedef double four_wide __attribute__((vector_size(32)));
        four halves[2];
        memcpy(halves, last, sizeof halves);
        four_wide sums = __builtin_convertvector(halves[0], four_wide) + __builtin_convertvector(halves[1], four_wide);
        return (pc_total){.real = (sums[0] + sums[2]) + (sums[1] + sums[3])};
    }
    pc_total totals[8];
    const int count = 32 / lane_size(format);
    UNROLLED for (int k = 0; k < count; k++)
        totals[k] = lane_at(format, last, k);
    if (format == PC_INT64 && fold == PC_PRODUCT)
        return (pc_total){.integer = totals[0].integer * totals[1].integer * totals[2].integer * totals[3].integer};
    if (format == PC_INT64)
        return (pc_total){.integer = totals[0].integer + totals[1].integer + totals[2].integer + totals[3].integer};
    if (format == PC_FLOAT64 && fold == PC_SUM)
        return (pc_total){.real = add_compensated(totals, 4)};
    if (!is_wide(format))
        UNROLLED for (int k = 0; k < 4; k++)
            totals[k].real = pc_combine(fold, totals[k].real, totals[k + 4].real);
    return (pc_total){.real = pc_combine(fold, pc_combine(fold, totals[0].real, totals[2].real),
                                         pc_combine(fold, totals[1].real, totals[3].real))};
}

SPECIALISED void fold_rows(int fold, int format, const pc_fold_tile *tile, pc_total *results)
{
    int64_t width = LANE_BYTES / lane_size(format), columns = tile->columns, whole = columns / width * width;
    /* The last lanes end with the row, and leave out what they share with the ones before. */
    int64_t tail = whole ? columns - width : 0;
    if (whole == columns && columns <= SHORT * width && (fold == PC_SUM || fold == PC_MAX || fold == PC_MIN)) {
        for (int64_t row = 0; row < tile->rows; row++) {
            const char *data = tile->data + row * tile->pitch, *end = data + columns * item_size(format);
            words none = identity(fold, format), leaf[VECTORS];
            EACH_VECTOR(k) leaf[k] = none;
            for (; data < end; data += width * item_size(format))
                EACH_VECTOR(k) leaf[k] = combine(fold, format, leaf[k], term(fold, format, data, k, none, repeat(0)));
            results[row] = fold_lanes(fold, format, leaf);
        }
        return;
    }
    for (int64_t row = 0; row < tile->rows; row++) {
        const char *data = tile->data + row * tile->pitch;
        words none = identity(fold, format), centre = none, totals[VECTORS], leaf[VECTORS];
        if (fold == PC_SQUARES || fold == PC_FIND)
            centre = is_wide(format) ? (words)(((const double *)tile->centres)[row] - (doubles){0})
                                     : (words)repeat(((const float *)tile->centres)[row]);
        EACH_VECTOR(k) totals[k] = none;
        for (int64_t at = 0; at < whole;) {
            EACH_VECTOR(k) leaf[k] = none;
            for (int64_t end = whole < at + LEAF * width ? whole : at + LEAF * width; at < end; at += width) {
                const char *address = data + at * item_size(format);
                UNROLLED for (int line = 0; line < width * item_size(format); line += 64)
                    __builtin_prefetch(address + AHEAD + line);
                EACH_VECTOR(k) {
                    words next = term(fold, format, address, k, centre, lane_positions(format, k) + (float)at);
                    leaf[k] = combine(fold, format, leaf[k], next);
                }
            }
            EACH_VECTOR(k) totals[k] = combine(fold, format, totals[k], leaf[k]);
        }
        if (whole < columns) {
            EACH_VECTOR(k) {
                floats positions = lane_positions(format, k) + (float)tail;
                words is_new = (words)((positions >= (float)whole) & (positions < (float)columns));
                words last = term(fold, format, data + tail * item_size(format), k, centre, positions);
                totals[k] = combine(fold, format, totals[k], choose(is_new, last, none));
            }
        }
        results[row] = fold_lanes(fold, format, totals);
    }
}

static __attribute__((noinline)) void widen_totals(double *restrict out, const float *restrict in, int64_t count)
{
    for (int64_t k = 0; k < count; k++)
        out[k] = in[k];
}

/* Goes through the rows in bands, few enough for the prefetcher to follow. */
SPECIALISED void fold_columns(int fold, int format, const pc_fold_tile *tile, pc_total *results)
{
    words totals[(PC_MAX_KEPT * 8 + LANE_BYTES) / VECTOR_BYTES], none = identity(fold, format);
    int64_t width = LANE_BYTES / lane_size(format), columns = tile->columns, pitch = tile->pitch;
    int64_t whole = columns / width * width, tail = whole ? columns - width : 0;
    for (int64_t first = 0; first < tile->rows; first += BAND) {
        int64_t end = tile->rows < first + BAND ? tile->rows : first + BAND;
        words *total = totals;
        for (int64_t next = 0; next < columns; next += width, total += VECTORS) {
            int64_t at = next < whole ? next : tail;
            const char *data = tile->data + first * pitch + at * item_size(format);
            words leaf[VECTORS], centres[VECTORS];
            EACH_VECTOR(k) {
                leaf[k] = centres[k] = none;
                if (fold == PC_SQUARES || fold == PC_FIND)
                    centres[k] = load(tile->centres + at * lane_size(format) + k * VECTOR_BYTES);
            }
            int64_t row = first;
            for (; fold == PC_SUM && row + 4 <= end; row += 4, data += 4 * pitch) {
                EACH_VECTOR(k) {
                    words four[4];
                    UNROLLED for (int r = 0; r < 4; r++)
                        four[r] = term(fold, format, data + r * pitch, k, none, repeat(0));
                    words front = combine(fold, format, four[0], four[1]), back = combine(fold, format, four[2], four[3]);
                    leaf[k] = combine(fold, format, leaf[k], combine(fold, format, front, back));
                }
            }
            for (; row < end; row++, data += pitch)
                EACH_VECTOR(k) leaf[k] = combine(fold, format, leaf[k],
                                                 term(fold, format, data, k, centres[k], repeat((float)row)));
            EACH_VECTOR(k) total[k] = first ? combine(fold, format, total[k], leaf[k]) : leaf[k];
        }
    }
    char *rest = (char *)totals + whole * lane_size(format);
    memmove(rest, rest + (whole - tail) % width * lane_size(format), (size_t)((columns - whole) * lane_size(format)));
    if (is_wide(format) || tile->keeps_floats)
        memcpy(results, totals, (size_t)(columns * lane_size(format)));
    else
        widen_totals(&results->real, (const float *)totals, columns);
}

/* Bytes are folded as they are, in any order, and left to the compiler. */
#define BYTE(format, value) (uint8_t)(format == PC_BOOL ? (value) != 0 : (value))
#define JOIN_BYTES(fold, a, b) (fold == PC_SUM ? (a) + (b) : fold == PC_MAX ? ((a) > (b) ? (a) : (b)) : (a) < (b) ? (a) : (b))

SPECIALISED void fold_byte_rows(int fold, int format, const pc_fold_tile *tile, pc_total *results)
{
    for (int64_t row = 0; row < tile->rows; row++) {
        const uint8_t *data = (const uint8_t *)tile->data + row * tile->pitch;
        uint8_t best = data[0];
        uint32_t total = 0;
        int64_t at = 0;
        for (; fold == PC_SUM && format == PC_BOOL && at + TALLIED <= tile->columns; at += TALLIED) {
            uint8_t tally = 0;
            for (int k = 0; k < TALLIED; k++)
                tally += data[at + k] != 0;
            total += tally;
        }
        for (; at < tile->columns; at++)
            fold == PC_SUM ? (total += BYTE(format, data[at])) : (best = JOIN_BYTES(fold, best, data[at]));
        results[row].integer = fold == PC_SUM ? total : BYTE(format, best);
    }
}

SPECIALISED void fold_byte_columns(int fold, int format, const pc_fold_tile *tile, pc_total *results)
{
    uint16_t totals[PC_MAX_KEPT]; /* a tile has at most 256 rows */
    const uint8_t *data = (const uint8_t *)tile->data;
    int64_t columns = tile->columns;
    for (int64_t at = 0; at < columns; at++)
        totals[at] = BYTE(format, data[at]);
    for (int64_t row = 1; row < tile->rows; row++)
        for (int64_t at = 0; at < columns; at++)
            totals[at] = (uint16_t)JOIN_BYTES(fold, totals[at], (uint16_t)BYTE(format, data[row * tile->pitch + at]));
    for (int64_t at = 0; at < columns; at++)
        results[at].integer = totals[at];
}

#define EACH_BYTE_FOLD(X, format) X(SUM, format) X(MAX, format) X(MIN, format)
#define EACH_FLOAT_FOLD(X, format) X(SUM, format) X(MAX, format) X(MIN, format) X(SQUARES, format)
#define EACH_NARROW_FOLD(X, format) EACH_FLOAT_FOLD(X, format) X(PRODUCT, format) X(FIND, format)
/* float8 is staged as float32, which therefore has these too. */
#define EACH_FOLD(X)                                                                                         \
    EACH_NARROW_FOLD(X, FLOAT16) EACH_NARROW_FOLD(X, BFLOAT16) EACH_NARROW_FOLD(X, FLOAT32)                  \
    EACH_FLOAT_FOLD(X, FLOAT64) X(FIND, FLOAT64) X(SUM, INT64) X(MAX, INT64) X(MIN, INT64) X(PRODUCT, INT64) \
    EACH_BYTE_FOLD(X, BOOL) EACH_BYTE_FOLD(X, UINT8)

#define DEFINE_FOLD_OF(lines, fold, format)                                                                  \
    static void fold##_##format##_##lines(const pc_fold_tile *tile, pc_total *results)                       \
    {                                                                                                        \
        if (PC_##format == PC_BOOL || PC_##format == PC_UINT8)                                               \
            fold_byte_##lines(PC_##fold, PC_##format, tile, results);                                        \
        else                                                                                                 \
            fold_##lines(PC_##fold, PC_##format, tile, results);                                             \
    }
#define DEFINE_FOLD(fold, format) DEFINE_FOLD_OF(columns, fold, format) DEFINE_FOLD_OF(rows, fold, format)
EACH_FOLD(DEFINE_FOLD)

#define LIST_FOLD(fold, format) [PC_##format][PC_##fold] = {fold##_##format##_columns, fold##_##format##_rows},
#define ALL_FOLDS .fold = {EACH_FOLD(LIST_FOLD)}
