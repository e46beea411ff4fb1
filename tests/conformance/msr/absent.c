/* Registers that the enumeration rules out. On silicon they are only read: they may be something else. */
#include "lib/x86/msr.h"
#include "pmu/counter/counter.h"
#include "tests/conformance/support/msr_probe.h"
#include "tests/conformance/support/needs.h"
#include "tests/conformance/support/reserved.h"

/* Past these, real parts have unrelated or undocumented registers. */
#define KNOWN_ADDRESSES (BITS(7, 0) | BITS(COUNTER_FIXED(3), COUNTER_FIXED(0)))

static bool absence_shows(void)
{
    if (probe_unknown_msrs_fault())
        return true;
    result_skip("unknown MSRs do not fault");
    return false;
}

static bool is_stub(uint32_t index)
{
    uint64_t value = 1;

    if (msr_read(index, &value) != NO_FAULT || value)
        return false;
    return msr_write(index, 1) != NO_FAULT || (msr_read(index, &value) == NO_FAULT && !value);
}

/*
 * A hypervisor decides what exists, but a register that only ever reads 0 has no state to lose. Silicon may
 * keep registers that it no longer enumerates.
 */
static void expect_absent(const struct pmu *pmu, const char *name, uint32_t index)
{
    bool guest = pmu->identity.virtual_machine, stub = guest && is_stub(index);

    result_set_impact(stub ? "Software that probes for counters is misled." : NULL);
    probe_absent(guest && !stub ? REQUIRED : ADVISED, name, index);
    result_set_impact(NULL);
}

static void intel_absent(const struct pmu *pmu)
{
    uint64_t absent = pmu->identity.virtual_machine ? reserved_counters(pmu) : reserved_nearest_counters(pmu);

    if (!absence_shows())
        return;
    result_skip_if_no_cases("every known address is in use");
    for_each_bit (counter, absent & KNOWN_ADDRESSES) {
        if (counter_is_fixed(counter)) {
            expect_absent(pmu, "FIXED_CTR", MSR_FIXED_CTR(counter_index(counter)));
        } else if (counter >= 2) { /* KVM always answers for the P6's two */
            expect_absent(pmu, "PMC", MSR_PMC(counter));
            expect_absent(pmu, "PERFEVTSEL", MSR_PERFEVTSEL(counter));
            expect_absent(pmu, "A_PMC", MSR_A_PMC(counter));
        }
    }
    if (!pmu->identity.virtual_machine)
        return;
    if (!pmu->full_width)
        probe_absent(ADVISED, "A_PMC", MSR_A_PMC(0));
    if (!pmu->global_control)
        probe_absent(ADVISED, "GLOBAL_CTRL", MSR_PERF_GLOBAL_CTRL);
    probe_absent(ADVISED, "AMD's PerfCntrGlobalCtl", MSR_AMD_GLOBAL_CTL);
}
CHECK(
    intel_absent, .name = "msr.absent.intel", .needs = {&need_intel_vendor, &need_registers},
    .rule =
        "Intel SDM vol. 4, Architectural MSRs: a counter's registers exist only if CPUID leaf 0xA lists it.",
    .impact =
        "The vPMU has counters that CPUID does not list, and their state is lost in a migration (Xen 7d596f5ad7).");

static void amd_absent(const struct pmu *pmu)
{
    if (!absence_shows())
        return;
    probe_absent(ADVISED, "Intel's GLOBAL_STATUS", MSR_PERF_GLOBAL_STATUS);
    probe_absent(ADVISED, "Intel's GLOBAL_CTRL", MSR_PERF_GLOBAL_CTRL);
    probe_absent(ADVISED, "Intel's GLOBAL_OVF_CTRL", MSR_PERF_GLOBAL_STATUS_RESET);
    probe_absent(ADVISED, "Intel's FIXED_CTR_CTRL", MSR_FIXED_CTR_CTRL);
    if (!pmu->core_extension) {
        result_set_impact("A guest that goes by CPUID gets four of the six counters.");
        probe_absent(ADVISED, "PERF_CTL", MSR_AMD_CORE_CTL(0));
        probe_absent(ADVISED, "PERF_CTR", MSR_AMD_CORE_CTR(5));
        result_set_impact(NULL);
    }
    if (!pmu->global_control && pmu->identity.virtual_machine)
        probe_absent(ADVISED, "PerfCntrGlobalCtl", MSR_AMD_GLOBAL_CTL);
}
CHECK(
    amd_absent, .name = "msr.absent.amd", .kind = CHECK_ADVISORY, .needs = {&need_amd, &need_registers},
    .rule =
        "Linux arch/x86/kvm/svm/pmu.c: AMD has none of Intel's global registers, and a counter set only with its CPUID bit.",
    .impact = "Software that probes takes the CPU for something that it is not (Linux 79a71cc2568f).");
