/* Gather, scatter, masks and select, against loops over single elements. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "index/gather.h"
#include "index/mask.h"
#include "runtime/pool.h"
#include "tiles/pass.h"

static int any_liberties(int allowed)
{
    return random_below(2) ? 0 : (int)random_bits() & (PERMUTE | STEP | CROP | FLIP | MISALIGN | allowed);
}

/* Most rounds are small, and a few are large enough for threads. */
static int64_t start_round(void)
{
    pc_set_num_threads((int)RANDOM_OF(1, 2, 3));
    return random_below(25) ? 4000 : 80000;
}

/* Appends `count` sides whose product is within `room`, and returns that product. */
static int64_t add_sides(int64_t *shape, int count, int64_t room)
{
    int64_t size = 1;
    for (int axis = 0; axis < count; size *= shape[axis++]) {
        int64_t side = RANDOM_OF(1 + random_below(4), 1 + random_below(20), 1 + random_below(room / size));
        shape[axis] = side <= room / size ? side : 1;
    }
    return size;
}

/* A copy of an array's whole buffer, in which an element is at the same distance from the start. */
static char *snapshot(const array *a)
{
    return memcpy(malloc((size_t)a->buffer.size), a->buffer.bytes, (size_t)a->buffer.size);
}

static char *twin(char *copy, const array *a, int64_t flat_index)
{
    return copy + (element_at(&a->layout, flat_index) - a->buffer.bytes);
}

static void require_equal(char *copy, const array *a, const char *what)
{
    if (memcmp(copy, a->buffer.bytes, (size_t)a->buffer.size))
        array_print(what, &a->layout);
    REQUIRE(!memcmp(copy, a->buffer.bytes, (size_t)a->buffer.size), "%s differs", what);
    free(copy);
}

/* A table of shape (outer, indexed, inner), and the flat position on the indexed axes of each point. */
typedef struct {
    array table;
    int dtype, dense_ndim;
    int64_t outer, indexed, inner, points, *positions, dense_shape[ARRAY_RANK];
} selection;

static int64_t in_table(const selection *s, int64_t in_dense)
{
    int64_t row = in_dense / s->inner;
    return (row / s->points * s->indexed + s->positions[row % s->points]) * s->inner + in_dense % s->inner;
}

static void require_gathered(const selection *s, const array *dense)
{
    for (int64_t i = 0; i < element_count(&dense->layout); i++)
        REQUIRE(!memcmp(element_at(&dense->layout, i), element_at(&s->table.layout, in_table(s, i)),
                        (size_t)pc_itemsize(s->dtype)),
                "element %lld was not gathered", (long long)i);
}

static char *expect_scattered(const selection *s, const array *dense, int add)
{
    char *expected = snapshot(&s->table);
    size_t size = (size_t)pc_itemsize(s->dtype);
    for (int64_t i = 0; i < element_count(&dense->layout); i++) {
        char *to = twin(expected, &s->table, in_table(s, i));
        uint64_t words[2] = {0}, before = 0;
        memcpy(words, element_at(&dense->layout, i), size);
        if (add)
            memcpy(&before, to, size);
        words[0] += before;
        memcpy(to, words, size);
    }
    return expected;
}

static void fill_indices(array *index, int64_t length)
{
    int dtype = index->layout.dtype, size = pc_itemsize(dtype);
    int64_t reach = size < 4 && length > 100 ? 100 : length;
    for (int64_t i = 0; i < element_count(&index->layout); i++) {
        int64_t value = (dtype <= PC_INT64 || size == 8) && random_below(4) == 0 ? -1 - random_below(reach)
                                                                                 : random_below(reach);
        memcpy(element_at(&index->layout, i), &value, (size_t)size);
    }
}

CHECK(gather_and_scatter, EACH_ISA)
{
    for (int round = 0; round < rounds / 2; round++) {
        selection s = {.dtype = (int)random_below(PC_DTYPE_COUNT)};
        int axis = (int)RANDOM_OF(0, 0, 1, 2), count = (int)RANDOM_OF(1, 1, 2, 3),
            inner = (int)random_below(3);
        int rank = (int)RANDOM_OF(1, 1, 2);
        int64_t room = start_round(), shape[ARRAY_RANK], *points = s.dense_shape + axis;
        s.outer = add_sides(shape, axis, room / 4);
        s.inner = add_sides(shape + axis + count, inner, room / 2 / s.outer);
        s.indexed = add_sides(shape + axis, count, room / s.outer / s.inner);
        s.points = add_sides(points, rank, room / s.outer / s.inner);
        memcpy(s.dense_shape, shape, 8 * (size_t)axis);
        memcpy(points + rank, shape + axis + count, 8 * (size_t)inner);
        array_new(&s.table, s.dtype, axis + count + inner, shape, any_liberties(0));

        array indices[3], dense, values;
        pc_layout layouts[3];
        s.positions = calloc((size_t)s.points, 8);
        for (int k = 0; k < count; k++) {
            int64_t length = shape[axis + k];
            array_new(&indices[k], PC_INT8 + (int)random_below(8), rank, points, any_liberties(BROADCAST));
            fill_indices(&indices[k], length);
            layouts[k] = indices[k].layout;
            for (int64_t i = 0, index; i < s.points; i++) {
                int dtype = layouts[k].dtype == PC_UINT64 ? PC_INT64 : layouts[k].dtype;
                reference_cast(PC_INT64, (char *)&index, dtype, element_at(&layouts[k], i));
                s.positions[i] = s.positions[i] * length + (index + length) % length;
            }
        }
        array_new(&dense, s.dtype, axis + rank + inner, s.dense_shape, 0);
        REQUIRE(pc_gather(&dense.layout, &s.table.layout, layouts, count, axis), "good indices were refused");
        require_gathered(&s, &dense);

        int add = s.dtype >= PC_INT8 && s.dtype <= PC_UINT64 && random_below(2);
        array_new(&values, s.dtype, axis + rank + inner, s.dense_shape, any_liberties(BROADCAST));
        char *expected = expect_scattered(&s, &values, add);
        REQUIRE(pc_scatter(&s.table.layout, &values.layout, layouts, count, axis, add), "scatter refused");
        require_equal(expected, &s.table, "the table");

        if (pc_itemsize(layouts[0].dtype) >= 4) {
            int64_t bad = RANDOM_OF(shape[axis], -shape[axis] - 1);
            memcpy(element_at(&layouts[0], random_below(s.points)), &bad,
                   (size_t)pc_itemsize(layouts[0].dtype));
            expected = snapshot(&s.table);
            REQUIRE(!pc_scatter(&s.table.layout, &dense.layout, layouts, count, axis, 0), "scatter took it");
            REQUIRE(!pc_gather(&dense.layout, &s.table.layout, layouts, count, axis), "gather took it");
            require_equal(expected, &s.table, "the table of a refused scatter");
        }
        for (int k = 0; k < count; k++)
            guarded_free(indices[k].buffer);
        guarded_free(s.table.buffer), guarded_free(dense.buffer), guarded_free(values.buffer);
        free(s.positions);
    }
}

static void check_nonzero(const selection *s, const pc_scan *scan, int ndim, const int64_t *shape)
{
    guarded buffer = guarded_new(8 * ndim * s->points);
    int64_t *coordinates = (int64_t *)buffer.bytes;
    pc_nonzero(coordinates, scan, ndim, shape);
    for (int64_t i = 0; i < s->points; i++)
        for (int64_t axis = ndim - 1, rest = s->positions[i]; axis >= 0; rest /= shape[axis--])
            REQUIRE(coordinates[axis * s->points + i] == rest % shape[axis], "a coordinate is wrong");
    guarded_free(buffer);
}

CHECK(masks, EACH_ISA)
{
    int served = 0;
    for (int round = 0; round < rounds / 2; round++) {
        selection s = {.dtype = (int)random_below(PC_DTYPE_COUNT), .outer = 1};
        int ndim = (int)RANDOM_OF(1, 1, 2, 3), inner = (int)RANDOM_OF(0, 0, 0, 1, 2);
        int64_t shape[ARRAY_RANK], percent = RANDOM_OF(1, 5, 15, 50, 99, 100);
        s.indexed = add_sides(shape, ndim, 2 * start_round());
        if (ndim == 1 && random_below(2))
            s.indexed = shape[0] = 1024 * (1 + shape[0] / 1024);
        s.inner = add_sides(shape + ndim, inner, 5);
        memcpy(s.dense_shape + 1, shape + ndim, 8 * (size_t)inner);
        guarded flags = guarded_new(s.indexed), room = guarded_new(pc_scan_bytes(s.indexed));
        s.positions = malloc(8 * (size_t)s.indexed);
        for (int64_t i = 0; i < s.indexed; i++) {
            flags.bytes[i] = random_below(100) < percent ? (char)RANDOM_OF(1, 1, 2, 128, 255) : 0;
            if (flags.bytes[i])
                s.positions[s.points++] = i;
        }
        pc_scan *scan = (pc_scan *)room.bytes;
        REQUIRE(pc_scan_mask(scan, flags.bytes, s.indexed) == s.points, "the count is wrong");
        guarded_free(flags);

        if ((s.dense_shape[0] = s.points)) {
            array dense, values;
            check_nonzero(&s, scan, ndim, shape);
            array_new(&s.table, s.dtype, ndim + inner, shape, any_liberties(0));
            array_new(&dense, s.dtype, 1 + inner, s.dense_shape, 0);
            array_new(&values, s.dtype, 1 + inner, s.dense_shape, any_liberties(0) | BROADCAST);
            if (pc_compress(&dense.layout, &s.table.layout, scan, ndim))
                require_gathered(&s, &dense), served++;
            char *expected = expect_scattered(&s, &values, 0), *untouched = snapshot(&s.table);
            int done = pc_expand(&s.table.layout, &values.layout, scan, ndim);
            require_equal(done ? expected : untouched, &s.table, "the masked table");
            free(done ? untouched : expected);
            guarded_free(s.table.buffer), guarded_free(dense.buffer), guarded_free(values.buffer);
        }
        guarded_free(room);
        free(s.positions);
    }
    REQUIRE(served >= rounds / 10, "compress served only %d masks", served);
}

CHECK(selects, EACH_ISA)
{
    for (int round = 0; round < rounds / 4; round++) {
        int64_t shape[ARRAY_RANK];
        int dtype = (int)random_below(PC_DTYPE_COUNT), ndim = (int)random_below(4);
        int64_t size = add_sides(shape, ndim, start_round());
        array dst, flags, x, y;
        array_new(&dst, dtype, ndim, shape, 0);
        array_new(&flags, PC_BOOL, ndim, shape, any_liberties(BROADCAST));
        array_new(&x, dtype, ndim, shape, any_liberties(0) | BROADCAST);
        array_new(&y, dtype, ndim, shape, any_liberties(0) | BROADCAST);
        for (int64_t at = 0; at < flags.buffer.size; at++)
            flags.buffer.bytes[at] &= (char)0x80;
        pc_loop loop = pc_find_loop("where", dtype, 0);
        pc_map(&loop, (const pc_layout *[]){&flags.layout, &x.layout, &y.layout, &dst.layout});
        for (int64_t i = 0; i < size; i++) {
            const char *chosen = element_at(*element_at(&flags.layout, i) ? &x.layout : &y.layout, i);
            REQUIRE(!memcmp(element_at(&dst.layout, i), chosen, (size_t)pc_itemsize(dtype)),
                    "a wrong choice");
        }
        guarded_free(dst.buffer), guarded_free(flags.buffer), guarded_free(x.buffer), guarded_free(y.buffer);
    }
}
