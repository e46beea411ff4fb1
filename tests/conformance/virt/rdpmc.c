/* RDPMC in the guest: when it exits, and which faults come first. */
#include "lib/x86/instructions.h"
#include "lib/x86/msr.h"
#include "lib/x86/trace.h"
#include "pmu/counter/counter.h"
#include "pmu/counter/workload.h"
#include "tests/conformance/virt/common.h"

#define NO_SUCH_COUNTER 0x1fff
#define PRESET          0x12345678

/* Beside the vectors and NO_FAULT. */
#define EXITS      (-2)
#define OTHER_EXIT (-3)

static int attempt(const char *code, uint32_t index)
{
    guest_load(code, code == guest_rdpmc_user ? 3 : 0);
    guest_registers.rcx = index;

    enum guest_exit exit = guest_run();
    trace_add(TRACE_CALL, trace_offset_of(code), index);
    if (exit == GUEST_FINISHED)
        trace_access(TRACE_RDPMC, index, guest_registers.r8, (int)guest_registers.rax);
    return exit == GUEST_FINISHED ? (int)guest_registers.rax : exit == GUEST_EXIT_RDPMC ? EXITS : OTHER_EXIT;
}

static const char *ending_name(int ending)
{
    return ending == EXITS        ? guest_exit_name(GUEST_EXIT_RDPMC)
           : ending == OTHER_EXIT ? "another exit"
                                  : fault_name(ending);
}

static bool expect_ending(enum strength strength, int expected, int observed, const char *when)
{
    return expect_that(strength, observed == expected, ending_name(expected), ending_name(observed),
                       "RDPMC %s", when);
}

/* Whatever RDPMC does in the host, right or wrong, it must do in the guest. */
static void expect_as_in_host(uint32_t index, const char *when)
{
    uint64_t value = 0;
    int vector = msr_rdpmc(index, &value);

    if (expect_ending(REQUIRED, vector, attempt(guest_rdpmc, index), when) && vector == NO_FAULT)
        expect_value(REQUIRED, value, guest_registers.r8, "the value from RDPMC %s", when);
}

static void exiting(const struct pmu *pmu)
{
    bool vmx = virt_uses_vmx(pmu);

    if (!virt_start(pmu))
        return;
    if (bits_test(pmu->general, 0))
        msr_write(counter_value_msr(pmu, 0), PRESET);
    expect_as_in_host(0, "of counter 0, with exiting off");
    expect_as_in_host(NO_SUCH_COUNTER, "of no counter, with exiting off");

    guest_intercept_rdpmc(true);
    if (!expect_ending(REQUIRED, EXITS, attempt(guest_rdpmc, 0), "of counter 0, with exiting on"))
        return;
    /* AMD's table puts every exception first, but its text puts those of an operand after the exit. */
    expect_ending(vmx ? REQUIRED : ADVISED, vmx ? EXITS : VECTOR_GP, attempt(guest_rdpmc, NO_SUCH_COUNTER),
                  "of no counter, with exiting on");

    x86_write_cr4(x86_read_cr4() & ~X86_CR4_PCE);
    expect_ending(REQUIRED, VECTOR_GP, attempt(guest_rdpmc_user, 0),
                  "in ring 3 without CR4.PCE, with exiting on");
    x86_write_cr4(x86_read_cr4() | X86_CR4_PCE);
    expect_ending(REQUIRED, EXITS, attempt(guest_rdpmc_user, 0), "in ring 3 with CR4.PCE and exiting on");

    /* #UD is right too: KVM may decline to emulate what would exit. counter.emulated names the prefix. */
    if (vmx && workload_can_force_emulation()) {
        int ending = attempt(guest_rdpmc_emulated, NO_SUCH_COUNTER);

        if (ending == VECTOR_GP)
            result_set_impact("A nested hypervisor cannot give its guest virtual counters. KVM's emulator "
                              "checked the index first before Linux 6.9.");
        expect_ending(REQUIRED, EXITS, ending == VECTOR_UD ? EXITS : ending,
                      "of no counter in KVM's emulator, with exiting on");
    }
}
CHECK(
    exiting, .name = "virt.rdpmc.exiting", .needs = {&need_vmx_or_svm},
    .rule =
        "Intel SDM vol. 3, Relative Priority of Faults and VM Exits: with RDPMC exiting on, only the privilege check comes before the exit. AMD APM vol. 2, Instruction Intercepts: every exception does.",
    .impact = "A nested hypervisor cannot give its guest virtual counters, or shows it its own.");
