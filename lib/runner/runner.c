#include "lib/runner/runner.h"

#include "lib/base/glob.h"
#include "lib/base/string.h"
#include "lib/runner/attempt.h"

/* The worst result so far, and the CPUs that gave that outcome. */
struct fold {
    struct result result;
    struct cpu_set cpus;
    unsigned attempts;
};

/* Copied into the image, where checks can reach it. */
static struct options options;
static struct cpu_set lost_cpus;

/* What the checks so far gave on each core type, by their place in the registry. */
static struct core_type {
    const struct pmu *pmu;
    const char
        *root_cause[REGISTRY_LIMIT]; /* the check itself if it failed, or the one that had it skipped */
    bool advised[REGISTRY_LIMIT];
} core_types[CORE_TYPE_LIMIT];
static unsigned core_type_count;

const struct options *check_options(void)
{
    return &options;
}

static bool selected(const struct run *run, const struct check *check)
{
    return (!run->options->only[0] || glob_any_matches(run->options->only, check->name)) &&
           !glob_any_matches(run->options->skip, check->name);
}

static unsigned count_selected(const struct run *run)
{
    unsigned count = 0;

    for (unsigned i = 0; i < run->registry.count; i++)
        count += selected(run, run->registry.checks[i]);
    return count;
}

static bool patterns_match(const struct run *run, const char *key, const char *list, char *cause, size_t size)
{
    for (; *list; list = glob_next(list)) {
        bool matched = false;

        for (unsigned i = 0; i < run->registry.count && !matched; i++)
            matched = glob_first_matches(list, run->registry.checks[i]->name);
        if (!matched) {
            format(cause, size, "%s=: '%.*s' matches no check; a whole group is written like 'pebs.*'", key,
                   (int)min_u64(glob_length(list), 80), list);
            return false;
        }
    }
    return true;
}

bool runner_check_selection(const struct run *run, char *cause, size_t size)
{
    format(cause, size, "only= and skip= leave no check to run");
    return patterns_match(run, "only", run->options->only, cause, size) &&
           patterns_match(run, "skip", run->options->skip, cause, size) && count_selected(run) > 0;
}

static struct core_type *core_type_of(const struct run *run, unsigned cpu)
{
    const struct pmu *pmu = run->subject->pmu_of(cpu);
    unsigned i = 0;

    while (i < core_type_count && core_types[i].pmu != pmu)
        i++;
    if (i == core_type_count)
        core_types[core_type_count++] = (struct core_type){.pmu = pmu};
    return &core_types[i];
}

static const char *failed_prerequisite(const struct run *run, const struct check *check, unsigned cpu)
{
    const struct core_type *type = core_type_of(run, cpu);
    struct prerequisite list[PREREQUISITE_LIMIT];
    unsigned count = registry_prerequisites(check, list);

    for (unsigned i = 0; i < count; i++) {
        int position = registry_find(&run->registry, list[i].name);

        if (position >= 0 && type->root_cause[position])
            return type->root_cause[position];
        if (position >= 0 && type->advised[position] && list[i].heeds_advisory)
            return list[i].name;
    }
    return NULL;
}

static void fold_in(struct fold *fold, const struct result *result, unsigned cpu)
{
    if (result->outcome > fold->result.outcome) {
        static char trace[RESULT_TRACE_SIZE];

        fold->result = *result;
        /* The next CPU's trace would overwrite this one. */
        format(trace, sizeof(trace), "%s", result->trace ? result->trace : "");
        fold->result.trace = trace;
        memset(&fold->cpus, 0, sizeof(fold->cpus));
    }
    if (result->outcome == fold->result.outcome)
        cpu_set_add(&fold->cpus, cpu);
    fold->attempts++;
}

/* Finds the CPUs that meet the check's needs. Where there are none, returns the reason. */
static const char *find_able_cpus(const struct run *run, const struct check *check, struct cpu_set *able)
{
    const struct subject *subject = run->subject;
    const struct cpu_set *peers = check->peer_on_other_core ? &subject->other_cores : &subject->peers;
    bool needs_second = check->peer || check->before_init;
    const struct cpu_set *candidates = needs_second ? peers : &subject->chosen;
    const char *on_boot_cpu = check_unmet_need(check, subject->pmu_of(run->platform->boot_cpu), &options);
    const char *reason = check->peer_on_other_core ? "needs a second core"
                         : needs_second            ? "needs a second CPU"
                                                   : "no chosen CPU answers";

    if (check->boot_cpu_only)
        cpu_set_add(able, run->platform->boot_cpu);
    if (check->boot_cpu_only || (check->peer && on_boot_cpu))
        return on_boot_cpu;
    for_each_cpu (cpu, candidates) {
        const char *unmet = check_unmet_need(check, subject->pmu_of(cpu), &options);

        if (unmet)
            reason = unmet;
        else if (!cpu_set_has(&lost_cpus, cpu))
            cpu_set_add(able, cpu);
    }
    return cpu_set_next(able, 0) < CPU_LIMIT ? NULL : reason;
}

static void run_on_cpu(const struct run *run, const struct check *check, unsigned cpu, struct result *result)
{
    if (attempt_check(run, check, cpu, result))
        return;
    const char *refusal = run->platform->refusal();

    if (refusal) {
        result_begin(result, false);
        result_skip("%s", refusal);
        result_end();
    } else {
        cpu_set_add(&lost_cpus, cpu);
    }
}

/* Copies the CPUs on which no prerequisite failed. Where there are none, returns the check to blame. */
static const char *find_unblocked_cpus(const struct run *run, unsigned position, const struct cpu_set *able,
                                       struct cpu_set *unblocked)
{
    const struct check *check = run->registry.checks[position];
    const char *on_boot_cpu = check->peer ? failed_prerequisite(run, check, run->platform->boot_cpu) : NULL;
    const char *cause = NULL;

    for_each_cpu (cpu, able) {
        cause = on_boot_cpu ? on_boot_cpu : failed_prerequisite(run, check, cpu);
        core_type_of(run, cpu)->root_cause[position] = cause;
        if (!cause)
            cpu_set_add(unblocked, cpu);
    }
    return cpu_set_count(unblocked) ? NULL : cause;
}

static void remember(const struct run *run, unsigned position, unsigned cpu, enum outcome outcome)
{
    struct core_type *type = core_type_of(run, cpu);

    type->advised[position] |= outcome == OUTCOME_ADVISORY;
    if (outcome >= OUTCOME_ERROR)
        type->root_cause[position] = run->registry.checks[position]->name;
}

static void decide(const struct run *run, unsigned position, struct fold *fold)
{
    static struct result result;
    const struct check *check = run->registry.checks[position];
    struct cpu_set able = {0}, cpus = {0};
    const char *unmet = find_able_cpus(run, check, &able);
    const char *blamed = find_unblocked_cpus(run, position, &able, &cpus);

    if (unmet || blamed) {
        fold->result.outcome = OUTCOME_SKIP;
        format(fold->result.message, sizeof(fold->result.message), unmet ? "%s" : "%s failed",
               unmet ? unmet : blamed);
        return;
    }
    report_comment("run", "%s", check->name);
    if (platform_stopped_in(run->platform, check->name)) {
        result_begin(&fold->result, false);
        expect_that(REQUIRED, false, "the check ends", "a hang or a reset",
                    "two earlier boots stopped in this check, so it was not run again");
        for_each_cpu (cpu, &cpus)
            remember(run, position, cpu, OUTCOME_FAIL);
        return;
    }
    if (check->announcement)
        report_comment("note", "%s", check->announcement);
    for_each_cpu (cpu, &cpus) {
        run_on_cpu(run, check, cpu, &result);
        if ((result.outcome == OUTCOME_FAIL || result.outcome == OUTCOME_ADVISORY) &&
            run->subject->review_finding)
            run->subject->review_finding(check, run->subject->pmu_of(cpu), result.outcome);
        remember(run, position, cpu, result.outcome);
        fold_in(fold, &result, cpu);
    }
}

/* CPUs are named where they differ, and for a finding wherever more than one runs checks. */
static bool names_cpus(const struct run *run, const struct check *check, const struct fold *fold)
{
    unsigned chosen = cpu_set_count(&run->subject->chosen);

    if (!fold->attempts || check->boot_cpu_only)
        return false;
    if (fold->result.outcome > OUTCOME_PASS)
        return chosen > 1 || check->peer || check->before_init;
    return !check->peer && !check->before_init && cpu_set_count(&fold->cpus) != chosen;
}

void runner_run(const struct run *run, struct tally *tally)
{
    static struct fold fold;
    unsigned total = count_selected(run), number = 0;

    options = *run->options;
    options.tsc_hz = run->platform->tsc_hz;
    tally->partial = options.only[0] || options.skip[0] || !options.counting || options.script;
    core_type_count = 0;
    memset(&lost_cpus, 0, sizeof(lost_cpus));
    for (unsigned i = 0; i < run->registry.count; i++) {
        const struct check *check = run->registry.checks[i];
        char cpus[RESULT_TEXT_SIZE];

        if (!selected(run, check))
            continue;
        memset(&fold, 0, sizeof(fold));
        if (run->platform->check_starting)
            run->platform->check_starting(++number, total);
        decide(run, i, &fold);
        report_result(check, &fold.result,
                      names_cpus(run, check, &fold) ? cpu_set_format(&fold.cpus, cpus, sizeof(cpus)) : NULL,
                      options.verbose, tally);
        if (run->platform->check_finished)
            run->platform->check_finished(check, &fold.result);
    }
}
