/* The float8 formats, and their conversions with ml_dtypes' results. These have no branch on a value, so the
 * compiler vectorises loops of them for any ISA. CUDA compiles them too: the including file supplies
 * PC_FLOAT8_INLINE, pc_float_bits and pc_bits_float. */
#ifndef PC_FLOAT8_H
#define PC_FLOAT8_H

/* What a format has beside ordinary numbers. Those with no infinity overflow to NaN. */
enum {
    PC_LIKE_IEEE, /* the top exponent holds the infinities and NaNs */
    PC_FINITE,    /* the top magnitude is NaN */
    PC_ONE_ZERO,  /* the negative zero is NaN */
    PC_POWERS     /* no sign, fraction or zero; the top pattern is NaN */
};

/* The dtype, its bits of fraction, its exponent's bias, and its style. */
#define PC_EACH_FLOAT8(X)                                                                                    \
    X(FLOAT8_E4M3FN, 3, 7, PC_FINITE)                                                                        \
    X(FLOAT8_E5M2, 2, 15, PC_LIKE_IEEE)                                                                      \
    X(FLOAT8_E4M3FNUZ, 3, 8, PC_ONE_ZERO)                                                                    \
    X(FLOAT8_E5M2FNUZ, 2, 16, PC_ONE_ZERO)                                                                   \
    X(FLOAT8_E8M0FNU, 0, 127, PC_POWERS)

PC_FLOAT8_INLINE float pc_float8_to_float(unsigned char byte, int fraction_bits, int bias, int style)
{
    if (style == PC_POWERS) {
        int power = (int)byte << 23;
        return pc_bits_float(power == 0 || power == 0x7f800000 ? power | 0x400000 : power);
    }
    /* Every test is on 32 bits, so that vectors need no masks of another width. */
    int shift = 23 - fraction_bits;
    unsigned spread = (unsigned)(signed char)byte << shift;
    int magnitude = spread & 0x7f << shift;
    /* With an exponent of 0 this has a leading 1 that it should not. Only then is the corrected value lower. */
    float normal = pc_bits_float(magnitude + ((127 - bias) << 23));
    float corrected = normal + normal - pc_bits_float((128 - bias) << 23);
    unsigned bits = pc_float_bits(corrected < normal ? corrected : normal);
    if (style == PC_LIKE_IEEE)
        bits = magnitude > 0x7c << shift ? 0x7fc00000 : magnitude == 0x7c << shift ? 0x7f800000 : bits;
    else
        bits = (style == PC_FINITE ? magnitude == 0x7f << shift : spread == ~0x7fu << shift) ? 0x7fc00000 : bits;
    return pc_bits_float(bits | (spread & 0x80000000));
}

/* Rounds to nearest even, except that a tie between powers of two goes up. */
PC_FLOAT8_INLINE unsigned char pc_float_to_float8(float value, int fraction_bits, int bias, int style)
{
    unsigned bits = pc_float_bits(value);
    if (style == PC_POWERS) {
        unsigned power = bits < 0x600000 ? 0 : (bits + 0x400000) >> 23;
        return bits - 1 < 0x7f800000 ? power : 0xff;
    }
    int shift = 23 - fraction_bits, magnitude = bits & 0x7fffffff, lowest = (128 - bias) << 23;
    int overflow = style == PC_LIKE_IEEE ? 0x7c : style == PC_FINITE ? 0x7f : 0x80;
    int limit = (overflow << shift) + ((127 - bias) << 23), bounded = magnitude < limit ? magnitude : limit;
    int exponent = (bounded > lowest ? bounded : lowest) & 0x7f800000;
    /* The floats next to `offset` are as far apart as the format's are here, so the addition rounds for us. */
    unsigned offset = exponent + (shift << 23);
    unsigned code = pc_float_bits(pc_bits_float(bounded) + pc_bits_float(offset)) - offset;
    code += (unsigned)(exponent - lowest) >> shift;
    if (style == PC_LIKE_IEEE)
        code = magnitude > 0x7f800000 ? 0x7e : code;
    return style == PC_ONE_ZERO && code == 0 ? 0 : code | (bits >> 24 & 0x80);
}

#endif
