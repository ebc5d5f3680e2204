/* The kernels that only the layers use. They are all for float32, and none needs the GIL. */
#ifndef PC_LAYERS_H
#define PC_LAYERS_H

#include "math/loops.h"

/* The loop of the op of this name on `dtype`, if it is a function of functions_body.h. Otherwise `run` is null. */
pc_loop pc_find_function(const char *name, int dtype);

/* The result is the first operand. All are aligned, in C order and not empty, except where it says otherwise, and the
 * caller has checked their shapes. A kernel returns 1, or 0 if it ran out of memory, or PC_DECLINED if it met values
 * that it cannot take. No result depends on the thread count. */
enum { PC_DECLINED = -1 };
typedef int pc_layer_kernel(const pc_layout *operands, const double *settings);

/* Images are [image, channel, row, column]. The settings are a sweep for the rows and one for the columns. */
typedef struct {
    int64_t size, step, gap; /* the taps of a window; the distance between windows, and between taps */
    int64_t before;          /* how far the first window starts before the image; it may be negative */
} pc_sweep;

static inline pc_sweep pc_sweep_of(const double *settings, int axis)
{
    settings += 4 * axis;
    return (pc_sweep){(int64_t)settings[0], (int64_t)settings[1], (int64_t)settings[2], (int64_t)settings[3]};
}

pc_layer_kernel pc_convolve;         /* result, which may have steps; images, weight, bias */
pc_layer_kernel pc_convolve_weight;  /* the weight's gradient; images, the result's gradient */
pc_layer_kernel pc_max_pool;         /* result; images. Every window holds a part of the image */
pc_layer_kernel pc_max_pool_back;    /* the images' gradient; images, the result's gradient */

/* Values are [outer, group, inner], and each group gets mean 0 and variance 1. The one setting is epsilon. */
pc_layer_kernel pc_standardize;      /* result; values, then a weight and a bias [inner] if the second setting is 1 */
pc_layer_kernel pc_standardize_back; /* the values' gradient; values, the result's gradient */

/* Logits are [row, class], and labels are int64. The one setting is the label of the rows that count for nothing. */
pc_layer_kernel pc_class_losses;      /* each row's loss; logits, labels */
pc_layer_kernel pc_class_losses_back; /* the logits' gradient; logits, labels, the losses' gradient */

/* The settings are beta1, beta2, epsilon and the rate. It changes the moments too. */
pc_layer_kernel pc_adam; /* the values; their gradient, the first moments, the second */

/* One of these by its name after "pc_", or null. */
typedef pc_layer_kernel *pc_layer_fn;
pc_layer_fn pc_find_layer_kernel(const char *name);

#endif
