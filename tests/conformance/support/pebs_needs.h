/* What checks need in order to sample with PEBS. */
#pragma once

#include "lib/runner/result.h"
#include "pmu/cpu/pmu.h"
#include "tests/conformance/support/needs.h"
#include "tests/conformance/support/observed.h"

/* PEBS of either kind is enumerated, in a format that we know. It says nothing about counting. */
extern const struct need need_pebs_offered;
/* The same, and PEBS has been seen to write records. */
extern const struct need need_pebs;
/* The same, and its interrupts go on as perf needs them. */
extern const struct need need_pebs_drain;
/* The DS-based kind is enumerated, so PEBS_ENABLE and DS_AREA exist. */
extern const struct need need_ds_pebs;
/* Records can be sent to Processor Trace. */
extern const struct need need_pebs_via_pt;
/* The same, and the trace can go to memory. */
extern const struct need need_trace_output;

/* Linux is our only source for architectural PEBS, so nothing there is more than an advisory. */
static inline enum strength pebs_strength(const struct pmu *pmu)
{
    return pmu->pebs.architectural ? ADVISED : REQUIRED;
}

/*
 * For missing records. KVM samples through its host's perf, and by design writes nothing while that backs a
 * counter with another or uses PEBS itself. It offers the adaptive formats without their optional groups, as
 * no silicon does.
 */
static inline enum strength pebs_loss_strength(const struct pmu *pmu)
{
    bool through_host =
        pmu->identity.virtual_machine && pmu->pebs.format >= PEBS_FORMAT_ADAPTIVE && !pmu->pebs.adaptive;

    return through_host ? ADVISED : pebs_strength(pmu);
}
