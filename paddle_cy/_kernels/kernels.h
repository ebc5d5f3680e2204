/* The kernels that each instruction set uses: the one place that picks among them. */
#ifndef PC_KERNELS_H
#define PC_KERNELS_H

#include "runtime/isa.h"

typedef struct pc_kernel_set {
    const struct pc_move_kernels *move;
    const struct pc_index_kernels *index;
    const struct pc_cast_kernels *cast;
    const struct pc_arithmetic_kernels *arithmetic;
    const struct pc_layer_kernels *layers;
    const struct pc_kernel_set *below; /* has what is null in `cast` or `arithmetic` */
} pc_kernel_set;

extern const pc_kernel_set pc_kernel_sets[PC_ISA_COUNT];

#define pc_kernels() (&pc_kernel_sets[pc_get_isa()])

/* An entry of the `cast` or `arithmetic` table, from the best set in use that has it; or null. */
#define PC_BEST(entry)                                                                                       \
    __extension__({                                                                                          \
        const pc_kernel_set *set = pc_kernels();                                                             \
        while (!set->entry && set->below)                                                                    \
            set = set->below;                                                                                \
        set->entry;                                                                                          \
    })

#endif
