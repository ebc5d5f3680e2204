/* The kernels that run a compiled shuffle. Included after move_body.h, by an ISA that also defines
 * lookup and lanes_in_order. */

/* Writes one vector of every period; with `dense` it is the only one. Each lane works on a period of its own. */
INLINE void shuffle_by(const pc_shuffle *plan, const pc_term *terms, int count, int dense, const pc_tile *tile,
                       const char *const *sources)
{
    const pc_tile t = *tile;
    const int64_t period = plan->period, last = t.columns - period, dst_jump = dense ? PC_LANE : period * t.dst_step;
    vector picks[PC_LANE];
    int64_t jumps[PC_LANE];
    for (int k = 0; k < count; k++) {
        picks[k] = load_lanes((const char *)terms[k].picks, (const char *)terms[k].picks);
        jumps[k] = period * terms[k].step;
    }
    for (int64_t row = 0; row < t.rows; row++) {
        char *to = t.dst + row * t.dst_pitch;
        const char *from[PC_LANE];
        for (int k = 0; k < count; k++)
            from[k] = sources[terms[k].source] + terms[k].offset + row * t.src_pitch;
        int64_t column = 0;
#define TURNS(turns)                                                                                         \
    for (; column + turns * LANES * period <= t.columns; column += turns * LANES * period)                   \
        UNROLL for (int turn = 0; turn < turns; turn++, to += LANES * dst_jump) {                            \
            vector value = {0};                                                                              \
            for (int k = 0; k < count; k++) {                                                                \
                value |= lookup(load_lanes(from[k], from[k] + jumps[k]), picks[k]);                          \
                from[k] += LANES * jumps[k];                                                                 \
            }                                                                                                \
            if (dense)                                                                                       \
                store(to, value);                                                                            \
            else                                                                                             \
                store_lanes(to, to + dst_jump, value);                                                       \
        }
        if (__builtin_constant_p(count) && count <= 3)
            TURNS(4)
        TURNS(1)
        if (column < t.columns) {
            int64_t second = last - column, first = pc_min(second, 0);
            vector value = {0};
            for (int k = 0; k < count; k++)
                value |= lookup(load_lanes(from[k] + first * terms[k].step, from[k] + second * terms[k].step),
                                picks[k]);
            store_lanes(to + first * t.dst_step, to + second * t.dst_step, value);
        }
    }
}

/* `size` loads give `size` vectors in one pass: those of a period, or with `by_rows` one for each row. */
INLINE void mix_by(const pc_shuffle *plan, int size, int by_rows, const pc_tile *tile, const char *const *sources)
{
    const pc_tile t = *tile;
    const int64_t period = plan->period, last = t.columns - period;
    vector picks[PC_MAX_MIX][PC_MAX_MIX], loads[PC_MAX_MIX], values[PC_MAX_MIX];
    int64_t steps[PC_MAX_MIX];
    for (int k = 0; k < size; k++) {
        steps[k] = plan->mix[0][k].step;
        for (int v = 0; v < size; v++)
            picks[v][k] = load_lanes((const char *)plan->mix[v][k].picks, (const char *)plan->mix[v][k].picks);
    }
#define MIX(first, second)                                                                                   \
    UNROLL for (int k = 0; k < size; k++)                                                                    \
        loads[k] = load_lanes(from[k] + (first) * steps[k], from[k] + (second) * steps[k]);                  \
    UNROLL for (int v = 0; v < size; v++) {                                                                  \
        values[v] = (vector){0};                                                                             \
        UNROLL for (int k = 0; k < size; k++)                                                                \
            values[v] |= lookup(loads[k], picks[v][k]);                                                      \
    }
    const int64_t spacing = by_rows ? t.dst_pitch : PC_LANE;
    for (int64_t row = 0; row < (by_rows ? 1 : t.rows); row++) {
        char *to = t.dst + row * t.dst_pitch;
        const char *from[PC_MAX_MIX];
        for (int k = 0; k < size; k++)
            from[k] = sources[plan->mix[0][k].source] + plan->mix[0][k].offset + row * t.src_pitch;
        int64_t column = 0;
        for (; column + LANES * period <= t.columns; column += LANES * period) {
            MIX(0, period)
            UNROLL for (int v = 0; v < size; v++) {
                if (by_rows)
                    store(to + v * spacing, values[v]);
                else
                    store(to + v * VECTOR, lanes_in_order(values, size, v));
                from[v] += LANES * period * steps[v];
            }
            to += by_rows ? VECTOR : size * VECTOR;
        }
        if (column < t.columns) {
            int64_t second = last - column, first = pc_min(second, 0);
            MIX(first, second)
            UNROLL for (int v = 0; v < size; v++)
                store_lanes(to + first * t.dst_step + v * spacing, to + second * t.dst_step + v * spacing, values[v]);
        }
    }
}

static void shuffle(const pc_shuffle *plan, const pc_tile *tile, const char *const *sources)
{
    int by_rows = plan->vectors == 1;
    if (plan->mix_size && (!by_rows || tile->rows == plan->mix_size)) {
        switch (by_rows ? -plan->mix_size : plan->mix_size) {
#define SIZE(size)                                                                                           \
    case size: mix_by(plan, size, 0, tile, sources); return;                                                 \
    case -size: mix_by(plan, size, 1, tile, sources); return;
            SIZE(2) SIZE(3) SIZE(4)
        }
    }
    pc_tile part = *tile;
    const pc_term *terms = plan->terms;
    for (int k = 0; k < plan->vectors; terms += plan->term_counts[k++], part.dst += PC_LANE) {
        switch (2 * plan->term_counts[k] + (plan->vectors == 1 && plan->term_counts[k] <= 4)) {
#define TERMS(count, dense) case 2 * count + dense: shuffle_by(plan, terms, count, dense, &part, sources); break;
            TERMS(1, 0) TERMS(2, 0) TERMS(3, 0) TERMS(4, 0) TERMS(5, 0) TERMS(6, 0) TERMS(7, 0) TERMS(8, 0)
            TERMS(1, 1) TERMS(2, 1) TERMS(3, 1) TERMS(4, 1)
        default: shuffle_by(plan, terms, plan->term_counts[k], 0, &part, sources);
        }
    }
}
