/* The counter registers, which Intel's and AMD's register files fill and the counting unit advances. */
#pragma once

#include "model/pmu/identity.h"

#define SELECT_USR           BIT(16)
#define SELECT_OS            BIT(17)
#define SELECT_EDGE          BIT(18)
#define SELECT_INTERRUPT     BIT(20)
#define SELECT_ANY_THREAD    BIT(21)
#define SELECT_ENABLE        BIT(22)
#define SELECT_INVERT        BIT(23)
#define SELECT_COUNTER_MASK  BITS(31, 24)
#define SELECT_TRANSACTIONAL BIT(32) /* Intel */
#define SELECT_CHECKPOINTED  BIT(33) /* Intel */
#define SELECT_ADAPTIVE      BIT(34)
#define SELECT_LBR_LOG       BIT(35) /* Intel */
#define SELECT_GUEST_ONLY    BIT(40) /* AMD */
#define SELECT_HOST_ONLY     BIT(41) /* AMD */

/* One counter's share of FIXED_CTR_CTRL, shifted down. */
#define FIXED_OS         BIT(0)
#define FIXED_USR        BIT(1)
#define FIXED_ANY_THREAD BIT(2)
#define FIXED_INTERRUPT  BIT(3)
#define FIXED_ADAPTIVE   BIT(32)

#define GLOBAL_METRICS         BIT(48)
#define STATUS_ARCH_PEBS       BIT(54)
#define STATUS_TRACE_FULL      BIT(55)
#define STATUS_LBR_FROZEN      BIT(58)
#define STATUS_COUNTERS_FROZEN BIT(59)
#define STATUS_BUFFER          BIT(62)

/* In the index of RDPMC. */
#define RDPMC_FIXED BIT(30)

struct counters {
    uint64_t value[COUNTER_NUMBERS];
    uint64_t select[FIRST_FIXED];
    uint64_t fixed_ctrl;
    uint64_t global_ctrl; /* every counter's bit, where there is no such register */
    uint64_t global_status;
    uint64_t never_frozen; /* by an erratum */
};

UNIT_STATE(counters_unit, struct counters, counters_of);

/* A WRMSR has retired, and has yet to be counted. */
HOOK(counters_written, struct cpu *cpu, const struct counters *before);

/* The selector that would make a general counter do what a fixed one does. */
uint64_t counters_fixed_select(const struct counters *counters, unsigned counter);

static inline uint64_t counters_select(const struct counters *counters, unsigned counter)
{
    return counter < FIRST_FIXED ? counters->select[counter] : counters_fixed_select(counters, counter);
}

/* Those that are enabled both locally and globally, and not frozen. */
static inline uint64_t counters_enabled(const struct cpu *cpu, const struct counters *counters)
{
    uint64_t enabled = 0, allowed = counters->global_ctrl & identity_of(cpu)->counters;

    if (counters->global_status & STATUS_COUNTERS_FROZEN)
        allowed &= counters->never_frozen;
    /* This is asked at every step, so it does not build each selector. */
    for (uint64_t left = allowed; left; left &= left - 1) {
        unsigned counter = (unsigned)__builtin_ctzll(left);

        if (counter < FIRST_FIXED
                ? counters->select[counter] & SELECT_ENABLE
                : counters->fixed_ctrl >> 4 * (counter - FIRST_FIXED) & (FIXED_OS | FIXED_USR))
            enabled |= BIT(counter);
    }
    return enabled;
}

/* The same two, for the registers as they are now. */
static inline uint64_t counter_select(const struct cpu *cpu, unsigned counter)
{
    return counters_select(counters_of(cpu), counter);
}

static inline uint64_t counters_running(const struct cpu *cpu)
{
    return counters_enabled(cpu, counters_of(cpu));
}
