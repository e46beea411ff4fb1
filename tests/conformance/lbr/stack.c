/* The shape of the stack: its pointer, its depths, and call-stack mode. */
#include "lib/x86/msr.h"
#include "pmu/lbr/registers.h"
#include "tests/conformance/support/erratum.h"
#include "tests/conformance/support/perf/call_stack.h"
#include "tests/conformance/support/recording.h"

NEED(need_legacy_lbr, pmu->lbr.stack.kind == LBR_LEGACY, "no legacy LBR", .name = "legacy LBR",
     .implies = &need_lbr);

/* Linux moves the pointer only where there is a call stack to restore; older manuals call it read-only. */
static void expect_top_advances(struct recording *recording, unsigned iterations, unsigned preset)
{
    uint64_t expected = 0, observed = 1;

    recording_set_plain_chain(recording, iterations);
    for (struct retry retry = retry_up_to(LBR_ATTEMPTS);
         lbr_retry_while(&retry, &recording->lbr, expected != observed);) {
        struct window window = lbr_prepare(&recording->lbr, &recording->config);

        if (recording->lbr.call_stack)
            msr_set(MSR_LBR_TOS, preset);
        else
            preset = (unsigned)msr_get(MSR_LBR_TOS);
        window_run(&window, recording->body, recording->argument, NULL);
        observed = msr_get(MSR_LBR_TOS) % recording->lbr.depth;
        expected = (preset + recording->path.count) % recording->lbr.depth;
    }
    expect_count(lbr_strength(&recording->lbr), expected, expected, observed,
                 "the top of the stack, %u branches after slot %u", recording->path.count, preset);
}

static void top_of_stack(const struct pmu *pmu)
{
    struct recording recording = {0};

    if (!lbr_available(pmu, &recording.lbr))
        return;
    expect_top_advances(&recording, 1, 0);
    expect_top_advances(&recording, 1, recording.lbr.depth - 1);
    expect_top_advances(&recording, iterations_to_wrap(&recording.lbr), 2);
}
CHECK(
    top_of_stack, .name = "lbr.top-of-stack", .needs = {&need_legacy_lbr},
    .rule =
        "Intel SDM vol. 3, LBR Stack: the TOS register points to the newest record, and wraps with the stack.",
    .impact = "Branches come out in the wrong order, and LBR call stacks break at each task switch.");

static void depth(const struct pmu *pmu)
{
    struct recording recording = {0};
    char what[16];

    if (!lbr_available(pmu, &recording.lbr))
        return;
    lbr_preserve(&recording.lbr);
    for (unsigned bit = 0; bit < 8; bit++) {
        recording.lbr.depth = 8 * (bit + 1);
        format(what, sizeof(what), "depth %u", recording.lbr.depth);
        if (!bits_test(pmu->lbr.depths, bit)) {
            if (check_options()->hazards || !pmu->identity.under_xen)
                expect_vector(ADVISED, VECTOR_GP, msr_write(MSR_ARCH_LBR_DEPTH, recording.lbr.depth),
                              "%s, which is not enumerated", what);
            else
                result_skip_case("under Xen, a depth that is not enumerated needs hazards=on");
            continue;
        }
        recording_set_plain_chain(&recording, iterations_to_wrap(&recording.lbr));
        expect_recording(REQUIRED, &recording, what);
        expect_count(REQUIRED, recording.lbr.depth, recording.lbr.depth, msr_get(MSR_ARCH_LBR_DEPTH),
                     "LBR_DEPTH");
        lbr_clear(&recording.lbr);
        lbr_read(&recording.lbr, &recording.stack);
        expect_count(REQUIRED, 0, 0, recording.stack.count, "records left after writing %s", what);
    }
}
CHECK(
    depth, .name = "lbr.depth", .needs = {&need_lbr, &need_architectural_lbr},
    .rule =
        "Intel SDM vol. 3, LBR Depth: LBR_DEPTH takes each depth of leaf 0x1C, and a write empties the stack.",
    .impact = "Linux turns LBR off, or one task sees the branches of another.");

static void add_nested_calls(struct path *path, unsigned levels)
{
    for (unsigned level = 0; level < levels; level++)
        path_add(path, branch_at(&workload_nested_calls_sites[level > 0], (uintptr_t)branch_code_start));
}

static void set_nested_calls(struct recording *recording, unsigned levels, bool with_zero_length_call)
{
    recording->body = workload_nested_calls;
    recording->argument = levels;
    path_begin(&recording->path, (uintptr_t)workload_nested_calls);
    if (with_zero_length_call)
        path_add(&recording->path, branch_at(&workload_nested_calls_sites[2], (uintptr_t)branch_code_start));
    add_nested_calls(&recording->path, levels);
    /* The last leaf call has pushed the oldest record out of a full stack. */
    recording->path.count = min_u64(recording->path.count, recording->lbr.depth - 1);
}

static void expect_nested_calls(const struct pmu *pmu, struct recording *recording, unsigned levels,
                                const char *what)
{
    struct retry retry = retry_up_to(LBR_ATTEMPTS);
    bool right, right_but_for_call;

    do {
        set_nested_calls(recording, levels, true);
        right_but_for_call = recording_run(recording);
        set_nested_calls(recording, levels, false);
        right = recording_matches(recording);
    } while (lbr_retry_until(&retry, &recording->lbr, right || right_but_for_call));
    expect_stack(unless_erratum(pmu, ERRATUM_ZERO_LENGTH_CALL_KEPT, right_but_for_call, REQUIRED), recording,
                 what);
}

static void call_stack(const struct pmu *pmu)
{
    /* The manual does not say that a return empties a legacy slot that it gives up. */
    struct recording recording = {.config.call_stack = true};

    if (!lbr_available(pmu, &recording.lbr))
        return;
    recording.ignores_older = recording.lbr.kind == LBR_LEGACY;
    expect_nested_calls(pmu, &recording, 3, "three levels of calls");
    recording.config.skip_ring3 = true;
    expect_nested_calls(pmu, &recording, recording.lbr.depth + 3, "more calls than the stack holds");
}
CHECK(
    call_stack, .name = "lbr.call-stack", .needs = {&need_lbr_call_stack}, .after = "lbr.filter.types",
    .rule =
        "Intel SDM vol. 3, Last Branch, Call Stack, Interrupt, and Exception Recording, and Call-Stack Mode: a return removes its call, and zero-length calls are left out.",
    .impact = "perf record --call-graph lbr shows wrong callers.");

/* A busy KVM host drops the stack at any point of this long sequence, and need not leave it empty. */
#define TASK_SWITCH_ATTEMPTS 32

/* Records the calls down, or the returns. Each way has one more than `levels`, for window_run()'s call. */
static void run_nested_calls(struct window recorder, unsigned levels, bool back)
{
    struct msr_step at_bottom = back ? recorder.start : recorder.stop;

    recorder.start = back ? recorder.stop : recorder.start;
    window_run(&recorder, workload_plain_nested_calls, levels, &at_bottom);
    window_record_write(at_bottom, NO_FAULT);
}

/* A task goes five levels down and gives way to another. Back again, it leaves three and enters one. */
static void task_switch(const struct pmu *pmu)
{
    struct recording recording = {.config.call_stack = true};
    const struct lbr *lbr = &recording.lbr;
    struct perf_task_context task;
    struct retry retry = retry_up_to(TASK_SWITCH_ATTEMPTS);

    if (!lbr_available(pmu, &recording.lbr))
        return;
    recording.ignores_older = lbr->kind == LBR_LEGACY;
    path_begin(&recording.path, (uintptr_t)workload_plain_nested_calls);
    struct branch entry = recording.path.newest[0];
    add_nested_calls(&recording.path, 2);
    path_add(&recording.path, entry);
    add_nested_calls(&recording.path, 1);
    do {
        struct window recorder = lbr_prepare(lbr, &recording.config);

        run_nested_calls(recorder, 5, false);
        perf_lbr_save(lbr, &task);
        run_nested_calls(lbr_prepare(lbr, &recording.config), 2, false);
        perf_lbr_restore(lbr, &task);
        run_nested_calls(recorder, 2, true);
        run_nested_calls(recorder, 1, false);
        lbr_read(lbr, &recording.stack);
    } while (retry_until(&retry, recording_matches(&recording)));
    expect_stack(lbr_strength(lbr), &recording, "returns and calls after the stack was restored");
}

static const struct need need_top_of_stack = {
    .name = "a working LBR_TOS", .after = "lbr.top-of-stack", .implies = &need_lbr_call_stack};
static const struct need need_restorable_stack = {
    .name = "LBR call-stack mode", .after = "msr.lbr-stack.holds", .implies = &need_top_of_stack};
CHECK(task_switch, .name = "lbr.call-stack.switch", .needs = {&need_restorable_stack},
      .after = "lbr.call-stack",
      .rule = LINUX_LBR "a call stack that is saved and restored goes on from where it was.",
      .impact = "perf record --call-graph lbr loses the callers from before a task switch.");
