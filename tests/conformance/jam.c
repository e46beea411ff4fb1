#include "tests/conformance/jam.h"

#include "lib/x86/apic.h"
#include "lib/x86/cpu.h"
#include "lib/x86/msr.h"
#include "lib/x86/trace.h"
#include "pmu/counter/reset.h"
#include "tests/conformance/support/observed.h"

static uint64_t check_start;

static bool would_meet_jam(const struct trace_entry *access)
{
    if (access->kind == TRACE_RDMSR)
        return access->index == MSR_PERF_GLOBAL_STATUS;
    return access->kind == TRACE_WRMSR &&
           (access->index == X2APIC_MSR(APIC_LVTPC) ? !(access->value & APIC_LVT_MASKED)
                                                    : access->index == MSR_PEBS_ENABLE && access->value);
}

static bool check_would_meet_jam(void)
{
    uint64_t position = check_start;

    if (trace_oldest(position) != position)
        return true;
    while (position < trace_position && !would_meet_jam(trace_at(position)))
        position++;
    return position < trace_position;
}

void jam_reset_pmu(const struct pmu *pmu)
{
    pmu_reset(pmu);
    if (cpu_role() == CPU_MAIN)
        check_start = trace_position;
}

void jam_stop_pmu(const struct pmu *pmu)
{
    if (!erratum_applies(pmu, ERRATUM_STOP_AT_WRAP_JAMS) || cpu_role() != CPU_MAIN) {
        pmu_stop(pmu);
        return;
    }

    struct observed *observed = observed_update(pmu);
    bool would_meet = check_would_meet_jam();
    uint64_t before = msr_read_or_zero(MSR_PERF_GLOBAL_STATUS) & pmu->counters;

    pmu_stop(pmu);

    uint64_t stuck = msr_read_or_zero(MSR_PERF_GLOBAL_STATUS) & pmu->counters;
    observed->status_has_cleared |= before & ~stuck;
    observed->met_stuck_status = would_meet && stuck;
}

/* A subject on which no status bit has ever cleared has a defect of its own, and not the erratum. */
bool jam_upset_check(const struct pmu *pmu)
{
    return observed_on(pmu)->met_stuck_status && observed_on(pmu)->status_has_cleared;
}
