"""The native kernel of the matrix product."""

cimport cython
from libc.stdint cimport int64_t, intptr_t

from paddle_cy._array cimport _dtype as dt
from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, broadcast_strides, copy_layout, is_contiguous, pack_strides, restride,
    size_of, start_layout, widen_shape,
)
from paddle_cy._array._strided cimport Strided, is_on_cpu, make_on_cpu, settle
from paddle_cy._cpu._backend cimport FEW_ROWS, Loop, run_product
from paddle_cy._cpu._kernel cimport Kernel, find_loop

import numpy as np

cdef enum:
    NOGIL_PRODUCTS = 1 << 20  # multiplications; about as long as the copies that release the GIL


cdef inline bint suits_blas(const Layout *matrix) noexcept:
    cdef int64_t size = dt.itemsize_of(matrix.dtype)
    if not 1 <= matrix.ndim <= 2 or not size_of(matrix) or <intptr_t>matrix.data % size:
        return False
    return is_contiguous(matrix, False) or is_contiguous(matrix, True)


cdef bint is_aligned(const Layout *layout) noexcept:
    cdef int64_t bits = <intptr_t>layout.data
    cdef int axis
    for axis in range(layout.ndim):
        bits |= layout.strides[axis]
    return not bits % dt.itemsize_of(layout.dtype)


cdef struct Matrix:
    Layout layout
    int64_t shape[2]
    int64_t strides[2]


cdef Layout *last_axes(Matrix *matrix, const Layout *stack, bint transposed) noexcept:
    cdef int k
    for k in range(2):
        matrix.shape[k ^ transposed] = stack.shape[stack.ndim - 2 + k]
        matrix.strides[k ^ transposed] = stack.strides[stack.ndim - 2 + k]
    matrix.layout = Layout(stack.data, &matrix.shape[0], &matrix.strides[0], 2, stack.dtype)
    return &matrix.layout


cdef Layout *as_stack(Scratch *scratch, const Layout *batch, int64_t rows, int64_t columns) noexcept:
    cdef Layout *stack = copy_layout(scratch, batch)
    append_axis(stack, rows, 0)
    append_axis(stack, columns, 0)
    return stack


cdef Strided multiply_few(const Layout *a, const Layout *b):
    """A product in float32 of which one side is a few rows, and the other a weight that BLAS cannot read."""
    if not (0 < a.ndim < 63 and 0 < b.ndim < 63 and size_of(a) and size_of(b)):
        return None
    cdef int dtype = dt.promote_codes(1u << a.dtype | 1u << b.dtype)
    cdef int64_t depth = a.shape[a.ndim - 1]
    if dt.rows[dtype].compute != dt.FLOAT32 or depth != b.shape[max(b.ndim - 2, 0)]:
        return None
    cdef Scratch scratches[5]
    cdef Layout *batch = copy_layout(&scratches[0], a)
    cdef Layout other = b[0]
    batch.ndim, other.ndim, batch.dtype = max(a.ndim - 2, 0), max(b.ndim - 2, 0), dtype
    if not widen_shape(batch, &other):
        return None
    cdef int64_t rows = a.shape[a.ndim - 2] if a.ndim > 1 else 1
    cdef int64_t columns = b.shape[b.ndim - 1] if b.ndim > 1 else 1
    cdef Layout *result = copy_layout(&scratches[1], batch)
    if a.ndim > 1:
        append_axis(result, rows, 0)
    if b.ndim > 1:
        append_axis(result, columns, 0)

    cdef Layout *left = as_stack(&scratches[2], batch, rows, depth)
    if b.ndim <= 2:  # every matrix of the stack meets the same weight, which is read once
        rows, batch.ndim = size_of(a) // depth, 0
        left = as_stack(&scratches[2], batch, rows, depth)
    if not (restride(left, a) if b.ndim <= 2 else broadcast_strides(left, a)):
        return None
    cdef Layout *right = as_stack(&scratches[3], batch, depth, columns)
    if b.ndim == 1:
        restride(right, b)
    else:
        broadcast_strides(right, b)
    left.data, left.dtype, right.data, right.dtype = a.data, a.dtype, b.data, b.dtype

    cdef bint swaps = columns < rows
    if swaps:
        left, right = right, left
    if min(rows, columns) > min(<int64_t>FEW_ROWS, max(rows, columns) // 4):
        return None  # the rows are widened whole, so they must be small beside the weight
    if right.dtype == dt.FLOAT32 and is_aligned(right):
        return None
    cdef Strided out = make_on_cpu(result, pack_strides(result))
    cdef Layout *stack = as_stack(&scratches[4], batch, rows, columns)
    cdef Matrix matrices[3]
    cdef Layout *product = last_axes(&matrices[0], stack, swaps)
    cdef Layout *few = last_axes(&matrices[1], left, swaps)
    cdef Layout *weight = last_axes(&matrices[2], right, swaps)
    cdef int64_t each, rest, nbytes = rows * columns * dt.itemsize_of(dtype)
    cdef int axis
    product.strides[swaps], product.strides[not swaps] = nbytes // rows, dt.itemsize_of(dtype)
    for each in range(size_of(batch)):
        product.data, few.data, weight.data, rest = result.data + each * nbytes, left.data, right.data, each
        for axis in reversed(range(batch.ndim)):
            few.data += rest % batch.shape[axis] * left.strides[axis]
            weight.data += rest % batch.shape[axis] * right.strides[axis]
            rest //= batch.shape[axis]
        run_product(product, few, weight)
    return out


@cython.final
cdef class MatmulKernel(Kernel):
    """NumPy's BLAS call for packed float32 or float64 matrices or vectors, or our own for a few rows."""

    cdef Loop loops[2]

    def __cinit__(self, fallback):
        self.fallback = fallback
        cdef int k
        for k, dtype in enumerate((dt.FLOAT32, dt.FLOAT64)):
            self.loops[k].inputs = 2
            self.loops[k].dtypes[0] = self.loops[k].dtypes[1] = self.loops[k].dtypes[2] = dtype
            find_loop(&self.loops[k], np.matmul)

    cdef Strided compute(self, tuple operands, Strided out):
        if out is not None or len(operands) != 2 or not (is_on_cpu(operands[0]) and is_on_cpu(operands[1])):
            return None
        cdef Deferral deferral = current_deferral()
        if deferral is not None and deferral.is_strict():
            return None
        cdef Strided left = settle(<Strided>operands[0]), right = settle(<Strided>operands[1])
        cdef const Layout *a = &left.layout
        cdef const Layout *b = &right.layout
        cdef int dtype = a.dtype
        if not (dtype in (dt.FLOAT32, dt.FLOAT64) and b.dtype == dtype and suits_blas(a) and suits_blas(b)):
            return multiply_few(a, b)
        cdef const Loop *loop = &self.loops[dtype == dt.FLOAT64]
        if a.shape[a.ndim - 1] != b.shape[0] or loop.run == NULL:
            return None
        cdef bint has_rows = a.ndim == 2, has_columns = b.ndim == 2
        cdef Scratch scratch
        cdef Layout *c = start_layout(&scratch, NULL, dtype)
        if has_rows:
            append_axis(c, a.shape[0], 0)
        if has_columns:
            append_axis(c, b.shape[1], 0)
        out = make_on_cpu(c, pack_strides(c))

        # A generalised ufunc's loop takes the batch first, and then the core axes.
        cdef char *data[3]
        data[:] = [a.data, b.data, c.data]
        cdef intptr_t[4] sides = [
            1, a.shape[0] if has_rows else 1, b.shape[0], b.shape[1] if has_columns else 1
        ]
        cdef intptr_t[9] steps = [
            0, 0, 0,
            a.strides[0] if has_rows else 0, a.strides[a.ndim - 1],
            b.strides[0], b.strides[1] if has_columns else 0,
            c.strides[0] if has_rows else 0, c.strides[c.ndim - 1] if has_columns else 0,
        ]
        if <double>size_of(a) * sides[3] < <double>NOGIL_PRODUCTS:
            loop.run(data, sides, steps, loop.data)
        else:
            with nogil:
                loop.run(data, sides, steps, loop.data)
        return out
