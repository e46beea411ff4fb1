#include "tests/conformance/support/observed.h"

#include "lib/runner/check.h"

struct observed_host observed_host;

/* A free slot is all zero, and so serves any core type that has none yet. */
static struct slot {
    const struct pmu *pmu;
    struct observed observed;
} slots[CORE_TYPE_LIMIT];

static struct slot *slot_of(const struct pmu *pmu)
{
    struct slot *slot = slots;

    while (slot->pmu && slot->pmu != pmu && slot < &slots[CORE_TYPE_LIMIT - 1])
        slot++;
    return slot;
}

const struct observed *observed_on(const struct pmu *pmu)
{
    return &slot_of(pmu)->observed;
}

struct observed *observed_update(const struct pmu *pmu)
{
    struct slot *slot = slot_of(pmu);

    slot->pmu = pmu;
    return &slot->observed;
}
