/* Gathers runs of float ops, with the casts and loads around them, into chains, and writes their programs. */
#include <string.h>

#include "job.h"
#include "kernels.h"

enum {
    MAX_MEMBERS = 48,  /* whose spilled blocks could fill L1 */
    MAX_TABLES = 16,   /* that are remembered, for operands that lie alike to share */
};

static int is_plain_float(int dtype)
{
    return dtype == PC_FLOAT32 || dtype == PC_FLOAT64;
}

static int lanes_of(const pc_job *job, int is_wide)
{
    return job->chains->vector_bytes / (is_wide ? 8 : 4);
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
    int64_t width = lanes_of(job, maker->is_wide) * pc_itemsize(store->dtype), run = pc_itemsize(store->dtype);
    int last = job->axes[job->rank - 1];
    uintptr_t bits = (uintptr_t)store->data;
    if (job->chains_rows) /* every row, and every tile's part of one, is whole vectors */
        bits |= (uintptr_t)((job->grid.shape[last] | job->grid.block[last]) * run);
    for (int axis = 0; axis < job->grid.ndim; axis++)
        bits |= axis == last ? 0 : (uintptr_t)store->strides[axis];
    return !(bits & (uintptr_t)(width - 1)) && job->chains_rows;
}

/* Whether two vectors' worth of bytes hold the elements of one. */
static int can_pick(const pc_job *job, const pc_value *load, int is_wide)
{
    int64_t step = pc_magnitude(step_of(job, load)), size = pc_itemsize(load->dtype);
    return load->action == PC_LOAD && job->chains_rows && step >= size && load->dtype != PC_FLOAT16 &&
           step * (lanes_of(job, is_wide) - 1) + size <= 2 * job->chains->vector_bytes && suits_table(job, load);
}

static int widens(int to, int from)
{
    if (pc_is_real_float(from))
        return to == PC_FLOAT64 ? from == PC_FLOAT32 || from == PC_BFLOAT16 : to == PC_FLOAT32 && (from == PC_FLOAT16 || from == PC_BFLOAT16);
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
    return widens(value->dtype, value->from) ? value->dtype : narrows(value->dtype, value->from) ? value->from : -1;
}

/* A lone op is as fast by its own loop, and so are loads and casts that no op is between. */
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

void pc_form_chains(pc_job *job)
{
    pc_value *values = job->values;
    int sides = pc_short_sides(job), first = -1, members = 0, is_wide = 0;
    int64_t shortest = pc_extent_of(job, job->rank - 1, sides), columns = job->grid.block[job->axes[job->rank - 1]];
    job->chains = PC_BEST(arithmetic->chain);
    job->chains_rows = !job->is_flat || (shortest >= PC_MAX_LANES && (columns % PC_MAX_LANES == 0 || columns >= 3 * PC_MAX_LANES));
    for (int k = 0; !job->chains_rows && k < job->rank - 1; k++)
        shortest *= pc_extent_of(job, k, sides);
    if (shortest < PC_MAX_LANES || job->takes_any_step)
        return;
    for (int at = 0; at < job->count; at++) /* what lies anywhere may become an operand */
        if (values[at].data && values[at].action != PC_FOLD && !suits_table(job, &values[at]))
            values[at].needs_stage = 1;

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

    for (int at = 0, latest = -1; at < job->count; at++) {
        pc_value *value = &values[at];
        for (int k = 0; k < value->arity; k++) {
            pc_value *input = &values[value->inputs[k]];
            input->last_chain = (int)pc_max(input->last_chain, value->chain);
            int is_cast = value->action == PC_CAST && widens(value->dtype, value->from);
            if (input->chain >= 0) {
                input->leaves |= input->chain != value->chain && (value->action != PC_STORE || input->stores++);
                int repeats = k && value->action == PC_LOOP && value->inputs[0] == value->inputs[1] && value->step->loop->chain_op != PC_DO_MULTIPLY &&
                              value->step->loop->chain_op != PC_DO_SQRT;
                input->is_put |= input->chain != value->chain || value->inputs[k] != latest || repeats;
            } else if (input->action == PC_LOAD) {
                int takes = is_cast ? can_pick(job, input, value->is_wide) || (step_of(job, input) && pc_chain_can_use(job, input))
                                    : pc_chain_can_use(job, input);
                input->leaves |= value->chain < 0 || !takes;
            }
        }
        if (value->chain >= 0) {
            job->has_chains = 1;
            job->traffic -= (value->action == PC_LOAD ? 0 : value->action == PC_LOOP ? 5 : 3) * pc_itemsize(value->dtype) / 2;
            value->is_put |= value->dtype != (value->is_wide ? PC_FLOAT64 : PC_FLOAT32);
            latest = value->action == PC_CAST && narrows(value->dtype, value->from) ? value->inputs[0] : at;
        }
    }
}

typedef struct {
    pc_job *job;
    int size, is_wide, vectors, table_count, failed;
    int64_t extents[PC_MAX_RANK];
    struct {
        int64_t strides[3];
        int is_wide;
        const int32_t *offsets;
        uint64_t even;
    } tables[MAX_TABLES];
    uint64_t even;
    pc_instruction *next;
} writer;

/* Lists the vectors of a tile, and returns how many. A row's last one ends with it. The one that it overlaps goes in
 * the same block, as do the repeats that fill blocks up; so a result may lie where an operand did. */
static int list_vectors(const writer *w, const int64_t *strides, int32_t *offsets)
{
    const pc_job *job = w->job;
    int last = job->rank - 1, outer = job->chains_rows ? last : 0, count = 0, block = job->chains->block;
    int64_t lanes = lanes_of(job, w->is_wide), index[PC_MAX_RANK], start = 0, step = strides[last];
    int64_t columns = pc_product(job->rank - outer, w->extents + outer);
    for (int k = 0; k < outer; k++)
        index[k] = 0;
    for (int k = 0; k >= 0;) {
        for (int64_t column = 0; column < columns; column += lanes) {
            int64_t left = columns - column - lanes;
            if (left > 0 && left < lanes && (count + 1) % block == 0)
                offsets[count] = offsets[count - 1], count++;
            offsets[count++] = (int32_t)(start + (column + pc_min(left, 0)) * step);
        }
        for (k = outer - 1; k >= 0 && ++index[k] == w->extents[k]; k--)
            start -= (w->extents[k] - 1) * strides[k], index[k] = 0;
        start += k < 0 ? 0 : strides[k];
    }
    for (; count % block; count++)
        offsets[count] = offsets[count - 1];
    return count;
}

static const int32_t *table_for(writer *w, const int64_t *strides)
{
    pc_job *job = w->job;
    size_t bytes = (size_t)job->rank * sizeof *strides;
    for (int k = 0; k < w->table_count; k++)
        if (w->tables[k].is_wide == w->is_wide && !memcmp(w->tables[k].strides, strides, bytes))
            return w->vectors = w->tables[k].offsets[-1], w->even &= w->tables[k].even, w->tables[k].offsets;
    int64_t rows = job->chains_rows ? pc_product(job->rank - 1, w->extents) : 1;
    int64_t most = pc_product(job->rank, w->extents) / lanes_of(job, w->is_wide) + 2 * rows + PC_MAX_BLOCK;
    int32_t *offsets = pc_take(job, (most + 1) * (int64_t)sizeof *offsets);
    if (!offsets)
        return w->failed = 1, NULL;
    offsets[0] = w->vectors = list_vectors(w, strides, offsets + 1);
    uint64_t even = ~(uint64_t)0;
    int64_t stride = strides[job->rank - 1] * lanes_of(job, w->is_wide), block = job->chains->block;
    for (int first = 1, bit = 0; first <= w->vectors && bit < 64; first += block, bit++)
        for (int k = first + 1; k < first + block; k++)
            even &= ~((uint64_t)(offsets[k] - offsets[k - 1] != stride) << bit);
    w->even &= even;
    if (job->rank <= 3 && w->table_count < MAX_TABLES) {
        memcpy(w->tables[w->table_count].strides, strides, bytes);
        w->tables[w->table_count].is_wide = w->is_wide, w->tables[w->table_count].even = even;
        w->tables[w->table_count++].offsets = offsets + 1;
    }
    return offsets + 1;
}

#define SIXTEEN(n) {0, n, 2 * n, 3 * n, 4 * n, 5 * n, 6 * n, 7 * n, 8 * n, 9 * n, 10 * n, 11 * n, 12 * n, 13 * n, 14 * n, 15 * n}
static const int32_t one_block[][PC_MAX_BLOCK] = {SIXTEEN(16), SIXTEEN(32), SIXTEEN(64)};

static pc_instruction *emit(writer *w, int code)
{
    *w->next = (pc_instruction){code, .table = one_block[0]};
    return w->next++;
}

/* An instruction on a value's memory, or with `from_operand` on what a load reads. Returns the step between its lanes. */
static int64_t emit_on(writer *w, int code, int position, int from_operand)
{
    const pc_job *job = w->job;
    const pc_value *value = &job->values[position];
    pc_instruction *instruction = emit(w, code);
    int64_t strides[PC_MAX_RANK];
    instruction->place = from_operand ? job->count + position : position;
    if (value->chain >= 0 && !value->leaves && !value->stores && !from_operand) { /* only a block of it is ever needed */
        instruction->table = one_block[job->chains->vector_bytes / 32];
        instruction->stride = job->chains->vector_bytes;
        return pc_itemsize(value->dtype);
    }
    pc_stage_strides(job, value, w->size, strides);
    for (int k = 0; (value->in_place || from_operand) && k < job->rank; k++)
        strides[k] = w->extents[k] > 1 ? value->strides[job->axes[k]] : 0;
    if (!job->chains_rows && value->spans)
        strides[job->rank - 1] = pc_itemsize(value->dtype);
    if (value->spans)
        instruction->table = table_for(w, strides), instruction->advances = -1;
    instruction->stride = (int)(strides[job->rank - 1] * lanes_of(job, w->is_wide));
    return value->spans ? strides[job->rank - 1] : 0;
}

static void emit_with(writer *w, int code, int operand)
{
    if (!emit_on(w, code, operand, 0))
        w->next[-1].code += w->job->values[operand].spans ? PC_NUMBERS : PC_ONE_NUMBER;
}

/* Takes elements of `dtype` at any step that suits. */
static void emit_take(writer *w, int position, int dtype, int from_operand)
{
    static const int adjacent[PC_DTYPE_COUNT] = {
        [PC_INT8] = PC_DO_TAKE_INT8, [PC_UINT8] = PC_DO_TAKE_UINT8, [PC_INT16] = PC_DO_TAKE_INT16,
        [PC_UINT16] = PC_DO_TAKE_UINT16, [PC_FLOAT16] = PC_DO_TAKE_FLOAT16, [PC_BFLOAT16] = PC_DO_TAKE_BFLOAT16,
    };
    int step = (int)emit_on(w, adjacent[dtype], position, from_operand), size = pc_itemsize(dtype);
    if (step == size && adjacent[dtype] && !w->is_wide)
        return;
    pc_pattern *pattern = pc_take(w->job, sizeof *pattern);
    if (!pattern) {
        w->failed = 1;
        return;
    }
    int bytes = w->job->chains->vector_bytes, lanes = lanes_of(w->job, w->is_wide), window = bytes / 8, words = size == 8 ? 2 : 1;
    int low = (int)pc_min(0, step * (lanes - 1)), span = (int)pc_magnitude(step) * (lanes - 1) + size;
    for (w->next[-1].code = PC_DO_PICK; 2 * window < span || window < size; window *= 2)
        w->next[-1].code++;
    *pattern = (pc_pattern){.windows = {low, low + span - window}};
    for (int lane = 0; lane < lanes * words; lane++) {
        int at = lane / words * step + lane % words * 4 - low;
        if (at >= window)
            at += (window == bytes ? bytes : bytes / 2) - (span - window);
        pattern->words[lane] = (uint32_t)at / 4, pattern->shifts[lane] = size >= 4 ? 0 : 8 * (uint32_t)(4 - size - at % 4);
    }
    w->next[-1].pattern = pattern;
    if (dtype != (w->is_wide ? PC_FLOAT64 : PC_FLOAT32)) {
        int kind = pc_dtypes[dtype].kind;
        emit(w, kind == 'i' ? PC_DO_FROM_SIGNED : kind == 'u' ? PC_DO_FROM_UNSIGNED : kind == 'b' ? PC_DO_FROM_BOOL : PC_DO_FROM_FLOAT)->spare = 32 - 8 * size;
    }
}

/* The first instruction to read a large operand is followed by one that asks for the same part of the next tile. */
static void emit_prefetch(writer *w, int position)
{
    const pc_job *job = w->job;
    pc_value *load = &job->values[position];
    if (load->action != PC_LOAD || !load->prefetches || job->footprint < PC_PREFETCH_FROM || load->prefetched == w->size + 1 || !(load->in_place || load->chain >= 0))
        return;
    int64_t ahead = load->strides[job->turning] * job->grid.block[job->turning];
    load->prefetched = w->size + 1;
    if (pc_magnitude(ahead) > INT32_MAX)
        return;
    emit_on(w, PC_DO_PREFETCH, position, !load->in_place);
    w->next[-1].ahead = (int)ahead;
}

/* `held` is the value in the registers. Returns the one that is there afterwards. */
static int emit_value(writer *w, int position, int held)
{
    const pc_value *value = &w->job->values[position];
    static const int swapped[PC_DO_END] = {
        [PC_DO_SUBTRACT] = PC_DO_SUBTRACT_FROM, [PC_DO_DIVIDE] = PC_DO_DIVIDE_INTO, [PC_DO_MAXIMUM] = PC_DO_AT_LEAST,
        [PC_DO_MINIMUM] = PC_DO_AT_MOST,
    };
    int left = value->inputs[0], right = value->inputs[value->arity > 1], put = PC_DO_PUT, made = position;
    if (value->action == PC_LOAD) {
        emit_take(w, position, value->dtype, 1);
    } else if (value->action == PC_CAST && widens(value->dtype, value->from)) {
        emit_take(w, left, value->from, 0);
    } else {
        int op = value->action == PC_LOOP ? value->step->loop->chain_op : 0;
        if (held == right && held != left) {
            op = swapped[op] ? swapped[op] : op;
            right = left;
        } else if (held != left) {
            emit_with(w, PC_DO_TAKE, left);
        }
        if (value->action == PC_CAST)
            made = left, put = value->dtype == PC_FLOAT16 ? PC_DO_PUT_FLOAT16 : value->dtype == PC_BFLOAT16 ? PC_DO_PUT_BFLOAT16 : PC_DO_PUT_FLOAT32;
        else if (op >= PC_DO_SQUARE || (op == PC_DO_MULTIPLY && value->inputs[0] == value->inputs[1]))
            emit(w, op == PC_DO_MULTIPLY ? PC_DO_SQUARE : op);
        else
            emit_with(w, op, right);
        if (value->arity == 3)
            emit_with(w, PC_DO_AT_MOST, value->inputs[2]);
    }
    for (int k = -1; k < value->arity; k++)
        emit_prefetch(w, k < 0 ? position : value->inputs[k]);
    if (value->is_put)
        emit_on(w, put + value->streams, position, 0);
    return made;
}

int pc_compile_chains(pc_job *job, int size)
{
    writer w;
    w.job = job, w.size = size, w.table_count = w.failed = 0;
    for (int k = 0; k < job->rank; k++)
        w.extents[k] = pc_extent_of(job, k, size);
    for (int first = 0; first < job->count; first++) {
        int last = job->values[first].chain, held = -1;
        if (last < 0)
            continue;
        pc_call *call = &job->values[last].calls[size];
        if (!(call->program = w.next = pc_take(job, (5 * (last - first + 1) + 1) * (int64_t)sizeof(pc_instruction))))
            return 0;
        w.is_wide = job->values[last].is_wide, w.vectors = job->chains->block, w.even = ~(uint64_t)0;
        for (; first <= last; first++)
            if (job->values[first].chain == last)
                held = emit_value(&w, first, held);
        emit(&w, PC_DO_END);
        call->count[0] = w.vectors, call->even = w.even;
        first = last;
    }
    return !w.failed;
}
