/* The two 16-bit floating-point formats and e4m3, in software. Inline, because verify converts
 * hundreds of millions of values. */
#ifndef NODE_HALF_H
#define NODE_HALF_H

#include "fabattn.h"

#include <math.h>

union float_bits {
    float value;
    uint32_t bits;
};

enum {
    FP16_INFINITY = 0x7c00,
    FP16_SMALLEST_NORMAL = 0x0400,
    FP16_EXTRA_BITS = 13,    /* of a float's fraction */
    FP16_REBIAS = 112 << 23, /* the difference of the exponent biases, in a float's bits */
    BF16_EXTRA_BITS = 16,
    HALF_NAN = 0x7fff,
    HALF_SIGN = 0x8000,
    FP8_NAN = 0x7f,
    FP8_SIGN = 0x80,
    FP8_SHIFT = 7, /* e4m3's bits, moved this far, are those of an fp16 that is 256 times smaller */
};

static inline uint32_t shift_to_nearest_even(uint32_t bits, int shift)
{
    return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

static inline uint32_t fp16_from_magnitude(float magnitude)
{
    if (magnitude >= 65520.0F)
        return FP16_INFINITY;
    if (magnitude < 0x1p-14F)
        return (uint32_t)lrintf(magnitude * 0x1p24F);
    return shift_to_nearest_even((union float_bits){magnitude}.bits - FP16_REBIAS, FP16_EXTRA_BITS);
}

static inline float fp16_to_magnitude(uint32_t half)
{
    if (half >= FP16_INFINITY)
        return half == FP16_INFINITY ? INFINITY : NAN;
    if (half < FP16_SMALLEST_NORMAL)
        return (float)half * 0x1p-24F;
    return (union float_bits){.bits = (half << FP16_EXTRA_BITS) + FP16_REBIAS}.value;
}

/* Rounds to the nearest, ties to even. */
static inline uint16_t half_from_float(fabattn_dtype dtype, float value)
{
    uint32_t bits = (union float_bits){value}.bits;

    if (isnan(value))
        return HALF_NAN;
    if (dtype == FABATTN_BF16)
        return (uint16_t)shift_to_nearest_even(bits, BF16_EXTRA_BITS);
    return (uint16_t)(((bits >> 16) & HALF_SIGN) | fp16_from_magnitude(fabsf(value)));
}

static inline float half_to_float(fabattn_dtype dtype, uint16_t half)
{
    union float_bits word = {.bits = (uint32_t)half << BF16_EXTRA_BITS};

    if (dtype == FABATTN_BF16)
        return word.value;
    word.value = fp16_to_magnitude(half & (HALF_SIGN - 1));
    word.bits |= (uint32_t)(half & HALF_SIGN) << 16;
    return word.value;
}

/* Rounds to the nearest. e4m3 has no infinity, so what is too large becomes a NaN. */
static inline uint8_t fp8_from_float(float value)
{
    if (!(fabsf(value) <= 464))
        return FP8_NAN;
    uint32_t half = fp16_from_magnitude(fabsf(value) / 256);
    return (uint8_t)((signbit(value) ? FP8_SIGN : 0) | shift_to_nearest_even(half, FP8_SHIFT));
}

static inline float fp8_to_float(uint8_t byte)
{
    uint32_t bits = byte & (FP8_SIGN - 1);
    float magnitude = bits == FP8_NAN ? NAN : 256 * fp16_to_magnitude(bits << FP8_SHIFT);
    return byte & FP8_SIGN ? -magnitude : magnitude;
}

static inline int element_size(fabattn_dtype dtype)
{
    return dtype == FABATTN_FP8 ? 1 : 2;
}

static inline float element_get(fabattn_dtype dtype, const void *row, int64_t column)
{
    return dtype == FABATTN_FP8 ? fp8_to_float(((const uint8_t *)row)[column])
                                : half_to_float(dtype, ((const uint16_t *)row)[column]);
}

static inline void element_set(fabattn_dtype dtype, void *row, int64_t column, float value)
{
    if (dtype == FABATTN_FP8)
        ((uint8_t *)row)[column] = fp8_from_float(value);
    else
        ((uint16_t *)row)[column] = half_from_float(dtype, value);
}

/* The dtype of `out`, for inputs in `dtype`. */
static inline fabattn_dtype half_for(fabattn_dtype dtype)
{
    return dtype == FABATTN_FP8 ? FABATTN_BF16 : dtype;
}

/* The largest relative error of one rounding, for values that are not subnormal. */
static inline double half_roundoff(fabattn_dtype dtype)
{
    return dtype == FABATTN_BF16 ? 0x1p-8 : 0x1p-11;
}

static inline const char *half_name(fabattn_dtype dtype)
{
    return dtype == FABATTN_FP8 ? "fp8" : dtype == FABATTN_BF16 ? "bf16" : "fp16";
}

#endif
