#include "tests/conformance/support/lbr_needs.h"

#include "lib/runner/result.h"
#include "lib/x86/msr.h"
#include "pmu/counter/workload.h"
#include "pmu/cpu/pmu.h"
#include "pmu/lbr/lbr.h"
#include "pmu/lbr/registers.h"
#include "tests/conformance/support/needs.h"
#include "tests/conformance/support/observed.h"

static const char *lbr_unusable(const struct pmu *pmu, const struct options *options)
{
    enum lbr_kind kind = pmu->lbr.stack.kind;

    if (kind == LBR_NONE)
        return "no LBR";
    /* These two are turned on by DEBUGCTL[0]. */
    return kind == LBR_LEGACY || kind == LBR_AMD_PAIR ? need_robust_host.unmet(pmu, options) : NULL;
}

const struct need need_lbr_offered = {.name = "LBR", .unmet = lbr_unusable, .implies = &need_registers};
NEED(need_architectural_lbr, pmu->lbr.stack.kind == LBR_ARCHITECTURAL, "no architectural LBR",
     .name = "architectural LBR", .after = "enum.lbr", .implies = &need_registers);
NEED(need_lbr_stack, pmu->lbr.stack.kind != LBR_AMD_PAIR, "no LBR stack", .name = "an LBR stack",
     .after = "enum.lbr", .implies = &need_lbr_offered);
const struct need need_lbr = {.name = "LBR that records", .after = "lbr.chain", .implies = &need_lbr_offered};
NEED(need_lbr_ring_filter, pmu->lbr.stack.ring_filter, "no LBR filters", .name = "LBR ring filters",
     .implies = &need_lbr);
NEED(need_lbr_type_filter, pmu->lbr.stack.type_filter || pmu->lbr.stack.unverified, "no LBR filters",
     .name = "LBR type filters", .implies = &need_lbr);
NEED(need_lbr_call_stack, pmu->lbr.stack.call_stack, "no call-stack mode", .name = "LBR call-stack mode",
     .implies = &need_lbr);
NEED(need_lbr_freeze, pmu->lbr.stack.freeze, "no freeze on PMI", .name = "LBR freeze", .implies = &need_lbr);

NEED(need_bts_offered, pmu->lbr.bts, "no BTS", .name = "BTS", .implies = &need_registers);
const struct need need_bts = {.name = "BTS that records", .after = "bts.chain", .implies = &need_bts_offered};
NEED(need_bts_ring_filter, pmu->lbr.bts_ring_filter, "no DS-CPL", .name = "BTS ring filters",
     .implies = &need_bts);

bool lbr_amd_pair_responds(void)
{
    static const struct window window = {.start = {MSR_DEBUGCTL, DEBUGCTL_LBR}, .stop = {MSR_DEBUGCTL, 0}};
    uint64_t to = 0;

    if (msr_write(MSR_DEBUGCTL, DEBUGCTL_LBR) != NO_FAULT || msr_write(MSR_DEBUGCTL, 0) != NO_FAULT)
        return false;
    for (struct retry retry = retry_up_to(LBR_ATTEMPTS); retry_while(&retry, !to);) {
        window_run(&window, workload_plain.body, 1, NULL);
        msr_read(MSR_LAST_BRANCH_TO, &to);
    }
    return to;
}

bool lbr_available(const struct pmu *pmu, struct lbr *lbr)
{
    *lbr = pmu->lbr.stack;
    lbr_probe(lbr);
    if (lbr->depth && (lbr->kind != LBR_AMD_PAIR || lbr_amd_pair_responds()))
        return true;
    result_skip("no LBR answers");
    return false;
}

bool lbr_works(const struct lbr *lbr)
{
    struct lbr_stack stack = {0};

    for (struct retry retry = retry_up_to(LBR_ATTEMPTS);
         lbr_retry_while(&retry, lbr, lbr->depth && !stack.count);) {
        struct window window = lbr_prepare(lbr, &(struct lbr_config){0});

        window_run(&window, workload_plain.body, 2, NULL);
        lbr_read(lbr, &stack);
    }
    return stack.count && stack.entries[0].to == (uintptr_t)window_return;
}

static bool is_empty_legacy_stack(const struct lbr *lbr)
{
    struct lbr_stack now;

    if (lbr->kind != LBR_LEGACY)
        return false;
    lbr_read(lbr, &now);
    return !now.count;
}

bool lbr_was_released(const struct pmu *pmu, const struct lbr *lbr)
{
    return pmu->identity.virtual_machine && is_empty_legacy_stack(lbr);
}

bool lbr_retry_until(struct retry *retry, const struct lbr *lbr, bool right)
{
    bool emptied = !right && is_empty_legacy_stack(lbr);

    observed_host.is_busy |= right && retry->extended;
    if (emptied && retry->limit < LBR_MOST_ATTEMPTS) {
        retry->limit++;
        retry->extended = true;
    }
    if (retry_until(retry, right))
        return true;
    if (emptied && observed_host.is_busy)
        result_only_advise(LBR_BUSY_HOST);
    return false;
}

bool lbr_retry_while(struct retry *retry, const struct lbr *lbr, bool not_right)
{
    return retry->started ? lbr_retry_until(retry, lbr, !not_right) : retry_while(retry, not_right);
}
