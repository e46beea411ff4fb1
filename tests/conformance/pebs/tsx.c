/* What a record says of transactions. */
#include "tests/conformance/pebs/tsx.h"
#include "tests/conformance/pebs/fields.h"

#define RECORDS    3
#define ITERATIONS (RECORDS * (PEBS_MINIMUM_PERIOD + PEBS_SKID))

NEED(need_transaction_field,
     pmu->pebs.format >= 2 && (pmu->pebs.groups & PEBS_GROUP_MEMORY) && (pmu->hle || pmu->rtm),
     "no TSX in records", .name = "TSX in records", .implies = &need_pebs);
NEED(need_rtm_in_records, pmu->rtm, "no RTM", .name = "RTM", .after = "pebs.ip",
     .implies = &need_transaction_field);

static void expect_abort(const struct pmu *pmu, bool via_trace)
{
    struct sampler sampler = sampler_of(pmu, RECORDS);
    const uint64_t flags = TX_RTM_ABORT | TX_INSTRUCTION_ABORT;
    struct pebs_record record = {0};
    uint64_t explicit = 0;

    sampler.setup.groups = PEBS_GROUP_MEMORY | PEBS_GROUP_GPRS;
    if (via_trace)
        sampler_use_trace(pmu, &sampler);
    sampler_open(pmu, &sampler);

    struct window window =
        pebs_arm(pmu, sampler.counter, SELECT_RTM_ABORTED | EVTSEL_ALL_RINGS, sampler.first, sampler.period);
    window_run(&window, loop_aborts, ITERATIONS, &explicit);
    sampler_collect(pmu, &sampler);
    /* Microcode or a hypervisor may have every transaction abort as it begins. */
    result_measure("explicit-aborts", explicit);
    if (explicit < ITERATIONS - ITERATIONS / 8) {
        result_skip_case("transactions abort by themselves");
        return;
    }
    if (!expect_count(ADVISED, 1, UNBOUNDED, sampler.count, "records of %lu aborted transactions", explicit))
        return;
    /* Any one may have aborted for another reason. */
    for (unsigned i = 0; i < min_u64(sampler.count, RECORDS); i++)
        if (sampler_next(&sampler, &record) && (record.memory.transaction & TX_FLAGS) == flags) {
            result_forgive(i);
            break;
        }
    expect_value(ADVISED, flags, record.memory.transaction & TX_FLAGS,
                 "the abort flags in a record of XABORT%s", via_trace ? " in the trace" : "");
    expect_that(ADVISED, record.memory.transaction & TX_CYCLES, "some", "none",
                "the cycles of the aborted transaction");
    expect_that(ADVISED, record.ip == (uintptr_t)loop_abort, "the XABORT", "another address",
                "the eventing IP of an abort");
    if (record.groups & PEBS_GROUP_GPRS)
        expect_that(ADVISED, record.rip == (uintptr_t)loop_abort_fallback, "the fallback", "another address",
                    "RIP after an abort");
}

static void tsx(const struct pmu *pmu)
{
    fields_expect_no_abort(pmu, false);
    if (!pmu->rtm)
        return;
    expect_abort(pmu, false);
    if (sampler_repeats_in_trace(pmu))
        expect_abort(pmu, true);
}
CHECK(tsx, .name = "pebs.tsx", .needs = {&need_transaction_field}, .kind = CHECK_ADVISORY, .after = "pebs.ip",
      .rule = SDM_TSX
      "a record tells whether it followed an abort, and then why, where and after how many cycles.",
      .impact = "perf record --transaction reports aborts that never were, or gives them the wrong cause.");
