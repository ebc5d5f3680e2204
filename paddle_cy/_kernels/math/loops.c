/* Fits the block kernels of the ISA in use to the signature of an inner loop. */
#include "loops.h"

#include "arithmetic_kernels.h"
#include "half.h"
#include "runtime/isa.h"

const pc_arithmetic_kernels *pc_current_arithmetic_kernels(void)
{
#if defined(__x86_64__)
    if (pc_get_isa() != PC_ISA_PORTABLE)
        return &pc_arithmetic_avx2;
#elif defined(__aarch64__)
    if (pc_get_isa() != PC_ISA_PORTABLE)
        return &pc_arithmetic_neon;
#endif
    return &pc_arithmetic_portable;
}

/* A loop's `data` is no pointer, but these fields packed. */
enum { OP_MASK = 0xff, IS_BFLOAT16 = 0x100, IS_FLOAT32 = 0x200 /* shifted by the input's position */ };

static void run_half(char **operands, const intptr_t *count, const intptr_t *steps, void *data)
{
    int flags = (int)(intptr_t)data, op = flags & OP_MASK, bfloat16 = (flags & IS_BFLOAT16) != 0;
    int swaps = op == PC_GREATER || op == PC_GREATER_EQUAL;
    pc_half_fn kernel = pc_current_arithmetic_kernels()->half[swaps ? op - PC_GREATER + PC_LESS : op][bfloat16];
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

pc_loop pc_half_loop(int op, int left, int right)
{
    int dtype = left == PC_FLOAT32 ? right : left;
    intptr_t flags = op | (dtype == PC_BFLOAT16 ? IS_BFLOAT16 : 0) | (left == PC_FLOAT32 ? IS_FLOAT32 : 0) |
                     (right == PC_FLOAT32 ? IS_FLOAT32 << 1 : 0);
    return (pc_loop){run_half, (void *)flags, 2, {left, right, op >= PC_LESS ? PC_BOOL : dtype}, 1, 2};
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

pc_loop pc_sign_loop(int dtype, int negates)
{
    return (pc_loop){run_sign, (void *)(intptr_t)negates, 1, {dtype, dtype}, 1, 1};
}

static void run_lookup(char **operands, const intptr_t *count, const intptr_t *steps, void *data)
{
    const uint16_t *table = data;
    const char *in = operands[0];
    char *out = operands[1];
    intptr_t in_step = steps[0], out_step = steps[1];
#pragma GCC unroll 8
    for (intptr_t left = *count; left > 0; left--, in += in_step, out += out_step)
        *(uint16_t *)out = table[*(const uint16_t *)in];
}

pc_loop pc_lookup_loop(int dtype, const uint16_t *table)
{
    return (pc_loop){run_lookup, (void *)table, 1, {dtype, dtype}, 0, 8};
}
