/* Gathers runs of float ops, with the casts and loads around them, into chains. */
#include "job.h"
#include "kernels.h"

enum { MAX_MEMBERS = 48 }; /* whose spilled blocks could fill L1 */

static int is_plain_float(int dtype)
{
    return dtype == PC_FLOAT32 || dtype == PC_FLOAT64;
}

static int64_t step_of(const pc_job *job, const pc_value *value)
{
    return value->strides[job->axes[job->rank - 1]];
}

/* Whether a table can hold its offsets within a tile, and its elements are aligned. */
static int suits_table(const pc_job *job, const pc_value *value)
{
    int64_t reach = 0;
    uintptr_t bits = (uintptr_t)value->data;
    for (int axis = 0; axis < job->grid.ndim; axis++) {
        reach += pc_magnitude(value->strides[axis]) * (job->grid.block[axis] - 1);
        bits |= (uintptr_t)value->strides[axis];
    }
    return reach <= INT32_MAX && !(bits & (uintptr_t)(pc_itemsize(value->dtype) - 1));
}

int pc_chain_can_use(const pc_job *job, const pc_value *value)
{
    int64_t step = step_of(job, value);
    int repeats = !step && value->action == PC_LOAD && is_plain_float(value->dtype);
    return job->chains_rows && (step == pc_itemsize(value->dtype) || repeats) && suits_table(job, value);
}

int pc_chain_can_stream(const pc_job *job, const pc_value *store)
{
    const pc_value *maker = &job->values[store->inputs[0]];
    int64_t width = pc_lanes(job, maker->is_wide) * pc_itemsize(store->dtype), run = pc_itemsize(store->dtype);
    int last = job->axes[job->rank - 1];
    /* Every row, and every tile's part of one, has to be whole vectors. */
    uintptr_t bits = (uintptr_t)store->data | (uintptr_t)((job->grid.shape[last] | job->grid.block[last]) * run);
    for (int axis = 0; axis < job->grid.ndim; axis++)
        bits |= axis == last ? 0 : (uintptr_t)store->strides[axis];
    return !(bits & (uintptr_t)(width - 1)) && job->chains_rows;
}

/* Whether two vectors' worth of bytes hold the elements of one. */
static int can_pick(const pc_job *job, const pc_value *load, int is_wide)
{
    int64_t step = pc_magnitude(step_of(job, load)), size = pc_itemsize(load->dtype);
    return load->action == PC_LOAD && job->chains_rows && step >= size && load->dtype != PC_FLOAT16 &&
           step * (pc_lanes(job, is_wide) - 1) + size <= 2 * job->chains->vector_bytes && suits_table(job, load);
}

int pc_chain_widens(int to, int from)
{
    if (pc_is_real_float(from))
        return to == PC_FLOAT64 ? from == PC_FLOAT32 || from == PC_BFLOAT16
                                : to == PC_FLOAT32 && (from == PC_FLOAT16 || from == PC_BFLOAT16);
    return is_plain_float(to) && (pc_itemsize(from) <= 2 || from == PC_INT32);
}

static int narrows(int to, int from)
{
    return from == PC_FLOAT64 ? to == PC_FLOAT32 : from == PC_FLOAT32 && (to == PC_FLOAT16 || to == PC_BFLOAT16);
}

/* The dtype of the chain that could make the value, or -1. */
static int chain_dtype(const pc_job *job, const pc_value *value, int whole)
{
    if (value->spans != whole)
        return -1;
    if (value->arity == 3 && (job->values[value->inputs[1]].spans || job->values[value->inputs[2]].spans))
        return -1; /* NumPy's clip picks the other zero unless its bounds are numbers */
    if (value->action == PC_LOOP)
        return value->step->loop->chain_op ? value->dtype : -1;
    if (value->action == PC_LOAD)
        return is_plain_float(value->dtype) && step_of(job, value) != pc_itemsize(value->dtype) && !value->is_held &&
                       can_pick(job, value, value->dtype == PC_FLOAT64) ? value->dtype : -1;
    if (value->action != PC_CAST)
        return -1;
    return pc_chain_widens(value->dtype, value->from) ? value->dtype
           : narrows(value->dtype, value->from)       ? value->from
                                                      : -1;
}

/* A lone op is as fast by its own loop, and so are loads and casts that no op is between.
 * While chains are being formed, a member has its chain's first value, and a finished one -2 less its last. */
static void close_chain(pc_job *job, int first, int end)
{
    int last = -1, members = 0, loops = 0, picks = 0, clips = 0;
    for (int at = first; at < end; at++) {
        const pc_value *value = &job->values[at];
        if (value->chain == first)
            last = at, members++, loops += value->action == PC_LOOP, clips |= value->arity == 3;
        if (value->chain == first && value->action == PC_CAST && job->values[value->inputs[0]].action == PC_LOAD)
            picks |= step_of(job, &job->values[value->inputs[0]]) != pc_itemsize(value->from);
    }
    int pays = picks || clips || (loops && (members > 1 || job->streams || (job->is_flat && job->chains_rows)));
    for (int at = first; at < end; at++)
        if (job->values[at].chain == first)
            job->values[at].chain = pays ? -2 - last : -1;
}

/* Notes which of a chain's values must reach memory, and which loads only chains read. */
static void find_readers(pc_job *job)
{
    pc_value *values = job->values;
    for (int at = 0, latest = -1; at < job->count; at++) {
        pc_value *value = &values[at];
        for (int k = 0; k < value->arity; k++) {
            pc_value *input = &values[value->inputs[k]];
            input->last_chain = (int)pc_max(input->last_chain, value->chain);
            int is_cast = value->action == PC_CAST && pc_chain_widens(value->dtype, value->from);
            if (input->chain >= 0) {
                input->leaves |= input->chain != value->chain && (value->action != PC_STORE || input->stores++);
                int repeats = k && value->action == PC_LOOP && value->inputs[0] == value->inputs[1] &&
                              value->step->loop->chain_op != PC_DO_MULTIPLY &&
                              value->step->loop->chain_op != PC_DO_SQRT;
                input->is_put |= input->chain != value->chain || value->inputs[k] != latest || repeats;
            } else if (input->action == PC_LOAD) {
                int takes = is_cast ? can_pick(job, input, value->is_wide) ||
                                          (step_of(job, input) && pc_chain_can_use(job, input))
                                    : pc_chain_can_use(job, input);
                input->leaves |= value->chain < 0 || !takes;
            }
        }
        if (value->chain >= 0) {
            job->has_chains = 1;
            int halves = value->action == PC_LOAD ? 0 : value->action == PC_LOOP ? 5 : 3; /* that registers save */
            job->traffic -= halves * pc_itemsize(value->dtype) / 2;
            value->is_put |= value->dtype != (value->is_wide ? PC_FLOAT64 : PC_FLOAT32);
            latest = value->action == PC_CAST && narrows(value->dtype, value->from) ? value->inputs[0] : at;
        }
    }
}

void pc_form_chains(pc_job *job)
{
    pc_value *values = job->values;
    int sides = pc_short_sides(job), first = -1, members = 0, is_wide = 0;
    int64_t shortest = pc_extent_of(job, job->rank - 1, sides), columns = job->grid.block[job->axes[job->rank - 1]];
    job->chains = PC_BEST(arithmetic->chain);
    job->chains_rows =
        !job->is_flat || (shortest >= PC_MAX_LANES && (columns % PC_MAX_LANES == 0 || columns >= 3 * PC_MAX_LANES));
    for (int k = 0; !job->chains_rows && k < job->rank - 1; k++)
        shortest *= pc_extent_of(job, k, sides);
    if (shortest < PC_MAX_LANES || job->takes_any_step)
        return;

    /* What stands between a chain's values, and reads none of them, runs before it. */
    int whole = PC_COLUMNS | (!job->is_flat && job->grid.block[job->axes[0]] > 1 ? PC_ROWS : 0);
    for (int at = 0; at <= job->count; at++) {
        pc_value *value = &values[at];
        int dtype = at < job->count ? chain_dtype(job, value, whole) : -1;
        int ends = at == job->count || (dtype >= 0 && ((dtype == PC_FLOAT64) != is_wide || members == MAX_MEMBERS));
        for (int k = 0; !ends && k < value->arity; k++) {
            const pc_value *input = &values[value->inputs[k]];
            /* A narrowed value is not in the registers, and another chain's is only once that has run. */
            ends = input->chain == first && (dtype < 0 || input->dtype != dtype);
        }
        if (ends && first >= 0)
            close_chain(job, first, at), first = -1;
        if (dtype < 0)
            continue;
        if (first < 0)
            first = at, members = 0, is_wide = dtype == PC_FLOAT64;
        value->chain = first, value->is_wide = is_wide, members++;
    }
    for (int at = 0; at < job->count; at++)
        values[at].chain = values[at].chain < -1 ? -2 - values[at].chain : -1;
    find_readers(job);
    for (int at = 0; job->has_chains && at < job->count; at++) /* what lies anywhere may be a chain's operand */
        values[at].needs_stage = values[at].data && values[at].action != PC_FOLD && !suits_table(job, &values[at]);
}
