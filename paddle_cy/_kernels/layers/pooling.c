/* Max pooling. The first of equal elements wins, and so does the first NaN. */
#include <string.h>

#include "axes.h"
#include "layers.h"
#include "move/plan.h"
#include "runtime/pool.h"

enum { TAP_TRAFFIC = 12 }; /* bytes that a copy moves in the time of one comparison */

typedef struct {
    const float *images;
    float *pooled;   /* the result, or its gradient */
    float *gradient; /* of the images; null on the way forward */
    int64_t height, width, rows, columns;
    pc_sweep down, across;
} job;

#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* No branch depends on the values, but the one for NaN: a sum tells that there may be one. */
SPECIALISED void pool_window(const job *work, int64_t corner, int64_t height, int64_t width, float *pooled)
{
    const float *values = work->images + corner;
    float largest = *values, sum = 0;
    for (int64_t row = 0; row < height; row++) {
        for (int64_t column = 0; column < width; column++) {
            float value = values[row * work->width + column];
            largest = value > largest ? value : largest, sum += value;
        }
    }
    for (int64_t k = __builtin_expect(sum != sum, 0) ? height * width : 0; k--;) {
        float value = values[k / width * work->width + k % width];
        largest = value != value ? value : largest;
    }
    if (!work->gradient) {
        *pooled = largest;
        return;
    }
    int64_t winner = 0;
    for (int64_t row = height; row--;)
        for (int64_t column = width, at = row * work->width + width - 1; column--; at--)
            winner ^= (winner ^ at) & -(int64_t)(bits_of(values[at]) == bits_of(largest));
    work->gradient[corner + winner] += *pooled;
}

static void pool_planes(const void *context, int64_t plane, int64_t end)
{
    const job work = *(const job *)context;
    int64_t area = work.height * work.width;
    for (float *pooled = work.pooled + plane * work.rows * work.columns; plane < end; plane++) {
        if (work.gradient)
            memset(work.gradient + plane * area, 0, (size_t)area * sizeof(float));
        for (int64_t row = 0, top = -work.down.before; row < work.rows; row++, top += work.down.step) {
            int64_t height = pc_min(top + work.down.size, work.height) - pc_max(top, 0), left = -work.across.before;
            for (float *last = pooled + work.columns; pooled < last; pooled++, left += work.across.step) {
                int64_t width = pc_min(left + work.across.size, work.width) - pc_max(left, 0);
                int64_t corner = plane * area + pc_max(top, 0) * work.width + pc_max(left, 0);
                if (height == 2 && width == 2)
                    pool_window(&work, corner, 2, 2, pooled);
                else if (height == 3 && width == 3)
                    pool_window(&work, corner, 3, 3, pooled);
                else
                    pool_window(&work, corner, height, width, pooled);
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
