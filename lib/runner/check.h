/* How a check is declared. docs/writing-a-check.md walks through one. */
#pragma once

#include "lib/runner/options.h"

struct pmu;

/* How many different PMUs one machine's CPUs may have. */
#define CORE_TYPE_LIMIT 8

/* Something without which a check is skipped. */
struct need {
    const char *name; /* for the list of checks */
    /* Why the need is not met, or NULL. It may not touch the hardware. */
    const char *(*unmet)(const struct pmu *pmu, const struct options *options);
    const char *after;          /* as in struct check */
    bool heeds_advisory;        /* likewise */
    const struct need *implies; /* a need that is asked first */
};

/*
 * Defines a need with one condition, an expression in `pmu` and `options`. The remaining arguments
 * initialise struct need.
 */
#define NEED(variable, condition, reason, ...)                                                               \
    static const char *variable##_unmet(const struct pmu *pmu, const struct options *options)                \
    {                                                                                                        \
        (void)pmu;                                                                                           \
        (void)options;                                                                                       \
        return (condition) ? NULL : (reason);                                                                \
    }                                                                                                        \
    const struct need variable = {.unmet = variable##_unmet, __VA_ARGS__}

enum check_kind {
    CHECK_VERDICT,
    CHECK_ADVISORY,    /* the runner lowers any failure of it to an advisory */
    CHECK_MEASUREMENT, /* only reports figures */
};

struct check {
    const char *name;
    const char *rule;         /* the source, and what it requires */
    const char *impact;       /* what breaks, and what to try */
    const char *announcement; /* for a check that is silent for long: a "# note:" line as it starts */
    const struct need *needs[3];
    /* A check of this group or an earlier one. This one is skipped on the core types where that failed. */
    const char *after;
    /* Starts with every counter stopped and zero, LVTPC masked, and interrupts off. */
    void (*run)(const struct pmu *pmu);
    /* Runs on a second CPU while `run` has the boot CPU. It may not use result.h. */
    void (*peer)(const struct pmu *pmu);
    /*
     * Runs on a second CPU, whose registers are then not restored. It is woken again, as a rule by INIT, and
     * `run` finds there whatever has lasted. This may not use result.h.
     */
    void (*before_init)(const struct pmu *pmu);
    const char *file;
    uint16_t line;
    uint8_t kind;        /* enum check_kind */
    bool heeds_advisory; /* an advisory of `after` counts as a failure too */
    bool boot_cpu_only;
    bool peer_on_other_core; /* runs once with a core that shares L2, L3, the package, or nothing */
};

/* Declares the check that `function` carries out. The remaining arguments initialise struct check. */
#define CHECK(function, ...)                                                                                 \
    static const struct check function##_check = {                                                           \
        .run = (function), .file = __FILE__, .line = __LINE__, __VA_ARGS__};                                 \
    static const struct check *function##_entry __attribute__((used, section(".checks"))) = &function##_check

/* The options of the run that is under way. */
const struct options *check_options(void);

/* The reason to skip the check, from the most basic need that is not met, or NULL. */
const char *check_unmet_need(const struct check *check, const struct pmu *pmu, const struct options *options);
