/* The layers' kernels between guard pages, against scalar code in doubles. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "kernels.h"
#include "layers/layer_kernels.h"
#include "layers/layers.h"
#include "runtime/pool.h"

static double normal_cdf(double x) { return erfc(-x / sqrt(2)) / 2; }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double log_one_plus_exp(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))) + (x != x ? x : 0); }
static double relu(double x) { return x <= 0 ? 0 : x; }
static double gated(double x, double gate) { return x == -INFINITY ? 0 : x * gate; }
static double gelu(double x) { return gated(x, normal_cdf(x)); }
static double silu(double x) { return gated(x, sigmoid(x)); }
static double hardswish(double x) { return gated(x, fmin(fmax(x + 3, 0), 6) / 6); }

static const struct {
    double (*truth)(double), ulps;
} functions[PC_FUNCTION_COUNT] = {
    {exp, 2}, {tanh, 2}, {normal_cdf, 2}, {sigmoid, 3}, {log_one_plus_exp, 3},
    {relu, 0}, {gelu, 4}, {silu, 4}, {hardswish, 3},
};

static double ulps_between(float got, double truth)
{
    if (truth != truth || got != got)
        return truth != truth && got != got ? 0 : INFINITY;
    if (got == (float)truth)
        return 0;
    return fabs(got - truth) / ldexp(1, (truth && ilogb(truth) > -126 ? ilogb(truth) : -126) - 23);
}

/* The inputs are an odd step apart, so from 2^24 rounds on this tries every float. */
CHECK(functions_are_within_their_ulps, EACH_ISA)
{
    enum { LONGEST = 256 };
    guarded in = guarded_new(LONGEST * sizeof(float)), out = guarded_new(LONGEST * sizeof(float));
    float *x = (float *)in.bytes, *y = (float *)out.bytes, portable[LONGEST];
    uint32_t bits = (uint32_t)random_bits(), step = rounds >> 24 ? 1 : 0x9e3779b1;
    for (int round = -1; round < rounds; round++) {
        for (int k = 0; k < LONGEST; k++, bits += step)
            memcpy(x + k, &bits, sizeof bits);
        if (round < 0)
            memcpy(x, (float[]){0, -0.0f, INFINITY, -INFINITY, NAN, 88.72283f, 88.72284f, -103.9f}, 8 * sizeof(float));
        for (int code = 0; code < PC_FUNCTION_COUNT; code++) {
            int64_t split = random_below(LONGEST + 1);
            pc_kernels()->layers->function[code](y + split, x + split, LONGEST - split);
            pc_kernels()->layers->function[code](y, x, split);
            pc_layers_portable.function[code](portable, x, LONGEST);
            for (int k = 0; k < LONGEST; k++) {
                /* A subnormal gate is right to its last bit, and x multiplies that bit. */
                double truth = functions[code].truth(x[k]);
                int is_gated = code == PC_FUNCTION_gelu || code == PC_FUNCTION_silu;
                double slack = is_gated && x[k] < -1 && x[k] > -1000 && truth / x[k] < 0x1p-126 ? -x[k] : 1;
                double error = ulps_between(y[k], truth) / slack;
                REQUIRE(error <= functions[code].ulps, "function %d of %a is %g ulp off", code, x[k], error);
                REQUIRE(x[k] != x[k] || !memcmp(y + k, portable + k, 4), "function %d of %a varies", code, x[k]);
            }
        }
        int64_t first = random_below(LONGEST);
        pc_kernels()->layers->leaky_relu(y + first, x + first, LONGEST - first, -0.3f);
        for (int k = first; k < LONGEST; k++)
            REQUIRE(!ulps_between(y[k], x[k] > 0 ? x[k] : x[k] * -0.3f), "leaky_relu of %a is %a", x[k], y[k]);
    }
    guarded_free(in);
    guarded_free(out);
}

#define SHAPE(...) ((const int64_t[]){__VA_ARGS__})
#define AT(a, index) (*(float *)element_at(&(a).layout, index))

/* Of small integers, whose sums are the same in every order. */
static void whole_numbers(array *a, int ndim, const int64_t *shape, int liberties)
{
    array_new(a, PC_FLOAT32, ndim, shape, liberties);
    for (int64_t k = 0, count = element_count(&a->layout); k < count; k++)
        AT(*a, k) = (float)(random_below(9) - 4);
}

static double *zeros_like(const array *a)
{
    return calloc((size_t)element_count(&a->layout), sizeof(double));
}

/* Frees the array and what was expected of it. */
static void require_close(const char *what, array *a, double *expected, double error)
{
    for (int64_t k = 0, count = element_count(&a->layout); k < count; k++) {
        double got = AT(*a, k);
        int same = got == expected[k] || (got != got && expected[k] != expected[k]);
        REQUIRE(same || fabs(got - expected[k]) < error * (1 + fabs(expected[k])),
                "%s at %" PRId64 " is %g, not %g", what, k, got, expected[k]);
    }
    free(expected);
    guarded_free(a->buffer);
}

/* The index in its plane of a window's tap, or -1 if that is padding. */
static int64_t tap_at(const double *settings, const int64_t *images, int64_t columns, int64_t window, int64_t tap)
{
    pc_sweep down = pc_sweep_of(settings, 0), across = pc_sweep_of(settings, 1);
    int64_t row = window / columns * down.step + tap / across.size * down.gap - down.before;
    int64_t column = window % columns * across.step + tap % across.size * across.gap - across.before;
    return row < 0 || row >= images[2] || column < 0 || column >= images[3] ? -1 : row * images[3] + column;
}

static void check_convolution(int large)
{
    int64_t batch = 1 + random_below(3), groups = 1 + random_below(3), channels = 1 + random_below(3);
    int64_t filters = RANDOM_OF(1, 1, 2, 3, 4, 5, 7, large ? 50 : 6), sides[2], steps[2], sizes[2];
    double settings[8];
    for (int axis = 0, longer = (int)random_below(3); axis < 2; axis++) {
        int64_t most = !large ? 6 : longer == 2 ? 50 : longer == axis ? 700 : 3, step = RANDOM_OF(1, 1, 2, 2, 3, 4);
        steps[axis] = 1 + random_below(most), sides[axis] = 1 + random_below(steps[axis] * step + 6);
        sizes[axis] = 1 + random_below(4);
        memcpy(settings + 4 * axis, (double[]){sizes[axis], step, RANDOM_OF(1, 1, 2, 3), random_below(7) - 2}, 32);
    }
    const int64_t *result = SHAPE(batch, groups * filters, steps[0], steps[1]);
    array images, weight, bias, sums, grad, back;
    whole_numbers(&images, 4, SHAPE(batch, groups * channels, sides[0], sides[1]), 0);
    whole_numbers(&weight, 4, SHAPE(groups * filters, channels, sizes[0], sizes[1]), 0);
    whole_numbers(&back, 4, weight.shape, 0);
    whole_numbers(&bias, 1, weight.shape, 0);
    whole_numbers(&sums, 4, result, random_below(2) ? STEP | CROP : 0);
    whole_numbers(&grad, 4, result, 0);
    REQUIRE(pc_convolve((pc_layout[]){sums.layout, images.layout, weight.layout, bias.layout}, settings), "no memory");
    REQUIRE(pc_convolve_weight((pc_layout[]){back.layout, images.layout, grad.layout}, settings), "no memory");

    double *forward = zeros_like(&sums), *backward = zeros_like(&back);
    const float *pixels = (float *)images.layout.data, *factors = (float *)weight.layout.data;
    int64_t windows = steps[0] * steps[1], area = sizes[0] * sizes[1];
    for (int64_t k = 0; k < batch * result[1] * windows; k++) {
        int64_t filter = k / windows % result[1], first = k / windows / filters * channels;
        forward[k] = AT(bias, filter);
        for (int64_t tap = 0; tap < area; tap++) {
            int64_t at = tap_at(settings, images.shape, steps[1], k % windows, tap);
            for (int64_t channel = 0; at >= 0 && channel < channels; channel++) {
                double pixel = pixels[(first + channel) * sides[0] * sides[1] + at];
                forward[k] += pixel * factors[(filter * channels + channel) * area + tap];
                backward[(filter * channels + channel) * area + tap] += pixel * ((float *)grad.layout.data)[k];
            }
        }
    }
    require_close("the convolution", &sums, forward, 0);
    require_close("the weight's gradient", &back, backward, 0);
    for (int k = 0; k < 4; k++)
        guarded_free((guarded[]){images.buffer, weight.buffer, bias.buffer, grad.buffer}[k]);
}

static void check_pooling(int large)
{
    int64_t sides[2], steps[2], sizes[2], planes = 1 + random_below(6);
    double settings[8];
    for (int axis = 0; axis < 2; axis++) {
        int64_t step = 1 + random_below(4), size = sizes[axis] = 1 + random_below(4), before = random_below(size);
        sides[axis] = 1 + random_below(large ? 150 : axis ? 40 : 6);
        steps[axis] = 1 + random_below((sides[axis] + before - 1) / step + 1);
        memcpy(settings + 4 * axis, (double[]){size, step, 1, before}, 32);
    }
    array images, back, pooled, grad;
    whole_numbers(&images, 4, SHAPE(1, planes, sides[0], sides[1]), 0);
    whole_numbers(&back, 4, images.shape, 0);
    whole_numbers(&pooled, 4, SHAPE(1, planes, steps[0], steps[1]), 0);
    whole_numbers(&grad, 4, pooled.shape, 0);
    float *pixels = (float *)images.layout.data;
    int64_t area = sides[0] * sides[1], windows = steps[0] * steps[1];
    for (int64_t count = random_below(2) * planes * area / 4; count; count--)
        pixels[random_below(planes * area)] = (float[]){NAN, -NAN, -INFINITY, -0.0f}[random_below(4)];
    pc_max_pool((pc_layout[]){pooled.layout, images.layout}, settings);
    pc_max_pool_back((pc_layout[]){back.layout, images.layout, grad.layout}, settings);

    double *forward = zeros_like(&pooled), *backward = zeros_like(&back);
    for (int64_t k = 0; k < planes * windows; k++) {
        int64_t best = -1, first = k / windows * area;
        for (int64_t tap = 0; tap < sizes[0] * sizes[1]; tap++) {
            int64_t at = tap_at(settings, images.shape, steps[1], k % windows, tap);
            if (at >= 0 && (best < 0 || (pixels[best] == pixels[best] && !(pixels[first + at] <= pixels[best]))))
                best = first + at;
        }
        forward[k] = pixels[best];
        backward[best] += AT(grad, k);
    }
    require_close("the largest", &pooled, forward, 0);
    require_close("the images' gradient", &back, backward, 0);
    guarded_free(images.buffer);
    guarded_free(grad.buffer);
}

static void check_norm(int large)
{
    int64_t outer = RANDOM_OF(1, 1, 2, 5), inner = 1 + random_below(RANDOM_OF(3, 20, large ? 1000 : 70));
    int64_t groups = 1 + random_below((large ? 30000 : 400) / inner), count = outer * inner;
    double settings[] = {0.125, random_below(2)};
    double scale = ldexp(1, (int)RANDOM_OF(0, 0, 100)), level = RANDOM_OF(0, 1 << 20);
    array values, result, grad, back, weight, bias, *all[] = {&values, &result, &grad, &back, &weight, &bias};
    for (int k = 0; k < 6; k++)
        whole_numbers(all[k], k < 4 ? 3 : 1, k < 4 ? SHAPE(outer, groups, inner) : &inner, 0);
    float *x = (float *)values.layout.data, *t = (float *)grad.layout.data;
    for (int64_t k = 0; k < count * groups; k++)
        x[k] = (float)((x[k] + level) * scale);
    pc_standardize((pc_layout[]){result.layout, values.layout, weight.layout, bias.layout}, settings);
    pc_standardize_back((pc_layout[]){back.layout, values.layout, grad.layout}, settings);

    double *forward = zeros_like(&result), *backward = zeros_like(&back);
#define EACH_MEMBER for (int64_t n = 0, k; k = (n / inner * groups + group) * inner + n % inner, n < count; n++)
    for (int64_t group = 0; group < groups; group++) {
        double total = 0, variance = settings[0], slope = 0, product = 0;
        EACH_MEMBER total += x[k];
        EACH_MEMBER variance += pow(x[k] - total / count, 2) / count;
        EACH_MEMBER forward[k] = (x[k] - total / count) / sqrt(variance);
        EACH_MEMBER slope += (double)t[k] / count, product += t[k] * forward[k] / count;
        EACH_MEMBER backward[k] = (t[k] - slope - forward[k] * product) / sqrt(variance);
        EACH_MEMBER forward[k] = settings[1] ? forward[k] * AT(weight, k % inner) + AT(bias, k % inner) : forward[k];
    }
    require_close("the norm", &result, forward, 2e-6);
    require_close("its gradient", &back, backward, 2e-6);
    for (int k = 0; k < 4; k++)
        guarded_free((guarded[]){values.buffer, grad.buffer, weight.buffer, bias.buffer}[k]);
}

static void check_losses(int large)
{
    int64_t rows = 1 + random_below(large ? 60 : 5), classes = 1 + random_below(large ? 2000 : 40);
    array logits, labels, losses, grad, back;
    whole_numbers(&logits, 2, SHAPE(rows, classes), 0);
    whole_numbers(&back, 2, logits.shape, 0);
    whole_numbers(&losses, 1, &rows, 0);
    whole_numbers(&grad, 1, &rows, 0);
    array_new(&labels, PC_INT64, 1, &rows, 0);
    double *forward = zeros_like(&losses), *backward = zeros_like(&back), ignored = -1;
    int64_t *label = (int64_t *)labels.layout.data;
    for (int64_t row = 0; row < rows; row++) {
        float *x = (float *)logits.layout.data + row * classes;
        x[random_below(classes)] = (float[]){0, 0, 0, 300, -INFINITY, NAN}[random_below(6)];
        if ((label[row] = random_below(classes + 1) - 1) == ignored)
            continue;
        double total = 0;
        for (int64_t k = 0; k < classes; k++)
            total += exp(x[k]);
        forward[row] = log(total) - x[label[row]];
        for (int64_t k = 0; k < classes; k++)
            backward[row * classes + k] = (exp(x[k]) / total - (k == label[row])) * AT(grad, row);
    }
    pc_layout operands[] = {back.layout, logits.layout, labels.layout, grad.layout};
    REQUIRE(pc_class_losses_back(operands, &ignored) == 1, "good labels were declined");
    require_close("the losses' gradient", &back, backward, 2e-6);
    operands[0] = losses.layout;
    REQUIRE(pc_class_losses(operands, &ignored) == 1, "good labels were declined");
    label[random_below(rows)] = RANDOM_OF(-2, classes);
    REQUIRE(pc_class_losses(operands, &ignored) == PC_DECLINED, "a bad label was taken");
    require_close("the loss", &losses, forward, 2e-6);
    for (int k = 0; k < 3; k++)
        guarded_free((guarded[]){logits.buffer, labels.buffer, grad.buffer}[k]);
}

CHECK(layers_match_scalar_code, EACH_ISA)
{
    for (rounds /= 2; rounds--;) {
        check_convolution(rounds % 25 == 0);
        check_pooling(rounds % 25 == 0);
        check_norm(rounds % 25 == 0);
        check_losses(rounds % 25 == 0);
    }
}

CHECK(layers_on_threads, ONCE)
{
    int before = pc_get_num_threads();
    for (rounds = 3 + rounds / 50; rounds--;) {
        pc_set_num_threads(2 + (int)random_below(4));
        check_convolution(1);
        check_pooling(1);
        check_norm(1);
        check_losses(1);
    }
    pc_set_num_threads(before);
}
