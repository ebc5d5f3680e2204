/* Copies and concatenations of random layouts against a loop over single elements. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "check.h"
#include "kernels.h"
#include "move/move.h"
#include "move/plan.h"
#include "runtime/pool.h"

static int random_dtype(void)
{
    return (int)RANDOM_OF(PC_UINT8, PC_UINT8, PC_FLOAT16, PC_FLOAT32, PC_FLOAT64, random_below(PC_DTYPE_COUNT));
}

static int random_liberties(int allowed)
{
    return (int)(random_bits() & random_bits() & (uint64_t)allowed) | (random_below(3) ? 0 : allowed & PERMUTE);
}

static int64_t random_size(void)
{
    return random_below(40) ? RANDOM_OF(50, 1000, 5000, 20000) : 400000;
}

/* Writes into `image`, a copy of the buffer `bytes` that `dst` lies in. check_cast.c vouches for the cast. */
static void expect(char *image, const char *bytes, const pc_layout *dst, const pc_layout *src)
{
    pc_cast cast = dst->dtype == src->dtype ? (pc_cast){0} : pc_find_cast(dst->dtype, src->dtype);
    int inner = dst->ndim - 1;
    int64_t side = inner < 0 ? 1 : dst->shape[inner];
    for (int64_t first = 0, count = element_count(dst); first < count; first += side) {
        char *to = image + (element_at(dst, first) - bytes), *from = element_at(src, first);
        for (int64_t i = 0; i < side; i++) {
            int64_t to_offset = i ? i * dst->strides[inner] : 0, from_offset = i ? i * src->strides[inner] : 0;
            if (cast.first)
                pc_run_cast(&cast, to + to_offset, from + from_offset, 1);
            else
                memcpy(to + to_offset, from + from_offset, (size_t)pc_itemsize(dst->dtype));
        }
    }
}

static char *snapshot(const array *a)
{
    return memcpy(malloc((size_t)a->buffer.size), a->buffer.bytes, (size_t)a->buffer.size);
}

/* The gaps between the elements are compared too. */
static void require_image(const array *dst, char *image, const pc_layout *src, int round)
{
#if defined(__powerpc64__) /* widening quiets a signalling NaN in its vector registers only */
    int is_double = dst->layout.dtype == PC_FLOAT64 || dst->layout.dtype == PC_COMPLEX128;
    for (int64_t i = 0, count = is_double ? element_count(&dst->layout) : 0; i < count; i++) {
        char *got = element_at(&dst->layout, i), *wanted = image + (got - dst->buffer.bytes);
        for (int at = 0; at < pc_itemsize(dst->layout.dtype); at += 8)
            if ((got[at + 7] & 0x7f) == 0x7f && (got[at + 6] & 0xf0) == 0xf0)
                wanted[at + 6] = (char)((wanted[at + 6] & ~8) | (got[at + 6] & 8));
    }
#endif
    if (memcmp(image, dst->buffer.bytes, (size_t)dst->buffer.size)) {
        array_print("dst", &dst->layout);
        array_print("src", src);
        REQUIRE(0, "wrong bytes in round %d", round);
    }
    free(image);
}

CHECK(copies_match_a_plain_loop, EACH_ISA)
{
    int kinds_seen = 0;
    for (int round = 0; round < 2 * rounds; round++) {
        int64_t shape[ARRAY_RANK];
        int ndim = random_shape(shape, random_size()), from = random_dtype();
        array dst, src;
        array_new(&src, from, ndim, shape, random_liberties(~0));
        array_new(&dst, random_below(3) ? from : random_dtype(), ndim, shape,
                  random_below(2) ? 0 : random_liberties(~BROADCAST));
        char *image = snapshot(&dst);
        expect(image, dst.buffer.bytes, &dst.layout, &src.layout);
        pc_set_num_threads((int)RANDOM_OF(1, 2, 5));
        /* Planning by hand takes small arrays down the paths that are meant for huge ones. */
        pc_plan plan;
        if (round % 2) {
            pc_copy(&dst.layout, &src.layout);
        } else if (pc_plan_copy(&plan, &dst.layout, &src.layout, (pc_distance)random_below(3), RANDOM_OF(1, 50))) {
            pc_run_plan(&plan, RANDOM_OF(1, 2, 7));
            pc_end_stream(PC_IN_MEMORY);
            kinds_seen |= 1 << plan.kind;
        }
        require_image(&dst, image, &src.layout, round);
        guarded_free(dst.buffer);
        guarded_free(src.buffer);
    }
    int kinds = 1 << PC_STRIDED | 1 << PC_FILL | 1 << PC_TRANSPOSE | 1 << PC_STEPPED_CAST |
                !!pc_kernels()->move->shuffle << PC_SHUFFLE;
    REQUIRE(rounds < 500 || kinds_seen == kinds, "the layouts reached only kernels %#x", kinds_seen);
}

/* Random shapes seldom have the few channels and long rows that the shuffles' special cases need. */
CHECK(channel_layouts_match_a_plain_loop, EACH_ISA)
{
    for (int round = 0; round < rounds / 4; round++) {
        int64_t shape[3] = {1 + random_below(3), 1 + random_below(12000), 2 + random_below(4)};
        if (random_below(2))
            shape[0] = shape[2], shape[2] = shape[1], shape[1] = 1 + random_below(2);
        array dst, src;
        int from = random_dtype();
        array_new(&src, from, 3, shape, PERMUTE | (int)RANDOM_OF(0, FLIP, FLIP | STEP, CROP));
        array_new(&dst, random_below(4) ? from : random_dtype(), 3, shape, 0);
        char *image = snapshot(&dst);
        expect(image, dst.buffer.bytes, &dst.layout, &src.layout);
        pc_copy_part(&dst.layout, &src.layout, (pc_distance)random_below(3), 1);
        pc_end_stream(PC_IN_MEMORY);
        require_image(&dst, image, &src.layout, round);
        guarded_free(dst.buffer);
        guarded_free(src.buffer);
    }
}

CHECK(concats_match_a_plain_loop, EACH_ISA)
{
    for (int round = 0; round < rounds / 2; round++) {
        int count = (int)RANDOM_OF(1, 2, 2, 3, 3, 4, 2 + random_below(16), 1 + random_below(100));
        int64_t shape[ARRAY_RANK] = {1}, total = 0, longest = RANDOM_OF(1, 1, 3, 4, 40);
        int ndim = random_shape(shape, 1 + 4 * random_size() / count / longest);
        if (ndim == 0 || (ndim < ARRAY_RANK && random_below(2)))
            shape[ndim++] = 1;
        int axis = random_below(2) ? ndim - 1 : (int)random_below(ndim), dtype = random_dtype();
        int ragged = !random_below(3), mixed = !random_below(5), liberties = random_below(2) ? 0 : ~0;
        array dst, *pieces = malloc((size_t)count * sizeof *pieces);
        pc_layout *layouts = malloc((size_t)count * sizeof *layouts);
        int64_t side = random_below(4) ? longest : shape[axis] * longest;
        for (int k = 0; k < count; k++) {
            total += shape[axis] = ragged ? random_below(side + 1) + !!random_below(4) : side;
            array_new(&pieces[k], mixed ? random_dtype() : dtype, ndim, shape, random_liberties(liberties));
            layouts[k] = pieces[k].layout;
        }
        shape[axis] = total;
        array_new(&dst, dtype, ndim, shape, random_below(4) ? 0 : random_liberties(~BROADCAST));
        char *image = snapshot(&dst);
        pc_layout part = dst.layout;
        for (int k = 0; k < count; k++) {
            part.shape = layouts[k].shape;
            expect(image, dst.buffer.bytes, &part, &layouts[k]);
            part.data += part.shape[axis] * part.strides[axis];
        }
        pc_set_num_threads((int)RANDOM_OF(1, 2, 5));
        if (round % 3)
            pc_concat(&dst.layout, layouts, count, axis);
        else
            pc_concat_at(&dst.layout, layouts, count, axis, PC_IN_MEMORY);
        require_image(&dst, image, layouts, round);
        for (int k = 0; k < count; k++)
            guarded_free(pieces[k].buffer);
        guarded_free(dst.buffer);
        free(pieces);
        free(layouts);
    }
}

/* Transposes whose source rows lie far apart, or crowd each other, go through the workspace. */
CHECK(buffered_transposes_match_a_plain_loop, EACH_ISA)
{
    int buffered = 0, total = 10 + rounds / 20;
    for (int round = 0; round < total; round++) {
        int from = random_dtype();
        int64_t items = RANDOM_OF(1, 1, 1, 3, 2 + random_below(6)), width = items * pc_itemsize(from);
        int64_t length = RANDOM_OF(1024, 1031 + random_below(99)), step = RANDOM_OF(1, 1, 1, -1, 2, 3);
        int64_t shape[3] = {RANDOM_OF(64, length / 3, 48 + random_below(length / pc_magnitude(step) - 48)),
                            32 + random_below(600 / items), items};
        array dst, src;
        array_new(&src, from, 3, (int64_t[]){shape[1], length, items}, 0);
        array_new(&dst, random_below(2) ? from : random_dtype(), 3, shape, (int)RANDOM_OF(0, 0, CROP, STEP, FLIP));
        /* The view touches one end of the buffer or the other. */
        int64_t span = (shape[0] - 1) * pc_magnitude(step), first = RANDOM_OF(0, length - 1 - span);
        pc_layout turned = {src.layout.data + (step < 0 ? first + span : first) * width, shape,
                            (int64_t[]){step * width, length * width, pc_itemsize(from)}, 3, from};
        char *image = snapshot(&dst);
        expect(image, dst.buffer.bytes, &dst.layout, &turned);
        pc_set_num_threads((int)RANDOM_OF(1, 2, 5));
        pc_plan plan;
        pc_plan_copy(&plan, &dst.layout, &turned, (pc_distance)random_below(3), 1);
        pc_run_plan(&plan, RANDOM_OF(1, 2, 7));
        pc_end_stream(PC_IN_MEMORY);
        buffered += plan.buffered;
        require_image(&dst, image, &turned, round);
        guarded_free(dst.buffer);
        guarded_free(src.buffer);
    }
    REQUIRE(buffered >= total / 4, "only %d of %d layouts were buffered", buffered, total);
}

/* Random shapes seldom meet one width with full tiles, and the stages' sizes depend on it. */
CHECK(every_pixel_width_fits_the_stages, EACH_ISA)
{
    pc_set_num_threads(1);
    for (int64_t width = 1; width <= 130; width++) {
        for (int turn = 0; turn < 6; turn++) {
            int64_t side = width > 32 ? 40 : RANDOM_OF(64, 128, 64 + random_below(70)), shape[3] = {side, side, width};
            int steps = turn % 2;
            array dst, src;
            array_new(&src, PC_UINT8, 3, shape, 0);
            array_new(&dst, steps ? PC_UINT8 : PC_BOOL, 3, (int64_t[]){side, side << steps, width}, 0);
            int64_t from[3] = {width, side * width, 1}, to[3] = {side * width << steps, width << steps, 1};
            if (turn >= 4) /* reversed, and not transposed */
                from[0] = side * width, from[1] = -width;
            pc_layout turned = {src.layout.data + (turn >= 4) * (side - 1) * width, shape, from, 3, PC_UINT8};
            pc_layout spaced = {dst.layout.data, shape, to, 3, dst.layout.dtype};
            char *image = snapshot(&dst);
            expect(image, dst.buffer.bytes, &spaced, &turned);
            pc_copy_part(&spaced, &turned, turn < 2 ? PC_IN_CORE : (pc_distance)random_below(3), 1);
            pc_end_stream(PC_IN_MEMORY);
            require_image(&dst, image, &turned, turn);
            guarded_free(dst.buffer);
            guarded_free(src.buffer);
        }
    }
}

/* Which write wins is unspecified, so the source holds one value throughout. */
CHECK(self_overlapping_destinations_stay_in_bounds, EACH_ISA)
{
    pc_set_num_threads(1);
    for (int round = 0; round < rounds / 2; round++) {
        int64_t shape[ARRAY_RANK], strides[ARRAY_RANK];
        int ndim = random_shape(shape, 5000), dtype = random_dtype();
        array src;
        array_new(&src, dtype, ndim, shape, random_liberties(~0));
        memset(src.buffer.bytes, 1, (size_t)src.buffer.size);
        int64_t size = pc_itemsize(dtype);
        for (int axis = 0; axis < ndim; axis++) {
            strides[axis] = RANDOM_OF(0, 1, pc_itemsize(dtype), pc_itemsize(dtype), 3 * pc_itemsize(dtype));
            size += pc_max(0, shape[axis] - 1) * strides[axis];
        }
        array dst = {.buffer = guarded_new(size)};
        dst.layout = (pc_layout){dst.buffer.bytes, shape, strides, ndim, dtype};
        char *image = snapshot(&dst);
        expect(image, dst.buffer.bytes, &dst.layout, &src.layout);
        pc_copy(&dst.layout, &src.layout);
        require_image(&dst, image, &src.layout, round);
        guarded_free(dst.buffer);
        guarded_free(src.buffer);
    }
}

/* Untouched pages cost nothing, so strides past 2^32 are cheap to try; counts past it need a long run. */
CHECK(offsets_and_counts_pass_32_bits, ONCE)
{
    const int64_t far = (1LL << 32) + 4099, size = 3 * far;
    char *huge = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(huge != MAP_FAILED, "no address space");
    int64_t shape[2] = {900, 3}, strides[2] = {1, far};
    pc_layout planes = {huge, shape, strides, 2, PC_UINT8};
    array pixels, back;
    array_new(&pixels, PC_UINT8, 2, shape, 0);
    array_new(&back, PC_UINT8, 2, shape, 0);
    pc_copy(&planes, &pixels.layout);
    pc_copy(&back.layout, &planes);
    REQUIRE(huge[2 * far + 899] == pixels.buffer.bytes[2699], "the last plane is misplaced");
    REQUIRE(!memcmp(back.buffer.bytes, pixels.buffer.bytes, 2700), "the round trip changed the pixels");
    if (rounds >= 10000) {
        pc_layout forwards = {huge + far, (int64_t[]){far}, (int64_t[]){1}, 1, PC_UINT8};
        pc_layout backwards = {huge + far - 1, (int64_t[]){far}, (int64_t[]){-1}, 1, PC_UINT8};
        pc_set_num_threads(2);
        pc_copy(&forwards, &backwards);
        for (int i = 0; i < 900; i++)
            REQUIRE(huge[2 * far - 1 - i] == pixels.buffer.bytes[3 * i] && !huge[far + i], "wrong at %d", i);
    }
    munmap(huge, (size_t)size);
    guarded_free(pixels.buffer);
    guarded_free(back.buffer);
}
