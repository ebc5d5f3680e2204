/* The elementwise arithmetic for AVX-512. Comparisons of narrow floats, and reductions, are AVX2's. */
#if defined(__x86_64__)
#include <immintrin.h>

#define VECTOR_BYTES 64
#include "vector.h"

SPECIALISED floats widen_float16(const char *address)
{
#if defined(PC_EMULATE_AVX512)
    const __m128i_u *halves = (const void *)address;
    return (floats)load((__m256[]){_mm256_cvtph_ps(halves[0]), _mm256_cvtph_ps(halves[1])});
#else
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)address));
#endif
}

SPECIALISED void narrow_float16(char *address, floats value)
{
#if defined(PC_EMULATE_AVX512)
    for (int k = 0; k < 2; k++)
        ((__m128i_u *)address)[k] = _mm256_cvtps_ph(((__m256 *)&value)[k], _MM_FROUND_TO_NEAREST_INT);
#else
    _mm256_storeu_si256((void *)address, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
#endif
}

#if !defined(PC_EMULATE_AVX512)
#define HAS_LANE_MOVES
SPECIALISED ints widen_integers(int dtype, const char *address)
{
    return (ints)(dtype == PC_INT8    ? _mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)address))
                  : dtype == PC_UINT8 ? _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)address))
                  : dtype == PC_INT16 ? _mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)address))
                                      : _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)address)));
}

SPECIALISED __m512i load_window(const void *address, int bytes)
{
    return bytes == 64   ? (__m512i)load(address)
           : bytes == 32 ? _mm512_castsi256_si512(_mm256_loadu_si256(address))
                         : _mm512_castsi128_si512(bytes == 16 ? _mm_loadu_si128(address) : _mm_loadl_epi64(address));
}

SPECIALISED words pick(const char *first, const char *second, int bytes, words indices)
{
    if (bytes < VECTOR_BYTES) /* the second window has a source of its own here */
        indices += indices & 8;
    return (words)_mm512_permutex2var_epi32(load_window(first, bytes), (__m512i)indices, load_window(second, bytes));
}

SPECIALISED doubles widen_lanes(words lanes, int are_floats)
{
    __m256i low = _mm512_castsi512_si256((__m512i)lanes);
    return are_floats ? _mm512_cvtps_pd((__m256)low) : _mm512_cvtepi32_pd(low);
}

SPECIALISED void put(int dtype, char *address, words value, int streams)
{
    __m256i half = dtype == PC_FLOAT16   ? _mm512_cvtps_ph((floats)value, _MM_FROUND_TO_NEAREST_INT)
                   : dtype == PC_FLOAT32 ? (__m256i)_mm512_cvtpd_ps((doubles)value)
                                         : _mm512_cvtepi32_epi16((__m512i)(value >> 16));
    if (dtype == PC_FLOAT64)
        streams ? _mm512_stream_si512((void *)address, (__m512i)value) : store(address, value);
    else
        streams ? _mm256_stream_si256((void *)address, half) : _mm256_storeu_si256((void *)address, half);
}
#endif

#include "loops_body.h"

#define CHAIN_BLOCK 16
#include "chain_body.h"

SPECIALISED floats widen_bfloat16(const char *address)
{
#if defined(PC_EMULATE_AVX512)
    typedef uint16_t halves __attribute__((vector_size(32), aligned(1)));
    return (floats)(__builtin_convertvector(*(const halves *)address, words) << 16);
#else
    return (floats)(widen_integers(PC_UINT16, address) << 16);
#endif
}

SPECIALISED floats multiply_add(floats a, floats b, floats c)
{
#if defined(PC_EMULATE_AVX512)
    return a * b + c;
#else
    return _mm512_fmadd_ps(a, b, c);
#endif
}

#define PRODUCT_ROWS 8
#include "product_body.h"

const pc_arithmetic_kernels pc_arithmetic_avx512 = {ALL_LOOPS, ALL_PRODUCTS, .chain = &chain_kernels};
#endif
