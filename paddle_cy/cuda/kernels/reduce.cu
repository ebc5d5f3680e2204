// Reduces spans of the inner loop. Several lanes share each span, and then combine their results in a tree.
// Settings: ACCUMULATOR, a type; EXPRESSION, which combines a and b, or with LOCATES says whether a beats b;
// IDENTITY, where there is one; DTYPE of the source, a constant or the argument.
#include "arithmetic.cuh"

typedef ACCUMULATOR T;

struct Reduce {
    Loop<2> outer;  // the source, then the target
    Loop<1> inner;
    char *source, *target;
    // The positions of an earlier pass's values and of this one's, laid out as those are; or null.
    char *source_positions, *target_positions;
    i64 source_dtype, target_dtype;
    i64 lanes, lanes_adjoin;  // whether neighbouring threads share a span, rather than take neighbouring ones
    i64 span, spans;          // each span's result goes 8 bytes after the last one's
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

INLINE State read(const Reduce &arguments, i64 offset, Count item) {
    offset += arguments.inner.locate(item).of[0];
    bool positioned = LOCATES && arguments.source_positions;
    return {load<T>(arguments.source + offset, DTYPE),
            positioned ? at<i64>(arguments.source_positions + offset) : i64(item)};
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Reduce arguments) {
    __shared__ State states[THREADS];
    const unsigned lanes = arguments.lanes, slots = THREADS / lanes, gap = arguments.lanes_adjoin ? 1 : slots;
    const unsigned lane = threadIdx.x / gap % lanes;
    const unsigned slot = arguments.lanes_adjoin ? threadIdx.x / lanes : threadIdx.x % slots;
    const Count spans = arguments.spans, size = arguments.inner.size;
    FOR_EACH_BLOCK(number, (arguments.outer.size + slots - 1) / slots * spans) {
        Count result = number / spans * slots + slot, begin = number % spans * Count(arguments.span);
        Count end = size - begin < Count(arguments.span) ? size : begin + Count(arguments.span);
        bool active = result < Count(arguments.outer.size);
        Offsets<2> offsets = arguments.outer.locate(active ? result : 0);
#ifdef IDENTITY
        State state = {T(IDENTITY), 0};
#else
        State state = read(arguments, offsets.of[0], begin);  // picking an element twice does no harm
#endif
#pragma unroll 4
        for (Count item = begin + lane; active && item < end; item += lanes)
            state = combine(state, read(arguments, offsets.of[0], item));
        for (unsigned half = lanes / 2; half; half /= 2) {
            if (lane >= half && lane < 2 * half)
                states[threadIdx.x] = state;
            __syncthreads();
            if (lane < half)
                state = combine(state, states[threadIdx.x + half * gap]);
        }
        if (active && lane == 0) {
            i64 offset = offsets.of[1] + i64(number % spans) * 8;
            if (arguments.target)
                store(arguments.target + offset, arguments.target_dtype, state.value);
            if (LOCATES)
                at<i64>(arguments.target_positions + offset) = state.position;
        }
        __syncthreads();
    }
}
