/* The instruction sets that kernels are built for, and which one is in use. */
#ifndef PC_ISA_H
#define PC_ISA_H

typedef enum { PC_ISA_PORTABLE, PC_ISA_AVX2, PC_ISA_AVX512, PC_ISA_NEON, PC_ISA_COUNT } pc_isa;

const char *pc_isa_name(int isa);
int pc_isa_supported(int isa); /* by this build on this CPU */
int pc_get_isa(void);          /* the best supported one, until pc_set_isa */
void pc_set_isa(int isa);      /* `isa` is supported */

/* False on a CPU whose stores past the cache are slower than its ordinary ones. */
int pc_streaming_pays(void);

#endif
