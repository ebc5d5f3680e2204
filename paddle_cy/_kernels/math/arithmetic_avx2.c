/* The arithmetic kernels for AVX2, with F16C for float16. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 32
#include "vector.h"

SPECIALISED floats widen_float16(const char *address)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)address));
}

SPECIALISED floats widen_bfloat16(const char *address)
{
    return (floats)((words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)address)) << 16);
}

SPECIALISED void narrow_float16(char *address, floats value)
{
    _mm_storeu_si128((void *)address, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

SPECIALISED void store_flags(char *address, shorts first, shorts second)
{
    __m256i packed = _mm256_packs_epi16((__m256i)first, (__m256i)second);
    store(address, (words)_mm256_permute4x64_epi64(packed, 0xd8) & 0x01010101);
}

/* The mask of an unordered comparison is itself a NaN. */
#define HAS_EXTREME
SPECIALISED words extreme(int format, int greater, words a, words b)
{
    if (format == PC_FLOAT64) {
        doubles x = (doubles)a, y = (doubles)b;
        return (words)(greater ? _mm256_max_pd(x, y) : _mm256_min_pd(x, y)) | (words)_mm256_cmp_pd(x, y, _CMP_UNORD_Q);
    }
    floats x = (floats)a, y = (floats)b;
    return (words)(greater ? _mm256_max_ps(x, y) : _mm256_min_ps(x, y)) | (words)_mm256_cmp_ps(x, y, _CMP_UNORD_Q);
}

#define HAS_LANE_MOVES
SPECIALISED ints widen_integers(int dtype, const char *address)
{
    __m128i part =
        pc_itemsize(dtype) == 1 ? _mm_loadl_epi64((const void *)address) : _mm_loadu_si128((const void *)address);
    return (ints)(dtype == PC_INT8    ? _mm256_cvtepi8_epi32(part)
                  : dtype == PC_UINT8 ? _mm256_cvtepu8_epi32(part)
                  : dtype == PC_INT16 ? _mm256_cvtepi16_epi32(part)
                                      : _mm256_cvtepu16_epi32(part));
}

SPECIALISED words pick(const char *first, const char *second, int bytes, words indices)
{
    if (bytes == VECTOR_BYTES)
        return (words)_mm256_blendv_ps(_mm256_permutevar8x32_ps((__m256)load(first), (__m256i)indices),
                                       _mm256_permutevar8x32_ps((__m256)load(second), (__m256i)indices),
                                       (__m256)(indices << 28));
    __m128i halves[2];
    for (int k = 0; k < 2; k++) {
        const void *address = k ? second : first;
        halves[k] = bytes == 16  ? _mm_loadu_si128(address)
                    : bytes == 8 ? _mm_loadl_epi64(address)
                                 : _mm_loadu_si32(address);
    }
    return (words)_mm256_permutevar8x32_epi32(_mm256_set_m128i(halves[1], halves[0]), (__m256i)indices);
}

SPECIALISED doubles widen_lanes(words lanes, int are_floats)
{
    __m128i low = _mm256_castsi256_si128((__m256i)lanes);
    return are_floats ? _mm256_cvtps_pd((__m128)low) : _mm256_cvtepi32_pd(low);
}

SPECIALISED void put(int dtype, char *address, words value, int streams)
{
    __m256i high = (__m256i)(value >> 16);
    __m128i half = dtype == PC_FLOAT16 ? _mm256_cvtps_ph((floats)value, _MM_FROUND_TO_NEAREST_INT)
                   : dtype == PC_FLOAT32
                       ? (__m128i)_mm256_cvtpd_ps((doubles)value)
                       : _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));
    if (dtype == PC_FLOAT64)
        streams ? _mm256_stream_si256((void *)address, (__m256i)value) : store(address, value);
    else
        streams ? _mm_stream_si128((void *)address, half) : _mm_storeu_si128((void *)address, half);
}

#include "folds_body.h"
#include "loops_body.h"

#define CHAIN_BLOCK 8
#include "chain_body.h"

SPECIALISED floats multiply_add(floats a, floats b, floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

#define PRODUCT_ROWS 4
#include "product_body.h"

const pc_arithmetic_kernels pc_arithmetic_avx2 = {ALL_LOOPS, ALL_FOLDS, ALL_PRODUCTS, .chain = &chain_kernels};
#endif
