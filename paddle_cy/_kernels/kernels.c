/* A row for each instruction set of this architecture. */
#include "kernels.h"

#include "cast/cast.h"
#include "index/index_kernels.h"
#include "layers/layer_kernels.h"
#include "math/arithmetic_kernels.h"
#include "move/move_kernels.h"

#define ROW(isa, below) {&pc_move_##isa, &pc_index_##isa, &pc_casts_##isa, &pc_arithmetic_##isa, &pc_layers_##isa, below}

const pc_kernel_set pc_kernel_sets[PC_ISA_COUNT] = {
    [PC_ISA_PORTABLE] = ROW(portable, NULL),
#if defined(__x86_64__)
    [PC_ISA_AVX2] = ROW(avx2, &pc_kernel_sets[PC_ISA_PORTABLE]),
    [PC_ISA_AVX512] = ROW(avx512, &pc_kernel_sets[PC_ISA_AVX2]),
#elif defined(__aarch64__)
    [PC_ISA_NEON] = ROW(neon, &pc_kernel_sets[PC_ISA_PORTABLE]),
#endif
};
