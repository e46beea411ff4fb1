#include "pmu/counter/reset.h"

#include "lib/x86/apic.h"
#include "lib/x86/msr.h"
#include "pmu/counter/counter.h"

/* The status bits, besides the counters', that a check can cause. */
#define STATUS_EVENTS                                                                                        \
    (GLOBAL_METRICS | GLOBAL_STATUS_ARCH_PEBS | GLOBAL_STATUS_TRACE_TOPA | GLOBAL_STATUS_LBR_FROZEN |        \
     GLOBAL_STATUS_CTR_FROZEN | GLOBAL_STATUS_DS_BUFFER)

/* A write that is not needed is left out: a broken subject may mishandle even a zero. */
static void zero(uint32_t index)
{
    uint64_t value = 0;

    if (msr_preserve_and_read(index, &value) == NO_FAULT && value)
        msr_write(index, 0);
}

/*
 * The journal restores registers in the reverse of this order, so whatever the firmware had running
 * starts again last.
 */
static void stop_everything(const struct pmu *pmu)
{
    if (pmu->global_control)
        msr_write(counter_global_control_msr(pmu), 0);
    if (pmu->pebs.present)
        zero(MSR_PEBS_ENABLE);
    zero(MSR_DEBUGCTL);
    for_each_bit (counter, pmu->general)
        if (counter_selector_may_misread(pmu, counter))
            msr_write(counter_control_msr(pmu, counter), 0);
        else
            zero(counter_control_msr(pmu, counter));
    if (pmu->fixed)
        zero(MSR_FIXED_CTR_CTRL);
    apic_mask(APIC_LVTPC);
}

static void clear_status(const struct pmu *pmu)
{
    uint64_t status = 0;

    if (!pmu->global_control || msr_read(counter_global_status_msr(pmu), &status) != NO_FAULT)
        return;

    bool enable = status && pmu->errata.status_reset_needs_enable;
    if (enable)
        msr_write(MSR_PERF_GLOBAL_CTRL, pmu->counters);
    /* One at a time, since a single bit that is refused would keep the others set. */
    for_each_bit (bit, status & (pmu->counters | STATUS_EVENTS))
        msr_write_no_restore(counter_status_reset_msr(pmu), BIT(bit));
    if (enable)
        msr_write(MSR_PERF_GLOBAL_CTRL, 0);
}

void pmu_reset(const struct pmu *pmu)
{
    if (pmu->kind == PMU_NONE)
        return;
    stop_everything(pmu);
    for_each_bit (counter, pmu->counters)
        zero(counter_value_msr(pmu, counter));
    clear_status(pmu);
}

void pmu_stop(const struct pmu *pmu)
{
    if (pmu->kind == PMU_NONE)
        return;
    stop_everything(pmu);
    clear_status(pmu);
}
