/* The movement kernels for AVX2, nearly all of which AVX-512 machines use too. */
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

/* Writes `lines` whole cache lines. */
INLINE void stream_terms(const pc_shuffle *plan, int count, char *to, const char *from, int64_t lines)
{
    const int64_t jump = plan->period * plan->terms[0].step, ahead = jump < 0 ? -1024 : 1024;
    vector picks[PC_MAX_MIX];
    int64_t offsets[PC_MAX_MIX];
    for (int k = 0; k < count; k++) {
        picks[k] = load_lanes((const char *)plan->terms[k].picks, (const char *)plan->terms[k].picks);
        offsets[k] = plan->terms[k].offset;
    }
    for (char *end = to + lines * PC_LINE; to < end; to += VECTOR, from += 2 * jump) {
        vector value = {0};
        for (int k = 0; k < count; k++) {
            if (k % 2 == 0)
                __builtin_prefetch(from + ahead + k * VECTOR);
            value |= lookup(load_lanes(from + offsets[k], from + offsets[k] + jump), picks[k]);
        }
        _mm256_stream_si256((vector *)to, value);
    }
}

/* The ends of a row, of a period at least, take ordinary stores. */
static void stream_shuffle(const pc_shuffle *plan, const pc_tile *tile)
{
    const pc_tile t = *tile;
    if (t.columns * t.dst_step < 4 * PC_LINE || ((uintptr_t)t.dst | (uintptr_t)t.dst_pitch) % (uintptr_t)t.dst_step) {
        shuffle(plan, tile, &tile->src);
        return;
    }
    const int shift = __builtin_ctzll((uint64_t)t.dst_step);
    for (int64_t row = 0; row < t.rows; row++) {
        pc_tile edge = {t.dst + row * t.dst_pitch, t.src + row * t.src_pitch, 1, 0, t.width, 0, t.dst_step, 0, 0};
        int64_t head = (int64_t)(-(uintptr_t)edge.dst % PC_LINE) >> shift;
        int64_t lines = ((t.columns - head) << shift) / PC_LINE, tail = t.columns - head - (lines * PC_LINE >> shift);
        if (head) {
            edge.columns = pc_max(head, plan->period);
            shuffle(plan, &edge, &edge.src);
        }
        switch (plan->term_counts[0]) {
#define STREAM(count)                                                                                        \
    case count: stream_terms(plan, count, edge.dst + (head << shift), edge.src + head * t.src_step, lines); break;
            STREAM(1) STREAM(2) STREAM(3) STREAM(4)
        }
        if (tail) {
            edge.columns = pc_max(tail, plan->period);
            edge.dst += (t.columns - edge.columns) * t.dst_step;
            edge.src += (t.columns - edge.columns) * t.src_step;
            shuffle(plan, &edge, &edge.src);
        }
    }
}

static void end_stream(void)
{
    _mm_sfence();
}

const pc_move_kernels pc_move_avx2 = {
    strided, fill, transpose, fetch, join, shuffle, stream_shuffle, stream, end_stream};

/* With AVX-512, the C library has wider moves than ours. */
static void strided_or_long(const pc_tile *tile)
{
    enum { LONG_RUN = 4096 }; /* bytes that repay its choice of a method */
    for (int64_t row = 0; tile->width >= LONG_RUN && row < tile->rows; row++)
        for (int64_t column = 0; column < tile->columns; column++)
            memcpy(tile->dst + row * tile->dst_pitch + column * tile->dst_step,
                   tile->src + row * tile->src_pitch + column * tile->src_step, (size_t)tile->width);
    if (tile->width < LONG_RUN)
        strided(tile);
}

const pc_move_kernels pc_move_avx512 = {
    strided_or_long, fill, transpose, fetch, join, shuffle, stream_shuffle, stream, end_stream};
#endif
