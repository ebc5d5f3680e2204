/* The indexing loops for AVX2. */
#if defined(__x86_64__)
#include "index_x86.h"

/* A blend would write the other cells back, undoing what another thread stored in them meanwhile. */
INLINE void fill_word(char *dst, uint64_t value, uint64_t word, int width)
{
    fill_each(dst, value, word, width);
}

INLINE void compress_step(char *dst, const char *src, unsigned flags, int width)
{
    /* A cell of eight bytes is two lanes. */
    static const uint8_t doubled[16] = {0, 3, 12, 15, 48, 51, 60, 63, 192, 195, 204, 207, 240, 243, 252, 255};
    if (width < 4) {
        compress_narrow(dst, src, flags, width);
        return;
    }
    const uint64_t *positions = &pc_bit_positions[width == 8 ? doubled[flags] : flags];
    __m256i order = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)positions));
    __m256i cells = _mm256_loadu_si256((const __m256i *)src);
    _mm256_storeu_si256((__m256i *)dst, _mm256_permutevar8x32_epi32(cells, order));
}

DEFINE_COMPRESS(compress_step, width == 8 ? 4 : 8)

const pc_index_kernels pc_index_avx2 = INDEX_KERNELS(compress);
#endif
