// What the ops' expressions can call beside CUDA's own functions. Each follows NumPy.
// Integers of every width compute in 64 bits, and wrap when they are stored.
#include "element.cuh"

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> INLINE T from_bits(u64 bits) {
    if constexpr (is_float<T>)
        return T(__longlong_as_double(bits));
    else
        return T(bits);
}

// Signed overflow is undefined, and within a chain the compiler would fold `a + b > a` to `b > 0`.
template <class T> INLINE T wrapping(T a) { return a; }
INLINE u64 wrapping(i64 a) { return a; }

template <class T> INLINE T larger(T a, T b) { return a > b || a != a ? a : b; }
template <class T> INLINE T smaller(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T sign(T a) { return a != a ? a : T((a > 0) - (a < 0)); }
template <class T> INLINE T invert(T a) { return ~a; }
INLINE bool invert(bool a) { return !a; }
template <class T> INLINE T shift_left(T a, T b) { return u64(b) < 64 ? T(u64(a) << b) : 0; }
template <class T> INLINE T shift_right(T a, T b) { return u64(b) < 64 ? a >> b : a < 0 ? T(-1) : 0; }

template <class T> INLINE T modulo(T a, T b) {
    T rest;
    if constexpr (is_float<T>) {
        rest = fmod(a, b);
        if (rest == 0)
            return copysign(T(0), b);
    } else {
        rest = b == 0 || (b < 0 && b == T(-1)) ? 0 : a % b;
    }
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> INLINE T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0 || isinf(a))
            return a / b;
        T rest = fmod(a, b), quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
        T whole = floor(quotient);
        return quotient == 0 ? copysign(T(0), a / b) : whole + T(quotient - whole > T(0.5));
    } else {
        if (b == 0)
            return 0;
        return b < 0 && b == T(-1) ? T(0 - u64(a)) : a / b - (a % b != 0 && (a < 0) != (b < 0));
    }
}

INLINE u64 integer_power(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

template <class T> INLINE T log_add_exp(T a, T b) {
    return a == b ? a + T(0.693147180559945309) : larger(a, b) + log1p(exp(-fabs(a - b)));
}

// A narrow float arrives as a float, but steps in its own format.
template <class T> INLINE T next_after(T a, T b, int dtype) {
    if (!is_narrow(dtype) || a != a || b != b || a == b)
        return nextafter(a, b);
    if (is_float8(dtype)) {
        unsigned char byte = pc_float_to_float8(a, FLOAT8_FORMAT);
        byte = a == 0 ? (b < 0 ? 0x81 : 1) : (a < b) == (a > 0) ? byte + 1 : byte - 1;
        return a < 0 && byte == 0x80 ? T(-0.0f) : pc_float8_to_float(byte, FLOAT8_FORMAT);  // or it may be NaN
    }
    unsigned short bits;
    store(&bits, dtype == FLOAT16 ? FLOAT16 : BFLOAT16, a);
    bits = a == 0 ? (b < 0 ? 0x8001 : 1) : (a < b) == (a > 0) ? bits + 1 : bits - 1;
    return load<T>(&bits, dtype == FLOAT16 ? FLOAT16 : BFLOAT16);
}
