/* The instruction sets that kernels are built for, and which one is in use. */
#ifndef PC_ISA_H
#define PC_ISA_H

#include <stdatomic.h>

typedef enum { PC_ISA_PORTABLE, PC_ISA_AVX2, PC_ISA_AVX512, PC_ISA_NEON, PC_ISA_COUNT } pc_isa;

const char *pc_isa_name(int isa);
int pc_isa_supported(int isa); /* by this build on this CPU */

extern atomic_int pc_isa_in_use; /* the best supported one, until pc_set_isa names another that is */
#define pc_get_isa() atomic_load_explicit(&pc_isa_in_use, memory_order_relaxed)
#define pc_set_isa(isa) atomic_store_explicit(&pc_isa_in_use, isa, memory_order_relaxed)

/* False on a CPU whose stores past the cache are slower than its ordinary ones. */
int pc_streaming_pays(void);

#endif
