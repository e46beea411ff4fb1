/*
 * Every register that a subject enumerates, and what it must do with each bit. The checks of single registers
 * and those of state that crosses a boundary all work from this one table. It touches no hardware.
 */
#pragma once

#include "lib/runner/result.h"
#include "pmu/cpu/pmu.h"

enum register_kind {
    REGISTER_SELECTOR,
    REGISTER_FIXED_CTRL,
    REGISTER_GLOBAL_CTRL,
    REGISTER_COUNTER,
    REGISTER_FIXED_COUNTER,
    REGISTER_METRICS,
    REGISTER_STATUS,
    REGISTER_STATUS_RESET,
    REGISTER_STATUS_SET,
    REGISTER_INUSE,
    REGISTER_CAPABILITIES,
    REGISTER_MISC_ENABLE,
    REGISTER_LVTPC, /* its index is an offset in the APIC */
    REGISTER_DEBUGCTL,
    REGISTER_DS_AREA,
    REGISTER_PEBS_ENABLE,
    REGISTER_PEBS_DATA_CFG,
    REGISTER_PEBS_LD_LAT,
    REGISTER_PEBS_FRONTEND,
    REGISTER_PEBS_RELOAD,
    REGISTER_PEBS_BASE,
    REGISTER_PEBS_INDEX,
    REGISTER_PEBS_CONFIG,
    REGISTER_LBR_CTL,
    REGISTER_LBR_DEPTH,
    REGISTER_DEBUG_EXTN,
    REGISTER_LBR_SELECT,
    REGISTER_LBR_TOS,
    REGISTER_LBR_FROM,
    REGISTER_LBR_TO,
    REGISTER_LBR_INFO,
    REGISTER_LAST_BRANCH, /* AMD's pair, and both vendors' last exception */
    REGISTER_IBS_CTL,
    REGISTER_IBS_FETCH_CTL,
    REGISTER_IBS_OP_CTL,
    REGISTER_IBS_SAMPLE,
    REGISTER_KINDS
};

/* Masks of kinds. */
#define REGISTERS_LBR_RECORDS BITS(REGISTER_LBR_INFO, REGISTER_LBR_TOS)
#define REGISTERS_LBR_STACK   (BIT(REGISTER_LBR_SELECT) | REGISTERS_LBR_RECORDS)
#define REGISTERS_IBS         BITS(REGISTER_IBS_SAMPLE, REGISTER_IBS_CTL)

struct pmu_register {
    uint32_t index;
    uint8_t kind;   /* enum register_kind */
    uint8_t number; /* of its counter or slot, or 0 */
};

/* Four registers for each of 48 counters, the deepest stack, and those of which there is one. */
#define REGISTER_LIMIT (4 * 48 + 3 * LBR_DEPTH_LIMIT + REGISTER_KINDS)

struct register_table {
    struct pmu_register rows[REGISTER_LIMIT]; /* in the order of their kinds */
    unsigned count;
};

void register_table_build(const struct pmu *pmu, struct register_table *table);

/* NOLINTBEGIN(bugprone-macro-parentheses): `row` is declared here. */
#define for_each_register(row, table)                                                                        \
    for (const struct pmu_register *row = (table)->rows; row < (table)->rows + (table)->count; row++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For messages: "the counter", "PEBS_ENABLE". */
const char *register_name(enum register_kind kind);

/* A bit in none of these masks is reserved. */
struct register_bits {
    uint64_t required; /* legal: the enumeration and the manual promise it */
    uint64_t advised;  /* legal, but hypervisors withhold it on purpose, or no silicon has confirmed it */
    uint64_t field;    /* of those, the bits that make up an index, which takes every value */
    uint64_t unlisted; /* illegal, but defined on other parts: silicon may have it, and a guest should not */
    uint64_t open;     /* good parts differ, or the bit is a hazard or has a check of its own */
};

struct register_bits register_bits(const struct pmu *pmu, const struct pmu_register *row);

/* A legal value that starts nothing, or 0. */
uint64_t register_harmless_value(const struct pmu *pmu, const struct pmu_register *row);

/* The bits that may not read as they were written, by the published erratum that it sets. */
uint64_t register_spoilt_bits(const struct pmu *pmu, const struct pmu_register *row, enum erratum *erratum);

/* The strength of a finding that these bits of the register were wrong. */
enum strength register_strength(const struct pmu *pmu, const struct pmu_register *row, uint64_t wrong,
                                enum strength otherwise);

static inline uint64_t register_reserved_bits(struct register_bits bits)
{
    return ~(bits.required | bits.advised | bits.unlisted | bits.open);
}
