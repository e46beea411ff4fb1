#pragma once

#include "pmu/script/step.h"

/* The trace's entry at `position` as a step, done unless its reading is withheld. False if it is no step. */
bool step_from_trace(uint64_t position, struct step *step);

bool step_reads_or_clears_lbr_entry(const struct step *step);
