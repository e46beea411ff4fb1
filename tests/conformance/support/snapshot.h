/* What every register of the table holds, at two moments. Only expect_unchanged() uses result.h. */
#pragma once

#include "lib/runner/result.h"
#include "tests/conformance/support/register_table.h"

struct snapshot {
    struct register_table table;
    uint64_t compared[REGISTER_LIMIT]; /* the bits that must not change */
    uint64_t before[REGISTER_LIMIT], after[REGISTER_LIMIT];
    uint64_t trace_ends[REGISTER_LIMIT]; /* where the latest reading of each ends in the trace */
};

/* Lists the registers, and compares all that hardware leaves alone while the PMU is stopped. */
void snapshot_plan(const struct pmu *pmu, struct snapshot *snapshot);

/* Leaves out some bits of these kinds of register, or the values of these counters. Both are masks. */
void snapshot_ignore(struct snapshot *snapshot, uint64_t kinds, uint64_t bits);
void snapshot_ignore_counters(struct snapshot *snapshot, uint64_t counters);

/* Compares a kind that snapshot_plan() leaves out. */
void snapshot_include(struct snapshot *snapshot, enum register_kind kind);

/* A register that faults is no finding here, unless it does so only once of the two times. */
void snapshot_before(struct snapshot *snapshot);
void snapshot_after(struct snapshot *snapshot);

bool snapshot_has_changed(const struct snapshot *snapshot, unsigned i);

/* The kinds of register that have changed, as a mask. */
uint64_t snapshot_changes(const struct snapshot *snapshot);

/*
 * Those of them that only show a legacy LBR stack emptied. KVM, which can hide, does that to a stopped stack
 * whenever it deschedules the vCPU, and state.halt alone reports it.
 */
uint64_t snapshot_idle_lbr_drops(const struct pmu *pmu, const struct snapshot *snapshot);

/*
 * One case for each of these kinds, which names the first register that has changed. The message is "`when`,
 * MSR ... had changed". Kinds that a host may borrow, or that no manual vouches for, are only advised.
 */
bool expect_unchanged(enum strength strength, const struct snapshot *snapshot, uint64_t kinds,
                      const char *when);

#define SNAPSHOT_ADVISED_KINDS                                                                               \
    (REGISTERS_LBR_STACK | REGISTERS_IBS | BIT(REGISTER_LAST_BRANCH) | BIT(REGISTER_PEBS_LD_LAT) |           \
     BIT(REGISTER_PEBS_FRONTEND) | BIT(REGISTER_METRICS))
