/* The indexing loops for AVX-512, which has masked stores and compresses lanes of four or eight bytes. */
#if defined(__x86_64__)
#include "index_x86.h"

#if defined(PC_EMULATE_AVX512) /* SIMDe has the rest, but no masked store */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define STORE_WHERE(bits, dst, mask, vector)                                                                 \
    for (int lane = 0; lane < 512 / bits; lane++)                                                            \
    memcpy(dst + lane * bits / 8, (char *)(__m512i[]){vector} + lane * bits / 8,                             \
           ((mask) >> lane & 1) * bits / 8)
#else
#define STORE_WHERE(bits, dst, mask, vector) _mm512_mask_storeu_epi##bits(dst, mask, vector)
#endif

INLINE void fill_word(char *dst, uint64_t value, uint64_t word, int width)
{
    for (int at = 0; at < 64; at += 64 / width, dst += 64) {
        if (width == 1)
            STORE_WHERE(8, dst, word, _mm512_set1_epi8((char)value));
        else if (width == 2)
            STORE_WHERE(16, dst, (__mmask32)(word >> at), _mm512_set1_epi16((short)value));
        else if (width == 4)
            STORE_WHERE(32, dst, (__mmask16)(word >> at), _mm512_set1_epi32((int)value));
        else
            STORE_WHERE(64, dst, (__mmask8)(word >> at), _mm512_set1_epi64((long long)value));
    }
}

/* Through a register: compressing straight to memory is microcoded on some processors. */
INLINE void compress_step(char *dst, const char *src, unsigned flags, int width)
{
    if (width < 4)
        compress_narrow(dst, src, flags, width);
    else if (width == 4)
        _mm512_storeu_si512(dst, _mm512_maskz_compress_epi32((__mmask16)flags, _mm512_loadu_si512(src)));
    else
        _mm512_storeu_si512(dst, _mm512_maskz_compress_epi64((__mmask8)flags, _mm512_loadu_si512(src)));
}

DEFINE_COMPRESS(compress_step, width == 4 ? 16 : 8)

const pc_index_kernels pc_index_avx512 = INDEX_KERNELS(compress);
#endif
