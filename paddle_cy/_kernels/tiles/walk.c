/* Takes each tile of a range through the values of a job. */
#include "job.h"
#include "kernels.h"

/* Loads or stores a value's tile, which lies `shift` bytes into its operand. */
static inline void transfer(const pc_job *job, const pc_value *value, int size, char *stage, int64_t shift)
{
    int stores = value->action == PC_STORE;
    int64_t to_stage = (intptr_t)stage - (intptr_t)value->data;
    if (value->calls[size].plan) {
        pc_repeat_plan(value->calls[size].plan, stores ? shift : to_stage, stores ? to_stage : shift);
        return;
    }
    int64_t room[3 * PC_MAX_RANK + 3];
    pc_layout staged, actual;
    pc_lay_out(job, value, size, &staged, &actual, room);
    staged.data = stage, actual.data += shift;
    pc_copy_part(stores ? &actual : &staged, stores ? &staged : &actual, PC_IN_CORE, 0);
}

static inline void compute(const pc_value *value, const pc_call *call, char **at)
{
    const intptr_t *count = call->count, *steps = call->steps, *pitches = steps + PC_MAX_OPERANDS;
    if (value->action == PC_LOOP)
        pc_run_loop(value->step->loop, at, count, steps);
    else if (value->action == PC_CAST)
        for (intptr_t row = 0; row < count[1]; row++)
            pc_run_cast(&value->cast, at[1] + row * pitches[1], at[0] + row * pitches[0], count[0]);
    else
        (steps[0] ? pc_kernels()->move->strided : pc_kernels()->move->fill)(&(pc_tile){
            at[1], at[0], count[1], count[0], pc_itemsize(value->dtype), pitches[1], steps[1], pitches[0], steps[0]});
}

/* The lines of the next tile's operands, which are asked for a few at a time between this tile's phases. Otherwise
 * memory would stand idle during all but one of them. */
enum { MAX_RUNS = 32 };

typedef struct {
    int count, at;
    int64_t share;
    struct {
        const char *next, *end;
    } runs[MAX_RUNS];
} lookahead;

static void look_ahead(lookahead *ahead, const pc_job *job, const int64_t *corner)
{
    int64_t next[PC_MAX_RANK], bytes = 0;
    const pc_grid *grid = &job->grid;
    for (int axis = 0; axis < grid->ndim; axis++)
        next[axis] = corner[axis];
    pc_next_block(grid, next);
    ahead->count = ahead->at = 0;
    for (int turn = 0; turn < job->turn_count && ahead->count < MAX_RUNS; turn++) {
        const pc_value *value = &job->values[job->turns[turn]];
        if (!value->run_bytes || (value->is_held && pc_block_offset(grid, corner, value->strides) ==
                                                        pc_block_offset(grid, next, value->strides)))
            continue;
        const char *start = value->data + pc_block_offset(grid, next, value->strides) + value->run_start;
        for (int run = 0; run < value->runs && ahead->count < MAX_RUNS; run++, start += value->strides[job->axes[0]]) {
            ahead->runs[ahead->count].next = start, ahead->runs[ahead->count++].end = start + value->run_bytes;
            bytes += value->run_bytes;
        }
    }
    ahead->share = pc_divide_up(bytes, job->phases);
}

static inline void prefetch_some(lookahead *ahead)
{
    for (int64_t left = ahead->share; left > 0 && ahead->at < ahead->count;) {
        const char *next = ahead->runs[ahead->at].next, *end = ahead->runs[ahead->at].end;
        for (; left > 0 && next < end; next += PC_LINE, left -= PC_LINE)
            __builtin_prefetch(next, 0, 2);
        ahead->runs[ahead->at].next = next;
        ahead->at += next >= end;
    }
}

void pc_walk(const void *context, int64_t first_piece, int64_t end_piece)
{
    const pc_job *job = context;
    const pc_grid *grid = &job->grid;
    pc_workspace *workspace = pc_get_workspace();
    /* Where each value lies; then where the operand does, of a load that a chain picks from. */
    char *memory = pc_borrow(workspace, job->thread_bytes), **places = (char **)memory;
    intptr_t *held = (intptr_t *)places + 2 * job->count; /* which tile of its operand a held stage has */
    for (int k = 0; k < job->count; k++) {
        places[k] = job->values[k].in_place ? job->values[k].data : memory + job->values[k].stage;
        held[k] = INTPTR_MIN;
    }

    lookahead ahead;
    ahead.share = ahead.count = ahead.at = 0;
    int64_t corner[PC_MAX_RANK], part = job->parts == 1 ? 0 : first_piece % job->parts;
    pc_seek_block(grid, corner, first_piece ? first_piece / job->parts * job->depth + part * job->per_piece : 0);
    for (int64_t piece = first_piece; piece < end_piece; piece++, part = part + 1 == job->parts ? 0 : part + 1) {
        int64_t tiles = pc_min(job->per_piece, job->depth - part * job->per_piece);
        for (int64_t tile = 0; tile < tiles; tile++, pc_next_block(grid, corner)) {
            int size = pc_size_of_tile(job, corner);
            if (job->phases)
                look_ahead(&ahead, job, corner);
            for (int turn = 0; turn < job->turn_count; turn++) {
                int k = job->turns[turn];
                const pc_value *value = &job->values[k];
                const pc_call *call = &value->calls[size];
                int64_t shift = value->data ? pc_block_offset(grid, corner, value->strides) : 0;
                if (value->data)
                    places[value->in_place ? k : job->count + k] = value->data + shift;
                if (value->is_phase)
                    prefetch_some(&ahead);
                if (value->chain >= 0) {
                    if (value->chain == k)
                        job->chains->run[value->is_wide](call->program, places, call->count[0], call->even);
                    continue;
                }
                if (value->action == PC_LOAD || value->action == PC_STORE) {
                    if (!value->in_place && !(value->is_held && held[k] == 4 * shift + size))
                        transfer(job, value, size, places[value->arity ? value->inputs[0] : k], shift);
                    held[k] = 4 * shift + size;
                    continue;
                }
                char *at[PC_MAX_OPERANDS];
                for (int input = 0; input < value->arity; input++)
                    at[input] = places[value->inputs[input]];
                at[value->arity] = places[k];
                if (value->action != PC_FOLD) {
                    compute(value, call, at);
                    continue;
                }
                pc_total *totals = job->parts > 1 ? value->fold.partials + piece * grid->block[job->kept_axis]
                                                  : (pc_total *)(memory + value->fold.totals);
                pc_fold_a_tile(job, value, call, at, memory, corner, totals, tile == 0);
                if (job->parts == 1 && tile == tiles - 1)
                    pc_finish_fold(job, value, corner, totals, places[k]);
            }
        }
    }
    pc_end_stream(job->streams ? PC_IN_MEMORY : PC_IN_CORE);
    pc_give_back(workspace, memory);
}
