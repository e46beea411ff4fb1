/* Faults of the PEBS registers. */
#include "model/pebs/pebs.h"
#include "model/variation.h"

#define LINUX_WRONG_RELOAD (IA32_RELOAD_PMC0 + FIRST_FIXED)

static bool is_refused(uint32_t index, uint64_t value)
{
    bool cfg_c = index >= IA32_PMC_GP0_CFG_C;

    return (fault(KVM_PEBS_CAPS_NOT_REFRESHED) && index == IA32_PEBS_ENABLE && value) ||
           (fault(PEBS_LBR_GROUP_REFUSED) && index == IA32_PEBS_DATA_CFG && (value & DATA_LBR)) ||
           (fault(PEBS_LARGE_BUFFER_REFUSED) && index == IA32_PEBS_BASE && bits_field(value, 3, 0) > 1) ||
           (fault(PEBS_YMM_GROUP_REFUSED) && cfg_c && (value & CFG_YMMH)) ||
           (fault(PEBS_SNAPSHOT_BIT_REFUSED) && cfg_c && (value & CFG_ALLOW_IN_RECORD));
}

UNIT_STATE(pebs_register_faults_unit, uint64_t, written_threshold);

static enum msr_result read_msr(struct cpu *cpu, uint32_t index, uint64_t *value)
{
    bool cut = fault(PEBS_LATENCY_THRESHOLD_CUT) && index == MSR_PEBS_LD_LAT;

    return msr_load(cut ? written_threshold(cpu) : NULL, value);
}

static enum msr_result write_msr(struct cpu *cpu, uint32_t index, uint64_t value)
{
    struct pebs_register msr = pebs_register_at(cpu, index);

    if (!msr.value)
        return fault(PEBS_WRONG_RELOAD_ACCEPTED) && index == LINUX_WRONG_RELOAD ? MSR_DONE : MSR_NOT_MINE;
    if (is_refused(index, value))
        return MSR_FAULT;
    if (fault(PEBS_RESERVED_ACCEPTED))
        *msr.value = value;
    else if (fault(PEBS_REGISTERS_TRUNCATED) && !(value & ~msr.defined))
        *msr.value = (uint32_t)value;
    else if (fault(PEBS_LATENCY_THRESHOLD_CUT) && index == MSR_PEBS_LD_LAT && !(value & ~msr.defined))
        *msr.value = (uint8_t)(*written_threshold(cpu) = value);
    else
        return MSR_NOT_MINE;
    return MSR_DONE;
}

UNIT(pebs_register_faults_unit, .state_size = sizeof(uint64_t), .read_msr = read_msr, .write_msr = write_msr);

static void hide_pebs(struct cpu *cpu)
{
    if (fault(LBR_WITHOUT_PEBS))
        *pebs_of(cpu) = (struct pebs){.kind = PEBS_ABSENT, .format = pebs_of(cpu)->format};
}

/* DTES64, DS-CPL and DS */
static void hide_debug_store(struct cpu *cpu, uint32_t leaf, uint32_t subleaf, struct cpuid_leaf *result)
{
    (void)cpu;
    (void)subleaf;
    if (leaf == 1 && fault(LBR_WITHOUT_PEBS)) {
        result->ecx &= ~(uint32_t)(BIT(2) | BIT(4));
        result->edx &= ~(uint32_t)BIT(21);
    }
}

UNIT(pebs_hidden_unit, .reset = hide_pebs, .cpuid = hide_debug_store);
