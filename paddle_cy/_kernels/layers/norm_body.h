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

/* How much of each deviation from the mean comes off its gradient. */
SPECIALISED double slope_of(const double *means, double scale)
{
    return (means[OF_PRODUCTS] - means[OF_GRADS] * means[OF_VALUES]) * scale * scale;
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
    double slope = slope_of(means, scale);
    int64_t inner = group->inner;
    for (int64_t at = 0; at < group->outer * group->pitch; at += group->pitch)
        for (int64_t k = at; k < at + inner; k++)
            out[k] = (float)((grad[k] - level - (in[k] - mean) * slope) * scale);
}

/* Runs that are shorter than a vector are summed down their columns, many groups at once. */
static void standardize_columns(float *restrict out, const float *in, const float *grad, const pc_group *group,
                                int64_t count)
{
    double sums[MEAN_COUNT][PC_NORM_COLUMNS] = {0}, mean[PC_NORM_COLUMNS], scale[PC_NORM_COLUMNS];
    double *level = sums[OF_GRADS], *slope = sums[OF_PRODUCTS];
    int64_t inner = group->inner, width = count * inner, pitch = group->pitch, end = group->outer * pitch;
    for (int64_t k = 0; k < width; k++)
        mean[k] = in[k - k % inner];
    for (int64_t at = 0; at < end; at += pitch) {
        for (int64_t k = 0; k < width; k++) {
            double value = in[at + k] - mean[k];
            sums[OF_VALUES][k] += value, sums[OF_SQUARES][k] += value * value;
        }
        for (int64_t k = 0; grad && k < width; k++)
            sums[OF_GRADS][k] += grad[at + k], sums[OF_PRODUCTS][k] += grad[at + k] * (in[at + k] - mean[k]);
    }
    for (int64_t first = 0; first < width; first += inner) {
        double means[MEAN_COUNT] = {0};
        for (int kind = 0; kind < MEAN_COUNT; kind++) {
            for (int64_t k = first; k < first + inner; k++)
                means[kind] += sums[kind][k];
            means[kind] /= (double)(group->outer * inner);
        }
        for (int64_t k = first; k < first + inner; k++) {
            mean[k] += means[OF_VALUES], scale[k] = scale_of(means, group);
            level[k] = means[OF_GRADS], slope[k] = slope_of(means, scale[k]);
        }
    }
    for (int64_t at = 0; at < end; at += pitch) {
        for (int64_t k = 0; !grad && k < width; k++)
            out[at + k] = (float)((in[at + k] - mean[k]) * scale[k]);
        for (int64_t k = 0; grad && k < width; k++)
            out[at + k] = (float)((grad[at + k] - level[k] - (in[at + k] - mean[k]) * slope[k]) * scale[k]);
    }
}
