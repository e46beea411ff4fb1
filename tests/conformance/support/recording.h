/* One LBR recording of a workload, and its comparison with the branches that really ran. */
#pragma once

#include "lib/runner/result.h"
#include "pmu/cpu/pmu.h"
#include "pmu/lbr/lbr.h"
#include "tests/conformance/support/branch_workloads.h"
#include "tests/conformance/support/lbr_needs.h"
#include "tests/conformance/support/retry.h"

/* Intel has one section for the legacy stacks, and another for architectural LBR. */
#define MANUALS_LBR                                                                                          \
    "Intel SDM vol. 3, LBR Stack and Logged Operations; AMD APM vol. 2, Recording Control Transfers and Last Branch Record Stack: "
#define MANUALS_FILTERS                                                                                      \
    "Intel SDM vol. 3, Filtering of Last Branch Records, Branch Type Enabling and Filtering, and CPL Filtering; AMD APM vol. 2, Last Branch Stack Registers: "
#define LINUX_LBR "Linux arch/x86/events/intel/lbr.c: "

/* Where lbr.high-half maps the branch workloads. */
#define BRANCH_CODE_ALIAS      UINT64_C(0xffffffff80000000)
#define BRANCH_CODE_ALIAS_SIZE (UINT64_C(2) * PAGE_SIZE)

struct recording {
    struct lbr lbr;
    struct lbr_config config;
    window_body *body; /* its context is the msr_step that stops the recorder */
    uint64_t argument;
    struct path path;
    bool ignores_older; /* the stack may hold anything below the path */
    struct lbr_stack stack;
};

/* Each sets the body, its argument and the path. */
void recording_set_chain(struct recording *recording, const struct branch_site *sites, uint64_t start,
                         unsigned iterations);
void recording_set_plain_chain(struct recording *recording, unsigned iterations);
void recording_set_one_branch(struct recording *recording, enum branch_type type);

/* Enough iterations to go once round the stack, and a little further. */
unsigned iterations_to_wrap(const struct lbr *lbr);

/* Runs once, and says whether the stack then holds the path. */
bool recording_run(struct recording *recording);
bool recording_matches(const struct recording *recording);

/* The newest record of the stack that begins at this site, or NULL. */
const struct branch *recording_find(const struct recording *recording, const struct branch_site *site);

/* recording_run(), or its like for BTS. */
typedef bool recording_method(const struct pmu *pmu, struct recording *recording);

/* Expects the mispredict flag on some jump to a random target, and not on every branch of a warm loop. */
void expect_mispredictions(const struct pmu *pmu, enum strength strength, struct recording *recording,
                           recording_method *record);

/* Compares what is in the stack now. No address that is not the payload's is ever shown. */
bool expect_stack(enum strength strength, const struct recording *recording, const char *what);

/* Records until the stack holds the path, or the attempts are used up. The second then compares. */
void recording_retry(struct recording *recording);
bool expect_recording(enum strength strength, struct recording *recording, const char *what);

static inline enum strength lbr_strength(const struct lbr *lbr)
{
    return lbr->unverified ? ADVISED : REQUIRED;
}

/* On silicon CPUID runs microcode, which LbrExtV2 may record, and which Core 2 counts as a branch. */
static inline enum strength lbr_strength_with_cpuid(const struct pmu *pmu, const struct lbr *lbr)
{
    bool may_record = lbr->kind == LBR_AMD_V2 || pmu->errata.cpuid_is_a_branch;

    return may_record && !pmu->identity.virtual_machine ? ADVISED : lbr_strength(lbr);
}

#define RFLAGS_TF BIT(8)

/* A hypervisor may drop DEBUGCTL's bits, or inject #DB without its side effects. Centaur has no manual. */
static inline enum strength debug_strength(const struct pmu *pmu)
{
    return pmu->identity.virtual_machine || pmu->identity.vendor == VENDOR_CENTAUR ? ADVISED : REQUIRED;
}
