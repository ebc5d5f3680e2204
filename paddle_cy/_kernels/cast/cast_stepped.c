/* The cheap casts once more, as scalar loops over spaced items. */
#include "cast_body.h"

/* Both halves of a complex number in one store, which the compiler finds only for dense items. */
#undef PUT_PAIR
#define PUT_PAIR(kind, real)                                                                                 \
    typedef __typeof__(*out + 0) pair __attribute__((vector_size(2 * sizeof *out), aligned(1)));             \
    *(pair *)out = (pair){real, IMAG_##kind}

#define EACH_CHEAP_CAST(X, WRAP)                                                                             \
    FROM_INTEGERS(X, WRAP)                                                                                   \
    TO_NON_INTEGERS(X, FLOAT32, PLAIN)                                                                       \
    TO_NON_INTEGERS(X, FLOAT64, PLAIN)                                                                       \
    TO_NON_INTEGERS(X, COMPLEX64, PAIR)                                                                      \
    TO_NON_INTEGERS(X, COMPLEX128, PAIR)

#define DEFINE_STEPPED(from, to, statement)                                                                  \
    static void step_##from##_to_##to(char *dst, int64_t dst_step, const char *src, int64_t src_step,        \
                                      int64_t count)                                                         \
    {                                                                                                        \
        _Pragma("GCC unroll 4") for (const int i = 0; count > 0; count--, dst += dst_step, src += src_step)  \
        {                                                                                                    \
            const from##_item *restrict in = (const from##_item *)src;                                       \
            to##_item *restrict out = (to##_item *)dst;                                                      \
            statement;                                                                                       \
            __asm__(""); /* or the compiler adds a vector version for dense items */                         \
        }                                                                                                    \
    }
EACH_CHEAP_CAST(DEFINE_STEPPED, DEFINE_STEPPED)

#undef CAST
#define CAST(from, to) [PC_##from][PC_##to] = step_##from##_to_##to,
#define LIST_STEPPED_WRAP(from, to, statement) CAST(from, to)[PC_##from][PC_U##to] = step_##from##_to_##to,
const pc_stepped_cast_fn pc_stepped_casts[PC_DTYPE_COUNT][PC_DTYPE_COUNT] = {
    EACH_CHEAP_CAST(LIST_CAST, LIST_STEPPED_WRAP)};
