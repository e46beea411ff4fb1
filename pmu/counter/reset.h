/* Brings the PMU to a known state. Neither function trusts any register, and neither ends the check. */
#pragma once

#include "pmu/cpu/pmu.h"

/* Stops and zeroes every counter, clears the status, and masks LVTPC. */
void pmu_reset(const struct pmu *pmu);

/* Stops everything that can count, record or interrupt, and clears the status that the check has set. */
void pmu_stop(const struct pmu *pmu);
