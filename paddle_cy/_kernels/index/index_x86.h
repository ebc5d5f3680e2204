/* The indexing loops that AVX2 and AVX-512 share. */
#include <immintrin.h>

#include "index_body.h"

INLINE __m256i load_indices(const char *data, int dtype)
{
    if (pc_itemsize(dtype) == 8)
        return _mm256_loadu_si256((const __m256i *)data);
    __m128i narrow = _mm_setzero_si128();
    memcpy(&narrow, data, 4 * (size_t)pc_itemsize(dtype));
    return dtype == PC_INT8     ? _mm256_cvtepi8_epi64(narrow)
           : dtype == PC_UINT8  ? _mm256_cvtepu8_epi64(narrow)
           : dtype == PC_INT16  ? _mm256_cvtepi16_epi64(narrow)
           : dtype == PC_UINT16 ? _mm256_cvtepu16_epi64(narrow)
           : dtype == PC_INT32  ? _mm256_cvtepi32_epi64(narrow)
                                : _mm256_cvtepu32_epi64(narrow);
}

INLINE int64_t locate_as(int64_t *offsets, const int64_t *before, pc_index_run run, int64_t count, int dtype)
{
    const __m256i zero = _mm256_setzero_si256(), length = _mm256_set1_epi64x(run.length);
    const __m256i highest = _mm256_set1_epi64x(run.length - 1), stride = _mm256_set1_epi64x(run.stride);
    __m256i signs = zero;
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + 4 <= count; i += 4) {
        __m256i index = load_indices(run.data + i * run.step, dtype);
        __asm__("" : "+x"(index)); /* or the compiler may load it again */
        index = _mm256_add_epi64(index, _mm256_and_si256(_mm256_cmpgt_epi64(zero, index), length));
        signs = _mm256_or_si256(signs, _mm256_or_si256(index, _mm256_sub_epi64(highest, index)));
        __m256i sum = _mm256_add_epi64(_mm256_mul_epi32(index, stride),
                                       _mm256_loadu_si256((const __m256i *)(before + i)));
        _mm256_storeu_si256((__m256i *)(offsets + i), sum);
    }
    return _mm256_movemask_pd(_mm256_castsi256_pd(signs)) ? -1 : i;
}

INLINE int64_t locate_vectors(int64_t *offsets, const int64_t *before, pc_index_run run, int64_t count)
{
    /* The multiplication takes factors of 32 bits. */
    if (count < 8 || run.length > INT32_MAX || run.stride != (int32_t)run.stride)
        return 0;
#define LOCATE_AS(code, type)                                                                                \
    if (run.dtype == code && run.step == sizeof(type))                                                       \
        return locate_as(offsets, before, run, count, code);
    EACH_INDEX_TYPE(LOCATE_AS)
    return 0;
}

INLINE uint64_t pack_word(const char *flags)
{
    uint64_t zeros = 0;
    for (int at = 0; at < 64; at += 32) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(flags + at));
        zeros |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()))
                 << at;
    }
    return ~zeros;
}

/* Packs eight cells of one or two bytes. */
INLINE void compress_narrow(char *dst, const char *src, unsigned flags, int width)
{
    __m128i order = _mm_loadl_epi64((const __m128i *)&pc_bit_positions[flags]);
    if (width == 1) {
        _mm_storel_epi64((__m128i *)dst, _mm_shuffle_epi8(_mm_loadl_epi64((const __m128i *)src), order));
    } else {
        order = _mm_add_epi8(order, order);
        order = _mm_unpacklo_epi8(order, _mm_add_epi8(order, _mm_set1_epi8(1)));
        _mm_storeu_si128((__m128i *)dst, _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)src), order));
    }
}
