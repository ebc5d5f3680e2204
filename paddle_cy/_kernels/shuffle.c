/* Covers each destination vector with as few 16-byte loads as possible. */
#include "shuffle.h"

#include <string.h>

#include "axes.h"

/* The offset just past the last byte that `period` pixels read from each source. Fails when they span
 * less than one load. */
static int find_ends(const pc_pixel *pixel, int period, int64_t *ends)
{
    for (int source = 0; source < pixel->sources; source++) {
        int64_t low = INT64_MAX, high = INT64_MIN, travel = pixel->steps[source] * (period - 1);
        for (int item = 0; item < pixel->items; item++) {
            if (pixel->source_of[item] == source) {
                low = pc_min(low, pixel->offsets[item]);
                high = pc_max(high, pixel->offsets[item] + pixel->item_size);
            }
        }
        if (high - low + pc_magnitude(travel) < PC_LANE)
            return 0;
        ends[source] = high + pc_max(travel, 0);
    }
    return 1;
}

int pc_compile_shuffle(pc_shuffle *shuffle, const pc_pixel *pixel, int64_t columns, int64_t total, double max_loads)
{
    int size = pixel->item_size, bytes = size * pixel->items, slots = PC_LANE / size;
    int period = PC_LANE >> __builtin_ctz((unsigned)bytes | PC_LANE);
    int64_t ends[PC_MAX_SOURCES];
    while (!find_ends(pixel, period, ends))
        if ((period *= 2) > PC_LANE)
            return 0;
    if (period > columns)
        return 0;
    shuffle->period = period;
    shuffle->vectors = period * bytes / PC_LANE;

    /* Compiling a term takes as long as moving some 60 items one by one. */
    int64_t budget = pc_min(pc_min(PC_MAX_TERMS, total * pixel->items / 200), (int64_t)(max_loads * period));
    if (budget < shuffle->vectors)
        return 0;
    int terms = 0, column = 0, item = 0;
    for (int vector = 0; vector < shuffle->vectors; vector++) {
        int64_t offsets[PC_LANE];
        int sources[PC_LANE], first_term = terms;
        for (int slot = 0; slot < slots; slot++) {
            sources[slot] = pixel->source_of[item];
            offsets[slot] = pixel->offsets[item] + column * pixel->steps[sources[slot]];
            if (++item == pixel->items)
                item = 0, column++;
        }
        int64_t allowed = pc_min(budget, budget * (vector + 1) / shuffle->vectors + 1); /* to give up early */
        for (unsigned open = (1u << slots) - 1; open;) {
            if (terms >= allowed)
                return 0;
            int source = sources[__builtin_ctz(open)];
            int64_t start = ends[source] - PC_LANE;
            for (unsigned left = open; left; left &= left - 1)
                if (sources[__builtin_ctz(left)] == source)
                    start = pc_min(start, offsets[__builtin_ctz(left)]);
            pc_term *term = &shuffle->terms[terms++];
            term->offset = start;
            term->step = pixel->steps[source];
            term->source = source;
            memset(term->picks, 0x80, PC_LANE);
            for (unsigned left = open; left; left &= left - 1) {
                int slot = __builtin_ctz(left);
                if (sources[slot] != source || offsets[slot] + size > start + PC_LANE)
                    continue;
                for (int byte = 0; byte < size; byte++)
                    term->picks[slot * size + byte] = (uint8_t)(offsets[slot] - start + byte);
                open &= ~(1u << slot);
            }
        }
        shuffle->term_counts[vector] = (uint8_t)(terms - first_term);
    }
    return 1;
}
