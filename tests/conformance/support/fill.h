/* Gives the whole PMU something to lose. It uses no result.h, so a second CPU may call it. */
#pragma once

#include "pmu/cpu/pmu.h"

/*
 * Stops the PMU, and leaves a value of its own in each register of the table that takes one, and real records
 * in the LBR stack. The other `variant`, of 0 and 1, differs in every bit that is free to.
 */
void fill_registers(const struct pmu *pmu, unsigned variant);

/* Variant 0, with an architectural stack at its least depth, since it comes out of reset at its greatest. */
void fill_registers_shallow(const struct pmu *pmu);

/* Whether both units of IBS are offered, and answer. */
bool fill_has_ibs(const struct pmu *pmu);

/* After either: leaves both units of IBS stopped, each with a sample that waits to be read. */
void fill_ibs_samples(const struct pmu *pmu);

/* The stack that is safe to use: its depth is 0 if none is offered, or if its registers do not answer. */
struct lbr fill_usable_lbr(const struct pmu *pmu);
