/* Faults of the branch trace store. */
#include "model/lbr/bts.h"

#include "model/faults/alter.h"
#include "model/pebs/pebs.h"
#include "model/pmu/debugctl.h"
#include "model/variation.h"

#define RING_FILTERS (DEBUGCTL_BTS_OFF_OS | DEBUGCTL_BTS_OFF_USR)

/* Whether a PMI has come since DS_AREA was last written. */
UNIT_STATE(bts_faults_unit, bool, interrupted);

static enum msr_result write_msr(struct cpu *cpu, uint32_t index, uint64_t value)
{
    (void)value;
    *interrupted(cpu) &= index != IA32_DS_AREA;
    return MSR_NOT_MINE;
}

static void pmi_raised(struct cpu *cpu)
{
    *interrupted(cpu) = true;
}

static void alter_store(struct cpu *cpu, struct bts_store *store)
{
    set_if(fault(BTS_NEVER_STORES) || (fault(BTS_STOPPED_BY_PEBS) && pebs_of(cpu)->enable), &store->debugctl,
           RING_FILTERS);
    clear_if(fault(BTS_RING_FILTER_IGNORED), &store->debugctl, RING_FILTERS);
    if (fault(BTS_RUNS_PAST_THE_END))
        store->buffer.maximum = UINT64_MAX;
    if (fault(BTS_INTERRUPT_LATE))
        store->buffer.threshold += 2 * sizeof(store->record);
    if (fault(BTS_NO_INTERRUPT) || (fault(BTS_INTERRUPTS_ONCE) && *interrupted(cpu)))
        store->buffer.threshold = UINT64_MAX;
    if (fault(BTS_NEVER_PREDICTED))
        store->record.info = 0;
    if (fault(BTS_ALWAYS_PREDICTED))
        store->record.info = BTS_PREDICTED;
}

LISTEN(bts_storing, alter_store);
UNIT(bts_faults_unit, .state_size = sizeof(bool), .write_msr = write_msr, .pmi_raised = pmi_raised);
