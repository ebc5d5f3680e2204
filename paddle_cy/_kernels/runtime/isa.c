/* Finds out which instruction sets this CPU has, and remembers the one in use. */
#include "isa.h"

#include "system.h"

atomic_int pc_isa_in_use;
static int supported[PC_ISA_COUNT] = {[PC_ISA_PORTABLE] = 1};
static int streams_slowly;

#if defined(__x86_64__)
#include <cpuid.h>

static int has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* Asks the CPU itself, since __builtin_cpu_supports needs a runtime that not every toolchain links. */
static void ask_cpu(void)
{
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6 };
    unsigned model, vendor, basic, extended, saved, unused[3];
    if (!__get_cpuid(0, &unused[0], &vendor, &unused[1], &unused[2]) ||
        !__get_cpuid(1, &model, &unused[0], &basic, &unused[1]) ||
        !__get_cpuid_count(7, 0, &unused[0], &extended, &unused[1], &unused[2]) || !(basic & bit_OSXSAVE))
        return;
    /* Wide registers are of use only if the system saves them. */
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused[0]) : "c"(0));
    supported[PC_ISA_AVX2] = has_all(saved, YMM_STATE) && has_all(basic, bit_AVX | bit_FMA | bit_F16C) &&
                             has_all(extended, bit_AVX2 | bit_BMI | bit_BMI2);
    supported[PC_ISA_AVX512] = supported[PC_ISA_AVX2] &&
                               has_all(extended, bit_AVX512F | bit_AVX512BW | bit_AVX512VL | bit_AVX512DQ) &&
                               (has_all(saved, ZMM_STATE) || pc_enables_avx512_on_demand());
#if defined(PC_EMULATE_AVX512) /* tests/native/run_emulated.sh */
    supported[PC_ISA_AVX512] = supported[PC_ISA_AVX2];
#endif
    /* Skylake, Cascade Lake and Cooper Lake servers share a model number. On the first, a core copies 3.7 GB/s
     * past the cache and 4.2 GB/s through it. */
    streams_slowly = vendor == signature_INTEL_ebx && (model & 0xfff0ff0) == 0x50650;
}
#endif

/* The questions are asked once, since a hypervisor traps them. */
__attribute__((constructor)) static void identify(void)
{
#if defined(__x86_64__)
    ask_cpu();
#elif defined(__aarch64__)
    supported[PC_ISA_NEON] = 1;
#endif
    for (int isa = 0; isa < PC_ISA_COUNT; isa++)
        if (supported[isa])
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
    return supported[isa];
}
