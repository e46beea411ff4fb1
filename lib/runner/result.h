/*
 * How a check says what it saw. A comparison that does not hold is a finding, and the check goes on; each
 * returns whether it held. The pattern says which case this is, and is formatted only for a finding.
 * A check that compares nothing and does not skip ends as an error, unless it only measures.
 */
#pragma once

#include "lib/base/bits.h"
#include "lib/base/format.h"

/* In order of severity. A check ends with the worst that it had. */
enum outcome {
    OUTCOME_NONE,
    OUTCOME_SKIP,
    OUTCOME_PASS,
    OUTCOME_ADVISORY,
    OUTCOME_ERROR,
    OUTCOME_FAIL
};

enum strength {
    REQUIRED, /* promised by the enumeration and required by the manual: a failure */
    ADVISED,  /* legal but harmful, or resting on an unverified fact: an advisory */
};

#define UNBOUNDED UINT64_MAX

/* Register values and addresses, shown in hexadecimal. */
bool expect_value(enum strength strength, uint64_t expected, uint64_t observed, const char *pattern, ...)
    PRINTF_LIKE(4);
/* Counts from `least` to `most` inclusive, shown in decimal. */
bool expect_count(enum strength strength, uint64_t least, uint64_t most, uint64_t observed,
                  const char *pattern, ...) PRINTF_LIKE(5);
/* Exception vectors, or NO_FAULT. */
bool expect_vector(enum strength strength, int expected, int observed, const char *pattern, ...)
    PRINTF_LIKE(4);
/* Anything else, in words. `otherwise` is what was observed if the condition does not hold. */
bool expect_that(enum strength strength, bool holds, const char *expected, const char *otherwise,
                 const char *pattern, ...) PRINTF_LIKE(5);

/* The check is skipped for this reason, even if other cases passed. Only a finding overrides it. */
void result_skip(const char *pattern, ...) PRINTF_LIKE(1);
/* For a sweep that may turn out empty: the reason to skip if the check ends with nothing compared. */
void result_skip_if_no_cases(const char *reason);
/*
 * A case that the enumeration promises could not be set up, or left no evidence. The check goes on, and each
 * reason is listed once under `skipped-cases`. With nothing compared, they are why the check is skipped.
 */
void result_skip_case(const char *pattern, ...) PRINTF_LIKE(1);
/* Adds to `forgiven-attempts`: wrong attempts that are not reported, because a retry was right. */
void result_forgive(unsigned attempts);
/* The check could not reach a result. */
void result_error(const char *pattern, ...) PRINTF_LIKE(1);

/* Measurements, under keys in lower case with hyphens. A key is copied, and its last value stands. */
void result_measure(const char *key, uint64_t value);
void result_note(const char *key, const char *pattern, ...) PRINTF_LIKE(2);
/* Adds to a number, which starts at 0. */
void result_add(const char *key, uint64_t amount);

/* Replaces the check's impact for the findings that follow. The text must outlive the check. */
void result_set_impact(const char *impact);
/* The same, where the subject has been disturbed so much that no finding from here on can be a failure. */
void result_only_advise(const char *impact);

/*
 * If the next comparison does not hold, that is an advisory which names this erratum, whatever its strength.
 * Each erratum is reported once, after any other finding, and result_findings() leaves it out, so that it
 * hides nothing. The texts must outlive the check.
 */
void result_blame_erratum(const char *number, const char *symptom);

/* Lets a sweep stop early once it has made its point. */
unsigned result_findings(void);

/* The notes of a failure on bare metal, which the screen shows too. */
#define RESULT_CONFIRMED_BY "confirmed-by"
#define RESULT_WHAT_NEXT    "what-next"

/* For a check that makes its own trace. The text must outlive the check. */
void result_set_trace(const char *trace);

#define RESULT_TEXT_SIZE  240
#define RESULT_TRACE_SIZE (30 * 1024)

struct result {
    enum outcome outcome;
    bool advisory_at_worst;
    unsigned cases, findings;
    /* The first of the worst findings. With none: the last comparison, or the reason to skip. */
    char message[RESULT_TEXT_SIZE], expected[RESULT_TEXT_SIZE], observed[RESULT_TEXT_SIZE];
    const char *impact;
    const char *trace;                /* that finding's steps, with "; " between them, or NULL */
    const char *no_script;            /* why they do not reproduce it, or NULL */
    char others[3][RESULT_TEXT_SIZE]; /* the next findings, a line each */
    struct measurement {
        char key[32];
        char text[RESULT_TEXT_SIZE];
        bool is_number;
        uint64_t number;
    } measurements[16];
    unsigned measurement_count;
};

/* For the runner: the functions above fill in `result` between these two calls. */
void result_begin(struct result *result, bool advisory_at_worst);
void result_end(void);

/* Afterwards: an erratum has left the subject in a state that would explain any finding. */
void result_lower_for_erratum(const char *number, const char *symptom);
