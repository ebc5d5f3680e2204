/* Products of a few rows and a weight, between guard pages, against sums of small integers. */
#include <string.h>

#include "check.h"
#include "math/product.h"

static int random_float_dtype(void)
{
    int dtype;
    do
        dtype = (int)random_below(PC_DTYPE_COUNT);
    while (pc_dtypes[dtype].compute != PC_FLOAT32);
    return dtype;
}

/* Powers of two, so that every dtype holds them and no sum rounds. */
static void fill(const pc_layout *matrix, float *values)
{
    for (int64_t k = 0; k < element_count(matrix); k++) {
        values[k] = (float)RANDOM_OF(1, 2, 4, 8);
        reference_cast(matrix->dtype, element_at(matrix, k), PC_FLOAT32, (char *)&values[k]);
    }
}

CHECK(products_are_exact_and_stay_in_their_buffers, EACH_ISA)
{
    enum { MOST_ROWS = 70, MOST_SIDE = 150, ANYHOW = PERMUTE | STEP | CROP | FLIP | MISALIGN };
    static float left[MOST_ROWS * MOST_SIDE], right[MOST_SIDE * MOST_SIDE];
    for (int round = 0; round <= rounds / 10; round++) {
        int64_t count = 1 + random_below(RANDOM_OF(8, 8, MOST_ROWS));
        int64_t depth = 1 + random_below(MOST_SIDE), columns = 1 + random_below(MOST_SIDE);
        array rows, weight, out;
        array_new(&rows, random_float_dtype(), 2, (int64_t[]){count, depth}, ANYHOW);
        array_new(&weight, random_float_dtype(), 2, (int64_t[]){depth, columns}, RANDOM_OF(PERMUTE, ANYHOW));
        array_new(&out, PC_FLOAT32, 2, (int64_t[]){count, columns}, ANYHOW);
        fill(&rows.layout, left), fill(&weight.layout, right);
        REQUIRE(pc_multiply(&out.layout, &rows.layout, &weight.layout), "no memory");
        for (int64_t at = 0; at < count * columns; at++) {
            float expected = 0, found;
            for (int64_t k = 0; k < depth; k++)
                expected += left[at / columns * depth + k] * right[k * columns + at % columns];
            memcpy(&found, element_at(&out.layout, at), sizeof found);
            REQUIRE(found == expected, "round %d, element %lld: %g, not %g", round, (long long)at, found, expected);
        }
        guarded_free(rows.buffer), guarded_free(weight.buffer), guarded_free(out.buffer);
    }
}
