// One op on each element.
// Settings: EXPRESSION, in the operands a, b and c; INPUTS and TYPES, their number and compute types;
// RESULT, the result's type; DTYPES, a constant list or the argument; LANES, the elements of each access.
#include "arithmetic.cuh"

struct Elementwise {
    Loop<1 + INPUTS> loop;
    char *data[1 + INPUTS];  // the result first; null for an input that is one number
    i64 dtypes[1 + INPUTS];
    u64 numbers[1 + INPUTS];
};

template <class A, class B = bool, class C = bool> INLINE RESULT apply(int dtype, A a, B b = {}, C c = {}) {
    // Only comparisons mix signs in 64 bits, where C++ would read a negative number as a huge one.
    if constexpr (is_same<A, i64> && is_same<B, u64>)
        return a < 0 ? apply(dtype, 0ULL, 1ULL) : apply(dtype, u64(a), b);
    else if constexpr (is_same<A, u64> && is_same<B, i64>)
        return b < 0 ? apply(dtype, 1ULL, 0ULL) : apply(dtype, a, u64(b));
    else
        return RESULT(EXPRESSION);
}

// The elements that one thread takes from an input.
template <class T> struct Lanes {
    T of[LANES];

    INLINE Lanes(const char *data, i64 offset, int dtype, u64 number) {
        Word<16> packed;
        if (LANES > 1 && data)
            move_word(&packed, data + offset, LANES * itemsize_of(dtype));
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            of[lane] = !data       ? from_bits<T>(number)
                       : LANES > 1 ? load<T>((char *)&packed + lane * itemsize_of(dtype), dtype)
                                   : load<T>(data + offset, dtype);
    }
};

template <class A, class B = bool, class C = bool> INLINE void run(const Elementwise &arguments) {
    const i64 dtypes[4] = {DTYPES};
    FOR_EACH_THREAD(item, arguments.loop.size) {
        Offsets<1 + INPUTS> offsets = arguments.loop.locate(item);
#define INPUT(k) {k <= INPUTS ? arguments.data[k % (1 + INPUTS)] : nullptr, offsets.of[k % (1 + INPUTS)], \
                  int(dtypes[k]), arguments.numbers[k % (1 + INPUTS)]}
        Lanes<A> a INPUT(1);
        Lanes<B> b INPUT(2);
        Lanes<C> c INPUT(3);
        char *target = arguments.data[0] + offsets.of[0];
        Word<16> packed;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            store(LANES > 1 ? (char *)&packed + lane * itemsize_of(dtypes[0]) : target, dtypes[0],
                  apply(dtypes[0], a.of[lane], b.of[lane], c.of[lane]));
        if (LANES > 1)
            move_word(target, &packed, LANES * itemsize_of(dtypes[0]));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) elementwise(const Elementwise arguments) {
    run<TYPES>(arguments);
}
