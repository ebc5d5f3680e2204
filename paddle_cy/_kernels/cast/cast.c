/* Picks the cast loops for a pair of dtypes, and chains them. */
#include "cast.h"

#include "kernels.h"

static pc_cast_fn find_loop(int to, int from)
{
    return PC_BEST(cast->loops[from][to]);
}

pc_cast pc_find_cast(int to, int from)
{
    pc_cast cast = {find_loop(to, from), NULL, pc_stepped_casts[from][to], pc_itemsize(to), pc_itemsize(from)};
    if (!cast.first) {
        /* An integer that float32 cannot hold exactly is infinite in float16 anyway. */
        int rounds_twice = pc_is_narrow(to) && !(to == PC_FLOAT16 && pc_is_integer(from));
        cast.first = rounds_twice ? find_loop(PC_ODD_FLOAT32, from) : NULL;
        if (!cast.first)
            cast.first = find_loop(PC_FLOAT32, from);
        cast.second = find_loop(to, PC_FLOAT32);
    }
    return cast;
}

void pc_run_cast(const pc_cast *cast, char *dst, const char *src, int64_t count)
{
    enum { STEP = 512 };
    if (!cast->second) {
        cast->first(dst, src, count);
        return;
    }
    _Alignas(64) char floats[STEP * sizeof(float)];
    for (int64_t at = 0; at < count; at += STEP) {
        int64_t step = count - at < STEP ? count - at : STEP;
        cast->first(floats, src + at * cast->src_size, step);
        cast->second(dst + at * cast->dst_size, floats, step);
    }
}
