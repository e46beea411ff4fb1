#include "pmu/cpu/errata_table.h"

#include "pmu/cpu/pmu.h"

/* The microarchitectures whose lists were read. A server part is taken to share the errata of its core. */
enum errata_list {
    UNLISTED,
    NEHALEM,
    WESTMERE,
    SANDY_BRIDGE,
    IVY_BRIDGE,
    HASWELL,
    BROADWELL,
    SKYLAKE,
    K10,
    JAGUAR,
    ZEN,
    ZEN_2,
    ZEN_3,
    ERRATA_LISTS
};

enum setting {
    ANYWHERE,      /* counts and records come from the silicon in a guest too */
    WITH_SMT,      /* the same; a guest cannot know whether its host has SMT on */
    ON_BARE_METAL, /* a hypervisor emulates what this spoils, and so answers for it */
};

static const struct {
    enum setting setting;
    const char *symptom;
    char numbers[ERRATA_LISTS][8];
} table[] = {
#define ERRATUM(id, setting, quirk, symptom, handling, ...)                                                  \
    [ERRATUM_##id] = {setting, symptom, {__VA_ARGS__}},
#include "pmu/cpu/errata.def"
};

static enum errata_list errata_list_of(const struct identity *identity)
{
    static const uint8_t westmere[] = {0x25, 0x2c, 0x2f, 0}, ivy_bridge[] = {0x3a, 0x3e, 0};
    static const uint8_t lists[] = {
        [UARCH_NEHALEM] = NEHALEM, [UARCH_SANDY_BRIDGE] = SANDY_BRIDGE,
        [UARCH_HASWELL] = HASWELL, [UARCH_BROADWELL] = BROADWELL,
        [UARCH_SKYLAKE] = SKYLAKE, [UARCH_JAGUAR] = JAGUAR,
        [UARCH_ZEN] = ZEN,         [UARCH_ZEN2] = ZEN_2,
        [UARCH_ZEN3] = ZEN_3,      [UARCH_K10] = K10,
    };

    if (identity_is_intel_model(identity, westmere))
        return WESTMERE;
    if (identity_is_intel_model(identity, ivy_bridge))
        return IVY_BRIDGE;
    return identity->uarch < ARRAY_SIZE(lists) ? lists[identity->uarch] : UNLISTED;
}

const char *erratum_number(const struct pmu *pmu, enum erratum erratum)
{
    const char *number = table[erratum].numbers[errata_list_of(&pmu->identity)];
    enum setting setting = table[erratum].setting;
    /* With SMT off, a thread has its sibling's four counters too. */
    bool shows = pmu->identity.virtual_machine ? setting != ON_BARE_METAL
                                               : setting != WITH_SMT || bits_count(pmu->general) <= 4;

    return *number && shows ? number : NULL;
}

const char *erratum_symptom(enum erratum erratum)
{
    return table[erratum].symptom;
}
