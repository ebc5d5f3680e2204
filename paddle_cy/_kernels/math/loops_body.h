/* The elementwise kernels, for the ISA of the including file.
 *
 * That file defines `widen_float16` and `narrow_float16` for one vector of floats, and `store_flags`,
 * which writes two masks of shorts as bools. */

/* A vector of 16-bit floats, widened. The halves are the even and the odd elements for bfloat16, which
 * takes no shuffle, and the first and the last for float16. */
typedef struct {
    floats halves[2];
} widened;

SPECIALISED widened widen(int format, const char *address)
{
    if (format == PC_FLOAT16)
        return (widened){{widen_float16(address), widen_float16(address + VECTOR_BYTES / 2)}};
    return (widened){{(floats)(load(address) << 16), (floats)(load(address) & 0xffff0000)}};
}

/* A NaN needs no care here: arithmetic on these inputs leaves its low half empty, so nothing carries. */
SPECIALISED words round_to_bfloat16(floats value)
{
    return (words)value + 0x7fff + ((words)value >> 16 & 1);
}

SPECIALISED void narrow(int format, char *address, floats first, floats second)
{
    if (format == PC_FLOAT16) {
        narrow_float16(address, first);
        narrow_float16(address + VECTOR_BYTES / 2, second);
    } else {
        store(address, round_to_bfloat16(first) >> 16 | (round_to_bfloat16(second) & 0xffff0000));
    }
}

SPECIALISED floats calculate(int op, floats a, floats b)
{
    if (op == PC_SQRT) {
        for (int k = 0; k < FLOATS; k++)
            a[k] = __builtin_sqrtf(a[k]);
        return a;
    }
    return op == PC_ADD ? a + b : op == PC_SUBTRACT ? a - b : op == PC_MULTIPLY ? a * b : a / b;
}

SPECIALISED void calculate_blocks(int op, int format, char *out, pc_half_input left, pc_half_input right,
                                  int64_t blocks)
{
    widened a = {{repeat(left.number), repeat(left.number)}}, b = {{repeat(right.number), repeat(right.number)}};
    for (int64_t at = 0; at < blocks * PC_BLOCK * 2; at += VECTOR_BYTES) {
        if (left.step)
            a = widen(format, left.data + at);
        if (right.step)
            b = widen(format, right.data + at);
        narrow(format, out + at, calculate(op, a.halves[0], b.halves[0]), calculate(op, a.halves[1], b.halves[1]));
    }
}

#if VECTOR_BYTES < 64 /* two such vectors are more than a block */
/* Signed magnitudes order as the floats do, with both zeros equal; so comparing needs no widening. */
SPECIALISED shorts compare(int op, int format, shorts a, shorts b)
{
    shorts infinity = (shorts){0} + (int16_t)(format == PC_FLOAT16 ? 0x7c00 : 0x7f80);
    shorts size_a = a & 0x7fff, size_b = b & 0x7fff, nan_a = size_a > infinity, nan_b = size_b > infinity;
    shorts x = (size_a ^ a >> 15) - (a >> 15), y = (size_b ^ b >> 15) - (b >> 15);
    switch (op) {
    case PC_MAXIMUM: /* whether to take `a` */
        return nan_a | ((x > y) & ~nan_b);
    case PC_MINIMUM:
        return nan_a | ((x < y) & ~nan_b);
    case PC_LESS:
        return (x < y) & ~(nan_a | nan_b);
    case PC_LESS_EQUAL:
        return ~((x > y) | nan_a | nan_b);
    case PC_EQUAL:
        return (x == y) & ~nan_a;
    default:
        return (x != y) | nan_a;
    }
}

SPECIALISED void compare_blocks(int op, int format, char *out, pc_half_input left, pc_half_input right,
                                int64_t blocks)
{
    for (; blocks--; left.data += left.step, right.data += right.step) {
        UNROLLED for (int at = 0; at < PC_BLOCK * 2; at += 2 * VECTOR_BYTES) {
            shorts masks[2];
            UNROLLED for (int k = 0; k < 2; k++) {
                words a = load(left.data + at + k * VECTOR_BYTES), b = load(right.data + at + k * VECTOR_BYTES);
                masks[k] = compare(op, format, (shorts)a, (shorts)b);
                if (op < PC_LESS)
                    store(out + k * VECTOR_BYTES, choose((words)masks[k], a, b));
            }
            if (op >= PC_LESS)
                store_flags(out, masks[0], masks[1]);
            out += op < PC_LESS ? 2 * VECTOR_BYTES : VECTOR_BYTES;
        }
    }
}

#define EACH_COMPARISON(X, format)                                                                           \
    X(compare, MAXIMUM, format) X(compare, MINIMUM, format) X(compare, LESS, format)                         \
    X(compare, LESS_EQUAL, format) X(compare, EQUAL, format) X(compare, NOT_EQUAL, format)
#else
#define EACH_COMPARISON(X, format)
#endif

#define EACH_HALF_OP(X, format)                                                                              \
    X(calculate, ADD, format) X(calculate, SUBTRACT, format) X(calculate, MULTIPLY, format)                  \
    X(calculate, DIVIDE, format) X(calculate, SQRT, format) EACH_COMPARISON(X, format)
#define EACH_HALF_KERNEL(X) EACH_HALF_OP(X, FLOAT16) EACH_HALF_OP(X, BFLOAT16)

#define DEFINE_HALF(body, op, format)                                                                        \
    static void op##_##format(char *out, pc_half_input left, pc_half_input right, int64_t blocks)            \
    {                                                                                                        \
        body##_blocks(PC_##op, PC_##format, out, left, right, blocks);                                       \
    }
EACH_HALF_KERNEL(DEFINE_HALF)

/* The plain loops are left to the compiler. An input may be the output itself, which no vector minds. */
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* out[i] = `value` of a, b and perhaps flag, for each row. The last three operands are a, b and out. */
#define EACH_ELEMENT(flag_step, a_step, b_step, out_step, value)                                             \
    for (intptr_t row = 0; row < rows; row++) {                                                              \
        const char *flags = at[0] + row * pitch[0];                                                          \
        const char *left = at[last - 2] + row * pitch[last - 2], *right = at[last - 1] + row * pitch[last - 1]; \
        char *out = at[last] + row * pitch[last];                                                            \
        const item first_a = *(const item *)left, first_b = *(const item *)right;                            \
        INDEPENDENT for (intptr_t i = 0; i < columns; i++) {                                                 \
            __attribute__((unused)) const item a = a_step ? *(const item *)(left + i * a_step) : first_a,    \
                                               b = b_step ? *(const item *)(right + i * b_step) : first_b,   \
                                               flag = last == 3 && flags[i * flag_step];                     \
            *(item *)(out + i * out_step) = value;                                                           \
        }                                                                                                    \
    }

#define DEFINE_PLAIN(op, type, value)                                                                        \
    static void op##_##type(char **operands, const intptr_t *count, const intptr_t *steps, void *data)       \
    {                                                                                                        \
        typedef type item __attribute__((aligned(1)));                                                       \
        enum { last = PC_##op == PC_WHERE ? 3 : 2, size = sizeof(type) };                                    \
        const intptr_t columns = count[0], rows = count[1], *pitch = steps + PC_MAX_OPERANDS;                \
        const intptr_t s0 = steps[0], s1 = steps[last - 2], s2 = steps[last - 1], s3 = steps[last];          \
        char *const at[] = {operands[0], operands[1], operands[2], operands[last]};                          \
        int dense = s3 == size && (last == 2 || s0 == 1);                                                    \
        (void)data;                                                                                          \
        if (dense && s1 == size && s2 == size) EACH_ELEMENT(1, +size, +size, size, value)                    \
        else if (dense && s1 == size && !s2) EACH_ELEMENT(1, +size, 0, size, value)                          \
        else if (dense && !s1 && s2 == size) EACH_ELEMENT(1, 0, +size, size, value)                          \
        else if (dense && !s1 && !s2 && last == 3) EACH_ELEMENT(1, 0, 0, size, value)                        \
        else if (!s0 && last == 3 && s3 == size && s1 == size && s2 == size) EACH_ELEMENT(0, +size, +size, size, value) \
        else EACH_ELEMENT(s0, s1, s2, s3, value)                                                             \
    }

#define EACH_FLOAT_LOOP(X, type, root)                                                                       \
    X(ADD, type, a + b) X(SUBTRACT, type, a - b) X(MULTIPLY, type, a * b) X(DIVIDE, type, a / b) X(SQRT, type, root(a)) \
    X(RSQRT, type, 1 / root(a))
#define WHERE_LOOP(X, type) X(WHERE, type, (item)((a & -flag) | (b & (flag - 1))))
#define EACH_PLAIN_LOOP(X)                                                                                   \
    EACH_FLOAT_LOOP(X, float, __builtin_sqrtf) EACH_FLOAT_LOOP(X, double, __builtin_sqrt) WHERE_LOOP(X, uint8_t) \
    WHERE_LOOP(X, uint16_t) WHERE_LOOP(X, uint32_t) WHERE_LOOP(X, uint64_t) WHERE_LOOP(X, __uint128_t)
EACH_PLAIN_LOOP(DEFINE_PLAIN)

#define LIST_PLAIN(op, type, value) [PC_PLAIN(PC_##op, sizeof(type))] = op##_##type,
#define LIST_HALF(body, op, format) [PC_##op][PC_##format == PC_BFLOAT16] = op##_##format,
#define ALL_LOOPS .plain = {EACH_PLAIN_LOOP(LIST_PLAIN)}, .half = {EACH_HALF_KERNEL(LIST_HALF)}
