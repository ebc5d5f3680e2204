/* Random strided arrays between guard pages. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

guarded guarded_new(int64_t size)
{
    int64_t page = sysconf(_SC_PAGESIZE), usable = (size + page - 1) / page * page;
    guarded buffer = {.size = size, .mapped = usable + 2 * page};
    buffer.mapping = mmap(NULL, (size_t)buffer.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(buffer.mapping != MAP_FAILED, "cannot map %" PRId64 " bytes", size);
    mprotect(buffer.mapping + page, (size_t)usable, PROT_READ | PROT_WRITE);
    buffer.bytes = buffer.mapping + page + (random_below(2) ? usable - size : 0);
    random_fill(buffer.bytes, size);
    return buffer;
}

void guarded_free(guarded buffer)
{
    munmap(buffer.mapping, (size_t)buffer.mapped);
}

void array_new(array *a, int dtype, int ndim, const int64_t *shape, int liberties)
{
    int order[ARRAY_RANK];
    for (int axis = 0; axis < ndim; axis++) {
        int other = liberties & PERMUTE ? (int)random_below(axis + 1) : axis;
        order[axis] = axis;
        order[axis] = order[other];
        order[other] = axis;
    }
    int64_t stride = pc_itemsize(dtype), size = stride, start = 0;
    for (int k = ndim - 1; k >= 0; k--) {
        int axis = order[k];
        int64_t side = a->shape[axis] = shape[axis], last = side ? side - 1 : 0;
        if (liberties & BROADCAST && !random_below(3)) {
            a->strides[axis] = 0;
            continue;
        }
        if (liberties & STEP && !random_below(k == ndim - 1 ? 2 : 4))
            stride *= k == ndim - 1 ? RANDOM_OF(2, 2, 3, 4, 5, 9) : 2;
        if (liberties & MISALIGN && !random_below(3))
            stride += 1 + random_below(3);
        int flips = liberties & FLIP && random_below(2);
        a->strides[axis] = flips ? -stride : stride;
        start += flips ? last * stride : 0;
        size += last * stride;
        stride *= last + 1 + (liberties & CROP ? random_below(3) : 0);
    }
    a->buffer = guarded_new(size);
    a->layout = (pc_layout){a->buffer.bytes + start, a->shape, a->strides, ndim, dtype};
}

void array_print(const char *name, const pc_layout *layout)
{
    printf("\n%s: dtype %d, side:stride", name, layout->dtype);
    for (int axis = 0; axis < layout->ndim; axis++)
        printf(" %" PRId64 ":%" PRId64, layout->shape[axis], layout->strides[axis]);
    puts("");
}

int random_shape(int64_t *shape, int64_t max_elements)
{
    int ndim = (int)RANDOM_OF(0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 6, ARRAY_RANK);
    int64_t room = max_elements;
    for (int k = 0; k < ndim; k++) {
        int64_t side = RANDOM_OF(1 + random_below(5), 2 + random_below(3), 1 + random_below(20),
                                 1 + random_below(70), 1 + random_below(600), 2 << random_below(8));
        if (side > room || (k == ndim - 1 && random_below(2)))
            side = 1 + random_below(room);
        room /= side;
        int other = (int)random_below(k + 1);
        shape[k] = side;
        shape[k] = shape[other];
        shape[other] = side;
    }
    if (ndim && !random_below(100))
        shape[random_below(ndim)] = 0;
    return ndim;
}

int64_t element_count(const pc_layout *layout)
{
    int64_t count = 1;
    for (int axis = 0; axis < layout->ndim; axis++)
        count *= layout->shape[axis];
    return count;
}

char *element_at(const pc_layout *layout, int64_t flat_index)
{
    char *element = layout->data;
    for (int axis = layout->ndim - 1; axis >= 0; flat_index /= layout->shape[axis--])
        element += flat_index % layout->shape[axis] * layout->strides[axis];
    return element;
}
