/* Random passes of many steps between guard pages, against scalar code that does one step at a time. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "tiles/pass.h"

enum { MAX_STEPS = 100, MAX_ARRAYS = 40, SAMPLES = 1000, OF_OUTPUT = PERMUTE | STEP | CROP | FLIP | MISALIGN };
enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, MAXIMUM, MINIMUM, SQRT, NEGATIVE, ABS, CLIP, OP_COUNT };
static const char *const names[] = {"add",     "subtract", "multiply", "divide", "maximum",
                                    "minimum", "sqrt",     "negative", "abs",    "clip"};

static double rounded(int dtype, double value)
{
    char bytes[8];
    reference_cast(dtype, bytes, PC_FLOAT64, (char *)&value);
    reference_cast(PC_FLOAT64, (char *)&value, dtype, bytes);
    return value;
}

/* Rounding these from a double gives the float's own result. */
static double apply(int op, const double *x)
{
    double a = x[0], b = x[1], raised = b != b || b > a ? b : a;
    const double results[OP_COUNT] = {
        a + b, a - b, a * b, a / b, a != a || a > b ? a : b, a != a || a < b ? a : b, sqrt(a), -a, fabs(a),
        x[2] != x[2] || x[2] < raised ? x[2] : raised,
    };
    return results[op];
}

/* It stands in for a loop of NumPy's. */
static void run_scalar(char **at, const intptr_t *count, const intptr_t *steps, void *data)
{
    int op = (int)(intptr_t)data / 2, is_wide = (intptr_t)data % 2, inputs = op == CLIP ? 3 : op >= SQRT ? 1 : 2;
    for (intptr_t i = 0; i < *count; i++) {
        double x[3] = {0};
        for (int k = 0; k < inputs; k++)
            x[k] = is_wide ? *(double *)(at[k] + i * steps[k]) : *(float *)(at[k] + i * steps[k]);
        char *out = at[inputs] + i * steps[inputs];
        is_wide ? (*(double *)out = apply(op, x)) : (*(float *)out = (float)apply(op, x));
    }
}

typedef struct {
    int ndim, count, array_count, ops[MAX_STEPS];
    int64_t shape[ARRAY_RANK];
    pc_step steps[MAX_STEPS];
    pc_loop loops[MAX_STEPS];
    pc_layout layouts[MAX_STEPS];
    array arrays[MAX_ARRAYS];
} program;

static double value_of(const program *p, const double *values, int at, int64_t index)
{
    const pc_step *step = &p->steps[at];
    double x[3] = {0};
    if (step->action == PC_LOAD) {
        reference_cast(PC_FLOAT64, (char *)x, step->dtype, element_at(&p->layouts[at], index));
        return x[0];
    }
    if (step->action == PC_FOLD) { /* of a load, which keeps this quick */
        int64_t length = p->shape[p->ndim - 1];
        double best = -INFINITY;
        for (int64_t k = 0; k < length; k++)
            best = apply(MAXIMUM, (double[3]){best, value_of(p, NULL, step->inputs[0], index - index % length + k)});
        return best;
    }
    if (step->action != PC_LOOP && pc_is_integer(step->dtype) && pc_is_integer(p->steps[step->inputs[0]].dtype)) {
        int64_t whole = (int64_t)values[step->inputs[0]];
        return step->dtype == PC_UINT8 ? (uint8_t)whole : (int16_t)whole;
    }
    if (step->action != PC_LOOP)
        return rounded(step->dtype, values[step->inputs[0]]);
    for (int k = 0; k < step->loop->inputs; k++)
        x[k] = rounded(step->loop->dtypes[k], values[step->inputs[k]]);
    return rounded(step->dtype, rounded(step->loop->dtypes[0], apply(p->ops[at], x)));
}

static int add_operand(program *p, int action, pc_layout layout, int input)
{
    p->layouts[p->count] = layout;
    p->steps[p->count] = (pc_step){action, layout.dtype, {input}, layout.data, layout.strides, NULL, NULL};
    return p->count++;
}

static int add_load(program *p, int dtype, int liberties, int is_number)
{
    array *a = &p->arrays[p->array_count++];
    array_new(a, dtype, is_number ? 0 : p->ndim, p->shape, liberties);
    if (is_number)
        memset(a->strides, 0, sizeof a->strides), a->layout.ndim = p->ndim, a->layout.shape = p->shape;
    /* Random bits are mostly huge or tiny floats, from which a chain soon makes nothing but NaNs. */
    for (int64_t at = 0, size = pc_itemsize(dtype); size >= 4 && pc_is_real_float(dtype) && at + size <= a->buffer.size;
         at += size)
        a->buffer.bytes[at + size - 1] = (char)((a->buffer.bytes[at + size - 1] & 0x80) | 0x40),
                                    a->buffer.bytes[at + size - 2] &= 0x3f;
    return add_operand(p, PC_LOAD, a->layout, 0);
}

static int random_input(program *p, int dtype)
{
    int roll = (int)random_below(10);
    if (p->count && (roll < 6 || p->array_count > MAX_ARRAYS - 8))
        return roll < 4 ? p->count - 1 : (int)random_below(p->count);
    int liberties = (int)RANDOM_OF(0, 0, CROP, STEP, STEP | FLIP | CROP, BROADCAST, (int)random_bits() & 63);
    return add_load(
        p,
        roll < 8 ? dtype
                 : (int)RANDOM_OF(random_below(PC_INT64), PC_UINT8 + random_below(3), PC_FLOAT16 + random_below(4)),
        liberties, roll == 6);
}

static void add_random_step(program *p, int dtype)
{
    int op = (int)RANDOM_OF(ADD, SUBTRACT, MULTIPLY, random_below(OP_COUNT), random_below(OP_COUNT + 3));
    int inputs[3] = {random_input(p, dtype)};
    if (op >= OP_COUNT) {
        p->steps[p->count++] =
            (pc_step){PC_CAST,     (int)RANDOM_OF(PC_FLOAT16, PC_BFLOAT16, PC_FLOAT32, PC_FLOAT64, PC_INT16),
                      {inputs[0]}, NULL,
                      NULL,        NULL,
                      NULL};
        return;
    }
    inputs[1] = op < SQRT ? random_input(p, dtype) : inputs[0];
    for (int k = 1; op == CLIP && k < 3; k++)
        inputs[k] = p->array_count < MAX_ARRAYS - 8 ? add_load(p, dtype, 0, random_below(5) > 0) : 0;
    pc_loop *loop = &p->loops[p->count];
    *loop = pc_find_loop(names[op], dtype, 0);
    if (!loop->run)
        *loop = (pc_loop){run_scalar,
                          (void *)(intptr_t)(2 * op + (dtype == PC_FLOAT64)),
                          op == CLIP   ? 3
                          : op >= SQRT ? 1
                                       : 2,
                          {dtype, dtype, dtype, dtype},
                          0,
                          0,
                          1,
                          loop->chain_op};
    p->ops[p->count] = op;
    p->steps[p->count++] = (pc_step){PC_LOOP, dtype, {inputs[0], inputs[1], inputs[2]}, NULL, NULL, loop, NULL};
}

/* To new arrays, to the channels of one, or over the first load. */
static void add_stores(program *p, int dtype)
{
    int made = p->count, planes = (int)RANDOM_OF(0, 0, 0, 2, 3, 4),
        stored = (int)RANDOM_OF(dtype, dtype, PC_FLOAT32, PC_FLOAT16, PC_BFLOAT16, PC_UINT8);
    if (!random_below(4))
        add_operand(p, PC_STORE, p->layouts[0], made - 1);
    array *a = &p->arrays[p->array_count++];
    p->shape[p->ndim] = planes ? planes : 1;
    array_new(a, stored, p->ndim + 1, p->shape,
              planes ? 0 : (int)RANDOM_OF(0, 0, CROP, (int)random_bits() & OF_OUTPUT));
    for (int k = 0; k < p->shape[p->ndim]; k++) {
        pc_layout plane = {a->layout.data + k * a->strides[p->ndim], p->shape, a->strides, p->ndim, stored};
        add_operand(p, PC_STORE, plane, k < made ? made - 1 - k : 0);
    }
}

static void check_pass(int64_t elements, int most_steps)
{
    static program p;
    static const pc_reduction largest = {PC_MAX, 1, 0};
    int dtype = (int)RANDOM_OF(PC_FLOAT32, PC_FLOAT32, PC_FLOAT64), folds = !random_below(4);
    p.ndim = 1 + (int)random_below(3), p.count = p.array_count = 0;
    p.shape[p.ndim - 1] = RANDOM_OF(3, 16, 17, 32, 50, 64, 224, 257, 1000, 2051, 4096, 1 + random_below(300));
    p.shape[p.ndim > 2] = p.ndim > 2 ? 2 + random_below(9) : p.shape[0];
    p.shape[0] = p.ndim == 1 ? elements : 2 + elements / p.shape[p.ndim - 1] / (p.ndim > 2 ? p.shape[1] : 1);
    folds &= p.ndim > 1 && p.shape[p.ndim - 1] < 300;
    add_load(&p, dtype, (int)RANDOM_OF(0, 0, CROP, STEP | FLIP), 0);
    if (folds)
        p.steps[p.count++] = (pc_step){PC_FOLD, dtype, {0}, NULL, NULL, NULL, &largest};
    for (int64_t left = 1 + random_below(most_steps); left-- && p.count < MAX_STEPS - 12;)
        add_random_step(&p, random_below(12) ? dtype : PC_FLOAT32 + PC_FLOAT64 - dtype);
    int made = p.count;
    add_stores(&p, dtype);

    static double expected[SAMPLES][5];
    int64_t size = element_count(&p.layouts[0]), indices[SAMPLES], samples = folds ? SAMPLES / 10 : SAMPLES;
    for (int k = 0; k < samples; k++) {
        double values[MAX_STEPS];
        indices[k] = k < 40 ? size - 1 - k : random_below(size);
        for (int at = 0; at < p.count; at++)
            values[at] = value_of(&p, values, at, indices[k]);
        memcpy(expected[k], values + made, (size_t)(p.count - made) * sizeof(double));
    }
    pc_pass pass = {p.ndim, p.count, p.shape, p.steps, folds ? (uint64_t)1 << (p.ndim - 1) : 0};
    pc_outcome outcome = pc_run_pass(&pass);
    REQUIRE(outcome == PC_DONE || (folds && outcome == PC_TOO_LARGE), "the pass did not run");
    for (int k = 0; outcome == PC_DONE && k < samples; k++) {
        for (int at = made; at < p.count; at++) {
            double actual, wanted = expected[k][at - made];
            reference_cast(PC_FLOAT64, (char *)&actual, p.steps[at].dtype, element_at(&p.layouts[at], indices[k]));
            if (actual == wanted ? !signbit(actual) == !signbit(wanted) : actual != actual && wanted != wanted)
                continue;
            array_print("result", &p.layouts[at]);
            REQUIRE(0, "step %d of %d stored %g at %" PRId64 ", not %g", at, p.count, actual, indices[k], wanted);
        }
    }
    while (p.array_count)
        guarded_free(p.arrays[--p.array_count].buffer);
}

CHECK(a_pass_gives_what_its_steps_give_one_by_one, EACH_ISA)
{
    for (rounds /= 10; rounds--;)
        check_pass(rounds % 8 ? 8200 + random_below(20000) : 1 + random_below(200000) + 40, rounds % 10 ? 8 : 70);
}

CHECK(so_does_one_that_streams_and_prefetches, EACH_ISA)
{
    for (rounds = 1 + rounds / 400; rounds--;)
        check_pass(3 << 20, 3);
}
