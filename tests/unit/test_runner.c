/* Selection, prerequisites, folding over CPUs and the report, with checks that run on the host. */
#include "lib/base/string.h"
#include "lib/runner/attempt.h"
#include "tests/unit/unit.h"

static char report[8192];
static unsigned current_cpu, silent_cpu, first_of_second_type, attempts;
static const char *refusal_text;
static struct options options;
static struct platform platform;
static struct subject subject;

bool attempt_check(const struct run *run UNUSED, const struct check *check, unsigned cpu,
                   struct result *result)
{
    current_cpu = cpu;
    attempts++;
    result_begin(result, check->kind != CHECK_VERDICT);
    if (cpu == silent_cpu)
        expect_that(REQUIRED, false, "an answer", "none", "CPU %u", cpu);
    else
        check->run(NULL);
    result_end();
    return cpu != silent_cpu;
}

static void write_line(const char *line)
{
    format_append(report, sizeof(report), "%s\n", line);
}

static void starting(unsigned number, unsigned total)
{
    assert_in_range(number, 1, total);
}

static void finished(const struct check *check, const struct result *result)
{
    assert_non_null(check);
    assert_int_not_equal(result->outcome, OUTCOME_NONE);
}

static const struct pmu *pmu_of(unsigned cpu)
{
    static const uint64_t types[2];

    return (const struct pmu *)&types[cpu >= first_of_second_type];
}

static const char *refusal(void)
{
    return refusal_text;
}

void unit_set_up(void)
{
    report[0] = '\0';
    attempts = 0;
    refusal_text = NULL;
    silent_cpu = first_of_second_type = CPU_LIMIT;
    options = (struct options){.effort = 1, .counting = true};
    platform = (struct platform){
        .write_line = write_line, .check_starting = starting, .check_finished = finished, .refusal = refusal};
    subject = (struct subject){.chosen = {{1}}, .pmu_of = pmu_of};
}

static struct run run_of(const struct check *checks, unsigned count)
{
    static const struct check *table[8];
    struct run run = {{table, count}, &options, &platform, &subject};

    for (unsigned i = 0; i < count; i++)
        table[i] = &checks[i];
    registry_sort(&run.registry);
    return run;
}

static enum verdict run_all(const struct check *checks, unsigned count)
{
    struct run run = run_of(checks, count);
    struct tally tally = {0};

    report_begin(&platform);
    runner_run(&run, &tally);
    return report_end(&tally, true);
}

static void assert_reported(const char *text)
{
    if (!strstr(report, text))
        fail_msg("no \"%s\" in:\n%s", text, report);
}

#define BODY(name, ...)                                                                                      \
    static void name(const struct pmu *pmu)                                                                  \
    {                                                                                                        \
        (void)pmu;                                                                                           \
        __VA_ARGS__;                                                                                         \
    }

BODY(passes, expect_count(REQUIRED, 3, 5, 4, "fine"))
BODY(fails, expect_value(REQUIRED, 1, 2, "wrong"))
BODY(says_nothing, )
BODY(skips, result_skip("not here"))
BODY(skips_in_part, passes(NULL); result_skip("no evidence"))
BODY(sweeps, result_skip_if_no_cases("empty"); if (current_cpu) passes(NULL))
BODY(only_notes, result_forgive(1); result_measure("seed", 1))
BODY(skips_cases, result_skip_case("no %s", "SMI"); result_skip_case("no commit"); result_skip_case("no SMI");
     if (current_cpu) passes(NULL))
BODY(fails_on_some, expect_count(REQUIRED, 0, 1, current_cpu % 4, "cpu"))
BODY(gets_worse, expect_value(ADVISED, 1, 2, "mild"); expect_vector(REQUIRED, 13, -1, "a \"b\"\\\n\xff"))

TEST(a_pass_shows_its_cases)
{
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = passes}, 1), VERDICT_PASS);
    assert_string_equal(report,
                        "TAP version 13\n# format: 1\n# run: msr.a\nok 1 - msr.a\n  ---\n"
                        "  cases: 1\n  ...\n"
                        "# checksum: d5a216fb\n1..1\n# lines: 9\n# checksum: b99dc4e9\n" /* from zlib */
                        "# verdict: PASS (1 passed, 0 failed, 0 advisory, 0 skipped)\n");
}

TEST(passes_make_room_for_long_findings)
{
    static char rule[900];
    const struct check checks[] = {{.name = "enum.a", .run = passes},
                                   {.name = "msr.a", .run = fails, .rule = rule, .impact = rule},
                                   {.name = "msr.b", .run = fails, .rule = rule},
                                   {.name = "pmi.a", .run = passes},
                                   {.name = "pmi.b", .run = skips_cases}};

    memset(rule, 'x', sizeof(rule) - 1);
    subject.chosen.words[0] = BIT(1);
    run_all(checks, ARRAY_SIZE(checks));
    assert_reported("ok 1 - enum.a\n  ---\n  cases: 1\n");
    assert_reported("ok 4 - pmi.a\n# run: pmi.b\nok 5 - pmi.b\n  ---\n  skipped-cases: ");
    report[0] = '\0';
    options.verbose = true;
    run_all(checks, ARRAY_SIZE(checks));
    assert_reported("  cases: 1\n  skipped-cases: ");
}

TEST(a_pass_shows_its_values_only_on_request)
{
    run_all(&(struct check){.name = "msr.a", .run = passes}, 1);
    assert_null(strstr(report, "observed"));
    options.verbose = true;
    run_all(&(struct check){.name = "msr.a", .run = passes}, 1);
    assert_reported("  expected: \"3 to 5\"\n  observed: \"4\"\n");
}

TEST(a_narrowed_run_is_partial)
{
    options.counting = false;
    run_all(&(struct check){.name = "msr.a", .run = passes}, 1);
    assert_reported("0 skipped), partial\n");
}

TEST(the_heaviest_finding_leads_and_stays_text)
{
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = gets_worse}, 1), VERDICT_FAIL);
    assert_reported(
        "  message: \"a \\\"b\\\"\\\\\\x0a\\xff\"\n  expected: \"#GP\"\n  observed: \"no fault\"\n");
    assert_reported("  findings: 2\n  also-1: \"mild: expected 0x1, observed 0x2\"\n");
}

TEST(an_advisory_check_cannot_fail)
{
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = fails, .kind = CHECK_ADVISORY}, 1),
                     VERDICT_PASS);
    assert_reported("not ok 1 - msr.a # TODO advisory\n");
}

TEST(no_evidence_is_no_pass)
{
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = says_nothing}, 1), VERDICT_INCOMPLETE);
    assert_reported("  outcome: \"error\"\n");
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = skips}, 1), VERDICT_INCOMPLETE);
    assert_reported("ok 1 - msr.a # SKIP not here\n");
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = only_notes}, 1), VERDICT_INCOMPLETE);
}

TEST(each_reason_to_skip_a_case_is_named_once)
{
    const struct check check = {.name = "msr.a", .run = skips_cases};

    run_all(&check, 1);
    assert_reported("ok 1 - msr.a # SKIP no SMI; no commit\n");
    subject.chosen.words[0] = 0x2;
    assert_int_equal(run_all(&check, 1), VERDICT_PASS);
    assert_reported("  cases: 1\n  skipped-cases: \"no SMI; no commit\"\n");
}

static const struct check chain[] = {
    {.name = "pmi.c", .run = passes, .after = "msr.b", .file = "a"},
    {.name = "msr.b", .run = passes, .after = "msr.root", .file = "a"},
    {.name = "msr.root", .run = fails, .file = "z"},
};

TEST(one_cause_gives_one_finding)
{
    assert_int_equal(run_all(chain, 3), VERDICT_FAIL);
    assert_reported("not ok 1 - msr.root\n");
    assert_reported("ok 2 - msr.b # SKIP msr.root failed\nok 3 - pmi.c # SKIP msr.root failed\n");
}

TEST(a_failure_skips_dependents_on_its_own_core_type_only)
{
    const struct check checks[] = {{.name = "msr.a", .run = fails_on_some},
                                   {.name = "pmi.b", .run = passes, .after = "msr.a"},
                                   {.name = "lbr.c", .run = passes, .after = "pmi.b"}};

    subject.chosen.words[0] = 0x17;
    first_of_second_type = 2;
    assert_int_equal(run_all(checks, 3), VERDICT_FAIL);
    assert_int_equal(attempts, 4 + 2 + 2);
    assert_reported("  cpus: \"0-1\"\n");
}

TEST(an_advisory_skips_only_dependents_that_heed_it)
{
    const struct check checks[] = {
        {.name = "msr.a", .run = fails, .kind = CHECK_ADVISORY},
        {.name = "pmi.b", .run = passes, .after = "msr.a"},
        {.name = "lbr.c", .run = passes, .after = "msr.a", .heeds_advisory = true}};

    run_all(checks, 3);
    assert_reported("ok 2 - pmi.b\n");
    assert_reported("ok 3 - lbr.c # SKIP msr.a failed\n");
}

TEST(a_skip_stands_over_passes_unless_it_is_for_no_cases)
{
    const struct check checks[] = {{.name = "msr.a", .run = skips_in_part}, {.name = "pmi.b", .run = sweeps}};

    run_all(checks, 2);
    assert_reported("ok 1 - msr.a # SKIP no evidence\n");
    assert_reported("ok 2 - pmi.b # SKIP empty\n");
    subject.chosen.words[0] = 0x2;
    run_all(checks, 2);
    assert_reported("ok 2 - pmi.b\n");
}

TEST(a_prerequisite_that_is_left_out_skips_nothing)
{
    format(options.skip, sizeof(options.skip), "*.root");
    assert_int_equal(run_all(chain, 3), VERDICT_PASS);
    assert_int_equal(attempts, 2);
}

TEST(a_pattern_must_match)
{
    struct run run = run_of(chain, 3);
    char cause[200];

    format(options.only, sizeof(options.only), "msr.*,lbr.*,pmi.c");
    assert_false(runner_check_selection(&run, cause, sizeof(cause)));
    assert_non_null(strstr(cause, "'lbr.*' matches no check"));
    format(options.only, sizeof(options.only), "msr.*");
    assert_true(runner_check_selection(&run, cause, sizeof(cause)));
    format(options.skip, sizeof(options.skip), "m*");
    assert_false(runner_check_selection(&run, cause, sizeof(cause)));
}

TEST(results_fold_and_name_the_cpus_that_differ)
{
    const struct check checks[] = {{.name = "msr.a", .run = fails_on_some}, {.name = "pmi.b", .run = passes}};

    subject.chosen.words[0] = 0xff;
    assert_int_equal(run_all(checks, 2), VERDICT_FAIL);
    assert_reported("  cpus: \"2-3,6-7\"\n");
    assert_reported("ok 2 - pmi.b\n  ---\n  cases: 1\n  ...\n");
}

TEST(a_cpu_that_hangs_is_not_asked_again)
{
    const struct check checks[] = {{.name = "msr.a", .run = passes}, {.name = "pmi.b", .run = passes}};

    subject.chosen.words[0] = 0x7;
    silent_cpu = 1;
    assert_int_equal(run_all(checks, 2), VERDICT_FAIL);
    assert_int_equal(attempts, 5);
    assert_reported("  cpus: \"0,2\"\n");
}

TEST(a_cpu_that_the_firmware_refuses_is_no_finding)
{
    const struct check checks[] = {{.name = "msr.a", .run = passes}, {.name = "pmi.b", .run = passes}};

    subject.chosen.words[0] = 0x7;
    silent_cpu = 1;
    refusal_text = "not now";
    assert_int_equal(run_all(checks, 2), VERDICT_PASS);
    assert_int_equal(attempts, 6);
    assert_reported("  cpus: \"0,2\"\n");
}

TEST(a_check_that_killed_a_boot_is_a_finding)
{
    platform.fatal_checks = (const char *const[]){"msr.a", NULL};
    assert_int_equal(run_all(&(struct check){.name = "msr.a", .run = passes}, 1), VERDICT_FAIL);
    assert_int_equal(attempts, 0);
}
