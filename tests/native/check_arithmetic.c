/* Elementwise loops and reductions on random layouts between guard pages, against scalar code. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "runtime/isa.h"
#include "math/arithmetic_kernels.h"
#include "tiles/pass.h"

enum { OF_OUTPUT = PERMUTE | STEP | CROP | FLIP | MISALIGN };

static double value_at(const pc_layout *layout, int64_t index)
{
    double value;
    reference_cast(PC_FLOAT64, (char *)&value, layout->dtype, element_at(layout, index));
    return value;
}

static double rounded(int dtype, double value)
{
    char bytes[8];
    reference_cast(dtype, bytes, PC_FLOAT64, (char *)&value);
    reference_cast(PC_FLOAT64, (char *)&value, dtype, bytes);
    return value;
}

static int same(double a, double b)
{
    return a == b || (a != a && b != b);
}

/* Half of the arrays are packed, since those are what the kernels read in place. */
static void random_array(array *a, int dtype, int ndim, const int64_t *shape, int allowed)
{
    array_new(a, dtype, ndim, shape, random_below(2) ? (int)random_bits() & allowed : 0);
}

static const char *const op_names[] = {
    "sqrt", "add", "subtract", "multiply", "divide", "maximum", "minimum",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
};
enum { HALF_OP_COUNT = sizeof op_names / sizeof *op_names };

static float apply(int op, float a, float b)
{
    float unordered = a != a || b != b ? NAN : 0;
    const float results[HALF_OP_COUNT] = {
        sqrtf(a), a + b, a - b, a * b, a / b, (a > b ? a : b) + unordered, (a < b ? a : b) + unordered,
        a < b, a <= b, a > b, a >= b, a == b, a != b,
    };
    return results[op];
}

CHECK(half_loops_round_once, EACH_ISA)
{
    while (rounds--) {
        int64_t shape[ARRAY_RANK], still[ARRAY_RANK] = {0};
        int ndim = random_shape(shape, rounds % 50 ? 1500 : 100000), op = (int)random_below(HALF_OP_COUNT);
        int dtype = (int)RANDOM_OF(PC_FLOAT16, PC_BFLOAT16);
        array arrays[3];
        for (int k = 0; k < 3; k++)
            random_array(&arrays[k], k == 2 && op >= PC_LESS ? PC_BOOL : dtype, ndim, shape,
                         k == 2 ? OF_OUTPUT : OF_OUTPUT | BROADCAST);
        const pc_layout *operands[3] = {&arrays[0].layout, &arrays[1].layout, &arrays[2].layout};
        uint32_t bits = (uint32_t)random_bits();
        pc_layout number = {(char *)&bits, shape, still, ndim, PC_FLOAT32};
        if (op <= PC_DIVIDE && !random_below(3))
            operands[random_below(2)] = &number;

        pc_loop loop = pc_find_loop(op_names[op], dtype, (operands[0] == &number) + 2 * (operands[1] == &number));
        REQUIRE(pc_map(&loop, operands), "no memory");
        for (int64_t i = 0, count = element_count(operands[2]); i < count; i++) {
            double a = value_at(operands[0], i), b = value_at(operands[1], i), got = value_at(operands[2], i);
            REQUIRE(same(got, rounded(dtype, apply(op, (float)a, (float)b))), "op %d of %g and %g gave %g", op, a, b, got);
        }
        for (int k = 0; k < 3; k++)
            guarded_free(arrays[k].buffer);
    }
}

static void fill_from(const pc_layout *layout, const double *values, int64_t choices)
{
    for (int64_t i = 0, count = element_count(layout); i < count; i++)
        reference_cast(layout->dtype, element_at(layout, i), PC_FLOAT64, (const char *)&values[random_below(choices)]);
}

/* Folds each element into the result that it belongs to. With small integers every order gives the same. */
static void fold_slowly(int fold, double *totals, const pc_layout *in, const pc_layout *centres)
{
    for (int64_t i = 0, count = element_count(centres); i < count; i++)
        totals[i] = fold == PC_MAX ? -INFINITY : fold == PC_MIN || fold == PC_FIND ? INFINITY : fold == PC_PRODUCT;
    for (int64_t i = 0, count = element_count(in); i < count; i++) {
        int64_t target = 0, scale = 1, position = 0;
        for (int64_t axis = in->ndim - 1, rest = i; axis >= 0; rest /= in->shape[axis], scale *= centres->shape[axis--]) {
            if (centres->shape[axis] == 1)
                position += rest % in->shape[axis];
            else
                target += rest % in->shape[axis] * scale;
        }
        double x = value_at(in, i), centre = value_at(centres, target), total = totals[target];
        const double next[PC_FOLD_COUNT] = {
            total + x, fmax(total, x), fmin(total, x), total + (x - centre) * (x - centre), total * x,
            x == centre ? fmin(total, (double)position) : total,
        };
        totals[target] = next[fold];
    }
}

CHECK(reductions_meet_each_element_once, EACH_ISA)
{
    static const double values[] = {1, -1, 2, 3, -4, 5, 0, 7, -9, 11};
    while (rounds--) {
        int64_t shape[ARRAY_RANK], kept[ARRAY_RANK];
        int ndim = random_shape(shape, rounds % 50 ? 1500 : 100000), fold = (int)random_below(PC_FOLD_COUNT);
        int dtype = PC_FLOAT16 + (int)random_below(fold >= PC_PRODUCT ? 2 : 4), result = PC_FLOAT64;
        if (fold == PC_SUM && !random_below(3))
            dtype = (int)RANDOM_OF(PC_INT8, PC_INT64), result = PC_INT64;
        for (int axis = 0, searched = ndim ? (int)random_below(ndim) : 0; axis < ndim; axis++) {
            shape[axis] += !shape[axis];
            kept[axis] = (fold == PC_FIND ? axis == searched : random_below(2)) ? 1 : shape[axis];
        }
        array in, out, centres;
        random_array(&in, dtype, ndim, shape, OF_OUTPUT | BROADCAST);
        random_array(&out, result, ndim, kept, OF_OUTPUT);
        random_array(&centres, PC_FLOAT32, ndim, kept, OF_OUTPUT);
        fill_from(&in.layout, values, fold == PC_PRODUCT ? 2 : 10);
        fill_from(&centres.layout, values, 10);

        pc_reduction how = {fold, 1, 0};
        int centred = fold == PC_SQUARES || fold == PC_FIND;
        REQUIRE(pc_reduce(&how, &out.layout, &in.layout, centred ? &centres.layout : NULL) == PC_DONE,
                "the pass did not run");
        int64_t count = element_count(&out.layout);
        double *expected = malloc((size_t)count * sizeof *expected);
        fold_slowly(fold, expected, &in.layout, &centres.layout);
        for (int64_t i = 0; i < count; i++) {
            if (value_at(&out.layout, i) != expected[i]) {
                array_print("in", &in.layout), array_print("out", &out.layout);
                REQUIRE(0, "fold %d gave %g at %" PRId64 ", not %g", fold, value_at(&out.layout, i), i, expected[i]);
            }
        }
        free(expected);
        guarded_free(in.buffer), guarded_free(out.buffer), guarded_free(centres.buffer);
    }
}

CHECK(rounded_sums_are_the_same_on_every_isa, EACH_ISA)
{
    double values[64];
    for (int k = 0; k < 64; k++)
        values[k] = (double)random_below(1000000) / 7001;
    for (int isa = pc_get_isa(); rounds--;) {
        int64_t shape[2] = {1 + random_below(70), 1 + random_below(70)}, kept[2] = {shape[0], shape[1]};
        kept[random_below(2)] = 1;
        array in, out[2];
        random_array(&in, PC_FLOAT16 + (int)random_below(4), 2, shape, OF_OUTPUT);
        fill_from(&in.layout, values, 64);
        for (int k = 0; k < 2; k++) {
            array_new(&out[k], PC_FLOAT64, 2, kept, 0);
            pc_set_isa(k ? isa : PC_ISA_PORTABLE);
            REQUIRE(pc_reduce(&(pc_reduction){PC_SUM, 3, 0}, &out[k].layout, &in.layout, NULL) == PC_DONE,
                "the pass did not run");
        }
        REQUIRE(!memcmp(out[0].layout.data, out[1].layout.data, (size_t)out[0].buffer.size), "the bits differ");
        guarded_free(in.buffer), guarded_free(out[0].buffer), guarded_free(out[1].buffer);
    }
}
