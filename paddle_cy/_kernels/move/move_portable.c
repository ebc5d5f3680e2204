/* The movement kernels for any CPU, on the compiler's generic 16-byte vectors. */
#include <stdint.h>
#include <string.h>

#define LANES 1
typedef uint8_t vector __attribute__((vector_size(16)));

static inline vector load_lanes(const char *first, const char *second)
{
    (void)second;
    vector value;
    memcpy(&value, first, sizeof value);
    return value;
}

static inline void store_lanes(char *first, char *second, vector value)
{
    (void)second;
    memcpy(first, &value, sizeof value);
}

#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (vector){__VA_ARGS__})
#endif
/* Byte i of the result: elements alternate between the operands, from byte `start` of each. */
#define BYTE(i, width, start) ((i) / (width) % 2 * 16 + (start) + (i) / (2 * (width)) * (width) + (i) % (width))
#define FOUR(i, ...) BYTE(i, __VA_ARGS__), BYTE(i + 1, __VA_ARGS__), BYTE(i + 2, __VA_ARGS__), BYTE(i + 3, __VA_ARGS__)
#define HALF(...) PICK(a, b, FOUR(0, __VA_ARGS__), FOUR(4, __VA_ARGS__), FOUR(8, __VA_ARGS__), FOUR(12, __VA_ARGS__))
#define ZIP(width) (high ? HALF(width, 8) : HALF(width, 0))

static inline __attribute__((always_inline)) vector zip(vector a, vector b, int width, int high)
{
    return width == 1 ? ZIP(1) : width == 2 ? ZIP(2) : width == 4 ? ZIP(4) : ZIP(8);
}

#include "move_body.h"

const pc_move_kernels pc_move_portable = {
    .strided = strided, .fill = fill, .transpose = transpose, .fetch = fetch, .join = join};
