/* Whether the records are the branches that ran. */
#include "lib/x86/msr.h"
#include "lib/x86/paging.h"
#include "tests/conformance/support/needs.h"
#include "tests/conformance/support/recording.h"

static bool expect_pair_responds(const struct pmu *pmu)
{
    /* KVM ignores the enable bit on a host without LBR virtualisation, and CPUID cannot say so. */
    return expect_that(pmu->identity.virtual_machine ? ADVISED : REQUIRED, lbr_amd_pair_responds(),
                       "a record", "none", "AMD's last-branch pair after setting DEBUGCTL.LBR");
}

/* A stack that runs on holds our own branches, which would look like wrong records. */
static bool expect_stops(const struct lbr *lbr)
{
    struct window window = lbr_prepare(lbr, &(struct lbr_config){0});

    window_run(&window, workload_chain, 1, NULL);
    result_set_impact("Recording cannot be stopped, so a stack is overwritten before perf has read it.");
    return expect_value(lbr_strength(lbr), 0,
                        msr_get(window.stop.index) & window.start.value & ~window.stop.value,
                        "the enable bit of MSR %#x after it was cleared", window.stop.index);
}

static void blame_host_if_empty(const struct pmu *pmu, bool empty)
{
    result_set_impact(
        empty && pmu->identity.virtual_machine && pmu->lbr.stack.kind == LBR_LEGACY
            ? "perf record -b and AutoFDO get no branches. On KVM, stop host perf sessions that use LBR; see also Linux 145dfad998ea."
            : NULL);
}

static bool expect_chain(const struct pmu *pmu, struct recording *recording, unsigned iterations,
                         const char *what)
{
    recording_set_plain_chain(recording, iterations);
    recording_retry(recording);
    blame_host_if_empty(pmu, !recording->stack.count);
    return expect_stack(lbr_strength(&recording->lbr), recording, what);
}

static void chain(const struct pmu *pmu)
{
    struct recording recording = {.lbr = pmu->lbr.stack};

    lbr_probe(&recording.lbr);
    if (recording.lbr.kind == LBR_AMD_PAIR && !expect_pair_responds(pmu))
        return;
    blame_host_if_empty(pmu, !recording.lbr.depth);
    if (!expect_count(pmu->identity.vendor == VENDOR_INTEL ? REQUIRED : lbr_strength(&recording.lbr), 1,
                      UNBOUNDED, recording.lbr.depth, "slots found for the advertised stack"))
        return;
    result_measure("depth", recording.lbr.depth);
    if (expect_stops(&recording.lbr) && expect_chain(pmu, &recording, 1, "one iteration of the chain"))
        expect_chain(pmu, &recording, iterations_to_wrap(&recording.lbr), "a chain longer than the stack");
}
static const struct need need_lbr_bit = {.name = "DEBUGCTL.LBR", .after = "msr.debugctl.lbr"};
CHECK(chain, .name = "lbr.chain", .needs = {&need_lbr_offered, &need_lbr_bit}, .after = "enum.lbr",
      .rule = MANUALS_LBR "the stack holds the source and destination of the latest taken branches.",
      .impact = "perf record -b and AutoFDO get no branches, or wrong ones.");

static void expect_each_type(const struct lbr *lbr)
{
    struct recording recording = {.lbr = *lbr};
    bool amd = lbr->kind == LBR_AMD_PAIR || lbr->kind == LBR_AMD_V2;

    for (unsigned type = 0; type < BRANCH_TYPES; type++) {
        const char *name = branch_type_name(type);
        const struct branch *record = &recording.stack.entries[0];

        recording_set_one_branch(&recording, type);
        if (!expect_recording(amd && type == BRANCH_FAR ? ADVISED : lbr_strength(lbr), &recording, name))
            continue;
        expect_that(lbr_strength(lbr), !record->in_transaction && !record->aborts, "no TSX flag",
                    "a TSX flag", "%s", name);
        if (lbr->types)
            expect_that(REQUIRED, record->type == type, name, branch_type_name(record->type),
                        "the type field of a record");
    }
}

static void branch_types(const struct pmu *pmu)
{
    struct lbr lbr;

    if (lbr_available(pmu, &lbr))
        expect_each_type(&lbr);
}
CHECK(branch_types, .name = "lbr.branch-types", .needs = {&need_lbr},
      .rule = MANUALS_LBR "every kind of taken branch leaves a record.",
      .impact = "Branch profiles lack, or mislabel, one kind of branch.");

NEED(need_second_recorder, pmu->lbr.stack.kind == LBR_AMD_V2, "no LbrExtV2", .name = "LbrExtV2",
     .implies = &need_registers);

static void amd_pair(const struct pmu *pmu)
{
    if (expect_pair_responds(pmu))
        expect_each_type(&lbr_amd_pair);
}
CHECK(
    amd_pair, .name = "lbr.amd-pair", .needs = {&need_second_recorder, &need_robust_host},
    .rule =
        "AMD APM vol. 2, Recording Control Transfers: with DEBUGCTL.LBR set, 0x1DB and 0x1DC hold the last branch.",
    .impact = "Debuggers cannot tell where a wild jump came from.");

static void high_half(const struct pmu *pmu)
{
    struct recording recording = {0};
    uint64_t offset = (uintptr_t)branch_code_start % PAGE_SIZE, page = (uintptr_t)branch_code_start - offset;

    if (!lbr_available(pmu, &recording.lbr))
        return;
    for (uint64_t mapped = 0; page + mapped < (uintptr_t)branch_code_end; mapped += PAGE_SIZE) {
        if (!paging_map(BRANCH_CODE_ALIAS + mapped, page + mapped, PAGE_EXECUTABLE)) {
            result_error("no page tables are left for the alias");
            return;
        }
    }
    recording_set_chain(&recording, workload_chain_cpuid_sites, BRANCH_CODE_ALIAS + offset,
                        iterations_to_wrap(&recording.lbr));
    result_set_impact("A kernel's branches are lost, or recorded with wrong addresses.");
    expect_recording(lbr_strength_with_cpuid(pmu, &recording.lbr), &recording,
                     "a chain with CPUID at kernel addresses");
}
CHECK(high_half, .name = "lbr.high-half", .needs = {&need_lbr, &need_hazards}, .after = "lbr.exits",
      .rule = MANUALS_LBR "in 64-bit mode a record holds the full address.",
      .impact = "Recording a kernel's branches loses them. If it ends the VM instead, see Xen d6e9f8d4f3.");
