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

#define EACH_HALF_OP(X, format)                                                                              \
    X(calculate, ADD, format) X(calculate, SUBTRACT, format) X(calculate, MULTIPLY, format)                  \
    X(calculate, DIVIDE, format) X(compare, MAXIMUM, format) X(compare, MINIMUM, format)                     \
    X(compare, LESS, format) X(compare, LESS_EQUAL, format) X(compare, EQUAL, format)                        \
    X(compare, NOT_EQUAL, format) X(calculate, SQRT, format)
#define EACH_HALF_KERNEL(X) EACH_HALF_OP(X, FLOAT16) EACH_HALF_OP(X, BFLOAT16)

#define DEFINE_HALF(body, op, format)                                                                        \
    static void op##_##format(char *out, pc_half_input left, pc_half_input right, int64_t blocks)            \
    {                                                                                                        \
        body##_blocks(PC_##op, PC_##format, out, left, right, blocks);                                       \
    }
EACH_HALF_KERNEL(DEFINE_HALF)

#define LIST_HALF(body, op, format) [PC_##op][PC_##format == PC_BFLOAT16] = op##_##format,
#define ALL_LOOPS .half = {EACH_HALF_KERNEL(LIST_HALF)}
