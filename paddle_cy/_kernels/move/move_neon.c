/* The movement kernels for NEON. Its cores notice streaming writes by themselves. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 1
typedef uint8x16_t vector;

static inline vector load_lanes(const char *first, const char *second)
{
    (void)second;
    return vld1q_u8((const uint8_t *)first);
}

static inline void store_lanes(char *first, char *second, vector value)
{
    (void)second;
    vst1q_u8((uint8_t *)first, value);
}

#define ZIP(bits, type) (vector)(high ? vzip2q_u##bits((type)a, (type)b) : vzip1q_u##bits((type)a, (type)b))

static inline __attribute__((always_inline)) vector zip(vector a, vector b, int width, int high)
{
    return width == 1   ? ZIP(8, uint8x16_t)
           : width == 2 ? ZIP(16, uint16x8_t)
           : width == 4 ? ZIP(32, uint32x4_t)
                        : ZIP(64, uint64x2_t);
}

static inline vector lookup(vector bytes, vector picks)
{
    return vqtbl1q_u8(bytes, picks);
}

static inline vector lanes_in_order(const vector *values, int count, int index)
{
    (void)count;
    return values[index];
}

#include "move_body.h"
#include "shuffle_body.h"

const pc_move_kernels pc_move_neon = {
    .strided = strided, .fill = fill, .transpose = transpose, .fetch = fetch, .join = join, .shuffle = shuffle};
#endif
