/* The vocabulary that the kernels and the Cython code share: dtype codes and strided layouts. */
#ifndef PC_LAYOUT_H
#define PC_LAYOUT_H

#include <stddef.h>
#include <stdint.h>

#define PC_MAX_RANK 64

typedef enum {
    PC_BOOL,
    PC_INT8, PC_INT16, PC_INT32, PC_INT64,
    PC_UINT8, PC_UINT16, PC_UINT32, PC_UINT64,
    PC_FLOAT16, PC_BFLOAT16, PC_FLOAT32, PC_FLOAT64,
    PC_COMPLEX64, PC_COMPLEX128,
    PC_DTYPE_COUNT
} pc_dtype;

static inline int pc_itemsize(int dtype)
{
    static const unsigned char sizes[PC_DTYPE_COUNT] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    return sizes[dtype];
}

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
