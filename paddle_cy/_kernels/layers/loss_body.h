/* The inner loop of a cross entropy. */

enum { LEAF = 32 }; /* vectors that are summed as floats */

/* The last `count` logits of a row. The other lanes are masked. */
SPECIALISED floats load_rest(const float *in, int64_t count)
{
    floats rest = repeat(-__builtin_inff());
    memcpy(&rest, in, (size_t)count * sizeof(float));
    return rest;
}

static double exponentiate(float *powers, const float *in, int64_t count, float *peak)
{
    int64_t whole = count / FLOATS * FLOATS;
    floats rest = load_rest(in + whole, count - whole), peaks = rest;
    for (int64_t at = 0; at < whole; at += FLOATS)
        peaks = at_least(peaks, (floats)load(in + at));
    float top = peaks[0];
    UNROLLED for (int k = 1; k < FLOATS; k++)
        top = peaks[k] > top ? peaks[k] : top;
    *peak = top;

    rest = vector_exp(rest - top);
    if (powers)
        memcpy(powers + whole, &rest, (size_t)(count - whole) * sizeof(float));
    double total = add_lanes(rest);
    for (int64_t at = 0; at < whole;) {
        floats sums = repeat(0);
        for (int k = 0; k < LEAF && at < whole; k++, at += FLOATS) {
            floats power = vector_exp((floats)load(in + at) - top);
            if (powers)
                store(powers + at, (words)power);
            sums += power;
        }
        total += add_lanes(sums);
    }
    return total;
}
