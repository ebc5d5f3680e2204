/* Fits the block kernels of the ISA in use to the signature of an inner loop. */
#include "loops.h"

#include <tgmath.h>

#include "arithmetic_kernels.h"
#include "half.h"
#include "kernels.h"

/* A loop's `data` is no pointer, but these fields packed. */
enum { OP_MASK = 0xff, IS_BFLOAT16 = 0x100, IS_FLOAT32 = 0x200 /* shifted by the input's position */ };

static void run_half(char **operands, const intptr_t *count, const intptr_t *steps, void *data)
{
    int flags = (int)(intptr_t)data, op = flags & OP_MASK, bfloat16 = (flags & IS_BFLOAT16) != 0;
    int swaps = op == PC_GREATER || op == PC_GREATER_EQUAL;
    pc_half_fn kernel = PC_BEST(arithmetic->half[swaps ? op - PC_GREATER + PC_LESS : op][bfloat16]);
    int64_t blocks = *count / PC_BLOCK, whole = blocks * PC_BLOCK, rest = *count - whole;

    _Alignas(64) uint16_t spare[3][PC_BLOCK];
    pc_half_input in[2];
    for (int k = 0; k < 2; k++) {
        pc_half_input *input = &in[k ^ swaps];
        uint16_t bits = *(const uint16_t *)operands[k];
        *input = (pc_half_input){operands[k], steps[k] * PC_BLOCK, 0};
        if (steps[k])
            continue;
        input->data = (const char *)spare[k];
        for (int lane = 0; lane < PC_BLOCK; lane++)
            spare[k][lane] = bits;
        input->number = flags & IS_FLOAT32 << k ? *(const float *)operands[k]
                        : bfloat16              ? pc_bfloat16_to_float(bits)
                                                : pc_float16_to_float(bits);
        if (input->number != input->number) /* rounding to bfloat16 counts on an empty low half */
            input->number = __builtin_nanf("");
    }
    if (blocks)
        kernel(operands[2], in[0], in[1], blocks);
    if (!rest)
        return;
    for (int k = 0; k < 2; k++) {
        if (steps[k]) {
            memset(spare[k], 0, sizeof spare[k]);
            in[k ^ swaps].data = memcpy(spare[k], operands[k] + 2 * whole, 2 * (size_t)rest);
        }
    }
    kernel((char *)spare[2], in[0], in[1], 1);
    memcpy(operands[2] + whole * steps[2], spare[2], (size_t)(rest * steps[2]));
}

static void run_sign(char **operands, const intptr_t *count, const intptr_t *steps, void *negates)
{
    const uint16_t *in = (const uint16_t *)operands[0];
    uint16_t *out = (uint16_t *)operands[1], kept = negates ? 0xffff : 0x7fff, flipped = negates ? 0x8000 : 0;
    intptr_t length = *count, moves = steps[0];
#pragma GCC unroll 4
    for (intptr_t i = 0; moves && i < length; i++)
        out[i] = (in[i] & kept) ^ flipped;
    for (intptr_t i = 0; !moves && i < length; i++)
        out[i] = (*in & kept) ^ flipped;
}

static void run_plain(char **operands, const intptr_t *count, const intptr_t *steps, void *index)
{
    PC_BEST(arithmetic->plain[(intptr_t)index])(operands, count, steps, NULL);
}

/* The quotient that goes with Python's remainder. Unlike NumPy's, it keeps an infinite dividend infinite. */
#define DEFINE_FLOOR_DIVIDE(type)                                                                            \
    static void floor_divide_##type(char **at, const intptr_t *count, const intptr_t *steps, void *data)     \
    {                                                                                                        \
        (void)data;                                                                                          \
        for (intptr_t i = 0; i < *count; i++) {                                                              \
            type a = *(type *)(at[0] + i * steps[0]), b = *(type *)(at[1] + i * steps[1]), result = a / b;   \
            if (b != 0 && !isinf(a)) {                                                                       \
                type rest = fmod(a, b), nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));      \
                type below = floor(nearly);                                                                  \
                result = nearly == 0 ? copysign((type)0, result) : below + (nearly - below > (type)0.5);     \
            }                                                                                                \
            *(type *)(at[2] + i * steps[2]) = result;                                                        \
        }                                                                                                    \
    }
DEFINE_FLOOR_DIVIDE(float)
DEFINE_FLOOR_DIVIDE(double)

pc_loop pc_find_loop(const char *name, int dtype, int numbers)
{
    static const char *const names[PC_OP_COUNT] = {
        [PC_SQRT] = "sqrt", [PC_ADD] = "add", [PC_SUBTRACT] = "subtract", [PC_MULTIPLY] = "multiply",
        [PC_DIVIDE] = "divide", [PC_MAXIMUM] = "maximum", [PC_MINIMUM] = "minimum", [PC_LESS] = "less",
        [PC_LESS_EQUAL] = "less_equal", [PC_GREATER] = "greater", [PC_GREATER_EQUAL] = "greater_equal",
        [PC_EQUAL] = "equal", [PC_NOT_EQUAL] = "not_equal", [PC_NEGATIVE] = "negative", [PC_ABS] = "abs",
        [PC_WHERE] = "where", [PC_RSQRT] = "rsqrt", [PC_FLOOR_DIVIDE] = "floor_divide", [PC_CLIP] = "clip",
    };
    intptr_t op = strcmp(name, "square") ? 0 : PC_MULTIPLY;
    while (strcmp(name, "square") && op < PC_OP_COUNT && strcmp(name, names[op]))
        op++;
    void *plain = (void *)PC_PLAIN(op, (intptr_t)pc_itemsize(dtype));
    if (op == PC_WHERE)
        return (pc_loop){run_plain, plain, 3, {PC_BOOL, dtype, dtype, dtype}, .takes_rows = 1, .cost = 1};
    int wide = pc_dtypes[dtype].compute;
    if (wide != dtype && !pc_is_half(dtype))
        return pc_find_loop(name, wide, numbers);
    if (op == PC_RSQRT && pc_is_real_float(dtype))
        return (pc_loop){
            run_plain, (void *)PC_PLAIN(op, (intptr_t)pc_itemsize(wide)), 2, {wide, wide, wide}, .takes_rows = 1,
            .cost = 2};
    if (op == PC_FLOOR_DIVIDE && pc_is_real_float(dtype))
        return (pc_loop){
            wide == PC_FLOAT32 ? floor_divide_float : floor_divide_double, NULL, 2, {wide, wide, wide}, .cost = 8};
    static const int chain_ops[PC_OP_COUNT + 1] = {
        [PC_SQRT] = PC_DO_SQRT, [PC_ADD] = PC_DO_ADD, [PC_SUBTRACT] = PC_DO_SUBTRACT, [PC_MULTIPLY] = PC_DO_MULTIPLY,
        [PC_DIVIDE] = PC_DO_DIVIDE, [PC_NEGATIVE] = PC_DO_NEGATE, [PC_ABS] = PC_DO_ABS, [PC_CLIP] = PC_DO_AT_LEAST,
#if defined(__x86_64__) /* elsewhere NumPy's loops, which run the op when it is alone, pick another zero */
        [PC_MAXIMUM] = PC_DO_MAXIMUM, [PC_MINIMUM] = PC_DO_MINIMUM,
#endif
    };
    int chain_op = pc_is_real_float(dtype) && !pc_is_narrow(dtype) ? chain_ops[op] : 0;
    if (op <= PC_DIVIDE && chain_op)
        return (pc_loop){run_plain, plain, 2, {dtype, dtype, dtype}, .takes_rows = 1, .cost = 1, chain_op};
    if (op >= PC_CLIP || !pc_is_narrow(dtype))
        return (pc_loop){.chain_op = chain_op};
    if (op == PC_NEGATIVE || op == PC_ABS)
        return (pc_loop){run_sign, (void *)(intptr_t)(op == PC_NEGATIVE), 1, {dtype, dtype}, 1, .cost = 1};
    numbers = op <= PC_DIVIDE ? numbers : 0;
    intptr_t flags = op | (dtype == PC_BFLOAT16 ? IS_BFLOAT16 : 0) | numbers * IS_FLOAT32;
    int left = numbers & 1 ? PC_FLOAT32 : dtype, right = numbers & 2 ? PC_FLOAT32 : dtype;
    return (pc_loop){run_half, (void *)flags, 2, {left, right, op >= PC_LESS ? PC_BOOL : dtype}, 1, .cost = 2};
}

#define DEFINE_LOOKUP(type)                                                                                  \
    static void look_up_##type(char **operands, const intptr_t *count, const intptr_t *steps, void *data)    \
    {                                                                                                        \
        const type *table = data;                                                                            \
        const char *in = operands[0];                                                                        \
        char *out = operands[1];                                                                             \
        intptr_t in_step = steps[0], out_step = steps[1];                                                    \
        _Pragma("GCC unroll 8")                                                                              \
        for (intptr_t left = *count; left > 0; left--, in += in_step, out += out_step)                       \
            *(type *)out = table[*(const type *)in];                                                         \
    }
DEFINE_LOOKUP(uint8_t)
DEFINE_LOOKUP(uint16_t)

pc_loop pc_lookup_loop(int dtype, const void *table)
{
    pc_loop_fn run = pc_itemsize(dtype) == 1 ? look_up_uint8_t : look_up_uint16_t;
    return (pc_loop){run, (void *)table, 1, {dtype, dtype}, .cost = 8};
}
