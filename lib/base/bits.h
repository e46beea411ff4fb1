/* Bit fields and other small arithmetic, always in 64 bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n)            (UINT64_C(1) << (n))
#define BITS(high, low)   ((~UINT64_C(0) >> (63 - (high))) & (~UINT64_C(0) << (low)))
#define PAGE_SIZE         4096

/* The low `width` bits set. Any width is safe, since widths come from CPUID. */
static inline uint64_t bits_mask(unsigned width)
{
    return width >= 64 ? ~UINT64_C(0) : BIT(width) - 1;
}

static inline uint64_t bits_field(uint64_t value, unsigned high, unsigned low)
{
    return (value & BITS(high, low)) >> low;
}

static inline bool bits_test(uint64_t value, unsigned bit)
{
    return bit < 64 && (value & BIT(bit));
}

static inline unsigned bits_count(uint64_t value)
{
    unsigned count = 0;

    for (; value; value &= value - 1)
        count++;
    return count;
}

/* The lowest set bit at or above `from`, or 64. */
static inline unsigned bits_next(uint64_t value, unsigned from)
{
    value &= ~bits_mask(from);
    return value ? (unsigned)__builtin_ctzll(value) : 64;
}

static inline uint64_t bits_sign_extend(uint64_t value, unsigned width)
{
    return bits_test(value, width - 1) ? value | ~bits_mask(width) : value & bits_mask(width);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `bit` is declared here. */
#define for_each_bit(bit, mask)                                                                              \
    for (unsigned bit = bits_next(mask, 0); bit < 64; bit = bits_next(mask, bit + 1))
/* NOLINTEND(bugprone-macro-parentheses) */
