from libc.stdint cimport int64_t, intptr_t, uint64_t

from paddle_cy._array._backend cimport Backend
from paddle_cy._array._layout cimport Layout
from paddle_cy._array._strided cimport Strided


cdef extern from "tiles/pass.h" nogil:
    enum:
        MAX_INPUTS "PC_MAX_INPUTS"

    ctypedef void (*LoopFunction "pc_loop_fn")(
        char **operands, const intptr_t *count, const intptr_t *steps, void *data
    ) noexcept

    ctypedef struct Loop "pc_loop":
        LoopFunction run
        void *data
        int inputs
        int dtypes[4]
        int needs_dense
        int takes_rows
        int cost

    enum:
        SUM "PC_SUM"
        MAX "PC_MAX"
        MIN "PC_MIN"
        SQUARES "PC_SQUARES"
        PRODUCT "PC_PRODUCT"
        FIND "PC_FIND"

    ctypedef struct Reduction "pc_reduction":
        int fold
        double divisor
        bint takes_root

    enum:
        LOAD "PC_LOAD"
        CAST "PC_CAST"
        RETYPE "PC_RETYPE"
        LOOP "PC_LOOP"
        FOLD "PC_FOLD"
        STORE "PC_STORE"
        NO_MEMORY "PC_NO_MEMORY"
        DONE "PC_DONE"
        TOO_LARGE "PC_TOO_LARGE"

    ctypedef struct Step "pc_step":
        int action, dtype
        int inputs[3]
        char *data
        const int64_t *strides
        const Loop *loop
        const Reduction *reduction

    ctypedef struct Pass "pc_pass":
        int ndim, count
        const int64_t *shape
        const Step *steps
        uint64_t reduced


cdef extern from "math/product.h" nogil:
    enum:
        FEW_ROWS "PC_FEW_ROWS"


cdef class CpuBackend(Backend):
    pass


# Doors to the arithmetic kernels. The callers have checked shapes, flags and overlap, and settled storages.
cdef int run_map(const Loop *loop, const Layout **operands) except -1
cdef int run_reduction(const Reduction *how, Strided out, Strided source, Strided centres) except -1
cdef void run_copy(const Layout *target, const Layout *source) noexcept
cdef int run_pass(const Pass *work, int64_t nbytes) except -1
cdef int run_product(const Layout *out, const Layout *rows, const Layout *weight) except -1
cdef Loop own_loop(str name, int dtype, int numbers)
cdef Loop lookup_loop(int dtype, const void *table) noexcept
