/* The indexing loops in plain C. */
#include "index_body.h"

INLINE int64_t locate_vectors(int64_t *offsets, const int64_t *before, pc_index_run run, int64_t count)
{
    (void)offsets, (void)before, (void)run, (void)count;
    return 0;
}

INLINE uint64_t pack_word(const char *flags)
{
    const uint64_t low = 0x7f7f7f7f7f7f7f7f;
    uint64_t word = 0, bytes;
    for (int at = 0; at < 64; at += 8) {
        memcpy(&bytes, flags + at, 8);
        /* The sum carries into the top bit of each non-zero byte, and the product gathers those bits. */
        word |= ((((bytes & low) + low) | bytes) & ~low) * 0x0002040810204081 >> 56 << at;
    }
    return word;
}

INLINE void fill_word(char *dst, uint64_t value, uint64_t word, int width)
{
    fill_each(dst, value, word, width);
}

const pc_index_kernels pc_index_portable = INDEX_KERNELS(NULL);
