/* The product of a few rows and a matrix that BLAS cannot read as it lies. */
#ifndef PC_PRODUCT_H
#define PC_PRODUCT_H

#include "layout.h"

/* Beyond this, BLAS wins back the time that widening its panels takes. Elsewhere than on x86 it may have matrix
 * units that our kernels do not use. */
#if defined(__x86_64__)
#define PC_FEW_ROWS 384
#else
#define PC_FEW_ROWS 32
#endif

/* out = rows @ weight, summed in float32. All three are matrices of any real dtype and strides, with no side
 * of 0. The result does not depend on the number of threads. Returns 0 if memory has run out. */
int pc_multiply(const pc_layout *out, const pc_layout *rows, const pc_layout *weight);

/* A piece of the weight, as dense lines, and the rows that meet it. */
typedef struct {
    const char *weight;
    int64_t lines, length, pitch; /* the length is in elements, a multiple of PC_PRODUCT_BLOCK */
    int64_t ahead;                /* how many bytes on the elements that come next are */
    const float *rows;
    int64_t count, rows_pitch;
    float *sums; /* for each row; they are added to */
    int64_t sums_pitch;
} pc_product_tile;

enum { PC_PRODUCT_BLOCK = 48 }; /* whole groups of vectors on every ISA */

/* What each ISA provides, by the weight's dtype: for lines that are its rows, and for lines that are its columns. */
typedef void (*pc_product_fn)(const pc_product_tile *tile);

#endif
