// A chain that ends in a reduction. A group of threads shares each span of the inner loop, and then combines
// its results by shuffles. Packs lie along the inner loop if the group adjoins, and else along the outer.
// Settings: ACCUMULATOR, a type; EXPRESSION, which combines a and b, or with LOCATES says whether a beats b;
// IDENTITY, where there is one; RESULT_DTYPE.
#include "chain.cuh"

typedef ACCUMULATOR T;

constexpr int LAST = 1 + TENSORS;  // the outer loop's offset in the target, and the inner one's flat position

struct Reduce {
    char *target;
    Chain chain;
    Loop<1 + LAST> outer, inner;
    i64 last_step;       // between lanes
    i64 group, adjoins;  // whether neighbouring threads share a span, rather than take neighbouring results
    i64 span, spans;     // several spans leave a State each, side by side
    i64 is_later;        // the first tensor holds such States, and the chain is not run
    i64 divisor;
};

struct State {
    T value;
    i64 position;
};

INLINE T expression(T a, T b) { return T(EXPRESSION); }

INLINE State combine(State x, State y) {
    if (!LOCATES)
        return {expression(x.value, y.value), 0};
    bool x_is_nan = x.value != x.value, y_is_nan = y.value != y.value;
    if (x.value == y.value || (x_is_nan && y_is_nan))
        return x.position < y.position ? x : y;
    return x_is_nan || (!y_is_nan && expression(x.value, y.value)) ? x : y;
}

INLINE State identity() {
#ifdef IDENTITY
    return {T(IDENTITY), 0};
#else
    // Of the type's two ends, the one that is never picked.
    constexpr i64 LARGEST = 0x7fffffffffffffff;
    const T high = is_float<T> ? T(__uint_as_float(0x7f800000)) : is_same<T, i64> ? T(LARGEST) : T(~0ULL);
    const T low = is_float<T> ? T(-high) : is_same<T, i64> ? T(-LARGEST - 1) : T(0);
    return {combine({low, 0}, {high, 0}).value == high ? low : high, LARGEST};
#endif
}

// The state of the thread whose number differs in one bit.
INLINE State partner_of(State state, unsigned bit) {
    if (bit < WARP)
        return {T(__shfl_xor_sync(~0u, +state.value, bit)),
                LOCATES ? __shfl_xor_sync(~0u, state.position, bit) : 0};
    __shared__ State states[THREADS];
    __syncthreads();
    states[threadIdx.x] = state;
    __syncthreads();
    return states[threadIdx.x ^ bit];
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Reduce arguments) {
    const Chain &chain = arguments.chain;
    const bool adjoins = arguments.adjoins;
    const unsigned group = arguments.group, slots = THREADS / group, gap = adjoins ? 1 : slots;
    const unsigned member = threadIdx.x / gap % group;
    const unsigned slot = adjoins ? threadIdx.x / group : threadIdx.x % slots;
    const Count spans = arguments.spans, size = arguments.inner.size;
    FOR_EACH_BLOCK(number, (arguments.outer.size + slots - 1) / slots * spans) {
        Count result = number / spans * slots + slot, begin = number % spans * Count(arguments.span);
        Count end = size - begin < Count(arguments.span) ? size : begin + Count(arguments.span);
        const bool active = result < Count(arguments.outer.size);
        const Offsets<1 + LAST> outer = arguments.outer.locate(active ? result : 0);
        State states[LANES];
        FOR_EACH_LANE states[lane] = identity();
        for (Count item = begin + member; active && item < end; item += group) {
            Offsets<1 + LAST> offsets = arguments.inner.locate(item);
#pragma unroll
            for (int row = 0; row < LAST; row++)
                offsets.of[row] += outer.of[row];
            if (arguments.is_later)
                states[0] = combine(states[0], at<State>(chain.data[0] + offsets.of[1]));
            else
                evaluate(chain, offsets, [&](int lane, const void *value, int dtype) {
                    i64 position = offsets.of[LAST] + (adjoins ? lane * arguments.last_step : 0);
                    states[lane] = combine(states[lane], {load<T>(value, dtype), position});
                });
        }
        FOR_EACH_LANE if (adjoins && lane) states[0] = combine(states[0], states[lane]);

        // The lanes take turns in the first one's place, since registers cannot be indexed.
        const int results = adjoins ? 1 : chain.count_at(outer.of[0]);
#pragma unroll 1
        for (int turn = 0; turn < (adjoins ? 1 : LANES); turn++) {
            State state = states[0];
            FOR_EACH_LANE if (lane) states[lane - 1] = states[lane];
            for (unsigned bit = gap; bit < gap * group; bit *= 2)
                state = combine(state, partner_of(state, bit));
            char *target = arguments.target + outer.of[LAST] + turn * arguments.last_step;
            if (!active || member || turn >= results)
                continue;
            if (spans > 1)
                ((State *)target)[number % spans] = state;
            else if (LOCATES)
                at<i64>(target) = state.position;
            else
                store(target, RESULT_DTYPE,
                      is_float<T> ? T(state.value / T(arguments.divisor)) : state.value);
        }
    }
}
