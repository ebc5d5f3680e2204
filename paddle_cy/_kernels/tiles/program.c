/* Writes the chains' programs, and the tables of where their operands' vectors lie. */
#include <string.h>

#include "job.h"

enum { MAX_TABLES = 16 }; /* that are remembered, for operands that lie alike to share */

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
    int64_t lanes = pc_lanes(job, w->is_wide), index[PC_MAX_RANK], start = 0, step = strides[last];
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
    int64_t most = pc_product(job->rank, w->extents) / pc_lanes(job, w->is_wide) + 2 * rows + PC_MAX_BLOCK;
    int32_t *offsets = pc_take(job, (most + 1) * (int64_t)sizeof *offsets);
    if (!offsets)
        return w->failed = 1, NULL;
    offsets[0] = w->vectors = list_vectors(w, strides, offsets + 1);
    uint64_t even = ~(uint64_t)0;
    int64_t stride = strides[job->rank - 1] * pc_lanes(job, w->is_wide), block = job->chains->block;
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

/* An instruction on a value's memory, or with `from_operand` on what a load reads. Returns the step between its lanes.
 */
static int64_t emit_on(writer *w, int code, int position, int from_operand)
{
    const pc_job *job = w->job;
    const pc_value *value = &job->values[position];
    pc_instruction *instruction = emit(w, code);
    int64_t strides[PC_MAX_RANK];
    instruction->place = from_operand ? job->count + position : position;
    if (value->chain >= 0 && !value->leaves && !value->stores &&
        !from_operand) { /* only a block of it is ever needed */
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
    instruction->stride = (int)(strides[job->rank - 1] * pc_lanes(job, w->is_wide));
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
    int bytes = w->job->chains->vector_bytes, lanes = pc_lanes(w->job, w->is_wide), window = bytes / 8,
        words = size == 8 ? 2 : 1;
    int low = (int)pc_min(0, step * (lanes - 1)), span = (int)pc_magnitude(step) * (lanes - 1) + size;
    for (w->next[-1].code = PC_DO_PICK; 2 * window < span || window < size; window *= 2)
        w->next[-1].code++;
    *pattern = (pc_pattern){.windows = {low, low + span - window}};
    for (int lane = 0; lane < lanes * words; lane++) {
        int at = lane / words * step + lane % words * 4 - low;
        if (at >= window)
            at += (window == bytes ? bytes : bytes / 2) - (span - window);
        pattern->words[lane] = (uint32_t)at / 4,
        pattern->shifts[lane] = size >= 4 ? 0 : 8 * (uint32_t)(4 - size - at % 4);
    }
    w->next[-1].pattern = pattern;
    if (dtype != (w->is_wide ? PC_FLOAT64 : PC_FLOAT32)) {
        int kind = pc_dtypes[dtype].kind;
        emit(w, kind == 'i'   ? PC_DO_FROM_SIGNED
                : kind == 'u' ? PC_DO_FROM_UNSIGNED
                : kind == 'b' ? PC_DO_FROM_BOOL
                              : PC_DO_FROM_FLOAT)
            ->spare = 32 - 8 * size;
    }
}

/* The first instruction to read a large operand is followed by one that asks for the same part of the next tile. */
static void emit_prefetch(writer *w, int position)
{
    const pc_job *job = w->job;
    pc_value *load = &job->values[position];
    if (load->action != PC_LOAD || !load->prefetches || job->footprint < PC_PREFETCH_FROM ||
        load->prefetched == w->size + 1 || !(load->in_place || load->chain >= 0))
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
    } else if (value->action == PC_CAST && pc_chain_widens(value->dtype, value->from)) {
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
            made = left, put = value->dtype == PC_FLOAT16    ? PC_DO_PUT_FLOAT16
                               : value->dtype == PC_BFLOAT16 ? PC_DO_PUT_BFLOAT16
                                                             : PC_DO_PUT_FLOAT32;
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
