/* What one access should give. */
#pragma once

#include "lib/base/bits.h"

struct expectation {
    enum expectation_kind {
        EXPECT_NOTHING, /* only that it does not fault */
        EXPECT_VALUE,
        EXPECT_RISE,   /* of the value, since the register was last read */
        EXPECT_VECTOR, /* the vector in `least`, which may be "no fault" */
        EXPECT_ANY,    /* success or #GP */
    } kind;
    /* Of the bits in `mask`. A range whose `least` is above its `most` passes through 0. */
    uint64_t least, most, mask;
};

static inline struct expectation expectation_of_range(uint64_t least, uint64_t most)
{
    return (struct expectation){EXPECT_VALUE, least, most, UINT64_MAX};
}

static inline struct expectation expectation_of_bits(uint64_t value, uint64_t mask)
{
    return (struct expectation){EXPECT_VALUE, value & mask, value & mask, mask};
}

static inline bool expectation_allows(const struct expectation *expected, uint64_t value)
{
    return (value & expected->mask) - expected->least <= expected->most - expected->least;
}
