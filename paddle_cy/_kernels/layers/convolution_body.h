/* A convolution's inner loops. They keep the sums of up to six filters by ACROSS vectors, or taps, in registers. */

enum { ACROSS = REGISTERS / 8 };

#if defined(FUSING_IS_SLOW)
#define multiply_add(a, b, c) ((a) * (b) + (c))
#else
#define multiply_add fused
#endif

/* The last piece overlaps the one before, which spares short rows a loop over what is left. */
SPECIALISED void copy_in_pieces(int piece, pc_rows to, pc_rows from, int64_t rows, int64_t columns)
{
    for (; rows--; to.data += to.pitch, from.data += from.pitch) {
        for (int64_t at = 0; at < columns - piece; at += piece) {
            memcpy(to.data + at, from.data + at, piece * sizeof(float));
            __asm__ volatile(""); /* or the loop becomes a call of memcpy */
        }
        memcpy(to.data + columns - piece, from.data + columns - piece, piece * sizeof(float));
    }
}

SPECIALISED void copy_with_steps(int64_t to_step, int64_t from_step, pc_rows to, pc_rows from, int64_t rows,
                                 int64_t columns)
{
    for (; rows--; to.data += to.pitch, from.data += from.pitch) {
        float *restrict out = to.data;
        for (int64_t at = 0; at < columns; at++)
            out[at * to_step] = from.data[at * from_step];
    }
}

static void copy_rows(pc_rows to, pc_rows from, int64_t rows, int64_t columns)
{
    int dense = to.step == 1 && from.step == 1;
    if (dense && columns >= FLOATS)
        copy_in_pieces(FLOATS, to, from, rows, columns);
    else if (dense && columns >= 4)
        copy_in_pieces(4, to, from, rows, columns);
    else if (to.step == 1 && from.step == 2)
        copy_with_steps(1, 2, to, from, rows, columns);
    else if (to.step == 2 && from.step == 1)
        copy_with_steps(2, 1, to, from, rows, columns);
    else
        copy_with_steps(to.step, from.step, to, from, rows, columns);
}

SPECIALISED void correlate_filters(int filters, float *sums, const float *weights, const float *bias,
                                   const float *planes, const int64_t *offsets, int64_t taps, int64_t length)
{
    for (int64_t at = 0; at < length; at += ACROSS * FLOATS) {
        floats totals[PC_MOST_FILTERS][ACROSS], values[ACROSS];
        UNROLLED for (int f = 0; f < filters; f++)
            UNROLLED for (int v = 0; v < ACROSS; v++)
                totals[f][v] = repeat(bias[f]);
        for (int64_t tap = 0; tap < taps; tap++) {
            UNROLLED for (int v = 0; v < ACROSS; v++)
                values[v] = (floats)load(planes + at + offsets[tap] + v * FLOATS);
            UNROLLED for (int f = 0; f < filters; f++)
                UNROLLED for (int v = 0; v < ACROSS; v++)
                    totals[f][v] = multiply_add(repeat(weights[f * taps + tap]), values[v], totals[f][v]);
        }
        UNROLLED for (int f = 0; f < filters; f++)
            UNROLLED for (int v = 0; v < ACROSS; v++)
                store(sums + f * length + at + v * FLOATS, (words)totals[f][v]);
    }
}

SPECIALISED void correlate_filters_back(int filters, float *weights, const float *sums, const float *planes,
                                        const int64_t *offsets, int64_t taps, int64_t length)
{
    for (int64_t tap = 0; tap < taps; tap += ACROSS) {
        floats totals[PC_MOST_FILTERS][ACROSS], values[ACROSS];
        const float *sources[ACROSS];
        UNROLLED for (int v = 0; v < ACROSS; v++) {
            sources[v] = planes + offsets[tap + v < taps ? tap + v : tap];
            UNROLLED for (int f = 0; f < filters; f++)
                totals[f][v] = repeat(0);
        }
        for (int64_t at = 0; at < length; at += FLOATS) {
            UNROLLED for (int v = 0; v < ACROSS; v++)
                values[v] = (floats)load(sources[v] + at);
            UNROLLED for (int f = 0; f < filters; f++)
                UNROLLED for (int v = 0; v < ACROSS; v++)
                    totals[f][v] = multiply_add((floats)load(sums + f * length + at), values[v], totals[f][v]);
        }
        UNROLLED for (int f = 0; f < filters; f++)
            UNROLLED for (int v = 0; v < ACROSS; v++)
                if (tap + v < taps)
                    weights[f * taps + tap + v] += add_lanes(totals[f][v]);
    }
}

#define WITH_CONSTANT(filters, body, ...)                                                                    \
    switch (filters) {                                                                                       \
    case 1: body(1, __VA_ARGS__); break;                                                                     \
    case 2: body(2, __VA_ARGS__); break;                                                                     \
    case 3: body(3, __VA_ARGS__); break;                                                                     \
    case 4: body(4, __VA_ARGS__); break;                                                                     \
    case 5: body(5, __VA_ARGS__); break;                                                                     \
    default: body(PC_MOST_FILTERS, __VA_ARGS__);                                                             \
    }

static void correlate(float *sums, const float *weights, const float *bias, int filters, const float *planes,
                      const int64_t *offsets, int64_t taps, int64_t length)
{
    WITH_CONSTANT(filters, correlate_filters, sums, weights, bias, planes, offsets, taps, length)
}

static void correlate_back(float *weights, const float *sums, int filters, const float *planes, const int64_t *offsets,
                           int64_t taps, int64_t length)
{
    WITH_CONSTANT(filters, correlate_filters_back, weights, sums, planes, offsets, taps, length)
}
