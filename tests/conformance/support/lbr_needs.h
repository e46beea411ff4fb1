/* What checks need in order to record branches. */
#pragma once

#include "lib/runner/check.h"
#include "pmu/lbr/caps.h"
#include "tests/conformance/support/retry.h"

/* Enumerated, whether or not it works. */
extern const struct need need_lbr_offered, need_lbr_stack, need_architectural_lbr, need_bts_offered;
/* Skipped if lbr.chain or bts.chain failed. On AMD, need_lbr may mean no more than the one pair. */
extern const struct need need_lbr, need_lbr_ring_filter, need_lbr_type_filter, need_lbr_call_stack;
extern const struct need need_lbr_freeze, need_bts, need_bts_ring_filter;

/*
 * Fills in the recorder for a check that has one of the LBR needs. Only a probe can tell the stack of an
 * unknown model, or whether a hypervisor passes AMD's pair through. False, with a skip, if there is none.
 */
bool lbr_available(const struct pmu *pmu, struct lbr *lbr);

/* Whether turning AMD's pair on makes it record anything. */
bool lbr_amd_pair_responds(void);

/* Whether the stack records a plain loop. It is left stopped. */
bool lbr_works(const struct lbr *lbr);

/* A busy host has been seen to spoil every second attempt. */
#define LBR_MOST_ATTEMPTS 24
#define LBR_BUSY_HOST                                                                                        \
    "Known of KVM on a busy host: it empties a stack that is not recording when the vCPU is descheduled."

/* Whether KVM has given a stopped stack back to its host. That may come halfway through a reading. */
bool lbr_was_released(const struct pmu *pmu, const struct lbr *lbr);

/* As in retry.h, but an attempt that leaves a legacy stack empty does not count, up to a limit. Past that,
 * on a host that has been seen to take the stack only at times, the check's findings are advisories. */
bool lbr_retry_until(struct retry *retry, const struct lbr *lbr, bool right);
bool lbr_retry_while(struct retry *retry, const struct lbr *lbr, bool not_right);
