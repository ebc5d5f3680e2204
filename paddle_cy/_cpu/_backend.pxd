from libc.stdint cimport intptr_t, uint16_t

from paddle_cy._array._backend cimport Backend
from paddle_cy._array._layout cimport Layout


cdef extern from "math/map.h" nogil:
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
        int cost


cdef extern from "math/loops.h" nogil:
    enum:
        DIVIDE "PC_DIVIDE"


cdef extern from "math/reduce.h" nogil:
    enum:
        SUM "PC_SUM"
        MAX "PC_MAX"
        MIN "PC_MIN"
        SQUARES "PC_SQUARES"
        PRODUCT "PC_PRODUCT"
        FIND "PC_FIND"

    ctypedef struct Reduction "pc_reduction":
        int fold
        const Layout *centres
        double divisor
        bint takes_root


cdef class CpuBackend(Backend):
    pass


# Doors to the arithmetic kernels. The callers have checked shapes, flags and overlap, and settled storages.
cdef int run_map(const Loop *loop, const Layout **operands) except -1
cdef int run_reduction(const Reduction *how, const Layout *out, const Layout *source) except -1
cdef Loop half_loop(int op, int left, int right) noexcept
cdef Loop sign_loop(int dtype, bint negates) noexcept
cdef Loop lookup_loop(int dtype, const uint16_t *table) noexcept
