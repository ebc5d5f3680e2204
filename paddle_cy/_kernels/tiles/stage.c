/* Decides where each value of a pass lies during a tile, in its operand or in a stage. */
#include <string.h>

#include "job.h"
#include "kernels.h"

enum {
    SLACK = PC_BLOCK * 8 + PC_LINE, /* a fold reads a whole block of a short row; and stages are not 4 KiB apart */
    TUNING_PAYS = 8192,             /* elements that repay weighing the operands and making the chains' tables */
    NEIGHBOURS = 32,                /* values among which a load looks for one of the same array */
    NEAR = 256 << 10,               /* bytes within which two loads are of the same array */
};

/* Adds a value that varies as its inputs do. */
static int add_value(pc_job *job, int action, int dtype, const pc_step *step, int arity, const int *inputs)
{
    int position = job->count++;
    pc_value *value = &job->values[position];
    *value = (pc_value){action, dtype, .arity = arity, .chain = -1, .last_use = position, .step = step};
    for (int k = 0; k < arity; k++) {
        pc_value *input = &job->values[value->inputs[k] = inputs[k]];
        value->spans |= input->spans;
        input->last_use = position, input->readers++;
        input->feeds_loop |= action == PC_LOOP;
    }
    job->traffic += action == PC_LOAD ? 0 : 2 * pc_itemsize(dtype);
    return position;
}

/* A value in another dtype. `from` is its step's, which it need not have itself where the two share their bits. */
static int as_dtype(pc_job *job, int position, int from, int to)
{
    if (pc_cast_keeps_bits(to, from))
        return position;
    position = add_value(job, PC_CAST, to, NULL, 1, &position);
    job->values[position].cast = pc_find_cast(to, job->values[position].from = from);
    return position;
}

static int spread(pc_job *job, int position, int spans)
{
    position = add_value(job, PC_SPREAD, job->values[position].dtype, NULL, 1, &position);
    job->values[position].spans = spans;
    return position;
}

static int spans_of(const pc_job *job, const int64_t *strides)
{
    int spans = 0;
    for (int k = 0; k < job->rank; k++)
        if (job->grid.block[job->axes[k]] > 1 && strides[job->axes[k]])
            spans |= k == 0 && !job->is_flat ? PC_ROWS : PC_COLUMNS;
    return spans;
}

static int add_fold(pc_job *job, const pc_step *step, int *inputs)
{
    const pc_step *steps = job->pass->steps;
    const pc_reduction *how = step->reduction;
    int dtype = steps[step->inputs[0]].dtype, kept = job->along_rows ? PC_ROWS : PC_COLUMNS;
    int format = pc_fold_format(step, dtype, job->grid.shape[job->axes[1]]);
    inputs[0] = as_dtype(job, inputs[0], dtype, format);
    if (!(job->values[inputs[0]].spans & PC_COLUMNS))
        inputs[0] = spread(job, inputs[0], job->values[inputs[0]].spans | PC_COLUMNS);
    if (pc_arity(step) == 2)
        inputs[1] =
            spread(job, as_dtype(job, inputs[1], steps[step->inputs[1]].dtype, pc_dtypes[format].compute), kept);
    int position = add_value(job, PC_FOLD, step->dtype, step, pc_arity(step), inputs);
    pc_value *value = &job->values[position];
    value->spans = job->grid.block[job->kept_axis] > 1 ? kept : 0;
    value->fold.format = format;
    value->fold.kernel = PC_BEST(arithmetic->fold[format][how->fold][job->along_rows]);
    value->fold.is_final = !job->along_rows && pc_is_real_float(format) && !pc_is_narrow(format) && job->depth == 1 &&
                           how->divisor == 1 && !how->takes_root;
    return position;
}

/* Lists the values. `made` gets the position of each step's. */
static void list_values(pc_job *job, int *made)
{
    const pc_step *steps = job->pass->steps;
    for (int at = 0, operand = PC_FIRST_STEP; at < job->pass->count; at++) {
        const pc_step *step = &steps[at];
        int inputs[PC_MAX_INPUTS], arity = pc_arity(step), loops = step->action == PC_LOOP;
        /* Nothing is stored until everything has been read and cast. */
        for (int k = at; step->action == PC_STORE && step[-1].action != PC_STORE && k < job->pass->count; k++)
            made[k] = as_dtype(job, made[steps[k].inputs[0]], steps[steps[k].inputs[0]].dtype, steps[k].dtype);
        inputs[0] = step->action == PC_STORE ? made[at] : 0;
        for (int k = 0; k < arity && step->action != PC_STORE; k++) {
            inputs[k] = made[step->inputs[k]];
            if (step->action != PC_FOLD && step->action != PC_RETYPE)
                inputs[k] =
                    as_dtype(job, inputs[k], steps[step->inputs[k]].dtype, loops ? step->loop->dtypes[k] : step->dtype);
        }
        int dtype = loops ? step->loop->dtypes[arity] : step->dtype;
        made[at] = step->action == PC_CAST || step->action == PC_RETYPE ? inputs[0]
                   : step->action == PC_FOLD ? add_fold(job, step, inputs)
                                             : add_value(job, step->action, dtype, step, arity, inputs);
        if (loops) {
            job->traffic +=
                (step->loop->cost - 1) * (arity + 1) * pc_itemsize(dtype) + pc_itemsize(step->loop->dtypes[0]);
            made[at] = as_dtype(job, made[at], dtype, step->dtype);
        }
        if (step->data) {
            pc_value *value = &job->values[made[at]];
            value->data = job->data[operand], value->strides = job->strides[operand++];
            if (step->action != PC_FOLD)
                value->spans = spans_of(job, value->strides);
        }
    }
}

/* Whether the kernels can work on an operand where it lies. */
static int is_usable(const pc_job *job, const pc_value *value, int needs_alignment)
{
    int64_t size = pc_itemsize(value->dtype), expected = size;
    uintptr_t bits = (uintptr_t)value->data;
    for (int axis = 0; axis < job->grid.ndim; axis++)
        bits |= (uintptr_t)value->strides[axis];
    if (value->needs_stage || (needs_alignment && bits & (uintptr_t)(size - 1)))
        return 0;
    if (!value->spans || job->takes_any_step)
        return 1;
    if (!job->is_flat)
        return value->strides[job->axes[value->spans == PC_ROWS ? 0 : 1]] == size;
    for (int k = job->rank - 1; k >= 0; expected *= job->grid.shape[job->axes[k--]])
        if (job->grid.block[job->axes[k]] > 1 && value->strides[job->axes[k]] != expected)
            return 0;
    return 1;
}

/* A load whose neighbouring tiles have the same elements keeps its stage. Results far larger than the cache go past it,
 * unless they replace what has just been loaded. */
static void weigh_operands(pc_job *job)
{
    pc_value *values = job->values, *end = values + job->count;
    int turning = job->grid.ndim - 1;
    while (turning > 0 && job->grid.block[turning] >= job->grid.shape[turning])
        turning--;
    job->turning = turning;
    for (pc_value *value = values; value < end; value++) {
        if (value->action != PC_LOAD && value->action != PC_STORE)
            continue;
        int64_t low = 0, high = 0, count = pc_itemsize(value->dtype);
        for (int axis = 0; axis < job->grid.ndim; axis++) {
            int64_t travel = value->strides[axis] * (job->grid.shape[axis] - 1);
            *(travel < 0 ? &low : &high) += travel;
            count *= travel ? job->grid.shape[axis] : 1;
        }
        value->is_held = value->action == PC_LOAD && !value->strides[turning];
        value->bytes = pc_min(high - low, 4 * count);
        value->prefetches = value->action == PC_LOAD && value->bytes >= PC_PREFETCH_FROM / 8 && !value->is_held;
        /* Parts of one array, such as a stencil's or a pixel's, count once. */
        int64_t gap = INT64_MAX;
        for (pc_value *other = value - pc_min(value - values, NEIGHBOURS); other < value; other++)
            if (other->action == value->action && other->bytes >= value->bytes / 2)
                gap = pc_min(gap, pc_magnitude((intptr_t)other->data - (intptr_t)value->data));
        value->prefetches &= gap >= PC_LINE;
        job->footprint += gap < pc_min(value->bytes / 8, NEAR) ? 0 : value->bytes;
    }
    for (pc_value *value = end - 1; value >= values && value->action != PC_FOLD; value--) {
        int last = job->axes[job->rank - 1];
        if (value->action != PC_STORE || value->bytes < PC_STREAMED_RESULT ||
            value->strides[last] != pc_itemsize(value->dtype))
            continue;
        pc_layout whole = {value->data, job->grid.shape, (int64_t *)value->strides, job->grid.ndim, value->dtype};
        value->streams = !job->takes_any_step && pc_distance_of(&whole, job->footprint) == PC_IN_MEMORY &&
                         pc_kernels()->move->stream;
        for (pc_value *load = values; load < value; load++)
            value->streams &= load->data != value->data;
        job->streams |= value->streams;
    }
}

/* A load is read where it lies if it can be, and what is to be stored is made where it will lie. */
static void place_values(pc_job *job)
{
    pc_value *values = job->values, *end = values + job->count;
    for (pc_value *value = values; value < end; value++) {
        if (value->action == PC_LOAD && value->chain < 0) {
            value->in_place = (job->has_chains && !value->leaves) || is_usable(job, value, value->feeds_loop);
            job->traffic += value->in_place ? 0 : 2 * pc_itemsize(value->dtype);
        }
        if (value->action != PC_STORE)
            continue;
        pc_value *maker = &values[value->inputs[0]];
        int is_chained = maker->chain >= 0;
        int fits = (maker->action == PC_LOOP || maker->action == PC_CAST) && !maker->in_place;
        fits &= maker->spans == value->spans;
        fits &= is_usable(job, value, 1) || (is_chained && !maker->leaves && pc_chain_can_use(job, value));
        if (value->streams) /* and nothing may read it back */
            fits &= is_chained && !maker->leaves && maker->readers == 1 && pc_chain_can_stream(job, value);
        for (pc_value *load = values; load < value; load++) {
            if (load->action == PC_LOAD && load->data == value->data) {
                /* Its old elements must outlast their readers. A cast may read an element twice. */
                fits &= load->last_use + (maker->action == PC_CAST) <= maker - values;
                fits &= is_chained || load->last_chain < maker - values;
                load->in_place &= values[load->last_use].action != PC_STORE;
            }
        }
        if (fits) {
            maker->in_place = value->in_place = 1;
            maker->data = value->data, maker->strides = value->strides, maker->streams = value->streams;
            job->traffic -= 2 * pc_itemsize(value->dtype);
        }
    }
    for (pc_value *value = values; value < end; value++)
        value->last_use = (int)pc_max(value->last_use, value->last_chain);
}

/* Stores that make the channels of a pixel are one shuffled copy, from stages that lie evenly apart. */
static void join_stores(pc_job *job)
{
    for (pc_value *first = job->values, *end = first + job->count; first < end; first++) {
        int64_t size = pc_itemsize(first->dtype), count = 0;
        int64_t planes = first->action == PC_STORE ? first->strides[job->axes[job->rank - 1]] / size : 0;
        for (pc_value *store = first; count < planes && store < end; store++, count++) {
            pc_value *maker = &job->values[store->inputs[0]];
            if (store->action != PC_STORE || store->in_place || store->dtype != first->dtype ||
                store->data != first->data + count * size ||
                memcmp(store->strides, first->strides, (size_t)job->grid.ndim * sizeof(int64_t)) ||
                job->rank == PC_MAX_RANK)
                break;
            if (maker->in_place || maker->spans != first->spans || maker->action == PC_FOLD || maker->is_held ||
                maker->plane_of)
                break;
            maker->plane_of = first;
        }
        int joins = planes > 1 && count == planes;
        for (int64_t k = 0; k < count; k++) {
            job->values[first[k].inputs[0]].plane_of = joins ? first : NULL;
            job->values[first[k].inputs[0]].plane = (int)k;
            first[k].in_place = joins && k;
        }
        first->planes = joins ? (int)planes : 0;
    }
}

static int64_t in_lines(int64_t bytes)
{
    return (bytes + PC_LINE - 1) & -PC_LINE;
}

/* Values that fill a tile share their stages with those that are not needed at the same time. `spares` is room for
 * a list. What is smaller is cheap to keep. */
static void assign_stages(pc_job *job, int *spares)
{
    int64_t rows = job->is_flat ? 1 : job->grid.block[job->axes[0]], columns = 1;
    int64_t start = in_lines(3 * job->count * (int64_t)sizeof(char *));
    for (int k = !job->is_flat; k < job->rank; k++)
        columns *= job->grid.block[job->axes[k]];
    job->plane_pitch = in_lines(rows * columns * job->widest) + SLACK;
    for (pc_value *store = job->values; store < job->values + job->count; store++)
        store->stage = start, start += store->planes * job->plane_pitch;
    for (int at = 0, spare_count = 0, chain_start = 0; at < job->count; at++) {
        pc_value *value = &job->values[at];
        int64_t count = (value->spans & PC_ROWS ? rows : 1) * (value->spans & PC_COLUMNS ? columns : 1);
        int is_staged = !value->in_place && value->action != PC_STORE && (value->chain < 0 || value->is_put);
        int shares = is_staged && count == rows * columns && !value->is_held && value->action != PC_FOLD;
        shares &= !value->plane_of;
        value->stage = value->plane_of ? value->plane_of->stage + value->plane * job->plane_pitch : -1;
        /* A loop can write over its input, which keeps the stages few. */
        for (int k = 0; shares && value->action == PC_LOOP && value->chain < 0 && k < value->arity && value->stage < 0;
             k++) {
            pc_value *input = &job->values[value->inputs[k]];
            if (input->last_use == at && input->shares_stage && pc_itemsize(input->dtype) == pc_itemsize(value->dtype))
                value->stage = input->stage, input->shares_stage = 0;
        }
        if (value->stage < 0 && shares && spare_count) {
            value->stage = spares[--spare_count];
        } else if (value->stage < 0 && is_staged) {
            value->stage = start;
            start += in_lines(pc_max(count * (shares ? job->widest : pc_itemsize(value->dtype)),
                                     shares * job->has_chains * 4 * PC_MAX_LANES * PC_MAX_BLOCK)) +
                     (job->folds ? SLACK : PC_LINE);
        }
        value->shares_stage = shares;
        /* A chain reads its inputs in the turn of its last value. */
        int from = value->chain == at ? chain_start : at;
        for (const pc_value *reader = job->values + from; reader <= value; reader++) {
            for (int k = 0; k < reader->arity; k++) {
                pc_value *input = &job->values[reader->inputs[k]];
                if (input->last_use == at && input->shares_stage)
                    spares[spare_count++] = (int)input->stage, input->shares_stage = 0;
            }
        }
        chain_start = value->chain == at ? at + 1 : chain_start;
        if (value->action == PC_FOLD) {
            value->fold.totals = start;
            start += in_lines(count * (int64_t)sizeof(pc_total));
        }
    }
    job->spare = start;
    if (job->folds)
        start += (PC_MAX_KEPT + (rows + 1) * PC_BLOCK) * (int64_t)sizeof(pc_total);
    job->thread_bytes = start;
}

pc_outcome pc_stage_values(pc_job *job)
{
    int most = 0; /* each input may need a cast, and a result one too, or a fold's inputs a spread */
    for (const pc_step *step = job->pass->steps; step < job->pass->steps + job->pass->count; step++)
        most += 1 + pc_arity(step) + (step->action == PC_FOLD ? 2 : step->action == PC_LOOP);
    if (!(job->values = pc_take(job, most * (int64_t)(sizeof(pc_value) + sizeof(int)))))
        return PC_NO_MEMORY;
    job->count = 0, job->traffic = 0;
    list_values(job, (int *)(job->values + most));
    job->footprint = job->streams = job->has_chains = 0;
    if (pc_product(job->grid.ndim, job->grid.shape) >= TUNING_PAYS) {
        weigh_operands(job);
        pc_form_chains(job);
    }
    place_values(job);
    join_stores(job);
    assign_stages(job, (int *)(job->values + most));
    if (job->thread_bytes > PC_STAGE_ROOM)
        return PC_TOO_LARGE;
    job->traffic *= pc_min(pc_product(job->grid.ndim, job->grid.shape), (int64_t)1 << 40);
    job->traffic = pc_max(job->traffic, 0) + job->has_chains * job->footprint;
    for (pc_value *value = job->values; job->parts > 1 && value < job->values + job->count; value++) {
        int64_t totals = job->tiles / job->depth * job->parts * job->grid.block[job->kept_axis];
        if (value->action == PC_FOLD && !(value->fold.partials = pc_take(job, totals * (int64_t)sizeof(pc_total))))
            return PC_NO_MEMORY;
    }
    return pc_prepare_turns(job, (int *)(job->values + most)) ? PC_DONE : PC_NO_MEMORY;
}
