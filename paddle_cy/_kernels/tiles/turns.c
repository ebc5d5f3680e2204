/* Prepares what is done for each tile: the values' turns, with their calls, copies and prefetches. */
#include "job.h"

enum {
    PLANS_PAY = 4,   /* tiles from which a copy's plan is kept */
    MAX_PLANS = 256, /* which bounds their memory */
    FEW_PHASES = 3,  /* with fewer, the processor's own prefetching keeps memory busy */
};

void pc_stage_strides(const pc_job *job, const pc_value *value, int size, int64_t *strides)
{
    for (int64_t k = job->rank - 1, stride = pc_itemsize(value->dtype); k >= 0; k--) {
        int varies = value->spans & (k == 0 && !job->is_flat ? PC_ROWS : PC_COLUMNS);
        strides[k] = varies ? stride : 0;
        stride *= varies ? pc_extent_of(job, (int)k, size) : 1;
    }
}

void pc_lay_out(const pc_job *job, const pc_value *value, int size, pc_layout *stage, pc_layout *actual, int64_t *room)
{
    const pc_value *staged = value->action == PC_STORE ? &job->values[value->inputs[0]] : value;
    int64_t *shape = room, *dense = room + job->rank + 1, *strides = dense + job->rank + 1;
    int rank = job->rank + (value->planes > 0);
    shape[job->rank] = value->planes, dense[job->rank] = job->plane_pitch,
    strides[job->rank] = pc_itemsize(value->dtype);
    pc_stage_strides(job, staged, size, dense);
    for (int k = job->rank - 1; k >= 0; k--) {
        int side = k == 0 && !job->is_flat ? PC_ROWS : PC_COLUMNS;
        shape[k] = value->spans & side ? pc_extent_of(job, k, size) : 1;
        strides[k] = value->strides[job->axes[k]];
        dense[k] = staged->in_place ? staged->strides[job->axes[k]] : dense[k];
    }
    *stage = (pc_layout){value->data, shape, dense, rank, value->dtype};
    *actual = (pc_layout){value->data, shape, strides, rank, value->dtype};
}

static void prepare_call(const pc_job *job, const pc_value *value, pc_call *call, int64_t rows, int64_t columns)
{
    intptr_t *steps = call->steps, *pitches = steps + PC_MAX_OPERANDS;
    int joins = 1;
    for (int k = 0; k <= value->arity; k++) {
        const pc_value *each = k < value->arity ? &job->values[value->inputs[k]] : value;
        int64_t size = pc_itemsize(each->dtype), lies = each->in_place && !job->is_flat;
        steps[k] = !(each->spans & PC_COLUMNS) ? 0 : lies ? each->strides[job->axes[1]] : size;
        pitches[k] = !(each->spans & PC_ROWS) ? 0
                     : lies                   ? each->strides[job->axes[0]]
                     : steps[k]               ? columns * size
                                              : size;
        joins &= pitches[k] == columns * steps[k];
    }
    call->count[0] = columns, call->count[1] = rows;
    if (value->action == PC_FOLD)
        return;
    call->count[1] = value->spans & PC_ROWS ? rows : 1;
    if (!(value->spans & PC_COLUMNS)) {
        call->count[0] = call->count[1], call->count[1] = 1;
        for (int k = 0; k <= value->arity; k++)
            steps[k] = k == value->arity && !value->spans ? pc_itemsize(value->dtype) : pitches[k];
    } else if (joins) {
        call->count[0] *= call->count[1], call->count[1] = 1;
    }
}

static int prepare_calls(pc_job *job)
{
    int sizes = pc_short_sides(job);
    pc_call *calls = pc_take(job, job->count * (sizes + 1) * (int64_t)sizeof(pc_call));
    for (int size = 0, plans = 0; calls && size <= sizes; size++) {
        int64_t rows = job->is_flat ? 1 : pc_extent_of(job, 0, size), columns = 1, room[3 * PC_MAX_RANK + 3];
        for (int k = !job->is_flat; k < job->rank; k++)
            columns *= pc_extent_of(job, k, size);
        for (int at = 0; at < job->count && !(size & ~sizes); at++) {
            pc_value *value = &job->values[at];
            pc_call *call = (value->calls = calls + at * (sizes + 1)) + size;
            call->plan = NULL;
            if (value->chain >= 0)
                continue;
            if (value->action != PC_LOAD && value->action != PC_STORE) {
                prepare_call(job, value, call, rows, columns);
            } else if (!value->in_place && job->tiles >= PLANS_PAY && plans++ < MAX_PLANS) {
                pc_layout sides[2];
                pc_plan *plan = pc_take(job, sizeof(pc_plan));
                int stores = value->action == PC_STORE;
                pc_lay_out(job, value, size, &sides[stores], &sides[!stores], room);
                if (plan &&
                    pc_plan_copy(plan, &sides[0], &sides[1], value->streams ? PC_IN_MEMORY : PC_IN_CORE, job->tiles))
                    call->plan = plan;
            }
        }
        if (job->has_chains && !(size & ~sizes) && !pc_compile_chains(job, size))
            return 0;
    }
    return calls != NULL;
}

/* Describes the memory of a load's tile, unless that is mostly gaps. */
static void find_runs(const pc_job *job, pc_value *load)
{
    int64_t count = 1, bytes = pc_itemsize(load->dtype), start = 0;
    load->runs = 1;
    for (int k = job->rank - 1; k >= 0; k--) {
        int64_t side = job->grid.block[job->axes[k]], stride = load->strides[job->axes[k]];
        if (k == 0 && pc_magnitude(stride) > 2 * bytes + PC_LINE) {
            load->runs = (int)side;
        } else {
            count *= stride ? side : 1;
            bytes += pc_magnitude(stride) * (side - 1), start += pc_min(0, stride * (side - 1));
        }
    }
    load->run_start = start, load->run_bytes = bytes <= 16 * count ? bytes : 0;
}

/* Numbers, and what stays in a chain's registers, need no turn. */
static void list_turns(pc_job *job, int *turns)
{
    job->turns = turns, job->turn_count = job->phases = 0;
    int has_runs = 0;
    for (int at = 0; at < job->count; at++) {
        pc_value *value = &job->values[at];
        int moves = 0, is_transfer = value->action == PC_LOAD || value->action == PC_STORE;
        for (int axis = 0; value->data && axis < job->grid.ndim; axis++)
            moves |= value->strides[axis] != 0;
        int works = value->chain >= 0 ? value->chain == at : !is_transfer || !value->in_place;
        if (works || (moves && value->action != PC_STORE))
            turns[job->turn_count++] = at;
        value->is_phase = works && (value->spans & PC_COLUMNS || value->action == PC_FOLD) && !value->is_held;
        job->phases += value->is_phase;
        if (value->prefetches && !value->prefetched)
            find_runs(job, value);
        has_runs |= value->run_bytes != 0;
    }
    if (!has_runs || job->phases < FEW_PHASES || job->footprint < PC_PREFETCH_FROM)
        job->phases = 0;
}

int pc_prepare_turns(pc_job *job, int *turns)
{
    if (!prepare_calls(job))
        return 0;
    list_turns(job, turns);
    return 1;
}
