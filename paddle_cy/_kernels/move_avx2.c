/* The movement kernels for AVX2, which AVX-512 machines use too. */
#if defined(__x86_64__)
#include <immintrin.h>

#define LANES 2
typedef __m256i vector;

static inline vector load_lanes(const char *first, const char *second)
{
    vector low = _mm256_castsi128_si256(_mm_loadu_si128((const void *)first));
    return _mm256_inserti128_si256(low, _mm_loadu_si128((const void *)second), 1);
}

static inline void store_lanes(char *first, char *second, vector value)
{
    _mm_storeu_si128((void *)first, _mm256_castsi256_si128(value));
    _mm_storeu_si128((void *)second, _mm256_extracti128_si256(value, 1));
}

#define ZIP(bits) (high ? _mm256_unpackhi_epi##bits(a, b) : _mm256_unpacklo_epi##bits(a, b))

static inline __attribute__((always_inline)) vector zip(vector a, vector b, int width, int high)
{
    return width == 1 ? ZIP(8) : width == 2 ? ZIP(16) : width == 4 ? ZIP(32) : ZIP(64);
}

static inline vector lookup(vector bytes, vector picks)
{
    return _mm256_shuffle_epi8(bytes, picks);
}

/* Vector `index` of the first lanes of all `values`, followed by their second lanes. */
static inline __attribute__((always_inline)) vector lanes_in_order(const vector *values, int count, int index)
{
    vector a = values[2 * index % count], b = values[(2 * index + 1) % count];
    return 2 * index + 1 < count ? _mm256_inserti128_si256(a, _mm256_castsi256_si128(b), 1)
           : 2 * index < count   ? _mm256_blend_epi32(a, b, 0xf0)
                                 : _mm256_permute2x128_si256(a, b, 0x31);
}

#include "move_body.h"
#include "shuffle_body.h"

static inline void stream_words(char *to, const char *from, int64_t start, int64_t end)
{
    for (int64_t next = start; next < end; next += 8) {
        int64_t at = pc_max(0, pc_min(next, end - 8));
        long long word;
        memcpy(&word, from + at, sizeof word);
        _mm_stream_si64((long long *)(to + at), word);
    }
}

/* The ends are streamed too, so that the next tile completes their cache lines without a read. */
static void stream(const pc_tile *tile)
{
    const pc_tile t = *tile;
    int64_t bytes = t.columns * t.width;
    for (int64_t row = 0; row < t.rows; row++) {
        char *to = t.dst + row * t.dst_pitch;
        const char *from = t.src + row * t.src_pitch;
        int64_t at = pc_min(bytes, (int64_t)(-(uintptr_t)to % 64));
        stream_words(to, from, 0, at);
        for (; at + 64 <= bytes; at += 64) {
            vector low = load(from + at), high = load(from + at + VECTOR);
            _mm256_stream_si256((vector *)(to + at), low);
            _mm256_stream_si256((vector *)(to + at + VECTOR), high);
        }
        stream_words(to, from, at, bytes);
    }
}

static void end_stream(void)
{
    _mm_sfence();
}

const pc_move_kernels pc_move_avx2 = {strided, fill, transpose, shuffle, stream, end_stream};
#endif
