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

/* The items of some destination vectors, and which of them no load has covered yet. */
typedef struct {
    int64_t offsets[PC_MAX_MIX * PC_LANE];
    int sources[PC_MAX_MIX * PC_LANE];
    uint64_t open;
} slot_list;

/* Sets `count` slots from `at` on to the row's items from `first` on. */
static void list_items(slot_list *slots, int at, int count, const pc_pixel *pixel, int first, int64_t shift)
{
    for (int column = first / pixel->items, item = first % pixel->items; count--; at++) {
        slots->sources[at] = pixel->source_of[item];
        slots->offsets[at] = shift + pixel->offsets[item] + column * pixel->steps[slots->sources[at]];
        slots->open |= (uint64_t)1 << at;
        if (++item == pixel->items)
            item = 0, column++;
    }
}

/* Covers what one more load can, and writes its term for each of the `vectors`, `pitch` terms apart. */
static void cover(slot_list *slots, const pc_pixel *pixel, const int64_t *ends, pc_term *terms, int vectors, int pitch)
{
    int size = pixel->item_size, source = slots->sources[__builtin_ctzll(slots->open)];
    int64_t start = ends[source] - PC_LANE;
    for (uint64_t left = slots->open; left; left &= left - 1)
        if (slots->sources[__builtin_ctzll(left)] == source)
            start = pc_min(start, slots->offsets[__builtin_ctzll(left)]);
    for (pc_term *term = terms; term < terms + vectors * pitch; term += pitch) {
        *term = (pc_term){.offset = start, .step = pixel->steps[source], .source = source};
        memset(term->picks, 0x80, PC_LANE);
    }
    for (uint64_t left = slots->open; left; left &= left - 1) {
        int slot = __builtin_ctzll(left);
        if (slots->sources[slot] != source || slots->offsets[slot] + size > start + PC_LANE)
            continue;
        uint8_t *picks = terms[slot * size / PC_LANE * pitch].picks + slot * size % PC_LANE;
        for (int byte = 0; byte < size; byte++)
            picks[byte] = (uint8_t)(slots->offsets[slot] - start + byte);
        slots->open &= ~((uint64_t)1 << slot);
    }
}

static int compile_mix(pc_shuffle *shuffle, const pc_pixel *pixel, int64_t *ends)
{
    int per_vector = PC_LANE / pixel->item_size, by_rows = shuffle->vectors == 1;
    int64_t size = by_rows ? pixel->rows : shuffle->vectors;
    if (size < 2 || size > PC_MAX_MIX)
        return 0;
    slot_list slots;
    slots.open = 0;
    for (int k = 0; k < size; k++)
        list_items(&slots, k * per_vector, per_vector, pixel, by_rows ? 0 : k * per_vector,
                   by_rows ? k * pixel->row_pitch : 0);
    if (by_rows)
        ends[0] += pc_max(0, (size - 1) * pixel->row_pitch);
    for (int load = 0; load < size; load++) {
        if (!slots.open)
            return 0;
        cover(&slots, pixel, ends, &shuffle->mix[0][load], (int)size, PC_MAX_MIX);
    }
    return slots.open ? 0 : (int)size;
}

int pc_compile_shuffle(pc_shuffle *shuffle, const pc_pixel *pixel, int64_t columns, int64_t total, double max_loads)
{
    int bytes = pixel->item_size * pixel->items, per_vector = PC_LANE / pixel->item_size;
    int period = PC_LANE >> __builtin_ctz((unsigned)bytes | PC_LANE);
    int64_t ends[PC_MAX_SOURCES];
    while (!find_ends(pixel, period, ends))
        if ((period *= 2) > PC_LANE)
            return 0;
    shuffle->period = period;
    shuffle->vectors = period * bytes / PC_LANE;
    /* Compiling a term takes as long as moving some 60 items one by one. */
    int64_t affordable = total * pixel->items / 200;
    int64_t budget = pc_min(pc_min(PC_MAX_TERMS, affordable), (int64_t)(max_loads * period));
    if (period > columns || budget < shuffle->vectors)
        return 0;

    int terms = 0;
    for (int vector = 0; vector < shuffle->vectors; vector++) {
        slot_list slots;
        slots.open = 0;
        list_items(&slots, 0, per_vector, pixel, vector * per_vector, 0);
        int64_t allowed = pc_min(budget, budget * (vector + 1) / shuffle->vectors + 1); /* to give up early */
        for (shuffle->term_counts[vector] = 0; slots.open; shuffle->term_counts[vector]++) {
            if (terms >= allowed)
                return 0;
            cover(&slots, pixel, ends, &shuffle->terms[terms++], 1, 1);
        }
    }
    shuffle->mix_size = affordable > 64 ? compile_mix(shuffle, pixel, ends) : 0;
    return 1;
}
