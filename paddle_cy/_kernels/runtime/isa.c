/* Finds out which instruction sets this CPU has, and remembers the one in use. */
#include "isa.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Clang's __builtin_cpu_supports does not know F16C before version 19. */
static int has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

atomic_int pc_isa_in_use;
static int streams_slowly;

/* Skylake, Cascade Lake and Cooper Lake servers share a model number. On the first, a core copies 3.7 GB/s past
 * the cache and 4.2 GB/s through it. The question is asked once, since a hypervisor traps it. */
__attribute__((constructor)) static void identify(void)
{
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    streams_slowly = __get_cpuid(0, &eax, &ebx, &ecx, &edx) && ebx == signature_INTEL_ebx &&
                     __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (eax & 0xfff0ff0) == 0x50650;
    __builtin_cpu_init();
#endif
    for (int isa = 0; isa < PC_ISA_COUNT; isa++)
        if (pc_isa_supported(isa))
            pc_set_isa(isa);
}

int pc_streaming_pays(void)
{
    return !streams_slowly;
}

const char *pc_isa_name(int isa)
{
    static const char *const names[PC_ISA_COUNT] = {"portable", "avx2", "avx512", "neon"};
    return names[isa];
}

int pc_isa_supported(int isa)
{
    switch (isa) {
    case PC_ISA_PORTABLE:
        return 1;
#if defined(__x86_64__)
    case PC_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi2") && has_f16c();
    case PC_ISA_AVX512:
#if defined(PC_EMULATE_AVX512) /* tests/native/run_emulated.sh */
        return pc_isa_supported(PC_ISA_AVX2);
#else
        return pc_isa_supported(PC_ISA_AVX2) && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
               __builtin_cpu_supports("avx512dq");
#endif
#elif defined(__aarch64__)
    case PC_ISA_NEON:
        return 1;
#endif
    default:
        return 0;
    }
}
