/* A norm's inner loops. They work in doubles, in which no float's square overflows, and around the group's first
 * element, so that a large mean costs no precision. Sums have the same lanes, and so the same bits, on every ISA. */

enum { SUM_LANES = 16, DOUBLES = VECTOR_BYTES / sizeof(double) };
enum { OF_VALUES, OF_SQUARES, OF_GRADS, OF_PRODUCTS, MEAN_COUNT };

SPECIALISED doubles load_doubles(const float *address)
{
    doubles wide;
    UNROLLED for (int k = 0; k < DOUBLES; k++)
        wide[k] = address[k];
    return wide;
}

/* The first `count` of the means, with the first element taken from each value. */
SPECIALISED void find_means(double *means, int count, const float *in, const float *grad, const pc_group *group)
{
    doubles sums[MEAN_COUNT][SUM_LANES / DOUBLES] = {0};
    double origin = in[0], rests[MEAN_COUNT] = {0};
    for (int64_t run = 0; run < group->outer; run++) {
        int64_t at = run * group->pitch, end = at + group->inner;
        for (; at + SUM_LANES <= end; at += SUM_LANES) {
            UNROLLED for (int v = 0; v < SUM_LANES / DOUBLES; v++) {
                doubles value = load_doubles(in + at + v * DOUBLES) - origin;
                doubles slope = count > OF_GRADS ? load_doubles(grad + at + v * DOUBLES) : value;
                doubles terms[MEAN_COUNT] = {value, value * value, slope, slope * value};
                UNROLLED for (int k = 0; k < count; k++)
                    sums[k][v] += terms[k];
            }
        }
        for (; at < end; at++) {
            double value = in[at] - origin, slope = count > OF_GRADS ? grad[at] : value;
            double terms[MEAN_COUNT] = {value, value * value, slope, slope * value};
            UNROLLED for (int k = 0; k < count; k++)
                rests[k] += terms[k];
        }
    }
    UNROLLED for (int k = 0; k < count; k++) {
        double lanes[SUM_LANES];
        memcpy(lanes, sums[k], sizeof lanes);
        UNROLLED for (int half = SUM_LANES / 2; half; half /= 2)
            UNROLLED for (int lane = 0; lane < half; lane++)
                lanes[lane] += lanes[lane + half];
        means[k] = (lanes[0] + rests[k]) / (double)(group->outer * group->inner);
    }
}

SPECIALISED double scale_of(const double *means, const pc_group *group)
{
    return 1 / __builtin_sqrt(means[OF_SQUARES] - means[OF_VALUES] * means[OF_VALUES] + group->epsilon);
}

static void standardize(float *restrict out, const float *in, const float *weight, const float *bias,
                        const pc_group *group)
{
    double means[MEAN_COUNT];
    find_means(means, OF_GRADS, in, NULL, group);
    double mean = in[0] + means[OF_VALUES], scale = scale_of(means, group);
    int64_t inner = group->inner;
    for (int64_t run = 0; run < group->outer; run++, in += group->pitch, out += group->pitch) {
        for (int64_t k = 0; weight && k < inner; k++)
            out[k] = (float)((in[k] - mean) * scale) * weight[k] + bias[k];
        for (int64_t k = 0; !weight && k < inner; k++)
            out[k] = (float)((in[k] - mean) * scale);
    }
}

static void standardize_back(float *restrict out, const float *in, const float *grad, const pc_group *group)
{
    double means[MEAN_COUNT];
    find_means(means, MEAN_COUNT, in, grad, group);
    double mean = in[0] + means[OF_VALUES], scale = scale_of(means, group), level = means[OF_GRADS];
    double slope = (means[OF_PRODUCTS] - level * means[OF_VALUES]) * scale * scale;
    int64_t inner = group->inner;
    for (int64_t at = 0; at < group->outer * group->pitch; at += group->pitch)
        for (int64_t k = at; k < at + inner; k++)
            out[k] = (float)((grad[k] - level - (in[k] - mean) * slope) * scale);
}
