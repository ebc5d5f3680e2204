/* Functions of float32, with the same bits on every instruction set. `exp`, `tanh` and the error function, as the
 * normal distribution's, are within 2 ulp of the truth everywhere. tools/fit_functions.py prints the coefficients. */

static const float EXP[] = {1.0f, 1.0f, 0.49999994f, 0.16666521f, 0.04166828f, 0.0083686905f, 0.0013819513f};
static const float TANH[] = {-0.33333284f, 0.13331485f, -0.05374299f, 0.02064901f, -0.005715355f};
static const float LOG[] = {-0.5000006f, 0.33333546f, -0.24993488f, 0.1997721f, -0.16822393f, 0.14982295f, -0.12066584f,
    0.054141942f};
static const float TAIL[][8] = {
    {0.25f, 0.75f, 1.5f, 2.5f, 4.0f, 6.0f, 9.0f, 12.75f},
    {-0.88183594f, -1.203125f, -1.5810547f, -1.956543f, -2.3601074f, -2.7368164f, -3.1281738f, -3.470459f},
    {2.417269e-05f, -7.3229916e-05f, 0.00011028676f, -0.00010530853f, 5.9340737e-06f, 4.7456044e-05f, 2.470923e-05f,
     -7.0450296e-05f},
    {-0.71355397f, -0.57877797f, -0.43867716f, -0.3227448f, -0.22560723f, -0.15848263f, -0.10852322f, -0.077494845f},
    {0.15622611f, 0.1154663f, 0.07477329f, 0.044486903f, 0.023336452f, 0.011993824f, 0.0057574296f, 0.0029676936f},
    {-0.03159066f, -0.023043329f, -0.013858775f, -0.007146542f, -0.0029753663f, -0.0011587673f, -0.00039822582f,
     -0.0001497739f},
    {0.0046572853f, 0.00381103f, 0.002361926f, 0.0011350055f, 0.0003959734f, 0.000120778896f, 3.0329891e-05f,
     8.407546e-06f},
    {-0.00019917428f, -0.0004072226f, -0.00033331718f, -0.00016740568f, -5.3477164e-05f, -1.3160934e-05f,
     -2.5317793e-06f, -5.092531e-07f},
    {-0.00012647407f, -1.541469e-05f, 2.9997773e-05f, 2.1515238e-05f, 6.755283e-06f, 1.401099e-06f, 2.0821008e-07f,
     3.115673e-08f},
};

#define SIGN 0x80000000u
#define LOG2_E 1.44269504f
#define LN2_HIGH 0.693359375f /* of 9 bits, so that its multiples are exact */
#define LN2_LOW -2.12194440e-4f
#define ROUNDER 12582912.0f /* 1.5 * 2^23: adding it leaves a whole number in the low bits */

#define POLYNOMIAL(coefficients, x) polynomial(coefficients, sizeof coefficients / sizeof(float), x)

SPECIALISED floats polynomial(const float *coefficients, int count, floats x)
{
    floats sum = repeat(coefficients[count - 1]);
    UNROLLED for (int k = count - 2; k >= 0; k--)
        sum = fused(sum, x, repeat(coefficients[k]));
    return sum;
}

SPECIALISED floats either(ints mask, floats yes, floats no)
{
    return (floats)choose((words)mask, (words)yes, (words)no);
}

SPECIALISED floats magnitude(floats x)
{
    return (floats)((words)x & ~SIGN);
}

/* e^rest * 2^k, for a rest of at most ln(2) / 2, and k + ROUNDER. A subnormal result is rounded once. */
SPECIALISED floats scaled_exp(floats rest, floats rounded)
{
#if defined(SCALE)
    return SCALE(POLYNOMIAL(EXP, rest), rounded - ROUNDER);
#else
    words both = (words)rounded - (words)repeat(ROUNDER) + 2 * 127, first = both >> 1;
    return POLYNOMIAL(EXP, rest) * (floats)(first << 23) * (floats)((both - first) << 23);
#endif
}

/* For x up to 89. What would underflow is left out, since masked logits are common and some CPUs are slow at it. */
SPECIALISED floats bounded_exp(floats x)
{
    words vanishes = (words)(x < -104);
    x = (floats)((words)x & ~vanishes);
    floats rounded = fused(x, repeat(LOG2_E), repeat(ROUNDER)), k = rounded - ROUNDER;
    return (floats)((words)scaled_exp(fused(k, repeat(-LN2_LOW), fused(k, repeat(-LN2_HIGH), x)), rounded) & ~vanishes);
}

SPECIALISED floats vector_exp(floats x)
{
    return bounded_exp(at_most(x, repeat(89)));
}

SPECIALISED floats vector_tanh(floats x)
{
    floats size = at_most(magnitude(x), repeat(10)), square = size * size;
    floats near = fused(POLYNOMIAL(TANH, square) * square, size, size), far = 1 - 2 / (bounded_exp(size + size) + 1);
    return (floats)((words)either(size < 0.625f, near, far) | ((words)x & SIGN));
}

/* (1 + erf(x / sqrt(2))) / 2. The tail beyond a is e^(level + polynomial(a - centre) - a^2 / 2), in eight pieces:
 * the halves of the binades of a + 1. The large terms of that exponent cancel before anything is rounded. */
SPECIALISED floats normal_cdf(floats x)
{
    enum { CENTRE, LEVEL, LOWEST, HIGHEST = sizeof TAIL / sizeof *TAIL - 1 };
    floats size = at_most(magnitude(x), repeat(14.5f)), half = size * -0.5f;
    words piece = (words)fused(size, repeat(2), repeat(2)) >> 22;
    floats offset = size - look_up(TAIL[CENTRE], piece), level = look_up(TAIL[LEVEL], piece);
    floats sum = look_up(TAIL[HIGHEST], piece);
    UNROLLED for (int k = HIGHEST - 1; k > LOWEST; k--)
        sum = fused(sum, offset, look_up(TAIL[k], piece));
    floats roughly = fused(look_up(TAIL[LOWEST + 1], piece), offset, fused(half, size, level));
    floats rounded = fused(roughly, repeat(LOG2_E), repeat(ROUNDER)), k = rounded - ROUNDER;
    floats large = fused(half, size, fused(k, repeat(-LN2_HIGH), level));
    floats small = fused(sum, offset, fused(k, repeat(-LN2_LOW), look_up(TAIL[LOWEST], piece)));
    floats tail = scaled_exp(large + small, rounded);
    return either(x > 0, 1 - tail, tail);
}

SPECIALISED floats sigmoid(floats x)
{
    floats small = bounded_exp((floats)((words)x | SIGN));
    return either(x > 0, repeat(1), small) / (1 + small);
}

SPECIALISED floats log_one_plus_exp(floats x)
{
    floats small = bounded_exp((floats)((words)x | SIGN));
    ints halved = small > 0.5f;
    floats rest = either(halved, (small - 1) * 0.5f, small);
    floats start = either(halved, repeat(0.693147181f), repeat(0));
    floats logarithm = fused(fused(POLYNOMIAL(LOG, rest), rest, repeat(1)), rest, start);
    return either(x > 0, x, repeat(0)) + logarithm;
}

SPECIALISED floats relu(floats x)
{
    return either(x <= 0, repeat(0), x);
}

/* x times a gate, which is 0 below -1000. There an infinity would make NaN of that. */
SPECIALISED floats gated(floats x, floats gate)
{
    return at_least(x, repeat(-1000)) * gate;
}

SPECIALISED floats gelu(floats x)
{
    return gated(x, normal_cdf(x));
}

SPECIALISED floats silu(floats x)
{
    return gated(x, sigmoid(x));
}

SPECIALISED floats hardswish(floats x)
{
    return gated(x, at_least(at_most(x + 3, repeat(6)), repeat(0)) * (1.0f / 6));
}

/* Several vectors at a time, since one is a single long chain of dependent instructions. `out` may be `in`. */
enum { AT_ONCE = 4, STRETCH = AT_ONCE * FLOATS };

/* On x86, GCC interleaves the chains only if asked, which is a sixth faster. Before 12, asking resets its flags. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(FUSING_IS_SLOW)
#define INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#else
#define INTERLEAVED
#endif

#define DEFINE_FUNCTION(name, cost)                                                                          \
    static INTERLEAVED void name##_of_run(float *out, const float *in, int64_t count)                        \
    {                                                                                                        \
        for (; count >= STRETCH; count -= STRETCH, in += STRETCH, out += STRETCH) {                          \
            floats results[AT_ONCE];                                                                         \
            UNROLLED for (int v = 0; v < AT_ONCE; v++)                                                       \
                results[v] = name((floats)load(in + v * FLOATS));                                            \
            UNROLLED for (int v = 0; v < AT_ONCE; v++)                                                       \
                store(out + v * FLOATS, (words)results[v]);                                                  \
        }                                                                                                    \
        if (count) {                                                                                         \
            float spare[STRETCH] = {0};                                                                      \
            name##_of_run(spare, memcpy(spare, in, (size_t)count * sizeof(float)), STRETCH);                 \
            memcpy(out, spare, (size_t)count * sizeof(float));                                               \
        }                                                                                                    \
    }
PC_EACH_FUNCTION(DEFINE_FUNCTION)

static void leaky_relu(float *out, const float *in, int64_t count, float slope)
{
    for (int64_t k = 0; k < count; k++)
        out[k] = in[k] * (in[k] > 0 ? 1 : slope);
}
