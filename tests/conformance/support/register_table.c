#include "tests/conformance/support/register_table.h"

#include "lib/x86/apic.h"
#include "pmu/ibs/ibs.h"
#include "pmu/lbr/lbr.h"
#include "pmu/lbr/registers.h"
#include "pmu/pebs/pebs.h"

const char *register_name(enum register_kind kind)
{
    static const char names[REGISTER_KINDS][20] = {
        [REGISTER_SELECTOR] = "the selector",
        [REGISTER_FIXED_CTRL] = "FIXED_CTR_CTRL",
        [REGISTER_GLOBAL_CTRL] = "the global control",
        [REGISTER_COUNTER] = "the counter",
        [REGISTER_FIXED_COUNTER] = "the counter",
        [REGISTER_METRICS] = "PERF_METRICS",
        [REGISTER_STATUS] = "the global status",
        [REGISTER_STATUS_RESET] = "the status reset",
        [REGISTER_STATUS_SET] = "the status set",
        [REGISTER_INUSE] = "GLOBAL_INUSE",
        [REGISTER_CAPABILITIES] = "PERF_CAPABILITIES",
        [REGISTER_MISC_ENABLE] = "MISC_ENABLE",
        [REGISTER_LVTPC] = "LVTPC",
        [REGISTER_DEBUGCTL] = "DEBUGCTL",
        [REGISTER_DS_AREA] = "DS_AREA",
        [REGISTER_PEBS_ENABLE] = "PEBS_ENABLE",
        [REGISTER_PEBS_DATA_CFG] = "PEBS_DATA_CFG",
        [REGISTER_PEBS_LD_LAT] = "PEBS_LD_LAT",
        [REGISTER_PEBS_FRONTEND] = "PEBS_FRONTEND",
        [REGISTER_PEBS_RELOAD] = "the reload register",
        [REGISTER_PEBS_BASE] = "PEBS_BASE",
        [REGISTER_PEBS_INDEX] = "PEBS_INDEX",
        [REGISTER_PEBS_CONFIG] = "CFG_C",
        [REGISTER_LBR_CTL] = "LBR_CTL",
        [REGISTER_LBR_DEPTH] = "LBR_DEPTH",
        [REGISTER_DEBUG_EXTN] = "DebugExtnCtl",
        [REGISTER_LBR_SELECT] = "LBR_SELECT",
        [REGISTER_LBR_TOS] = "LBR_TOS",
        [REGISTER_LBR_FROM] = "LBR_FROM",
        [REGISTER_LBR_TO] = "LBR_TO",
        [REGISTER_LBR_INFO] = "LBR_INFO",
        [REGISTER_LAST_BRANCH] = "the last branch",
        [REGISTER_IBS_CTL] = "IbsControl",
        [REGISTER_IBS_FETCH_CTL] = "IbsFetchCtl",
        [REGISTER_IBS_OP_CTL] = "IbsOpCtl",
        [REGISTER_IBS_SAMPLE] = "the IBS sample",
    };

    return names[kind];
}

static void add(struct register_table *table, enum register_kind kind, unsigned number, uint32_t index)
{
    table->rows[table->count++] = (struct pmu_register){index, kind, number};
}

static void add_if(bool present, struct register_table *table, enum register_kind kind, uint32_t index)
{
    if (present)
        add(table, kind, 0, index);
}

static void add_counters(const struct pmu *pmu, struct register_table *table)
{
    bool intel = pmu->kind == PMU_INTEL, version_4 = intel && pmu->version >= 4;

    for_each_bit (counter, pmu->general)
        add(table, REGISTER_SELECTOR, counter, counter_control_msr(pmu, counter));
    add_if(pmu->fixed, table, REGISTER_FIXED_CTRL, MSR_FIXED_CTR_CTRL);
    add_if(pmu->global_control, table, REGISTER_GLOBAL_CTRL, counter_global_control_msr(pmu));
    for_each_bit (counter, pmu->counters)
        add(table, counter_is_fixed(counter) ? REGISTER_FIXED_COUNTER : REGISTER_COUNTER, counter,
            counter_value_msr(pmu, counter));
    add_if(pmu->capabilities & PERF_CAP_METRICS, table, REGISTER_METRICS, MSR_PERF_METRICS);
    add_if(pmu->global_control, table, REGISTER_STATUS, counter_global_status_msr(pmu));
    add_if(pmu->global_control, table, REGISTER_STATUS_RESET, counter_status_reset_msr(pmu));
    add_if(intel ? version_4 : pmu->global_control, table, REGISTER_STATUS_SET,
           intel ? MSR_PERF_GLOBAL_STATUS_SET : MSR_AMD_GLOBAL_STATUS_SET);
    add_if(version_4, table, REGISTER_INUSE, MSR_PERF_GLOBAL_INUSE);
}

static void add_pebs(const struct pmu *pmu, struct register_table *table)
{
    const struct pebs_caps *pebs = &pmu->pebs;

    add_if(pmu->debug_store, table, REGISTER_DS_AREA, MSR_DS_AREA);
    add_if(pebs->present, table, REGISTER_PEBS_ENABLE, MSR_PEBS_ENABLE);
    add_if(pebs->adaptive, table, REGISTER_PEBS_DATA_CFG, MSR_PEBS_DATA_CFG);
    add_if(pebs->counters && bits_test(pmu->errata.implied_pebs_msrs, IMPLIED_PEBS_LD_LAT), table,
           REGISTER_PEBS_LD_LAT, MSR_PEBS_LD_LAT);
    add_if(pebs->counters && bits_test(pmu->errata.implied_pebs_msrs, IMPLIED_PEBS_FRONTEND), table,
           REGISTER_PEBS_FRONTEND, MSR_PEBS_FRONTEND);
    for_each_bit (counter, pebs->via_pt ? pebs->counters : 0)
        add(table, REGISTER_PEBS_RELOAD, counter, pebs_reload_msr(counter));
    add_if(pebs->architectural, table, REGISTER_PEBS_BASE, MSR_PEBS_BASE);
    add_if(pebs->architectural, table, REGISTER_PEBS_INDEX, MSR_PEBS_INDEX);
    for_each_bit (counter, pebs->architectural ? pebs->counters : 0)
        add(table, REGISTER_PEBS_CONFIG, counter, pebs_config_msr(counter));
}

static void add_lbr(const struct pmu *pmu, struct register_table *table)
{
    const struct lbr *lbr = &pmu->lbr.stack;
    const uint32_t firsts[] = {lbr->from, lbr->to, lbr->info};
    bool architectural = lbr->kind == LBR_ARCHITECTURAL, amd = pmu->kind == PMU_AMD;

    if (lbr->kind == LBR_NONE)
        return;
    add_if(architectural, table, REGISTER_LBR_CTL, MSR_ARCH_LBR_CTL);
    add_if(architectural, table, REGISTER_LBR_DEPTH, MSR_ARCH_LBR_DEPTH);
    add_if(lbr->kind == LBR_AMD_V2 || pmu->lbr.brs, table, REGISTER_DEBUG_EXTN, MSR_AMD_DEBUG_EXTN);
    add_if(lbr->type_filter && !architectural, table, REGISTER_LBR_SELECT,
           amd ? MSR_AMD_LBR_SELECT : MSR_LBR_SELECT);
    add_if(lbr->kind == LBR_LEGACY, table, REGISTER_LBR_TOS, MSR_LBR_TOS);
    for (unsigned part = 0; part < ARRAY_SIZE(firsts) && lbr->kind != LBR_AMD_PAIR; part++)
        for (unsigned slot = 0; slot < lbr->depth && firsts[part]; slot++)
            add(table, REGISTER_LBR_FROM + part, slot, lbr_slot_msr(lbr, firsts[part], slot));
    for (uint32_t index = amd ? MSR_LAST_BRANCH_FROM : MSR_LAST_EXCEPTION_FROM;
         index <= MSR_LAST_EXCEPTION_TO; index++)
        add(table, REGISTER_LAST_BRANCH, 0, index);
    add_if(architectural, table, REGISTER_LAST_BRANCH, MSR_LAST_EXCEPTION_INFO);
}

/* Without the physical addresses, which a guest does not have. */
static void add_ibs(uint32_t features, struct register_table *table)
{
    add_if(features, table, REGISTER_IBS_CTL, MSR_IBS_CTL);
    add_if(features & IBS_FETCH, table, REGISTER_IBS_FETCH_CTL, MSR_IBS_FETCH_CTL);
    add_if(features & IBS_OP, table, REGISTER_IBS_OP_CTL, MSR_IBS_OP_CTL);
    add_if(features & IBS_FETCH, table, REGISTER_IBS_SAMPLE, MSR_IBS_FETCH_LINEAR);
    add_if(features & IBS_FETCH_EXTENDED, table, REGISTER_IBS_SAMPLE, MSR_IBS_FETCH_EXTENDED);
    for (uint32_t index = MSR_IBS_OP_RIP; index <= MSR_IBS_DC_LINEAR; index++)
        add_if(features & IBS_OP, table, REGISTER_IBS_SAMPLE, index);
    add_if(features & IBS_BRANCH_TARGET, table, REGISTER_IBS_SAMPLE, MSR_IBS_BRANCH_TARGET);
    add_if(features & IBS_DATA4, table, REGISTER_IBS_SAMPLE, MSR_IBS_OP_DATA4);
}

void register_table_build(const struct pmu *pmu, struct register_table *table)
{
    table->count = 0;
    add_counters(pmu, table);
    add_if(raw_msr(&pmu->raw, MSR_PERF_CAPABILITIES), table, REGISTER_CAPABILITIES, MSR_PERF_CAPABILITIES);
    add_if(raw_msr(&pmu->raw, MSR_MISC_ENABLE), table, REGISTER_MISC_ENABLE, MSR_MISC_ENABLE);
    if (pmu->kind == PMU_NONE)
        return;
    add(table, REGISTER_LVTPC, 0, APIC_LVTPC);
    add(table, REGISTER_DEBUGCTL, 0, MSR_DEBUGCTL);
    add_pebs(pmu, table);
    add_lbr(pmu, table);
    add_ibs(pmu->ibs.features, table);
}
