/* Max pooling. The first of equal elements wins, and so does the first NaN. */
#include <string.h>

#include "axes.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/pool.h"

enum {
    BATCH = 64,        /* windows of a row that are searched together */
    TAP_TRAFFIC = 16, /* bytes that a copy moves in the time of one comparison */
};

typedef struct {
    const float *images;
    float *pooled;   /* the result, or its gradient */
    float *gradient; /* of the images; null on the way forward */
    int64_t height, width, rows, columns;
    pc_sweep down, across;
} job;

/* An integer that orders as the float does, with both zeros equal and every NaN on top. It compares without a branch. */
static inline int32_t rank_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    int32_t size = bits & INT32_MAX, sign = bits >> 31;
    return size > 0x7f800000 ? INT32_MAX : (size ^ sign) - sign;
}

static inline void meet_tap(const float *values, int64_t step, int64_t count, int32_t tap, int32_t *ranks, int32_t *taps)
{
    for (int64_t k = 0; k < count; k++) {
        int32_t rank = rank_of(values[k * step]), wins = -(rank > ranks[k]);
        ranks[k] = (rank & wins) | (ranks[k] & ~wins);
        taps[k] = (tap & wins) | (taps[k] & ~wins);
    }
}

/* For windows `first` to `end` of a row, finds each one's largest element, as its distance from the window's corner. */
static void search(const job *work, const float *image, int64_t top, int64_t first, int64_t end, int32_t *taps)
{
    int32_t ranks[BATCH];
    int64_t step = work->across.step;
    for (int k = 0; k < BATCH; k++)
        ranks[k] = INT32_MIN;
    for (int64_t row = pc_max(top, 0); row < pc_min(top + work->down.size, work->height); row++) {
        for (int64_t column = 0; column < work->across.size; column++) {
            int64_t start = column - work->across.before, low = first, high = end;
            while (low < high && low * step + start < 0)
                low++;
            while (low < high && (high - 1) * step + start >= work->width)
                high--;
            const float *values = image + row * work->width + low * step + start;
            int32_t tap = (int32_t)((row - top) * work->width + column);
            if (step == 2)
                meet_tap(values, 2, high - low, tap, ranks + low - first, taps + low - first);
            else if (step == 1)
                meet_tap(values, 1, high - low, tap, ranks + low - first, taps + low - first);
            else
                meet_tap(values, step, high - low, tap, ranks + low - first, taps + low - first);
        }
    }
}

static void pool_planes(const void *context, int64_t plane, int64_t end)
{
    const job *work = context;
    int64_t area = work->height * work->width;
    int32_t taps[BATCH] = {0};
    for (; plane < end; plane++) {
        const float *image = work->images + plane * area;
        float *gradient = work->gradient ? memset(work->gradient + plane * area, 0, (size_t)area * sizeof(float)) : NULL;
        float *pooled = work->pooled + plane * work->rows * work->columns;
        for (int64_t row = 0; row < work->rows; row++) {
            int64_t top = row * work->down.step - work->down.before;
            for (int64_t first = 0; first < work->columns; first += BATCH) {
                int64_t count = pc_min(BATCH, work->columns - first);
                search(work, image, top, first, first + count, taps);
                for (int64_t k = 0; k < count; k++, pooled++) {
                    int64_t at = top * work->width + (first + k) * work->across.step - work->across.before + taps[k];
                    if (gradient)
                        gradient[at] += *pooled;
                    else
                        *pooled = image[at];
                }
            }
        }
    }
}

static int pool(const pc_layout *images, const pc_layout *pooled, char *gradient, const double *settings)
{
    const int64_t *in = images->shape, *out = pooled->shape;
    job work = {(const float *)images->data, (float *)pooled->data, (float *)gradient, in[2], in[3], out[2], out[3],
                pc_sweep_of(settings, 0), pc_sweep_of(settings, 1)};
    int64_t traffic = pc_min(pc_product(4, out), 1 << 26) * pc_min(work.down.size * work.across.size, 64) * TAP_TRAFFIC;
    pc_share_out(in[0] * in[1], pc_chunks_for(traffic), pool_planes, &work);
    return 1;
}

int pc_max_pool(const pc_layout *operands, const double *settings)
{
    return pool(operands + 1, operands, NULL, settings);
}

int pc_max_pool_back(const pc_layout *operands, const double *settings)
{
    return pool(operands + 1, operands + 2, operands[0].data, settings);
}
