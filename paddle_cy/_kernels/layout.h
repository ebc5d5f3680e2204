/* The vocabulary that the kernels and the Cython code share: dtype codes and strided layouts. */
#ifndef PC_LAYOUT_H
#define PC_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

#include "dtypes.h"

#define PC_MAX_RANK 64

#define PC_CODE(code, ...) PC_##code,
typedef enum { PC_EACH_DTYPE(PC_CODE) PC_DTYPE_COUNT } pc_dtype;

typedef struct {
    unsigned char itemsize, kind, compute, dlpack;
    const char *name, *safetensors;
} pc_dtype_row;

#define PC_ROW(code, name, bytes, kind, compute, dlpack, file) {bytes, kind, PC_##compute, dlpack, name, file},
static const pc_dtype_row pc_dtypes[PC_DTYPE_COUNT] = {PC_EACH_DTYPE(PC_ROW)};

#define pc_itemsize(dtype) ((int)pc_dtypes[dtype].itemsize)
#define pc_is_integer(dtype) (pc_dtypes[dtype].kind == 'i' || pc_dtypes[dtype].kind == 'u')
#define pc_is_real_float(dtype) (pc_dtypes[dtype].kind == 'f')
#define pc_is_narrow(dtype) (pc_dtypes[dtype].compute != (dtype)) /* it computes in a wider dtype */
/* The narrow floats that loops and folds widen in registers. The others are staged in their compute dtype. */
#define pc_is_half(dtype) ((dtype) == PC_FLOAT16 || (dtype) == PC_BFLOAT16)

/* Where the elements of an array are. Strides are in bytes, of any sign, and neither they nor `data`
 * need be multiples of the item size. Only the elements themselves may be written. Reads stay between
 * the lowest and the highest byte of the elements, since a borrowed buffer has no padding. */
typedef struct {
    char *data; /* the element whose indices are all zero */
    int64_t *shape;
    int64_t *strides;
    int ndim;
    int dtype;
} pc_layout;

#endif
