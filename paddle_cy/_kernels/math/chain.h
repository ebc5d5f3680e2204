/* A chain is several float ops that run on a block of registers, so that the values between them touch no memory.
 *
 * Its instructions change the block: they take it from memory, combine it with memory, or put it there. Each op
 * rounds as its own loop does. A table says where each vector of an operand lies, so a block can span short rows. */
#ifndef PC_CHAIN_H
#define PC_CHAIN_H

#include <stdint.h>

/* What an operand has for each vector of the block. The instructions that take one have a code for each kind. */
enum { PC_VECTORS, PC_NUMBERS, PC_ONE_NUMBER, PC_OPERAND_KINDS };

enum {
    PC_DO_TAKE = 0 * PC_OPERAND_KINDS,
    PC_DO_ADD = 1 * PC_OPERAND_KINDS,
    PC_DO_SUBTRACT = 2 * PC_OPERAND_KINDS,
    PC_DO_MULTIPLY = 3 * PC_OPERAND_KINDS,
    PC_DO_DIVIDE = 4 * PC_OPERAND_KINDS,
    PC_DO_SUBTRACT_FROM = 5 * PC_OPERAND_KINDS,
    PC_DO_DIVIDE_INTO = 6 * PC_OPERAND_KINDS,
    /* A NaN wins. Between zeros, the first two take the operand's and the others keep the block's. */
    PC_DO_MAXIMUM = 7 * PC_OPERAND_KINDS,
    PC_DO_MINIMUM = 8 * PC_OPERAND_KINDS,
    PC_DO_AT_LEAST = 9 * PC_OPERAND_KINDS,
    PC_DO_AT_MOST = 10 * PC_OPERAND_KINDS,
    PC_DO_SQUARE = 11 * PC_OPERAND_KINDS,
    PC_DO_SQRT,
    PC_DO_NEGATE,
    PC_DO_ABS,
    /* Adjacent elements, as float32. */
    PC_DO_TAKE_INT8,
    PC_DO_TAKE_UINT8,
    PC_DO_TAKE_INT16,
    PC_DO_TAKE_UINT16,
    PC_DO_TAKE_FLOAT16,
    PC_DO_TAKE_BFLOAT16,
    /* Spaced elements, each to the top of a 32-bit lane, from two windows of an eighth, a quarter, a half or the whole
     * of a vector. One window starts with the elements and one ends with them, so nothing outside them is read. */
    PC_DO_PICK,
    PC_DO_PICK_LAST = PC_DO_PICK + 3,
    PC_DO_FROM_SIGNED,
    PC_DO_FROM_UNSIGNED,
    PC_DO_FROM_BOOL,
    PC_DO_FROM_FLOAT,
    /* Each is followed by its twin that writes past the cache, to aligned addresses. */
    PC_DO_PUT,
    PC_DO_PUT_FLOAT16 = PC_DO_PUT + 2,
    PC_DO_PUT_BFLOAT16 = PC_DO_PUT + 4,
    PC_DO_PUT_FLOAT32 = PC_DO_PUT + 6,
    PC_DO_PREFETCH = PC_DO_PUT + 8,
    PC_DO_END,
};

enum { PC_MAX_LANES = 16, PC_MAX_BLOCK = 16 }; /* of a vector; vectors of a block */

typedef struct {
    uint32_t words[PC_MAX_LANES], shifts[PC_MAX_LANES]; /* where each lane's element is, and how far from its top */
    int windows[2];                                     /* their offsets from a vector's first element */
} pc_pattern;

typedef struct {
    int code, place;
    int advances; /* -1 if the table goes on from block to block, and 0 if each block has the same */
    int spare;    /* bits of a lane below its picked element */
    int ahead;    /* of a prefetch: the bytes from this tile to the next */
    int stride;   /* the bytes from one vector to the next in a row */
    const int32_t *table;
    const pc_pattern *pattern;
} pc_instruction;

typedef struct {
    /* For float32 and float64. `vectors` is a whole number of blocks. Bit k of `even` says that every operand's
     * vectors in block k are evenly spaced, which spares looking each one up. */
    void (*run[2])(const pc_instruction *program, char *const *places, int64_t vectors, uint64_t even);
    int vector_bytes, block;
} pc_chain_kernels;

#endif
