/*
 * Departures from the healthy model. A fault is a defect, and a quirk is legal variation. Each is a row in a
 * .def file under faults/ or quirks/, and acts where code asks `if (fault(ID))` or `if (quirk(ID))`.
 * Only code under faults/ should ask for a fault.
 */
#pragma once

#include "lib/base/bits.h"
#include "model/registry.h"

struct cpu;

struct variation {
    const char *name;
    bool on;
};

/* Each .def file is compiled by itself, so a misspelt or repeated ID is an error when linking. */
#define VARIATION(kind, symbol, name)                                                                        \
    struct variation symbol = {name, false};                                                                 \
    REGISTER(kind, symbol);
#define FAULT(id, name, profile, checks, description) VARIATION(REGISTRY_FAULT, fault_##id, name)
#define QUIRK(id, name, description)                  VARIATION(REGISTRY_QUIRK, quirk_##id, name)

#define quirk(id)                                                                                            \
    ({                                                                                                       \
        extern struct variation quirk_##id __attribute__((visibility("hidden")));                            \
        quirk_##id.on;                                                                                       \
    })

struct fault_use {
    const struct variation *fault;
    const char *source;
};

#define fault(id)                                                                                            \
    ({                                                                                                       \
        extern struct variation fault_##id __attribute__((visibility("hidden")));                            \
        static struct fault_use use = {&fault_##id, __FILE__};                                               \
        REGISTER(REGISTRY_FAULT_USE, use);                                                                   \
        fault_##id.on;                                                                                       \
    })

/* Whether this source file asks for a fault that is on. */
bool faults_any_used_in(const char *source);

/* Turns on a comma-separated list of names, "all" or "none", and the rest of that kind off. */
void variations_select(enum registry_kind kind, const char *names);

bool variations_any(enum registry_kind kind);

/* For the `is_present` of a unit that only quirks need. */
static inline bool quirks_present(const struct cpu *cpu)
{
    (void)cpu;
    return variations_any(REGISTRY_QUIRK);
}

/* A number below `limit`, from a stream that depends only on the run's seed and the CPU's number. */
uint64_t random_below(struct cpu *cpu, uint64_t limit);
bool random_one_in(struct cpu *cpu, uint64_t odds);
