/* Which counter an RDPMC index reads, while nothing counts. */
#include "lib/x86/msr.h"
#include "pmu/counter/counter.h"
#include "tests/conformance/support/needs.h"
#include "tests/conformance/support/reserved.h"

#define RDPMC_FAST 0x80000000U
/* Beyond AMD's cache and fabric counters too. */
#define FAR_INDEX 64
/* From here up, AMD's silicon numbers those counters. */
#define AMD_UNCORE_INDEX 6
/* VMware's pseudo-counter, which KVM can offer too. */
#define VMWARE_TYPE 0x10000

static void values(const struct pmu *pmu)
{
    static const uint64_t patterns[] = {0x7654321, 0x80000000, UINT64_C(0xa5c3deadbeef), ~UINT64_C(0xff)};

    for (unsigned i = 0; i < ARRAY_SIZE(patterns) && !result_findings(); i++) {
        /* All are written first, so that an index which reads a neighbour shows. */
        for_each_bit (counter, pmu->counters)
            counter_write(pmu, counter, patterns[i] + counter);
        for_each_bit (counter, pmu->counters) {
            uint64_t value = 0;

            if (expect_vector(REQUIRED, NO_FAULT, msr_rdpmc(counter_rdpmc_index(counter), &value),
                              "RDPMC of " COUNTER_FORMAT, COUNTER_NAME(counter)))
                expect_value(REQUIRED, counter_read(pmu, counter), value,
                             "RDPMC of " COUNTER_FORMAT " against RDMSR", COUNTER_NAME(counter));
        }
    }
}
CHECK(
    values, .name = "rdpmc.values", .needs = {&need_registers}, .after = "rdpmc.vector",
    .rule =
        "Intel SDM vol. 2, RDPMC; AMD APM vol. 2, Performance Counter MSRs: it returns the counter that ECX selects, at its full width.",
    .impact = "Linux reads every counter this way, so all of perf's counts are wrong.");

static bool expect_no_counter(enum strength strength, uint32_t index)
{
    uint64_t value = 0;
    int vector = msr_rdpmc(index, &value);

    return expect_vector(strength, VECTOR_GP, vector, "RDPMC with ECX=%#x, which names no counter, gave %#lx",
                         index, value);
}

/* Every number up to FAR_INDEX that names no counter, and each higher bit of ECX[15:0], which must not alias.
 */
static void sweep_index(const struct pmu *pmu, uint32_t type)
{
    uint64_t present = pmu->counters | (pmu->kind == PMU_INTEL ? pmu->errata.unlisted_counters : 0);
    uint64_t numbers = ~(type ? present >> COUNTER_FIXED(0) : present & bits_mask(COUNTER_FIXED(0)));

    if (pmu->kind == PMU_AMD && !pmu->identity.virtual_machine)
        numbers &= bits_mask(AMD_UNCORE_INDEX);
    for_each_bit (number, numbers)
        if (!expect_no_counter(ADVISED, type | number))
            return;
    for (uint32_t number = FAR_INDEX; number <= UINT16_MAX; number *= 2)
        if (!expect_no_counter(ADVISED, type | number))
            return;
}

/* No silicon has confirmed the sweep, so only the nearest cases can fail. */
static void absent(const struct pmu *pmu)
{
    enum strength strength = reserved_strength(pmu);

    expect_no_counter(strength, FAR_INDEX);
    for_each_bit (counter, pmu->kind == PMU_INTEL ? reserved_nearest_counters(pmu) : 0)
        expect_no_counter(strength, counter_rdpmc_index(counter));
    if (result_findings())
        return;
    sweep_index(pmu, 0);
    if (pmu->kind == PMU_INTEL)
        sweep_index(pmu, RDPMC_FIXED);
}
CHECK(
    absent, .name = "rdpmc.absent", .needs = {&need_registers}, .after = "rdpmc.vector",
    .rule =
        "Intel SDM vol. 2, RDPMC; Linux arch/x86/kvm/svm/pmu.c for AMD: an index that names no counter raises #GP.",
    .impact = "A guest may be reading a counter that belongs to the host.");

static bool may_name_a_type(const struct pmu *pmu, uint32_t type)
{
    if (type == VMWARE_TYPE || pmu->kind == PMU_AMD)
        return type == VMWARE_TYPE;
    /* Silicon may follow the manual of its day, which ignores bit 31. A hypervisor has today's to follow. */
    if (!pmu->identity.virtual_machine)
        type &= ~RDPMC_FAST;
    return !type || type == RDPMC_FIXED ||
           (type == RDPMC_METRICS && (pmu->version >= 5 || (pmu->capabilities & PERF_CAP_METRICS)));
}

static void expect_no_type(const struct pmu *pmu, uint32_t type)
{
    if (!may_name_a_type(pmu, type))
        expect_no_counter(ADVISED, type);
}

/* Every value of ECX[31:28], where the known types lie, and each other bit of ECX[31:16]. */
static void type_bits(const struct pmu *pmu)
{
    uint64_t value;

    if (pmu->kind == PMU_INTEL && !pmu->identity.virtual_machine)
        result_note("fast-read", "%s", fault_name(msr_rdpmc(RDPMC_FAST, &value)));
    for (uint32_t top = 1; top < 16; top++)
        expect_no_type(pmu, top << 28);
    for_each_bit (bit, BITS(27, 16))
        expect_no_type(pmu, BIT(bit));
}
CHECK(
    type_bits, .name = "rdpmc.type-bits", .kind = CHECK_ADVISORY, .needs = {&need_registers},
    .after = "rdpmc.vector",
    .rule =
        "Intel SDM vol. 2, RDPMC: ECX[31:16] is a type, and an unknown type raises #GP, though older editions allow a fast read. Linux arch/x86/kvm/svm/pmu.c: AMD has no types.",
    .impact =
        "Software that probes for PERF_METRICS or fast reads gets another counter's value. KVM ignored bits 31:30 until Linux 6.9.");
