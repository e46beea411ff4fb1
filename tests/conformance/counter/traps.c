/* Instructions that a hypervisor carries out itself. The processor does not count them, so it must. */
#include "tests/conformance/support/traps.h"
#include "lib/x86/interrupt.h"
#include "tests/conformance/support/observed.h"

#define ITERATIONS         16
#define CLUSTER_ITERATIONS 100
#define CLUSTER_RUNS       8
#define FAULT_ITERATIONS   8

static const char enter_leave_impact[] =
    "rr diverges wherever KVM emulates ENTER or LEAVE, which passed for branches there until 2025.";

/* The defects of KVM's that give just this count. */
static const char *known_impact(enum event event, const struct workload *workload, struct exact_count count)
{
    if (count.observed > count.allowed.most)
        return event == EVENT_BRANCHES && workload == &workload_forced_others ? enter_leave_impact : NULL;
    if (event == EVENT_INSTRUCTIONS)
        return "A guest counts fewer instructions than bare metal does. KVM counts those that it emulates "
               "since Linux commit 9cd803d496e7.";
    return workload == &workload_forced_branches
               ? "rr diverges wherever KVM emulates a branch. Those count since Linux commit 018d70ffcfec."
               : NULL;
}

static void expect_trap_counted(const struct pmu *pmu, unsigned counter, enum event event, struct trap *trap)
{
    struct exact_count count = measure_exact(pmu, counter, event, trap->workload, ITERATIONS, &trap->operand);
    uint64_t exit_excess = ITERATIONS * trap->workload->traps * ERRATA_EXIT_EXCESS;
    /* An excess may be firmware's or microcode's on bare metal, or come from an Atom under another name. */
    bool excused = count.observed > count.allowed.most &&
                   (!pmu->identity.virtual_machine || (count.observed <= count.allowed.most + exit_excess &&
                                                       overcounts_like_an_atom(pmu, counter)));

    observed_update(pmu)->traps_overcount |= count.observed > count.allowed.most && !excused;
    result_set_impact(known_impact(event, trap->workload, count));
    expect_count(excused ? ADVISED : REQUIRED, count.allowed.least, count.allowed.most, count.observed,
                 "%s on " COUNTER_FORMAT " over %u iterations of a loop with %s", counter_event_name(event),
                 COUNTER_NAME(counter), ITERATIONS, trap->name);
}

static void trapped(const struct pmu *pmu)
{
    for_each_bit (counter, exact_counters(pmu)) {
        struct trap traps[TRAP_LIMIT];
        unsigned count = traps_list(pmu, counter, traps);

        for (unsigned i = 0; i < count && !enough_findings(); i++)
            for_each_bit (event, exact_events(pmu, counter))
                expect_trap_counted(pmu, counter, event, &traps[i]);
    }
}
CHECK(trapped, .name = "counter.trapped", .needs = {&need_exact_counts},
      .rule = BOTH_EVENTS "each instruction counts once, and a VM exit does not count it for the hypervisor.",
      .impact = "Instruction counts in a guest differ from bare metal's.");

static uint64_t branches_in(const struct pmu *pmu, unsigned counter, const struct workload *workload)
{
    return measure_exact(pmu, counter, EVENT_BRANCHES, workload, ITERATIONS, NULL).observed;
}

/*
 * The allowance for exits that count as branches would hide an emulated instruction that does. A loop with as
 * many exits shows what they really add, though no manual says that each adds the same.
 */
static void expect_no_more_branches_than_nops(const struct pmu *pmu, unsigned counter)
{
    struct retry retry = retry_begin(pmu);
    struct range allowed = {0};
    uint64_t observed;

    do {
        allowed.most = branches_in(pmu, counter, &workload_forced_nops) + ITERATIONS / 2;
        observed = branches_in(pmu, counter, &workload_forced_others);
    } while (retry_again(&retry, attempt_in_range(allowed, observed)));
    result_set_impact(enter_leave_impact);
    expect_count(
        ADVISED, allowed.least, allowed.most, observed,
        "branches over %u iterations of a loop with emulated PUSH, POP, ENTER and LEAVE, beside one with NOPs",
        ITERATIONS);
}

static void emulated(const struct pmu *pmu)
{
    struct trap traps[] = {
        {"emulated branches", &workload_forced_branches, {0}},
        {"emulated NOP, PUSH, POP, ENTER and LEAVE", &workload_forced_others, {0}},
    };

    if (!workload_can_force_emulation()) {
        result_skip("needs KVM's force_emulation_prefix");
        return;
    }
    for_each_bit (counter, exact_counters(pmu))
        for (unsigned i = 0; i < ARRAY_SIZE(traps) && !enough_findings(); i++)
            for_each_bit (event, exact_events(pmu, counter))
                expect_trap_counted(pmu, counter, event, &traps[i]);

    unsigned first = nth_counter(exact_counters(pmu), 0);
    if (pmu->errata.exits_overcount_branches && bits_test(exact_events(pmu, first), EVENT_BRANCHES))
        expect_no_more_branches_than_nops(pmu, first);
}
CHECK(emulated, .name = "counter.emulated", .needs = {&need_exact_counts},
      .rule = BOTH_EVENTS "instructions and branches count the same whoever carries them out.",
      .impact = "rr diverges wherever KVM emulates.");

/* A shortfall cannot come from noise, so every run counts, not only the best. */
static void cluster(const struct pmu *pmu)
{
    unsigned counter = nth_counter(exact_counters(pmu), 0);
    struct range allowed =
        measure_allowed_for(pmu, EVENT_BRANCHES, &workload_cpuid_cluster, CLUSTER_ITERATIONS);
    uint64_t least = allowed.least + WINDOW_BRANCHES + WORKLOAD_RETURN;
    unsigned runs = CLUSTER_RUNS * check_options()->effort, short_runs = 0;

    if (!bits_test(exact_events(pmu, counter), EVENT_BRANCHES)) {
        result_skip("no branches event");
        return;
    }

    struct measure measure = {counter, counter_prepare(pmu, counter, counter_selector(pmu, EVENT_BRANCHES)),
                              workload_cpuid_cluster.body, NULL, CLUSTER_ITERATIONS};
    for (unsigned run = 0; run < runs; run++)
        short_runs += measure_once(pmu, &measure) < least;
    expect_count(short_runs > 1 ? REQUIRED : ADVISED, 0, 0, short_runs,
                 "runs, of %u, that lost a conditional branch between two CPUIDs", runs);
}
CHECK(cluster, .name = "counter.trapped.cluster", .needs = {&need_exact_counts},
      .after = "counter.branches.exact",
      .rule = BOTH_EVENTS "every branch counts, also between two instructions that trap.",
      .impact = "rr diverges. On VMware, set monitor_control.disable_hvsim_clusters = true.");

static void skip_instruction(struct interrupt_frame *frame)
{
    frame->rip += 2;
}

/* The handler's instructions are counted too, so the baseline is a fault that causes no VM exit. */
static void faults(const struct pmu *pmu)
{
    unsigned counter = nth_counter(exact_counters(pmu), 0);
    struct measure measure = {counter,
                              counter_prepare(pmu, counter, counter_selector(pmu, EVENT_INSTRUCTIONS)),
                              workload_faulting_load.body, NULL, FAULT_ITERATIONS};
    struct retry retry = retry_begin(pmu);
    uint64_t most, count;

    interrupt_set_handler(VECTOR_GP, skip_instruction);
    interrupt_set_handler(VECTOR_UD, skip_instruction);
    do {
        measure.body = workload_faulting_load.body;
        most = measure_allowed(pmu, EVENT_INSTRUCTIONS, measure_once(pmu, &measure), FAULT_ITERATIONS).most;
        measure.body = workload_faulting_rdpmc.body;
        count = measure_once(pmu, &measure);
    } while (retry_again(&retry, count > most ? ATTEMPT_NOISY : ATTEMPT_RIGHT));
    expect_count(ADVISED, 0, most, count,
                 "instructions over %u RDPMCs that fault, going by as many loads that fault",
                 FAULT_ITERATIONS);
}
CHECK(
    faults, .name = "counter.trapped.faults", .kind = CHECK_ADVISORY, .needs = {&need_no_trap_excess},
    .rule = BOTH_EVENTS "an instruction that faults does not retire, and is not counted.",
    .impact = "Instruction counts in a guest are too high by one for each trapped instruction that faults.");
