/* The kernels of product.h, for the ISA of the including file.
 *
 * That file defines `widen_float16`, `widen_bfloat16` and `multiply_add`, and PRODUCT_ROWS, which is as many
 * rows as leave three sums each in registers. */
#include "axes.h"

enum { SPAN = 3 };

/* GCC would otherwise load the value again for each use. */
#if defined(__AVX2__) && !defined(PC_EMULATE_AVX512)
#define IN_REGISTER(value) __asm__("" : "+v"(value))
#else
#define IN_REGISTER(value)
#endif

/* The formats that fit in float16 get there in a few steps, each on narrow lanes. */
SPECIALISED floats widen_float8(int format, const char *address)
{
    typedef uint16_t halves __attribute__((vector_size(2 * FLOATS)));
    halves bits;
#if defined(__AVX2__) && !defined(PC_EMULATE_AVX512) /* GCC would widen these in pieces */
#if VECTOR_BYTES == 64
    bits = (halves)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)address));
#else
    bits = (halves)_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)address));
#endif
#else
    typedef int8_t bytes __attribute__((vector_size(FLOATS), aligned(1)));
    bits = __builtin_convertvector(*(const bytes *)address, halves);
#endif
    bits = format == PC_FLOAT8_E5M2 ? bits << 8 : bits << 7 & 0xbf80;
    if (format == PC_FLOAT8_E4M3FN)
        bits |= (bits + 0x80) & 0x4000; /* only NaN carries into the exponent's top bit */
    if (format == PC_FLOAT8_E4M3FNUZ)
        bits |= (halves)(bits == 0x8000);
    floats value = widen_float16((const char *)&bits);
    return format == PC_FLOAT8_E5M2 ? value : value * (format == PC_FLOAT8_E4M3FN ? 256.0f : 128.0f);
}

SPECIALISED floats load_weights(int format, const char *address)
{
    return format == PC_FLOAT16    ? widen_float16(address)
           : format == PC_BFLOAT16 ? widen_bfloat16(address)
           : format == PC_FLOAT32  ? (floats)load(address)
                                   : widen_float8(format, address);
}

/* Each line is a column of the weight, and gives one dot product for each row. */
SPECIALISED void multiply_columns(int format, int count, const pc_product_tile *tile, const float *rows, float *sums)
{
    for (int64_t line = 0; line < tile->lines; line += SPAN) {
        floats totals[PRODUCT_ROWS][SPAN], weights[SPAN];
        const char *lines[SPAN];
        UNROLLED for (int k = 0; k < SPAN; k++) {
            lines[k] = tile->weight + pc_min(line + k, tile->lines - 1) * tile->pitch;
            UNROLLED for (int row = 0; row < count; row++) totals[row][k] = (floats){0};
        }
        for (int64_t at = 0; at < tile->length; at += FLOATS) {
            UNROLLED for (int k = 0; k < SPAN; k++) {
                const char *address = lines[k] + at * pc_itemsize(format);
                __builtin_prefetch((const char *)((uintptr_t)address + tile->ahead));
                weights[k] = load_weights(format, address);
            }
            UNROLLED for (int row = 0; row < count; row++) {
                floats values = (floats)load(rows + row * tile->rows_pitch + at);
                IN_REGISTER(values);
                UNROLLED for (int k = 0; k < SPAN; k++)
                    totals[row][k] = multiply_add(values, weights[k], totals[row][k]);
            }
        }
        UNROLLED for (int k = 0; k < SPAN; k++) {
            if (line + k < tile->lines)
                UNROLLED for (int row = 0; row < count; row++) sums[row * tile->sums_pitch + line + k] +=
                    add_lanes(totals[row][k]);
        }
    }
}

/* Each line is a row of the weight, and a multiple of it is added to each row of sums. */
SPECIALISED void multiply_rows(int format, int count, const pc_product_tile *tile, const float *rows, float *sums)
{
    for (int64_t at = 0; at < tile->length; at += SPAN * FLOATS) {
        floats totals[PRODUCT_ROWS][SPAN], weights[SPAN];
        UNROLLED for (int row = 0; row < count; row++) {
            UNROLLED for (int k = 0; k < SPAN; k++) totals[row][k] = (floats){0};
        }
        const char *address = tile->weight + at * pc_itemsize(format);
        for (int64_t line = 0; line < tile->lines; line++, address += tile->pitch) {
            for (int k = 0; k < SPAN * FLOATS * pc_itemsize(format); k += 64)
                __builtin_prefetch((const char *)((uintptr_t)address + tile->ahead + k));
            UNROLLED for (int k = 0; k < SPAN; k++)
                weights[k] = load_weights(format, address + k * FLOATS * pc_itemsize(format));
            UNROLLED for (int row = 0; row < count; row++) {
                floats factor = repeat(rows[row * tile->rows_pitch + line]);
                UNROLLED for (int k = 0; k < SPAN; k++)
                    totals[row][k] = multiply_add(factor, weights[k], totals[row][k]);
            }
        }
        UNROLLED for (int row = 0; row < count; row++) {
            UNROLLED for (int k = 0; k < SPAN; k++) {
                float *sum = sums + row * tile->sums_pitch + at + k * FLOATS;
                store(sum, (words)((floats)load(sum) + totals[row][k]));
            }
        }
    }
}

#define GROUP_OF(count, body, format)                                                                        \
    case count:                                                                                              \
        if (count <= PRODUCT_ROWS)                                                                           \
            body(format, count, &own, rows, sums);                                                           \
        break;

/* The copy of the tile is one that no store can change. */
#define PRODUCT_KERNEL(body, format)                                                                         \
    static void body##_##format(const pc_product_tile *tile)                                                 \
    {                                                                                                        \
        const pc_product_tile own = *tile;                                                                   \
        for (int64_t first = 0; first < own.count; first += PRODUCT_ROWS) {                                  \
            const float *rows = own.rows + first * own.rows_pitch;                                           \
            float *sums = own.sums + first * own.sums_pitch;                                                 \
            switch (pc_min(own.count - first, PRODUCT_ROWS)) {                                               \
                GROUP_OF(1, body, format) GROUP_OF(2, body, format) GROUP_OF(3, body, format)                \
                GROUP_OF(4, body, format) GROUP_OF(5, body, format) GROUP_OF(6, body, format)                \
                GROUP_OF(7, body, format) GROUP_OF(8, body, format)                                          \
            }                                                                                                \
        }                                                                                                    \
    }

#define PRODUCT_KERNELS(format) PRODUCT_KERNEL(multiply_rows, format) PRODUCT_KERNEL(multiply_columns, format)
#define PRODUCTS_OF(format) .product[format] = {multiply_rows_##format, multiply_columns_##format}

PRODUCT_KERNELS(PC_FLOAT32)
PRODUCT_KERNELS(PC_FLOAT16)
PRODUCT_KERNELS(PC_BFLOAT16)
#define ALL_PRODUCTS PRODUCTS_OF(PC_FLOAT32), PRODUCTS_OF(PC_FLOAT16), PRODUCTS_OF(PC_BFLOAT16), FLOAT8_PRODUCTS

/* Without an instruction that widens float16, the stage is faster. */
#if defined(PRODUCT_STAGES_FLOAT8)
#define FLOAT8_PRODUCTS .product[PC_FLOAT8_E5M2] = {0}
#else
PRODUCT_KERNELS(PC_FLOAT8_E4M3FN)
PRODUCT_KERNELS(PC_FLOAT8_E4M3FNUZ)
PRODUCT_KERNELS(PC_FLOAT8_E5M2)
#define FLOAT8_PRODUCTS PRODUCTS_OF(PC_FLOAT8_E4M3FN), PRODUCTS_OF(PC_FLOAT8_E4M3FNUZ), PRODUCTS_OF(PC_FLOAT8_E5M2)
#endif
