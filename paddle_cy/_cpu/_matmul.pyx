"""The native kernel of the matrix product."""

cimport cython
from libc.stdint cimport int64_t, intptr_t

from paddle_cy._array cimport _dtype as dt
from paddle_cy._array._deferral cimport Deferral, current_deferral
from paddle_cy._array._layout cimport (
    Layout, Scratch, append_axis, is_contiguous, pack_strides, size_of, start_layout,
)
from paddle_cy._array._strided cimport Strided, is_on_cpu, make_on_cpu, settle
from paddle_cy._cpu._backend cimport Loop
from paddle_cy._cpu._kernel cimport Kernel, find_loop

import numpy as np

cdef enum:
    NOGIL_PRODUCTS = 1 << 20  # multiplications; about as long as the copies that release the GIL


cdef inline bint suits_blas(const Layout *matrix) noexcept:
    cdef int64_t size = dt.itemsize_of(matrix.dtype)
    if not 1 <= matrix.ndim <= 2 or not size_of(matrix) or <intptr_t>matrix.data % size:
        return False
    return is_contiguous(matrix, False) or is_contiguous(matrix, True)


@cython.final
cdef class MatmulKernel(Kernel):
    """NumPy's BLAS call for packed float32 or float64 matrices or vectors."""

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
        if dtype not in (dt.FLOAT32, dt.FLOAT64) or b.dtype != dtype:
            return None
        cdef const Loop *loop = &self.loops[dtype == dt.FLOAT64]
        if not (suits_blas(a) and suits_blas(b) and a.shape[a.ndim - 1] == b.shape[0] and loop.run != NULL):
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
