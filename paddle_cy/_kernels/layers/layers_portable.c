/* The layers' kernels for any CPU. */
#define VECTOR_BYTES 16
#include "math/vector.h"

/* The product is exact in a double. Rounding the sum twice can go wrong only where the first rounding gives a tie,
 * and only then is the C library asked, which is slow on a CPU without the instruction. */
static __attribute__((noinline)) floats fused(floats a, floats b, floats c)
{
    for (int k = 0; k < FLOATS; k++) {
        double sum = (double)a[k] * b[k] + c[k];
        uint64_t bits;
        memcpy(&bits, &sum, sizeof bits);
        c[k] = bits << 36 || (float)sum == sum ? (float)sum : __builtin_fmaf(a[k], b[k], c[k]);
    }
    return c;
}
#define FUSING_IS_SLOW

SPECIALISED floats at_most(floats a, floats limit)
{
    return (floats)choose((words)(a > limit), (words)limit, (words)a);
}

SPECIALISED floats at_least(floats a, floats limit)
{
    return (floats)choose((words)(a < limit), (words)limit, (words)a);
}

SPECIALISED floats look_up(const float *table, words index)
{
    index &= 7;
    return (floats){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

#define REGISTERS 16
#define TABLE pc_layers_portable
#include "layers_body.h"
