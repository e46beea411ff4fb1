/*
 * A hypervisor on AMD can keep its guest's counters out of its own code by setting GuestOnly in each
 * selector. Xen does, and lets the guest read the result. Every other check leaves that bit out of its
 * comparisons.
 */
#include "lib/runner/result.h"
#include "lib/x86/msr.h"
#include "pmu/counter/counter.h"
#include "tests/conformance/support/needs.h"

static void guest_only(const struct pmu *pmu)
{
    for_each_bit (counter, pmu->general) {
        uint32_t selector = counter_control_msr(pmu, counter);

        msr_set(selector, counter_selector(pmu, EVENT_INSTRUCTIONS));
        if (!expect_value(pmu->identity.virtual_machine ? ADVISED : REQUIRED, 0,
                          msr_get(selector) & counter_forced_bits(selector),
                          "GuestOnly in the selector (%#x), after a write without it", selector))
            return;
    }
}
CHECK(guest_only, .name = "msr.selector.guest-only", .needs = {&need_amd, &need_registers},
      .rule = "AMD APM vol. 2, Performance Counter MSRs: GuestOnly is a bit that software sets and clears.",
      .impact = "Software that compares a selector with what it wrote takes the PMU for broken.");
