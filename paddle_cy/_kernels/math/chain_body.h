/* The chains' machine, for the ISA of the including file.
 *
 * That file defines CHAIN_BLOCK, which leaves a few registers free, and what loops_body.h asks for. With
 * HAS_LANE_MOVES it also has its own versions of the functions below. */

#define PART_OF(type, count, name) typedef type name __attribute__((vector_size((count) * sizeof(type)), aligned(1)))
PART_OF(float, FLOATS / 2, half_floats);

#ifndef HAS_LANE_MOVES
SPECIALISED ints widen_integers(int dtype, const char *address)
{
    PART_OF(int8_t, FLOATS, i8);
    PART_OF(uint8_t, FLOATS, u8);
    PART_OF(int16_t, FLOATS, i16);
    PART_OF(uint16_t, FLOATS, u16);
    if (dtype == PC_UINT16)
        return __builtin_convertvector(*(const u16 *)address, ints);
    return __builtin_convertvector(dtype == PC_INT16  ? *(const i16 *)address
                                   : dtype == PC_INT8 ? __builtin_convertvector(*(const i8 *)address, i16)
                                                      : __builtin_convertvector(*(const u8 *)address, i16), ints);
}

/* A window of less than a vector begins each half of the first source. Whole ones are the two sources. */
SPECIALISED words pick(const char *first, const char *second, int bytes, words indices)
{
    words sources[2] = {{0}}, picked;
    memcpy(sources, first, (size_t)bytes);
    memcpy((char *)sources + (bytes == VECTOR_BYTES ? bytes : VECTOR_BYTES / 2), second, (size_t)bytes);
#if defined(__clang__)
    for (int k = 0; k < FLOATS; k++)
        picked[k] = ((const uint32_t *)sources)[indices[k]];
#else
    picked = __builtin_shuffle(sources[0], sources[1], indices);
#endif
    return picked;
}

/* Of the low half of the lanes. */
SPECIALISED doubles widen_lanes(words lanes, int are_floats)
{
    doubles wide;
    UNROLLED for (int k = 0; k < FLOATS / 2; k++)
        wide[k] = are_floats ? (double)((floats)lanes)[k] : ((ints)lanes)[k];
    return wide;
}

/* A vector, or the half of one that it is narrowed to as `dtype`; bfloat16 has been rounded. */
SPECIALISED void put(int dtype, char *address, words value, int streams)
{
    PART_OF(uint16_t, FLOATS, u16);
    (void)streams;
    if (dtype == PC_FLOAT16)
        narrow_float16(address, (floats)value);
    else if (dtype == PC_BFLOAT16)
        *(u16 *)address = __builtin_convertvector(value >> 16, u16);
    else if (dtype == PC_FLOAT32)
        *(half_floats *)address = __builtin_convertvector((doubles)value, half_floats);
    else
        store(address, value);
}
#endif

#define CALCULATE(x, operator, y) (is_wide ? (words)((doubles)(x) operator(doubles)(y)) : (words)((floats)(x) operator(floats)(y)))

SPECIALISED words number_at(int is_wide, const char *address)
{
    if (is_wide)
        return (words)(*(const uint64_t *)address + (longs){0});
    return *(const uint32_t *)address + (words){0};
}

SPECIALISED words root_of(int is_wide, words value)
{
    doubles wide = (doubles)value;
    for (int k = 0; k < FLOATS / 2; k++)
        wide[k] = __builtin_sqrt(wide[k]);
    return is_wide ? (words)wide : (words)calculate(PC_SQRT, (floats)value, (floats)value);
}

SPECIALISED words winner(int is_wide, int greater, words a, words b)
{
    return choose((greater ? CALCULATE(a, >, b) : CALCULATE(a, <, b)) | CALCULATE(a, !=, a), a, b);
}

SPECIALISED words from_integers(int is_wide, ints value)
{
    return is_wide ? (words)widen_lanes((words)value, 0) : (words)__builtin_convertvector(value, floats);
}

SPECIALISED words as_bfloat16(words value)
{
    return choose((words)((floats)value != (floats)value), value | 0x400000, round_to_bfloat16((floats)value));
}

#define EACH(statement)                                                                                      \
    UNROLLED for (int k = 0; k < CHAIN_BLOCK; k++) statement;                                                \
    continue
#define OFFSET(stride) (is_even ? first + k * (intptr_t)(stride) : table[k])
#define AT(stride) (base + OFFSET(stride))
#define WITH_OPERAND(code, value)                                                                            \
    case code + PC_VECTORS: EACH((b = load(AT(VECTOR_BYTES)), block[k] = value));                            \
    case code + PC_NUMBERS: EACH((b = number_at(is_wide, AT(0)), block[k] = value));                         \
    case code + PC_ONE_NUMBER: b = number_at(is_wide, base); EACH(block[k] = value)
#define TAKE_INTEGERS(dtype)                                                                                 \
    case PC_DO_TAKE_##dtype: if (is_wide) continue; EACH(block[k] = from_integers(0, widen_integers(PC_##dtype, AT(FLOATS * pc_itemsize(PC_##dtype)))))
#define PICK(size)                                                                                           \
    case PC_DO_PICK_LAST - size: {                                                                           \
        words indices = load(next->pattern->words), shifts = load(next->pattern->shifts);                    \
        const char *low = base + next->pattern->windows[0], *high = base + next->pattern->windows[1];        \
        EACH(block[k] = pick(low + OFFSET(step), high + OFFSET(step), VECTOR_BYTES >> size, indices) << shifts); \
    }
#define PUT_BYTES(dtype) (dtype == PC_FLOAT64 ? VECTOR_BYTES : VECTOR_BYTES / 2)
#define PUT(code, applies, dtype, value)                                                                     \
    case code: if (!(applies)) continue; EACH(put(dtype, AT(PUT_BYTES(dtype)), value, 0));                   \
    case code + 1: if (!(applies)) continue; EACH(put(dtype, AT(PUT_BYTES(dtype)), value, 1))

SPECIALISED void run_block(int is_wide, int is_even, const pc_instruction *program, char *const *places, int64_t done)
{
    const words sign = is_wide ? (words)((longs){0} + ((uint64_t)1 << 63)) : (words){0} + 0x80000000;
    words block[CHAIN_BLOCK] = {{0}}, b;
    for (const pc_instruction *next = program;; next++) {
        char *base = places[next->place];
        const int32_t *table = next->table + (done & next->advances);
        intptr_t first = table[0], step = next->stride;
        switch (next->code) {
            WITH_OPERAND(PC_DO_TAKE, b);
            WITH_OPERAND(PC_DO_ADD, CALCULATE(block[k], +, b));
            WITH_OPERAND(PC_DO_SUBTRACT, CALCULATE(block[k], -, b));
            WITH_OPERAND(PC_DO_MULTIPLY, CALCULATE(block[k], *, b));
            WITH_OPERAND(PC_DO_DIVIDE, CALCULATE(block[k], /, b));
            WITH_OPERAND(PC_DO_SUBTRACT_FROM, CALCULATE(b, -, block[k]));
            WITH_OPERAND(PC_DO_DIVIDE_INTO, CALCULATE(b, /, block[k]));
            WITH_OPERAND(PC_DO_MAXIMUM, winner(is_wide, 1, block[k], b));
            WITH_OPERAND(PC_DO_MINIMUM, winner(is_wide, 0, block[k], b));
            WITH_OPERAND(PC_DO_AT_LEAST, winner(is_wide, 1, b, block[k]));
            WITH_OPERAND(PC_DO_AT_MOST, winner(is_wide, 0, b, block[k]));
        case PC_DO_SQUARE: EACH(block[k] = CALCULATE(block[k], *, block[k]));
        case PC_DO_SQRT: EACH(block[k] = root_of(is_wide, block[k]));
        case PC_DO_NEGATE: EACH(block[k] ^= sign);
        case PC_DO_ABS: EACH(block[k] &= ~sign);
            TAKE_INTEGERS(INT8);
            TAKE_INTEGERS(UINT8);
            TAKE_INTEGERS(INT16);
            TAKE_INTEGERS(UINT16);
        case PC_DO_TAKE_FLOAT16: if (is_wide) continue; EACH(block[k] = (words)widen_float16(AT(2 * FLOATS)));
        case PC_DO_TAKE_BFLOAT16: if (is_wide) continue; EACH(block[k] = (words)widen_integers(PC_UINT16, AT(2 * FLOATS)) << 16);
            PICK(0) PICK(1) PICK(2) PICK(3)
        case PC_DO_FROM_SIGNED: EACH(block[k] = from_integers(is_wide, (ints)block[k] >> next->spare));
        case PC_DO_FROM_UNSIGNED: EACH(block[k] = from_integers(is_wide, (ints)(block[k] >> next->spare)));
        case PC_DO_FROM_BOOL: EACH(block[k] = from_integers(is_wide, (block[k] >> 24 != 0) & 1));
        case PC_DO_FROM_FLOAT:
            b = ~(words){0} << next->spare;
            EACH(block[k] = is_wide ? (words)widen_lanes(block[k] & b, 1) : block[k] & b);
            PUT(PC_DO_PUT, 1, PC_FLOAT64, block[k]);
            PUT(PC_DO_PUT_FLOAT16, !is_wide, PC_FLOAT16, block[k]);
            PUT(PC_DO_PUT_BFLOAT16, !is_wide, PC_BFLOAT16, as_bfloat16(block[k]));
            PUT(PC_DO_PUT_FLOAT32, is_wide, PC_FLOAT32, block[k]);
        case PC_DO_PREFETCH:
            base += next->ahead;
            if (step > 64 || step < -64)
                UNROLLED for (int k = 0; k < CHAIN_BLOCK; k++) __builtin_prefetch(AT(step) + step / 2);
            if (step > 32 || step < -32)
                UNROLLED for (int k = 1; k < CHAIN_BLOCK; k += 2) __builtin_prefetch(AT(step));
            if (step > 16 || step < -16)
                UNROLLED for (int k = 2; k < CHAIN_BLOCK; k += 4) __builtin_prefetch(AT(step));
            UNROLLED for (int k = 0; k < CHAIN_BLOCK; k += 4) __builtin_prefetch(AT(step));
            continue;
        case PC_DO_END:
            return;
        default:
            __builtin_unreachable();
        }
    }
}

#define DEFINE_CHAIN(name, is_wide)                                                                          \
    static void name(const pc_instruction *program, char *const *places, int64_t vectors, uint64_t even)     \
    {                                                                                                        \
        for (int64_t done = 0; done < vectors; done += CHAIN_BLOCK, even >>= 1)                              \
            even & 1 ? run_block(is_wide, 1, program, places, done) : run_block(is_wide, 0, program, places, done); \
    }
DEFINE_CHAIN(chain_floats, 0)
DEFINE_CHAIN(chain_doubles, 1)

static const pc_chain_kernels chain_kernels = {{chain_floats, chain_doubles}, VECTOR_BYTES, CHAIN_BLOCK};
