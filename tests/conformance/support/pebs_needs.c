#include "tests/conformance/support/pebs_needs.h"

#include "pmu/pebs/trace.h"

static const char *why_not_offered(const struct pmu *pmu, const struct options *options)
{
    const struct pebs_caps *caps = &pmu->pebs;

    (void)options;
    if (!(caps->present || caps->architectural) || !pmu->global_control || !bits_test(caps->counters, 0))
        return "no PEBS";
    if (caps->present && caps->format > PEBS_FORMAT_NEWEST)
        return "unknown PEBS format";
    return caps->unreliable ? "PEBS errata on this part" : NULL;
}

const struct need need_pebs_offered = {.name = "PEBS", .unmet = why_not_offered};
/* On architectural PEBS, pebs.records gives an advisory at worst. */
const struct need need_pebs = {.name = "PEBS",
                               .unmet = why_not_offered,
                               .after = "pebs.records",
                               .heeds_advisory = true,
                               .implies = &need_counting};
NEED(need_ds_pebs, pmu->pebs.present, "no DS-based PEBS", .name = "DS-based PEBS");
NEED(need_pebs_via_pt, pmu->pebs.via_pt,
     pmu->capabilities &PERF_CAP_PEBS_VIA_PT ? "no Processor Trace" : "no PEBS via PT",
     .name = "PEBS via PT");
NEED(need_trace_output, trace_outputs(pmu), "Processor Trace cannot write to memory",
     .name = "PT output to memory", .implies = &need_pebs_via_pt);

const struct need need_pebs_drain = {
    .name = "PEBS interrupts", .after = "pebs.drain", .heeds_advisory = true, .implies = &need_pebs};
