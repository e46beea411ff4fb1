/*
 * By ERRATUM_STOP_AT_WRAP_JAMS, a counter that is stopped on its wrap by chance, as it may be under Linux,
 * keeps its status bit until reset. The bit, and the PMIs and records that may repeat, then upset any check
 * that meets them.
 */
#pragma once

#include "pmu/cpu/pmu.h"

/* pmu_reset() and pmu_stop(), which also watch what the check between them does. */
void jam_reset_pmu(const struct pmu *pmu);
void jam_stop_pmu(const struct pmu *pmu);

/* Whether the last check left a bit stuck, and had read the status, unmasked LVTPC or enabled PEBS. */
bool jam_upset_check(const struct pmu *pmu);
