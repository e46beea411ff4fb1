/* LBR as perf record -b drives it. */
#include "tests/conformance/support/pebs_needs.h"
#include "tests/conformance/support/perf/record.h"
#include "tests/conformance/support/recording.h"

static void with_counter(const struct pmu *pmu)
{
    struct lbr lbr;

    if (lbr_available(pmu, &lbr))
        perf_record_expect(pmu, &(struct perf_events){"LBR with a counter", .counter = true, .lbr = &lbr});
}
CHECK(
    with_counter, .name = "lbr.perf", .needs = {&need_lbr_freeze, &need_perf_record}, .after = "lbr.freeze",
    .rule =
        "Intel SDM vol. 3, Freezing LBR and Performance Counters on PMI; AMD APM vol. 2, Debug-Control MSR: each PMI freezes the stack, and its handler lets it record again.",
    .impact = "perf record -b stops after its first samples.");

static void with_pebs(const struct pmu *pmu)
{
    struct lbr lbr;

    if (!lbr_available(pmu, &lbr))
        return;
    perf_record_expect(pmu, &(struct perf_events){"LBR with PEBS", .pebs = 1, .lbr = &lbr});
    perf_record_expect(pmu, &(struct perf_events){"LBR with large PEBS", PERF_LARGE_PEBS, .lbr = &lbr});
}
CHECK(
    with_pebs, .name = "lbr.perf.pebs", .needs = {&need_pebs_drain, &need_lbr_freeze, &need_perf_record},
    .after = "lbr.perf",
    .rule =
        "Intel SDM vol. 3, Freezing LBR and Performance Counters on PMI: with PEBS, the stack freezes when the buffer reaches its threshold.",
    .impact = "perf record -b with :p stops after its first samples.");
