#include "tests/conformance/support/fill.h"

#include "lib/x86/msr.h"
#include "pmu/counter/counter.h"
#include "pmu/counter/reset.h"
#include "pmu/counter/workload.h"
#include "pmu/cpu/debug_store.h"
#include "pmu/ibs/ibs.h"
#include "pmu/lbr/lbr.h"
#include "pmu/lbr/registers.h"
#include "tests/conformance/support/branch_workloads.h"
#include "tests/conformance/support/lbr_needs.h"
#include "tests/conformance/support/register_table.h"

#define IBS_PERIOD 0x100
/* What Linux lets through on every part that has the register. */
#define FRONTEND_BITS 0x3fff17
/* Four shares that make up the whole, as in a value that Linux restores. */
#define METRICS(variant) ((variant) ? 0x1020408f : 0x8f402010)

static bool answers(uint32_t index)
{
    uint64_t value;

    return msr_read(index, &value) == NO_FAULT;
}

struct lbr fill_usable_lbr(const struct pmu *pmu)
{
    struct lbr lbr = pmu->lbr.stack;

    if (need_lbr_offered.unmet(pmu, check_options()))
        return (struct lbr){0};
    lbr_probe(&lbr);
    if (!lbr.depth || !answers(lbr_slot_msr(&lbr, lbr.to, lbr.depth - 1)) ||
        (lbr.kind == LBR_LEGACY && lbr.type_filter && !answers(MSR_LBR_SELECT)) ||
        (lbr.kind == LBR_AMD_PAIR && !lbr_amd_pair_responds()))
        return (struct lbr){0};
    return lbr;
}

static void record_branches(const struct lbr *lbr, unsigned variant)
{
    struct window window = lbr_prepare(lbr, &(struct lbr_config){0});

    window_run(&window, variant ? workload_chain_cpuid : workload_chain, lbr->depth / CHAIN_BRANCHES + 1,
               NULL);
}

/* The legal bits that start nothing, given those that the other registers get. */
static uint64_t free_bits(const struct pmu *pmu, const struct pmu_register *row, const struct lbr *lbr)
{
    struct register_bits bits = register_bits(pmu, row);
    bool has_svm = pmu->kind == PMU_AMD && bits_test(raw_cpuid(&pmu->raw, 0x80000001, 0).ecx, 2);

    switch (row->kind) {
    case REGISTER_SELECTOR:
        return (bits.required & ~EVTSEL_EN) | (has_svm ? EVTSEL_AMD_HOST_ONLY | EVTSEL_AMD_GUEST_ONLY : 0);
    case REGISTER_GLOBAL_CTRL:
        return pmu->general;
    case REGISTER_DEBUGCTL: /* With the other freezes, an SMI may rewrite it or GLOBAL_CTRL. */
        return bits.required & DEBUGCTL_FREEZE_LBRS;
    case REGISTER_PEBS_ENABLE:
        return pmu->pebs.counters;
    case REGISTER_LBR_CTL:
        return lbr->depth ? bits.required & ~(LBR_CTL_ENABLE | LBR_CTL_CALL_STACK) : 0;
    case REGISTER_LBR_SELECT:
        return lbr->depth ? bits.required : 0;
    case REGISTER_DS_AREA:
    case REGISTER_LBR_TOS:
    case REGISTER_LBR_FROM:
    case REGISTER_LBR_TO:
        return 0;
    case REGISTER_PEBS_DATA_CFG:
    case REGISTER_PEBS_LD_LAT:
        return bits.required | bits.advised;
    case REGISTER_PEBS_FRONTEND:
        return FRONTEND_BITS;
    default:
        return bits.required;
    }
}

/* The lowest bit goes by the variant alone, so that variant 0 leaves no register at 0. */
static uint64_t pattern(const struct pmu_register *row, uint64_t bits, unsigned variant)
{
    uint64_t value = (row->index * UINT64_C(0x9e3779b97f4a7c15)) | (bits & -bits);

    return (variant ? ~value : value) & bits;
}

static void fill(const struct pmu *pmu, struct lbr lbr, unsigned variant)
{
    struct register_table table;

    pmu_stop(pmu);
    /* A real area, in case a broken subject writes a record after all. */
    if (pmu->debug_store)
        msr_write(MSR_DS_AREA, (uintptr_t)debug_store_area());
    register_table_build(pmu, &table);
    for_each_register (row, &table) {
        bool is_command = row->kind == REGISTER_STATUS_RESET || row->kind == REGISTER_STATUS_SET;
        /* Sibling threads of Nehalem share their filter. */
        bool is_shared = row->kind == REGISTER_LBR_SELECT && lbr.coarse_filter;
        uint64_t bits = is_command ? 0 : free_bits(pmu, row, &lbr);

        /* This writes DEBUGCTL and the filter. It comes no sooner, since KVM may drop a stopped stack. */
        if (row->kind == REGISTER_DEBUGCTL && lbr.depth)
            record_branches(&lbr, variant);
        if (row->kind == REGISTER_METRICS)
            msr_write(row->index, METRICS(variant));
        /* A register that refuses its legal bits is a finding of the msr group. */
        if (bits)
            msr_write(row->index, pattern(row, bits, is_shared ? 0 : variant));
    }
}

void fill_registers(const struct pmu *pmu, unsigned variant)
{
    fill(pmu, fill_usable_lbr(pmu), variant);
}

void fill_registers_shallow(const struct pmu *pmu)
{
    struct lbr lbr = fill_usable_lbr(pmu);

    if (lbr.kind == LBR_ARCHITECTURAL) {
        unsigned depth = 8 * (bits_next(pmu->lbr.depths, 0) + 1);

        lbr_preserve(&lbr);
        if (msr_write(MSR_ARCH_LBR_DEPTH, depth) == NO_FAULT)
            lbr.depth = depth;
    }
    fill(pmu, lbr, 0);
}

bool fill_has_ibs(const struct pmu *pmu)
{
    const uint32_t both = IBS_FETCH | IBS_OP;

    return (pmu->ibs.features & both) == both && answers(MSR_IBS_OP_CTL) && answers(MSR_IBS_FETCH_CTL);
}

void fill_ibs_samples(const struct pmu *pmu)
{
    if (!fill_has_ibs(pmu))
        return;
    ibs_route(false);
    for (enum ibs_unit unit = IBS_UNIT_FETCH; unit <= IBS_UNIT_OP; unit++) {
        ibs_start(pmu, unit, (struct ibs_settings){.period = IBS_PERIOD});
        workload_plain.body(2 * IBS_PERIOD, NULL);
        ibs_pause(pmu, unit);
    }
    /* Only some ops fill these in. */
    msr_write(MSR_IBS_DC_LINEAR, (uintptr_t)pmu);
    if (pmu->ibs.features & IBS_BRANCH_TARGET)
        msr_write(MSR_IBS_BRANCH_TARGET, (uintptr_t)fill_ibs_samples);
}
