/* The cast loops for AVX2, with F16C for float16. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "cast_body.h"

static void FLOAT16_to_FLOAT32(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps((float *)(dst + 4 * i), _mm256_cvtph_ps(_mm_loadu_si128((const void *)(src + 2 * i))));
    for (; i < count; i++)
        ((FLOAT32_item *)dst)[i] = _cvtsh_ss(((const UINT16_item *)src)[i]);
}

static void FLOAT32_to_FLOAT16(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8)
        _mm_storeu_si128((void *)(dst + 2 * i),
                         _mm256_cvtps_ph(_mm256_loadu_ps((const float *)(src + 4 * i)), _MM_FROUND_TO_NEAREST_INT));
    for (; i < count; i++)
        ((UINT16_item *)dst)[i] = _cvtss_sh(((const FLOAT32_item *)src)[i], _MM_FROUND_TO_NEAREST_INT);
}

/* Rounds on the 16-bit halves of the floats, sixteen to an instruction: three times the compiler's speed. */
static void FLOAT32_to_BFLOAT16(char *restrict dst, const char *restrict src, int64_t count)
{
    const __m256i split =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) {
        __m256 a = _mm256_loadu_ps((const float *)(src + 4 * i)),
               b = _mm256_loadu_ps((const float *)(src + 4 * i + 32));
        __m256i first = _mm256_shuffle_epi8((__m256i)a, split), second = _mm256_shuffle_epi8((__m256i)b, split);
        __m256i low = _mm256_unpacklo_epi64(first, second), high = _mm256_unpackhi_epi64(first, second);
        /* The top bit of the average is the carry out of low + 0x7fff + the last bit of high. */
        __m256i bias = (high & _mm256_set1_epi16(1)) | _mm256_set1_epi16(0x7ffe);
        __m256i rounded = _mm256_add_epi16(high, _mm256_srli_epi16(_mm256_avg_epu16(low, bias), 15));
        if (__builtin_expect(_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q)), 0)) {
            __m256i nans = _mm256_packs_epi32((__m256i)_mm256_cmp_ps(a, a, _CMP_UNORD_Q),
                                              (__m256i)_mm256_cmp_ps(b, b, _CMP_UNORD_Q));
            rounded = _mm256_blendv_epi8(rounded, high | _mm256_set1_epi16(0x40), nans);
        }
        _mm256_storeu_si256((void *)(dst + 2 * i), _mm256_permute4x64_epi64(rounded, 0xd8));
    }
    for (; i < count; i++)
        ((BFLOAT16_item *)dst)[i] = pc_float_to_bfloat16(((const FLOAT32_item *)src)[i]);
}

/* Images: bytes go to float16 without a stop in memory. */
static void UINT8_to_FLOAT16(char *restrict dst, const char *restrict src, int64_t count)
{
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= count; i += 8) {
        __m256 floats = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(src + i))));
        _mm_storeu_si128((void *)(dst + 2 * i), _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
    }
    for (; i < count; i++)
        ((FLOAT16_item *)dst)[i] = _cvtss_sh((uint8_t)src[i], _MM_FROUND_TO_NEAREST_INT);
}

#define INLINE static inline __attribute__((always_inline))

/* Eight floats or doubles as int32, clamped to a range within that of int32. NaN gives 0. */
INLINE __m256i truncate_eight(const char *src, int size, int32_t min, int32_t max)
{
    if (size == 4) {
        __m256 v = _mm256_loadu_ps((const float *)src);
        if (min)
            v = _mm256_and_ps(v, _mm256_cmp_ps(v, v, _CMP_ORD_Q));
        if (max == INT32_MAX) /* no float; and what overflows gives INT32_MIN, its complement */
            return _mm256_cvttps_epi32(v) ^ (__m256i)_mm256_cmp_ps(v, _mm256_set1_ps(0x1p31f), _CMP_GE_OQ);
        v = _mm256_max_ps(v, _mm256_set1_ps((float)min)); /* gives its second operand for a NaN */
        return _mm256_cvttps_epi32(_mm256_min_ps(v, _mm256_set1_ps((float)max)));
    }
    __m128i halves[2];
    for (int k = 0; k < 2; k++) {
        __m256d v = _mm256_loadu_pd((const double *)(src + 32 * k));
        v = min ? _mm256_and_pd(v, _mm256_cmp_pd(v, v, _CMP_ORD_Q)) : _mm256_max_pd(v, _mm256_setzero_pd());
        halves[k] = _mm256_cvttpd_epi32(_mm256_min_pd(v, _mm256_set1_pd(max))); /* too low gives INT32_MIN */
    }
    return _mm256_set_m128i(halves[1], halves[0]);
}

/* The same for uint32: adding 2^52 to a whole double leaves it in the low bits. */
INLINE __m256i truncate_eight_unsigned(const char *src, int size)
{
    __m256 halves[2];
    for (int k = 0; k < 2; k++) {
        __m256d v = size == 4 ? _mm256_cvtps_pd(_mm_loadu_ps((const float *)(src + 16 * k)))
                              : _mm256_loadu_pd((const double *)(src + 32 * k));
        v = _mm256_min_pd(_mm256_max_pd(v, _mm256_setzero_pd()), _mm256_set1_pd(UINT32_MAX));
        halves[k] = (__m256)(_mm256_round_pd(v, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC) + 0x1p52);
    }
    return _mm256_permute4x64_epi64((__m256i)_mm256_shuffle_ps(halves[0], halves[1], 0x88), 0xd8);
}

/* Casts to integers of up to 32 bits, `eights` times eight at a time. */
INLINE void saturate_by(char *dst, const char *src, int64_t count, int size, int dst_size, int32_t min, int64_t max,
                        int eights)
{
    for (int64_t step = 8 * eights, next = 0; next < count; next += step) {
        int64_t i = next < count - step ? next : count - step;
        __m256i v[4];
        for (int k = 0; k < 4; k++)
            v[k] = k >= eights       ? v[0]
                   : max > INT32_MAX ? truncate_eight_unsigned(src + i * size, size)
                                     : truncate_eight(src + (i + 8 * k) * size, size, min, (int32_t)max);
        if (dst_size == 2) {
            v[0] = _mm256_permute4x64_epi64(min ? _mm256_packs_epi32(v[0], v[1]) : _mm256_packus_epi32(v[0], v[1]),
                                            0xd8);
        } else if (dst_size == 1) {
            __m256i low = _mm256_packs_epi32(v[0], v[1]), high = _mm256_packs_epi32(v[2], v[3]);
            v[0] = _mm256_permutevar8x32_epi32(min ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high),
                                               _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        }
        if (step * dst_size == 32)
            _mm256_storeu_si256((void *)(dst + i * dst_size), v[0]);
        else if (dst_size == 2)
            _mm_storeu_si128((void *)(dst + 2 * i), _mm256_castsi256_si128(v[0]));
        else
            _mm_storel_epi64((void *)(dst + i), _mm256_castsi256_si128(v[0]));
    }
}

INLINE void saturate(char *dst, const char *src, int64_t count, int size, int dst_size, int32_t min, int64_t max,
                     pc_cast_fn each)
{
    if (count * dst_size >= 32)
        saturate_by(dst, src, count, size, dst_size, min, max, 4 / dst_size);
    else if (count >= 8)
        saturate_by(dst, src, count, size, dst_size, min, max, 1);
    else
        each(dst, src, count);
}

/* AVX2 converts only to int32. Eight values that fit go that way; others one by one, and through `each`
 * when one may saturate. */
INLINE void saturate_wide(char *dst, const char *src, int64_t count, int size, int dst_size, int is_signed,
                          pc_cast_fn each)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
        const char *in = src + i * size;
        char *out = dst + i * dst_size;
        __m256 floats = size == 4 ? _mm256_loadu_ps((const float *)in)
                                  : _mm256_set_m128(_mm256_cvtpd_ps(_mm256_loadu_pd((const double *)(in + 32))),
                                                    _mm256_cvtpd_ps(_mm256_loadu_pd((const double *)in)));
        /* As unsigned numbers, the bits of NaNs and of negative floats lie above all others. */
        __m256i bits = (__m256i)floats & _mm256_set1_epi32(is_signed ? INT32_MAX : -1);
#define ALL_BELOW(limit)                                                                                     \
    (_mm256_movemask_epi8(_mm256_cmpeq_epi32(                                                                \
         bits, _mm256_min_epu32(bits, _mm256_set1_epi32((int)pc_float_bits(limit) - 1)))) == -1)
        if (ALL_BELOW(0x1p31f)) {
            __m128i halves[2];
            for (int k = 0; k < 2; k++) {
                halves[k] = size == 4 ? _mm_cvttps_epi32(_mm_loadu_ps((const float *)(in + 16 * k)))
                                      : _mm256_cvttpd_epi32(_mm256_loadu_pd((const double *)(in + 32 * k)));
                _mm256_storeu_si256((void *)(out + 32 * k), _mm256_cvtepi32_epi64(halves[k]));
            }
        } else if (ALL_BELOW(0x1p63f)) {
            for (int k = 0; k < 8; k++)
                ((INT64_item *)out)[k] =
                    size == 4 ? (int64_t)((const FLOAT32_item *)in)[k] : (int64_t)((const FLOAT64_item *)in)[k];
        } else {
            each(out, in, 8);
        }
    }
    each(dst + i * dst_size, src + i * size, count - i);
}

#define EACH_SATURATION(X, from)                                                                             \
    X(from, INT8, saturate, INT8_MIN, INT8_MAX)                                                              \
    X(from, UINT8, saturate, 0, UINT8_MAX)                                                                   \
    X(from, INT16, saturate, INT16_MIN, INT16_MAX)                                                           \
    X(from, UINT16, saturate, 0, UINT16_MAX)                                                                 \
    X(from, INT32, saturate, INT32_MIN, INT32_MAX)                                                           \
    X(from, UINT32, saturate, 0, UINT32_MAX)                                                                 \
    X(from, INT64, saturate_wide, 1)                                                                         \
    X(from, UINT64, saturate_wide, 0)
#define DEFINE_SATURATION(from, to, loop, ...)                                                               \
    static void fast_##from##_to_##to(char *restrict dst, const char *restrict src, int64_t count)           \
    {                                                                                                        \
        loop(dst, src, count, sizeof(from##_item), sizeof(to##_item), __VA_ARGS__,                           \
             pc_casts_portable.loops[PC_##from][PC_##to]);                                                   \
    }
#define LIST_SATURATION(from, to, ...) [PC_##from][PC_##to] = fast_##from##_to_##to,
EACH_SATURATION(DEFINE_SATURATION, FLOAT32)
EACH_SATURATION(DEFINE_SATURATION, FLOAT64)

/* Each half of the integer is set into the fraction of a double; only the last addition rounds. */
INLINE double from_halves(uint64_t bits, int is_signed)
{
    union {
        uint64_t bits;
        double value;
    } high = {(bits >> 32) ^ (is_signed ? 0x4530000080000000 : 0x4530000000000000)},
      low = {(bits & 0xffffffff) | 0x4330000000000000};
    return high.value - (0x1p84 + (is_signed ? 0x1p63 : 0) + 0x1p52) + low.value;
}

#define fast_INT64_item INT64_item
#define fast_UINT64_item UINT64_item
DEFINE_CAST(fast_INT64, FLOAT64, out[i] = from_halves((uint64_t)in[i], 1))
DEFINE_CAST(fast_UINT64, FLOAT64, out[i] = from_halves(in[i], 0))

/* Through a double that is exact, or else has its lost bits folded into one, so that only the last step rounds. */
INLINE __m128 floats_from_longs(const char *src, int is_signed, int to_odd)
{
    typedef uint64_t words __attribute__((vector_size(32)));
    words bits = (words)_mm256_loadu_si256((const void *)src);
    words lost = (words)((bits + (is_signed ? (uint64_t)1 << 52 : 0)) >> 53 != 0) & 0x7ff;
    bits = (bits | ((bits & lost) + lost)) & ~lost;
    __m256d high = (__m256d)((bits >> 32) ^ (is_signed ? 0x4530000080000000 : 0x4530000000000000));
    __m256d low = (__m256d)((bits & 0xffffffff) | 0x4330000000000000);
    bits = (words)(high - (0x1p84 + (is_signed ? 0x1p63 : 0) + 0x1p52) + low);
    const uint64_t spare = 0x1fffffff; /* the bits of a double's fraction that a float lacks */
    return _mm256_cvtpd_ps((__m256d)(to_odd ? (bits | ((bits & spare) + spare)) & ~spare : bits));
}

#define DEFINE_FROM_LONGS(from, to, is_signed)                                                               \
    static void fast_##from##_to_##to(char *restrict dst, const char *restrict src, int64_t count)           \
    {                                                                                                        \
        if (count < 4) {                                                                                     \
            pc_casts_portable.loops[PC_##from][PC_##to](dst, src, count);                                    \
            return;                                                                                          \
        }                                                                                                    \
        for (int64_t next = 0; next < count; next += 4) {                                                    \
            int64_t i = next < count - 4 ? next : count - 4;                                                 \
            __m128 floats = floats_from_longs(src + 8 * i, is_signed, (int)PC_##to == PC_ODD_FLOAT32);       \
            if ((int)PC_##to != PC_COMPLEX64)                                                                \
                _mm_storeu_ps((float *)(dst + 4 * i), floats);                                               \
            else                                                                                             \
                _mm256_storeu_si256((void *)(dst + 8 * i), _mm256_cvtepu32_epi64((__m128i)floats));          \
        }                                                                                                    \
    }
#define EACH_FROM_LONGS(X)                                                                                   \
    X(INT64, FLOAT32, 1) X(INT64, ODD_FLOAT32, 1) X(INT64, COMPLEX64, 1)                                     \
    X(UINT64, FLOAT32, 0) X(UINT64, ODD_FLOAT32, 0) X(UINT64, COMPLEX64, 0)
EACH_FROM_LONGS(DEFINE_FROM_LONGS)

/* Later entries replace the compiler's loops. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Winitializer-overrides"
#else
#pragma GCC diagnostic ignored "-Woverride-init"
#endif
const pc_cast_kernels pc_casts_avx2 = {{
    ALL_CASTS HALF_CASTS CAST(UINT8, FLOAT16)
    EACH_SATURATION(LIST_SATURATION, FLOAT32) EACH_SATURATION(LIST_SATURATION, FLOAT64)
    LIST_SATURATION(INT64, FLOAT64, ) LIST_SATURATION(UINT64, FLOAT64, ) EACH_FROM_LONGS(LIST_SATURATION)
}};
#endif
